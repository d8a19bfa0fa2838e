package behaviour

import (
	"strings"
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

// Each program is cut in two at every point, and either part compiled or not.
func TestSecondBackwardIsRefusedAlikeInEveryMode(t *testing.T) {
	type value = *tensor.Tensor
	for name, c := range map[string]struct {
		shared func(w value) value
		want   []float64 // or nil for a refusal of the second
	}{
		"square":          {func(w value) value { return w.Square() }, nil},
		"times a tensor":  {func(w value) value { return w.Mul(tensor.Rand(2)) }, nil},
		"below a sum":     {func(w value) value { return w.Exp().AddScalar(1) }, nil},
		"nothing saved":   {func(w value) value { return w.Scale(2).To(tensor.BF16).Neg() }, []float64{-10, -10}},
		"just the leaf":   {func(w value) value { return w }, []float64{5, 5}},
		"a kept fraction": {func(w value) value { return w.Dropout(0) }, []float64{5, 5}},
	} {
		for cut := range 4 {
			for compiled := range 4 {
				w := vector(1, 2).RequireGrad()
				var a, b value
				var second *tensor.Error
				steps := []func(){
					func() { h := c.shared(w); a, b = h.Mul(vector(2, 2)).Sum(), h.Mul(vector(3, 3)).Sum() },
					func() { a.Backward() },
					func() { second = failureOf(func() { b.Backward() }) },
				}
				for i, part := range [][]func(){steps[:cut], steps[cut:]} {
					jit(&trial{compiled: compiled>>i&1 == 1}, func() {
						for _, step := range part {
							step()
						}
					})()
				}
				if refused := second != nil && strings.Contains(second.Message, "an earlier Backward"); refused != (c.want == nil) {
					t.Errorf("%s, cut at %d, compiled %02b: the second Backward gave the error %v", name, cut, compiled, second)
				} else if !refused {
					wantValues(t, w.Grad(), c.want...)
				}
			}
		}
	}
}

func TestRefusedBackwardAddsNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		w, other := vector(1, 2).RequireGrad(), vector(3).RequireGrad()
		h := w.Exp().Sum()
		h.Backward()
		jit(r, func() { wantFailure(t, "an earlier Backward", h.Add(other.Sum()).Backward) })()
		if other.Grad() != nil {
			t.Errorf("the gradient %v arrived", other.Grad())
		}
	})
}

func TestGradientOfManyUsesRoundsOnce(t *testing.T) {
	type value = *tensor.Tensor
	for name, use := range map[string]func(w value, i int) value{
		"a leaf":            func(w value, _ int) value { return w },
		"one view":          func(w value, _ int) value { return w.Narrow(0, 0, 1) },
		"overlapping views": func(w value, i int) value { return w.Narrow(0, 0, 1+i) },
	} {
		for _, computed := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				inBothModes(t, func(t *testing.T, r *trial) {
					w := tensor.Ones(tensor.BF16, 320).RequireGrad()
					w.SetGrad(tensor.Full(tensor.BF16, 256, 320))
					jit(r, func() {
						x, terms := w, make([]value, 300)
						if computed {
							x = w.Clone()
						}
						for i := range terms {
							terms[i] = use(x, i).To(tensor.F32).Narrow(0, 0, 1)
						}
						tensor.Cat(0, terms...).Sum().Backward()
					})()
					wantValues(t, w.Grad().Narrow(0, 0, 1), 556)
				})
			})
		}
	}
}

func TestTensorThatBecomesALeafLeavesItsParent(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		parent := vector(1, 2).RequireGrad()
		x := parent.Scale(3)
		jit(r, func() {
			x.Sum()
			x.CopyFrom(x.Detach()).RequireGrad()
			x.Square().Sum().Backward()
		})()
		if wantValues(t, x.Grad(), 6, 12); parent.Grad() != nil {
			t.Errorf("the old parent got %v", parent.Grad())
		}
	})
}

func TestViewOfAFrozenLeafBecomesALeafOfItsOwn(t *testing.T) {
	frozen := vector(1, 2).RequireGrad().Freeze()
	view := frozen.Reshape(2, 1).RequireGrad()
	view.Square().Sum().Backward()
	if wantValues(t, view.Grad(), 2, 4); frozen.RequiresGrad() {
		t.Error("the frozen leaf was thawed")
	}
}

func TestPieceIsWholeAfterABreak(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		w := vector(1, 2, 3).RequireGrad()
		var leaf *tensor.Tensor
		computed := jit(r, func() *tensor.Tensor {
			counts := tensor.FromSlice([]int{1, 2})
			leaf = vector(1, 2, 3).Reshape(3, 1).SplitBy(counts)[1].Neg()
			column, computed := leaf.Select(1, 0), w.SplitBy(counts)[1].Square()
			leaf.RequireGrad()
			column.Square().Sum().Add(leaf.Sum()).Backward()
			return computed
		})()
		computed.Sum().Backward()
		wantValues(t, leaf.Grad(), -3, -5)
		wantValues(t, w.Grad(), 0, 4, 6)
	})
}

func TestScoreChangeUnderNoGrad(t *testing.T) {
	type value = *tensor.Tensor
	for name, change := range map[string]func(s, gain value) value{
		"elementwise": func(s, gain value) value { return s.Mul(gain).Tanh() },
		"in place":    func(s, gain value) value { return s.MulInPlace(gain) },
		"by rows":     func(s, _ value) value { return s.Sub(s.Mean(-1, tensor.KeepDims)) },
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, r *trial) {
				q, gain := wave(1, 1, 2, 3, 4).RequireGrad(), vector(2).RequireGrad()
				attend := func() value {
					return tensor.Attention(q, q, q, tensor.WithScore(func(s, _, _, _, _ value) value { return change(s, gain) }))
				}
				var y value
				jit(r, func() { tensor.NoGrad(func() { y = attend() }) })()
				if wantValues(t, y, floatsOf(attend())...); y.RequiresGrad() {
					t.Error("the result needs a gradient")
				}
			})
		})
	}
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
