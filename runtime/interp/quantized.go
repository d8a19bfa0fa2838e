package interp

import "github.com/gocompile/gocompile/graph"

func dequantize(n *graph.Node, args []value) value {
	codes, scales := args[graph.DequantizeCodes], args[graph.DequantizeScales].floats()
	words := codes.elements()
	level := func(i int) float64 { return words[i].Float(codes.dtype) }
	if len(args) > graph.DequantizeLevels {
		levels := args[graph.DequantizeLevels].floats()
		level = func(i int) float64 {
			return levels[words[i/graph.CodesPerWord]>>(i%graph.CodesPerWord*graph.CodeBits)%graph.Levels]
		}
	}
	return tabulate(n.Type, func(i int) graph.Bits { return graph.FloatBits(n.DType, level(i)*scales[i>>n.Index]) })
}
