package kernel

import "github.com/gocompile/gocompile/graph"

// The dimensions of a Convolution. StepDim and PlaceDim are each the first of graph.MaxSweeps.
const (
	ImageDim = iota
	ConvGroupDim
	OutputDim
	ChannelDim
	TapDim
	StepDim
	PlaceDim = StepDim + graph.MaxSweeps
	ConvRank = PlaceDim + graph.MaxSweeps
)

// ConvDims holds the dimensions along which each of a convolution's factors moves.
var ConvDims = [...][]int{
	graph.ConvY: {ImageDim, ConvGroupDim, OutputDim, StepDim, StepDim + 1, StepDim + 2},
	graph.ConvX: {ImageDim, ConvGroupDim, ChannelDim, PlaceDim, PlaceDim + 1, PlaceDim + 2},
	graph.ConvW: {ConvGroupDim, OutputDim, ChannelDim, TapDim},
}

// StepOf returns the class of a stride, in a place where 2 has one of its own.
func StepOf(stride int) Step {
	if stride < 0 || stride > int(Double) {
		return Any
	}
	return Step(stride)
}
