package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
)

// matrixUnit describes a processor's instructions for products: how their factors are packed, the tile of sums
// that they hold, and how they multiply. The rest of a product is the same for all.
type matrixUnit struct {
	*packing
	tile      tileShape // the largest
	shortRows int       // the height of the microkernel for a last row of tiles
	stepCost  float64   // roughly the nanoseconds that a step takes, for one vector of sums

	multiplyAdd func(a, b, sum value) value // on vectors of words
	tiles       *tileSet                    // or nil, if the microkernel's sums are vectors
}

// packing is the form of a product's factors. The microkernel walks K in steps, and at each reads one 32-bit
// word for every row of A and column of B. Words are typed as f32, whatever they hold.
type packing struct {
	dtype     graph.DType // of what a word holds
	stepDepth int         // how many of those, at consecutive indices of K: 1 or 2
	stepUnit  int         // a packed factor is padded with zeros to a multiple of so many steps
	// privatePackings is how often tasks can each pack a factor in cache, in the time that packing it once in memory takes.
	privatePackings int
	suffix          string // of the symbols of routines that deal in words

	// wordsAcross returns a factor's words for a span of its indices, at the step that begins at k.
	wordsAcross func(f partFrame, k, first value, span codegen.Span) value
	// wordsAlong returns the vector of words that begins at k, in the row of one index. exists has a lane
	// for each index of K.
	wordsAlong func(f partFrame, row *codegen.Body, k, exists value) value
	// roundSum, if there is one, rounds sums to bf16 in one instruction.
	roundSum func(sum value) value
}

// singles has an f32 in each word, to which a narrower factor is widened.
var singles = &packing{
	dtype: graph.F32, stepDepth: 1, stepUnit: 1, privatePackings: 2,
	wordsAcross: func(f partFrame, k, first value, span codegen.Span) value {
		return f.corner.At(partColumns, k).Across(first, span).Vector(f.factor()).Convert(codegen.F32)
	},
	wordsAlong: func(f partFrame, row *codegen.Body, k, exists value) value {
		return row.Across(k, codegen.Span{Dim: partColumns, Lanes: f.Lanes, Mask: exists}).Vector(f.factor()).Convert(codegen.F32)
	},
}

// The multiply-adds of 16 and of 32 vector registers. The sums get three quarters of those, which leaves room
// for a row of B and an element of A. Four vectors divide the widths that models have, and leave no narrow last tile.
var (
	fma16 = &matrixUnit{packing: singles, tile: tileShape{6, 2}, shortRows: 4, stepCost: 0.2, multiplyAdd: value.MulAdd}
	fma32 = &matrixUnit{packing: singles, tile: tileShape{6, 4}, shortRows: 4, stepCost: 0.2, multiplyAdd: value.MulAdd}
)

// unitFor returns the instructions that multiply factors of a dtype.
func (t Target) unitFor(dtype graph.DType) *matrixUnit {
	switch {
	case dtype == graph.BF16 && t.bf16 != nil:
		return t.bf16
	case t.Registers < 32:
		return fma16
	}
	return fma32
}

// stepsIn returns the steps that cover some indices of K.
func (p *packing) stepsIn(depth value) value {
	if p.stepDepth == 1 {
		return depth
	}
	return depth.Plus(1).Sar(depth.Const(1))
}
