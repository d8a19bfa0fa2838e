package kerneltest

import (
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// AdamW updates n parameters and their two moments in place.
func AdamW(t testing.TB, n int) *Sketch {
	s := New(t, kernel.Loop, n)
	each, once := s.Layout(0), s.Layout()
	p, g, m, v := s.Load(graph.F32, each), s.Load(graph.F32, each), s.Load(graph.F32, each), s.Load(graph.F32, each)
	rate, bias := s.Load(graph.F32, once), s.Op(graph.Abs, s.Load(graph.F32, once))
	blend := func(old, fresh kernel.Value, weight float64) kernel.Value {
		return s.Op(graph.Add, old, s.Op(graph.Mul, s.Op(graph.Sub, fresh, old), s.Constant(graph.F32, weight)))
	}
	m1, v1 := blend(m, g, 0.1), blend(s.Op(graph.Abs, v), s.Op(graph.Mul, g, g), 0.001)
	scale := s.Op(graph.Add, s.Op(graph.Div, s.Op(graph.Sqrt, v1), s.Op(graph.Sqrt, bias)), s.Constant(graph.F32, 1e-8))
	s.StoreOver(m, m1)
	s.StoreOver(v, v1)
	s.StoreOver(p, s.Op(graph.Sub, p, s.Op(graph.Mul, rate, s.Op(graph.Div, m1, scale))))
	return s
}

// Rotary turns interleaved pairs of [batch, position, head, 2·pairs].
func Rotary(t testing.TB, batch, positions, heads, pairs int) *Sketch {
	s := New(t, kernel.Loop, batch, positions, heads, pairs)
	double := s.Layout(0, 1, 2, 3)
	for d := range double {
		double[d] *= 2
	}
	x, y := s.Load(graph.F32, double), s.Load(graph.F32, double)
	cos, sin := s.Load(graph.F32, s.Layout(1, 3)), s.Load(graph.F32, s.Layout(1, 3))
	s.Store(s.Op(graph.Sub, s.Op(graph.Mul, x, cos), s.Op(graph.Mul, y, sin)), double)
	s.Store(s.Op(graph.Add, s.Op(graph.Mul, x, sin), s.Op(graph.Mul, y, cos)), s.Layout(0, 2, 1, 3))
	return s
}

// RotaryByFlip turns the pairs of [batch, position, head, 2·half] as x·cos + flip(x)·sin. A pair's
// elements are half apart in the result, and so they are in x unless they are adjacent.
func RotaryByFlip(t testing.TB, dtype graph.DType, batch, positions, heads, half int, adjacent bool) *Sketch {
	s := New(t, kernel.Loop, batch, positions, heads, 2, half)
	apart, table := s.Layout(0, 1, 2, 3, 4), s.Layout(1, 3, 4)
	source := apart
	if adjacent {
		source = s.Layout(0, 1, 2, 4, 3)
	}
	flipped := slices.Clone(source)
	flipped[3] *= -1
	direct := s.Op(graph.Mul, s.Cast(graph.F32, s.Load(dtype, source)), s.Load(graph.F32, table))
	crossed := s.Op(graph.Mul, s.Cast(graph.F32, s.Load(dtype, flipped)), s.Load(graph.F32, table))
	s.Store(s.Cast(dtype, s.Op(graph.Mul, s.Op(graph.Add, direct, crossed), s.Load(graph.F32, s.Layout()))), apart)
	return s
}

// Reducing returns an empty Loop whose last dimensions form a row.
func Reducing(t testing.TB, reduced int, dims ...int) *Sketch {
	s := New(t, kernel.Loop, dims...)
	s.Kernel.Reduced = reduced
	return s
}

// Softmax stores the softmax of each row, and the logarithm of its denominator.
func Softmax(t testing.TB, rows, n int) *Sketch {
	s := Reducing(t, 1, rows, n)
	SoftmaxOver(s, s.Layout(0, 1), s.Layout(0))
	return s
}

// SoftmaxOver completes s as Softmax does, with any strides.
func SoftmaxOver(s *Sketch, each, perRow []int) {
	x := s.Load(graph.F32, each)
	highest := s.Op(graph.ReduceMax, x)
	weight := s.Op(graph.Exp, s.Op(graph.Sub, x, highest))
	total := s.Op(graph.Sum, weight)
	s.Store(s.Op(graph.Div, weight, total), each)
	s.Store(s.Op(graph.Add, highest, s.Op(graph.Log, total)), perRow)
}

// ColumnSums is the gradient of a weight that scales each column.
func ColumnSums(t testing.TB, rows, columns int) *Sketch {
	s := Reducing(t, 1, columns, rows)
	product := s.Op(graph.Mul, s.Load(graph.F32, s.Layout(1, 0)), s.Load(graph.F32, s.Layout(1)))
	s.Store(s.Op(graph.Add, s.Op(graph.Sum, product), s.Load(graph.F32, s.Layout(0))), s.Layout(0))
	return s
}
