package fuzz

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
)

// precision is the float dtypes of one program. Most of its floats share one, or few products would fit.
type precision struct{ usual, other, autocast tensor.DType }

// The precisions are listed as often as each should be drawn.
var (
	fullPrecisions = []precision{
		{tensor.F32, tensor.F32, tensor.F32},
		{tensor.F32, tensor.F32, tensor.F32},
		{tensor.F32, tensor.F32, tensor.F32},
		{tensor.F32, tensor.F64, tensor.F32},
		{tensor.F64, tensor.F32, tensor.F32},
	}
	precisions = slices.Concat(fullPrecisions, []precision{
		{tensor.BF16, tensor.F32, tensor.BF16},
		{tensor.F32, tensor.BF16, tensor.BF16},
		{tensor.F16, tensor.F32, tensor.F16},
		{tensor.F32, tensor.F16, tensor.F16},
		{tensor.BF16, tensor.F16, tensor.F32},
		{tensor.F16, tensor.F64, tensor.BF16},
	})
)

const floatDraws, dtypeDraws = 5, 8

// dtypes lists each as often as it should be drawn, floats first.
func (p precision) dtypes() [dtypeDraws]tensor.DType {
	return [...]tensor.DType{p.usual, p.usual, p.usual, p.usual, p.other, tensor.I64, tensor.I32, tensor.Bool}
}

func (p precision) has(dtype tensor.DType) bool {
	return p.usual == dtype || p.other == dtype || p.autocast == dtype
}

func (p precision) unrounded() precision {
	return precision{graph.Wide(p.usual), graph.Wide(p.other), tensor.F32}
}

// rounding returns the largest relative step between neighbouring halves, or zero if there are none.
func (p precision) rounding() float64 {
	switch {
	case p.has(tensor.BF16):
		return 0x1p-7
	case p.has(tensor.F16):
		return 0x1p-10
	}
	return 0
}

// toleranceOf returns how far modes may differ, relative to an observation's largest element. An exact
// program's forward pass rounds the same numbers at the same places in every mode, so halves earn it
// nothing. Elsewhere the last bit of a sum or a polynomial can tip a rounding, and more than one in a row.
func (p *program) toleranceOf(o observation) float64 {
	if p.numbers == exact && !o.ofGradient {
		return tolerance
	}
	return tolerance + 2*p.rounding()
}

// survivesHalves reports whether all the roundings to halves together move a call's results by less than
// half the tolerance, so that a few of them going the other way cannot pass it.
func (p *program) survivesHalves(c call, seen []observation) bool {
	wide, err := p.run(mode{plain: true, unrounded: true}, c)
	if err != nil || len(wide.seen) != len(seen) {
		// Mixed halves are refused where floats are not. With nothing to measure by, only exact programs are safe.
		return p.numbers == exact
	}
	for i, o := range seen {
		if p.numbers == exact && !o.ofGradient && !p.has(tensor.F16) {
			continue
		}
		if len(wide.seen[i].elements) != len(o.elements) {
			return false
		}
		limit := (tolerance/2 + p.rounding()) * (1 + magnitude(o.elements))
		for j, v := range o.elements {
			// Only F16 overflows early enough to excuse a NaN.
			if w := wide.seen[i].elements[j]; math.Abs(v-w) > limit || math.IsNaN(v) && !math.IsNaN(w) && p.has(tensor.F16) {
				return false
			}
		}
	}
	return true
}
