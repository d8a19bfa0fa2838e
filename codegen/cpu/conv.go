package cpu

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// A convolution is an implicit GEMM. A task stages a tile of images in its scratch, padded with zeros and split by
// the stride, so that what any one tap sees over the whole tile is a single contiguous run (conv_axis.go). The
// microkernels find those runs in a table of offsets, with vectors along them (conv_tile.go). So no window is
// ever unfolded in memory, and tensors keep the layouts that they have.
//
// As for a GEMM, a binder picks the tiling (conv_bind.go) and the outer loops are Go (conv_run.go). That is the way for few
// rows. More of them fill vectors themselves (conv_panels.go), and large filters go through the GEMM (conv_product.go).

// The routines of a convolution. The first is the kernel's own.
const (
	convFinish = iota // applies the epilogue
	convStage         // stages the factor that the taps see
	convThin          // the microkernel for groups with very few rows
	convPanels        // the one for panels
	convTranspose

	convCommonRoutines
)

// Those that only y and x have.
const (
	convFinishRows = convCommonRoutines + iota // the epilogue, once the phases of the last axis are interleaved
	convZip
	convPackWeights
	convImageTiles // one for each number of vectors
)

// Those that only filters have.
const (
	convStageY = convCommonRoutines + iota
	convAddSums
	convFilterTiles
)

// convolution is a Convolution as the CPU sees it.
type convolution struct {
	Target
	made                int
	seen, y, epilogue   convPart // y is staged only for filters
	interleaved         convPart // the epilogue over whole rows, where it has a pace
	weights             int      // the operand, unless filters are made
	rowsDim, channelDim int      // of the result, and of what the taps see
}

// convPart is a factor or the epilogue, as a pointwise kernel over some of the convolution's dimensions. Its
// last operand is the scratch that the factor goes to, or the sums come from.
type convPart struct {
	*kernel.Kernel
	operands, dims []int // of the convolution
}

func (t Target) newConvolution(k *kernel.Kernel) *convolution {
	c := &convolution{Target: t, made: k.Made, rowsDim: kernel.OutputDim, channelDim: kernel.ChannelDim}
	given, resultPace := k.Body[k.Sum()].Args, kernel.Unit
	switch k.Made {
	case graph.ConvY:
		c.seen, c.weights = newConvPart(k, graph.ConvX, k.Pace, given[:1], nil), k.Body[given[1]].Operand
	case graph.ConvX:
		c.seen, c.weights = newConvPart(k, graph.ConvY, kernel.Unit, given[:1], nil), k.Body[given[1]].Operand
		c.rowsDim, c.channelDim, resultPace = c.channelDim, c.rowsDim, k.Pace
	case graph.ConvW:
		c.y, c.seen = newConvPart(k, graph.ConvY, kernel.Unit, given[:1], nil), newConvPart(k, graph.ConvX, k.Pace, given[1:], nil)
	}
	c.epilogue = newConvPart(k, k.Made, resultPace, codegen.Stored(k.Stores), k.Stores)
	if c.interleaved = c.epilogue; resultPace != kernel.Unit {
		c.interleaved = newConvPart(k, k.Made, kernel.Unit, codegen.Stored(k.Stores), k.Stores)
	}
	return c
}

// newConvPart returns the part that walks one of the three factors, at a pace along its last dimension.
func newConvPart(k *kernel.Kernel, factor int, pace kernel.Step, roots []kernel.Value, stores []kernel.Store) convPart {
	flat := newPart(k, 0, 0, roots, stores)
	p := convPart{flat.extract(k), flat.operands, kernel.ConvDims[factor]}
	p.Rank = len(p.dims)
	last := p.Rank - 1
	for i, operand := range p.operands {
		steps := make([]kernel.Step, p.Rank)
		for d, dim := range p.dims {
			switch step := k.Operands[operand].Steps[dim]; {
			case step == kernel.Unit && d == last:
				steps[d] = pace
			case step != kernel.Zero:
				steps[d] = kernel.Any
			}
		}
		p.Operands[i].Steps = steps
	}

	scratch := len(p.Operands)
	p.Operands = append(p.Operands, kernel.Operand{DType: graph.F32, Steps: append(slices.Repeat([]kernel.Step{kernel.Any}, last), kernel.Unit)})
	if stores == nil {
		p.Stores = []kernel.Store{{Operand: scratch, Value: kernel.Value(len(p.Body) - 1)}}
	} else if sum := p.Sum(); sum >= 0 {
		p.Body[sum] = kernel.Instr{Op: graph.Input, DType: graph.F32, Operand: scratch}
	}
	return p
}

// routines returns the convolution's own, and then those of its product.
func (c *convolution) routines(k *kernel.Kernel) []Routine {
	part := func(p convPart) Routine {
		r := c.defineLoop(p.Kernel, c.runRows)
		r.Symbol = "conv_stage" + strings.TrimPrefix(r.Symbol, p.Kind.String())
		return r
	}
	all := make([]Routine, c.routineCount())
	all[convFinish], all[convStage] = part(c.epilogue), part(c.seen)
	all[convFinish].Symbol = k.Name()
	all[convPanels], all[convTranspose] = c.definePanelTiles(), c.gemmOn(c.unitFor(graph.F32)).defineTranspose()
	if c.made == graph.ConvW {
		all[convThin], all[convFilterTiles] = c.defineFilterTiles(1), c.defineFilterTiles(c.filterTile().rows)
		all[convStageY], all[convAddSums] = part(c.y), (&gemm{Target: c.Target}).defineAdd()
	} else {
		all[convThin], all[convZip], all[convPackWeights] = c.defineImageTiles(thinTile), c.defineZip(), c.definePanelPack()
		if all[convFinishRows] = all[convFinish]; c.interleaved.Kernel != c.epilogue.Kernel {
			all[convFinishRows] = part(c.interleaved)
		}
		for vectors := range c.imageTile().vectors {
			all[convImageTiles+vectors] = c.defineImageTiles(tileShape{c.imageTile().rows, 1 + vectors})
		}
	}
	return append(all, c.gemmRoutines(c.product())...)
}

// routineCount counts the routines before those of the product.
func (c *convolution) routineCount() int {
	if c.made == graph.ConvW {
		return convFilterTiles + 1
	}
	return convImageTiles + c.imageTile().vectors
}

func (s tileShape) symbol(prefix string) string {
	return fmt.Sprintf("%s_%dx%d", prefix, s.rows, s.vectors)
}
