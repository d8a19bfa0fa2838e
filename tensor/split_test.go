package tensor_test

import (
	"testing"

	"github.com/gocompile/gocompile/tensor"
)

// The rows past the last group hold NaN, and the steps make more of it from rows of zeros. None of
// that may reach a result or a gradient.
func TestLoopsOverPiecesTouchOnlyTheirOwnRows(t *testing.T) {
	const rows, width = 9, 4
	counts := []int{3, 0, 4}
	x := noise(1, rows, width)
	for i := 7 * width; i < len(x.data); i++ {
		x.data[i] = nan
	}
	for name, step := range map[string]func(piece, w T, group int) T{
		"own weight":    func(p, w T, g int) T { return p.MatMul(w.Select(0, g)).Abs().Sqrt() },
		"shared weight": func(p, w T, _ int) T { return p.MatMul(w.Select(0, 0)).Abs().Sqrt() },
		"own divisor":   func(p, w T, g int) T { return p.Div(w.Select(0, g).Select(0, 0).Exp()) },
		"shared gain":   func(p, w T, _ int) T { return p.Abs().Log().Mul(w.Select(0, 0).Select(0, 0)) },
		"two products":  func(p, w T, g int) T { return p.MatMul(w.Select(0, g)).Abs().Log().MatMul(w.Select(0, 1)) },
		"unlike": func(p, w T, g int) T {
			if g == 0 {
				p = p.Abs().Log()
			}
			return p.MatMul(w.Select(0, 0)).Abs().Sqrt()
		},
	} {
		t.Run(name, func(t *testing.T) {
			agree(t, in(x, noise(2, len(counts), width, width)),
				func(x []T) T {
					pieces := x[0].SplitBy(tensor.FromSlice(counts))
					for g, piece := range pieces {
						pieces[g] = step(piece, x[1], g)
					}
					return tensor.Cat(0, pieces...)
				},
				func(x []T) T {
					return tensor.Cat(0, step(x[0].Narrow(0, 0, 3), x[1], 0), step(x[0].Narrow(0, 3, 4), x[1], 2), tensor.Zeros(tensor.F32, 2, width))
				})
		})
	}
}

func TestAPieceOfALeafIsNotTheLeaf(t *testing.T) {
	inEveryMode(t, func(t *testing.T, m mode) {
		w := six.tensor().RequireGrad()
		m.run(func() T {
			piece := w.Split([]int{1, 1})[0]
			if w.Sum().Backward(); piece.Grad() != nil {
				t.Error("the piece has a gradient")
			}
			return nil
		})
	})
}

func TestEmptyOperandsOfPiecesGetGradients(t *testing.T) {
	agree(t, in(none, f32(), f32()),
		func(x []T) T {
			pieces := x[0].Split([]int{1, 1})
			return tensor.Cat(0, pieces[0].Mul(x[1]), pieces[1].Mul(x[2]))
		},
		func(x []T) T { return x[0].Mul(x[1]).Mul(x[2]) })
}
