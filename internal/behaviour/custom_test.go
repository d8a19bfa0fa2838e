package behaviour

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

// cube works on the host, so only its own Backward can give it a gradient.
var cube = gocompile.Custom{
	Name: "cube",
	Forward: func(in []*tensor.Tensor) []*tensor.Tensor {
		values := floatsOf(in[0])
		for i, v := range values {
			values[i] = v * v * v
		}
		return []*tensor.Tensor{tensor.FromSlice(values, in[0].Shape()...)}
	},
	Backward: func(in, _, grads []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{in[0].Square().Scale(3).Mul(grads[0])}
	},
}

func TestCustomMatchesItsDefinition(t *testing.T) {
	type operation = func(*tensor.Tensor) *tensor.Tensor
	uses := map[string]func(op operation, h *tensor.Tensor) *tensor.Tensor{
		"whole": func(op operation, h *tensor.Tensor) *tensor.Tensor { return op(h).Add(h) },
		"view":  func(op operation, h *tensor.Tensor) *tensor.Tensor { return op(h.T().Narrow(0, 1, 2)) },
		"twice": func(op operation, h *tensor.Tensor) *tensor.Tensor { return op(op(h).Reshape(-1)) },
		"piece": func(op operation, h *tensor.Tensor) *tensor.Tensor { return op(h.Split([]int{1, 2})[1].Neg()) },
		"overwritten": func(op operation, h *tensor.Tensor) *tensor.Tensor {
			y := op(h)
			return y.MulInPlace(h.ScaleInPlace(2))
		},
	}
	for name, use := range uses {
		program := func(r *trial, op operation) *trial {
			l := newLearner()
			f := jit(r, func(x *tensor.Tensor, backward bool) *tensor.Tensor {
				loss := use(op, l.forward(x)).Sum()
				if backward {
					loss.Backward()
				}
				return loss.Detach().Add(loss)
			})
			for i := range 2 {
				r.see(f(rowsOf(i), true).Detach(), l.w.Grad())
				f(rowsOf(i), false).Backward()
				r.see(l.w.Grad())
			}
			return r
		}
		t.Run(name, func(t *testing.T) {
			want := program(&trial{}, func(x *tensor.Tensor) *tensor.Tensor { return x.Square().Mul(x) })
			inBothModes(t, func(t *testing.T, r *trial) {
				sameSightings(t, program(r, func(x *tensor.Tensor) *tensor.Tensor { return cube.Apply(x)[0] }), want)
			})
		})
	}
}

func TestCustomWithSeveralInputsAndOutputs(t *testing.T) {
	op := gocompile.Custom{
		Name: "several",
		Forward: func(in []*tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{in[0], in[0].Mul(in[1]), in[0].To(tensor.I64)}
		},
		Backward: func(in, _, grads []*tensor.Tensor) []*tensor.Tensor {
			wantValues(t, grads[0], 0, 0)
			if grads[2] != nil {
				t.Error("integers have a gradient")
			}
			return []*tensor.Tensor{grads[1].Mul(in[1]), nil}
		},
	}
	inBothModes(t, func(t *testing.T, r *trial) {
		a, b := vector(1, 2).RequireGrad(), vector(3, 4).RequireGrad()
		f := jit(r, func() { op.Apply(a, b)[1].Sum().Backward() })
		f()
		f()
		if wantValues(t, a.Grad(), 6, 8); b.Grad() != nil {
			t.Errorf("the second input has the gradient %v", b.Grad())
		}
	})
}

func TestCustomMayReuseItsMemory(t *testing.T) {
	scratch := vector(0)
	exp := gocompile.Custom{
		Name:     "exp",
		Forward:  func(in []*tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{scratch.CopyFrom(in[0].Exp())} },
		Backward: func(_, out, grads []*tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{out[0].Mul(grads[0])} },
	}
	inBothModes(t, func(t *testing.T, r *trial) {
		a, b := vector(0).RequireGrad(), vector(1).RequireGrad()
		jit(r, func() { exp.Apply(a)[0].Add(exp.Apply(b)[0]).Backward() })()
		wantValues(t, a.Grad(), 1)
		wantValues(t, b.Grad(), math.E)
	})
}

func TestCustomMisuse(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		x := vector(1, 2).RequireGrad()
		run := jit(r, func(op gocompile.Custom) { op.Apply(x)[0].Sum().Backward() })
		returning := func(grads ...*tensor.Tensor) gocompile.Custom {
			op := cube
			op.Backward = func(_, _, _ []*tensor.Tensor) []*tensor.Tensor { return grads }
			return op
		}
		wantFailure(t, "no Forward", func() { run(gocompile.Custom{Name: "empty"}) })
		wantFailure(t, "does not depend", func() { run(gocompile.Custom{Forward: cube.Forward}) })
		wantFailure(t, "0 gradients for 1 inputs", func() { run(returning()) })
		wantFailure(t, "for input 0", func() { run(returning(vector(1))) })
		wantFailure(t, "nil", func() { cube.Apply(nil) })
	})
}
