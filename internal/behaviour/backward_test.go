package behaviour

import (
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func TestTwoForwardPassesBeforeEitherBackward(t *testing.T) {
	matchesEager(t, func(r *trial) {
		l := newLearner()
		loss := jit(r, l.loss)
		for i := range 3 {
			first, second := loss(rowsOf(i)), loss(rowsOf(i+5))
			if i == 1 {
				first, second = second, first
			}
			first.Backward()
			r.see(l.state()...)
			l.update() // the second pass still needs the old weights
			second.Backward()
			r.see(l.state()...)
		}
	})
}

func TestEagerEncoderGetsItsGradients(t *testing.T) {
	matchesEager(t, func(r *trial) {
		encoder, head := newLearner(), newLearner()
		step := jit(r, head.step, gocompile.FullGraph())
		for i := range 3 {
			r.see(step(encoder.forward(rowsOf(i))).Detach(), head.w, encoder.w.Grad(), encoder.bias.Grad())
			encoder.update()
		}
	})
}

func TestBlocksCompiledApart(t *testing.T) {
	matchesEager(t, func(r *trial) {
		l := newLearner()
		block := jit(r, l.forward)
		backward := jit(r, func(y *tensor.Tensor) { y.Sum().Backward() })
		for i := range 3 {
			h := block(rowsOf(i))
			backward(block(block(h).Add(h)))
			r.see(l.state()...)
		}
	})
}

func TestResultsAreDifferentiatedOneByOne(t *testing.T) {
	matchesEager(t, func(r *trial) {
		a, b := newLearner(), newLearner()
		f := jit(r, func(x *tensor.Tensor) (_, _, _ *tensor.Tensor) { return a.loss(x), b.loss(x.Neg()), x.Sum() })
		for i := range 2 {
			first, second, plain := f(rowsOf(i))
			second.Backward()
			r.see(plain, a.w.Grad(), b.w.Grad())
			first.Backward()
			r.see(a.w.Grad(), b.w.Grad())
		}
	})
}

func TestSecondBackwardIsAnError(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		l := newLearner()
		forward, backward, step := jit(r, l.loss), jit(r, (*tensor.Tensor).Backward), jit(r, l.step)
		for i := range 2 {
			ways := map[string]func() *tensor.Tensor{
				"outside":  func() *tensor.Tensor { y := forward(rowsOf(i)); y.Backward(); return y },
				"inlined":  func() *tensor.Tensor { y := forward(rowsOf(i)); backward(y); return y },
				"one step": func() *tensor.Tensor { return step(rowsOf(i)) },
			}
			for name, differentiated := range ways {
				t.Run(name, func(t *testing.T) {
					y := differentiated()
					l.opt.ZeroGrad()
					wantFailure(t, "an earlier Backward", y.Backward)
					wantFailure(t, "an earlier Backward", func() { backward(y.Scale(2)) })
					if l.w.Grad() != nil {
						t.Error("a gradient arrived")
					}
				})
			}
		}
	})
}

// Within one graph nothing has been freed, so the second pass is right where eager mode refuses.
func TestSecondBackwardInOneGraphAccumulates(t *testing.T) {
	w := vector(1, 2).RequireGrad()
	gocompile.Compile(func() {
		y := w.Square().Sum()
		y.Backward()
		y.Backward()
	})()
	wantValues(t, w.Grad(), 4, 8)
}

func TestNoGrad(t *testing.T) {
	matchesEager(t, func(r *trial) {
		l := newLearner()
		forward := jit(r, l.forward)
		mixed := jit(r, func(x *tensor.Tensor) (target *tensor.Tensor) {
			y := l.forward(x)
			tensor.NoGrad(func() {
				target = l.forward(y)
				y.ScaleInPlace(0.5)
			})
			y.Add(target).Sum().Backward()
			return target
		})
		for i := range 2 {
			r.see(forward(rowsOf(i)))
			tensor.NoGrad(func() { r.see(forward(rowsOf(i))) })
			r.see(mixed(rowsOf(i)), l.w.Grad())
		}
		wantFailure(t, "NoGrad", jit(r, func() { l.w.ScaleInPlace(2) }))
	})
}

func TestLeafMadeInsideTheCall(t *testing.T) {
	matchesEager(t, func(r *trial) {
		f := jit(r, func(x *tensor.Tensor) *tensor.Tensor {
			computed, filled := x.Scale(2).RequireGrad(), tensor.Full(tensor.F32, 3, 4).RequireGrad()
			computed.Mul(filled).Square().Sum().Backward()
			return computed.Grad().Add(filled.Grad())
		})
		for i := range 3 {
			r.see(f(rowsOf(i)))
		}
	})
}

func TestPieceOfALeafIsNotTheLeaf(t *testing.T) {
	matchesEager(t, func(r *trial) {
		w := wave(0, 2, 4).RequireGrad()
		f := jit(r, func() *tensor.Tensor {
			piece := w.Split([]int{1, 1})[0]
			w.Sum().Backward()
			return piece.Grad()
		})
		r.see(f(), f(), w.Grad())
	})
}

func TestStateCarriedOverCalls(t *testing.T) {
	matchesEager(t, func(r *trial) {
		l, hidden := newLearner(), rowsOf(0)
		advance := jit(r, func(x *tensor.Tensor) { hidden = l.forward(hidden.Add(x)) })
		for i := range 6 {
			if advance(rowsOf(i)); i%3 == 2 {
				hidden.Sum().Backward()
				hidden = hidden.Detach()
			}
			r.see(hidden, l.w.Grad())
		}
	})
}
