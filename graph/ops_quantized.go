package graph

// This file defines weights that are stored in a few bits each.

// The operands of dequantize.
const (
	DequantizeCodes = iota
	DequantizeScales
	DequantizeLevels
)

// Codes of 4 bits lie in words of i32, the first in the lowest bits, and each stands for one of the levels.
const (
	CodeBits     = 4
	CodesPerWord = 32 / CodeBits
	Levels       = 1 << CodeBits
)

// MostBlockBits bounds the Index of dequantize.
const MostBlockBits = 20

func init() {
	// dequantize(codes, scales, levels [16] f32) is levels[codes[p]] · scales[p >> Index] at each row-major
	// position p, computed in f32 and rounded to its dtype. With no levels, the codes are float8 and stand for
	// themselves. The operands are vectors, and hold whole blocks of 2^Index codes.
	table[Dequantize] = definition{
		name: "dequantize", arity: 2, takes: anIndex, variadic: true, cheap: true, narrow: true, cost: Division,
		infer: func(n *Node) (Type, error) {
			codes, scales := n.Args[DequantizeCodes], n.Args[DequantizeScales]
			count, coded := codes.Len(), len(n.Args) == DequantizeLevels && IsFloat8(codes.DType)
			if len(n.Args) == DequantizeLevels+1 {
				count, coded = count*CodesPerWord, codes.DType == I32 && n.Args[DequantizeLevels].Is(Type{F32, []int{Levels}})
			}
			typed := coded && codes.Rank() == 1 && scales.Rank() == 1 && Wide(scales.DType) == F32 && Wide(n.DType) == F32
			return n.Type, need(typed && 0 <= n.Index && n.Index <= MostBlockBits && count == scales.Len()<<n.Index && count >= n.Len(),
				"the codes, scales and levels do not make the result")
		},
	}
}
