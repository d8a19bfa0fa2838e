package behaviour

import (
	"bytes"
	"log/slog"
	"math"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func slopeOf(y, x *tensor.Tensor) *tensor.Tensor { return tensor.Gradients(y.Sum(), x)[0] }

// inEveryCut runs a program's steps cut in two at every point, with either part compiled or not.
func inEveryCut(t *testing.T, program func() (steps []func(), check func())) {
	all, _ := program()
	for cut := range all {
		for compiled := range 4 {
			steps, check := program()
			for i, part := range [][]func(){steps[:cut], steps[cut:]} {
				jit(&trial{compiled: compiled>>i&1 == 1}, func() {
					for _, step := range part {
						step()
					}
				}, gocompile.FullGraph())()
			}
			if check(); t.Failed() {
				t.Fatalf("cut before step %d, with the parts %02b compiled", cut, compiled)
			}
		}
	}
}

func TestGradientsToAnyOrder(t *testing.T) {
	inEveryCut(t, func() ([]func(), func()) {
		x := vector(1, 2).RequireGrad()
		orders := make([]*tensor.Tensor, 7)
		steps := []func(){func() { orders[0] = x.Square().Square().Keep() }}
		for i := range orders[1:] {
			steps = append(steps, func() { orders[i+1] = slopeOf(orders[i], x).Keep() })
		}
		return steps, func() {
			wantValues(t, tensor.Cat(0, orders...), 1, 16, 4, 32, 12, 48, 24, 48, 24, 24, 0, 0, 0, 0)
			if x.Grad() != nil {
				t.Error("the leaf has a Grad")
			}
		}
	})
}

func TestPenaltyTrainsTheWeights(t *testing.T) {
	inEveryCut(t, func() ([]func(), func()) {
		w, x := vector(1, 2).RequireGrad(), vector(3, 1).RequireGrad()
		var h, y, penalty *tensor.Tensor
		return []func(){
				func() { h = w.Mul(x).Keep() },
				func() { y = h.Square().Sum().Keep() },
				func() { penalty = slopeOf(y, x).Square().Sum().Keep() }, // Σ (2w²x)²
				func() { y.Add(penalty.Scale(10)).Backward() },
			}, func() {
				wantValues(t, penalty, 100)
				wantValues(t, w.Grad(), 18+10*144, 4+10*128)
			}
	})
}

func TestGradientsForValuesOnTheWay(t *testing.T) {
	inEveryCut(t, func() ([]func(), func()) {
		x, unused := vector(1, 2).RequireGrad(), vector(5).RequireGrad()
		var h, same, y *tensor.Tensor
		var grads []*tensor.Tensor
		return []func(){
				func() { h, same = x.Square().Keep(), x.Square().Keep() }, // equal, but each has its own gradient
				func() { y = h.Square().Add(same.Scale(3)).Sum().Keep() },
				func() {
					for _, grad := range tensor.Gradients(y, h, same, x, h.Narrow(0, 1, 1), unused, y) {
						grads = append(grads, grad.Flatten(0, -1).Keep())
					}
				},
				func() { grads[0].Sum().Backward() },
			}, func() {
				wantValues(t, tensor.Cat(0, grads...), 2, 8, 3, 3, 10, 44, 8, 0, 1)
				wantValues(t, x.Grad(), 4, 8)
			}
	})
}

func TestGradientsFreeNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		x := vector(0, 1).RequireGrad()
		y := jit(r, func() *tensor.Tensor { return x.Exp().Sum() })()
		slope := jit(r, func(y, x *tensor.Tensor) *tensor.Tensor { return tensor.Gradients(y, x)[0] })
		wantValues(t, slope(y, x), 1, math.E)
		tensor.NoGrad(func() {
			constant := slope(y, x)
			if wantValues(t, constant, 1, math.E); constant.RequiresGrad() {
				t.Error("a gradient taken under NoGrad needs one")
			}
		})
		y.Backward()
		wantValues(t, x.Grad(), 1, math.E)
		wantFailure(t, "an earlier Backward", func() { slope(y, x) })
	})
}

// Each fused operation must have the second gradient of its definition.
func TestFusedOperationsHaveSecondGradients(t *testing.T) {
	type operation = func(x, w *tensor.Tensor) *tensor.Tensor
	heads := func(x *tensor.Tensor) *tensor.Tensor { return x.Reshape(1, 1, 4, 4) }
	targets := tensor.FromSlice([]int{1, 3, 0, 2})
	for name, c := range map[string]struct{ fused, plain operation }{
		"attention": {
			func(x, w *tensor.Tensor) *tensor.Tensor {
				return tensor.Attention(heads(x), heads(w), heads(x.Mul(w)), tensor.WithMask(tensor.Causal))
			},
			func(x, w *tensor.Tensor) *tensor.Tensor {
				future := tensor.Ones(tensor.Bool, 4, 4).Triu(1)
				return x.MatMul(w.T()).Scale(0.5).MaskedFill(future, math.Inf(-1)).Softmax(-1).MatMul(x.Mul(w))
			},
		},
		"loss": {
			func(x, w *tensor.Tensor) *tensor.Tensor { return tensor.CrossEntropy(x.MatMul(w), targets, -100) },
			func(x, w *tensor.Tensor) *tensor.Tensor {
				return x.MatMul(w).LogSoftmax(1).Gather(1, targets.Unsqueeze(1)).Neg()
			},
		},
		"grouped product": {
			func(x, w *tensor.Tensor) *tensor.Tensor {
				pieces, experts := x.SplitBy(tensor.FromSlice([]int{1, 3})), w.Reshape(2, 4, 2)
				return tensor.Cat(0, pieces[0].MatMul(experts.Select(0, 0)), pieces[1].MatMul(experts.Select(0, 1)))
			},
			func(x, w *tensor.Tensor) *tensor.Tensor {
				experts := w.Reshape(2, 4, 2)
				return tensor.Cat(0, x.Narrow(0, 0, 1).MatMul(experts.Select(0, 0)), x.Narrow(0, 1, 3).MatMul(experts.Select(0, 1)))
			},
		},
		"convolution": {
			func(x, w *tensor.Tensor) *tensor.Tensor {
				return tensor.Conv1d(x.Reshape(1, 1, 16), w.Reshape(4, 1, 4), nil, tensor.ConvOptions{Stride: []int{4}})
			},
			func(x, w *tensor.Tensor) *tensor.Tensor { return w.MatMul(x.T()) },
		},
		"checkpoint": {
			func(x, w *tensor.Tensor) *tensor.Tensor {
				return tensor.Checkpoint(func() *tensor.Tensor { return x.MatMul(w).Tanh().MatMul(w) })
			},
			func(x, w *tensor.Tensor) *tensor.Tensor { return x.MatMul(w).Tanh().MatMul(w) },
		},
	} {
		program := func(r *trial, op operation) *trial {
			x, w := wave(1, 4, 4).RequireGrad(), wave(2, 4, 4).RequireGrad()
			jit(r, func() { slopeOf(op(x, w).Sin(), x).Square().Sum().Backward() }, gocompile.FullGraph())()
			r.see(x.Grad(), w.Grad())
			return r
		}
		t.Run(name, func(t *testing.T) {
			want := program(&trial{}, c.plain)
			inBothModes(t, func(t *testing.T, r *trial) { sameSightings(t, program(r, c.fused), want) })
		})
	}
}

func TestCustomOperationHasOneGradient(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		x := vector(1, 2).RequireGrad()
		slope := jit(r, func() *tensor.Tensor { return slopeOf(cube.Apply(x.Scale(2))[0], x) })()
		wantValues(t, slope, 24, 96)
		wantFailure(t, "custom operation cannot be differentiated", slope.Sum().Backward)
		wantFailure(t, "custom operation cannot be differentiated", func() { slopeOf(slope, x) })
	})
}

func TestGradientsRefuseMisuse(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		x := vector(1, 2).RequireGrad()
		for text, misuse := range map[string]func(){
			"not one element":           func() { tensor.Gradients(x.Exp(), x) },
			"input 1 needs no gradient": func() { tensor.Gradients(x.Sum(), x, vector(1)) },
			"does not depend on any":    func() { tensor.Gradients(x.Detach().Sum(), x) },
			"is expanded":               func() { tensor.Gradients(x.Sum(), x.Expand(3, 2)) },
			"piece of a split": func() {
				piece := x.Split([]int{1, 1})[0].Exp()
				tensor.Gradients(piece.Sum(), piece)
			},
		} {
			wantFailure(t, text, jit(r, misuse))
		}
	})
}

func TestGradInALossWarnsOnce(t *testing.T) {
	if !inFreshProcess(t) {
		return
	}
	var log bytes.Buffer
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	penalize := func(r *trial, use func(*tensor.Tensor) *tensor.Tensor) {
		w := vector(1, 2).RequireGrad()
		jit(r, func() {
			w.Square().Sum().Backward()
			grad := use(w.Grad())
			w.SetGrad(nil)
			w.Mul(grad.Square()).Sum().Backward()
		})()
		wantValues(t, w.Grad(), 4, 16)
	}
	for _, r := range []*trial{{}, {compiled: true}} {
		l := newLearner()
		step := jit(r, l.step)
		step(rowsOf(0))
		step(rowsOf(1))
		penalize(r, (*tensor.Tensor).Detach)
	}
	wantCount(t, "warnings of sound programs", strings.Count(log.String(), "\n"), 0)
	for _, r := range []*trial{{compiled: true}, {}} {
		penalize(r, (*tensor.Tensor).Clone)
	}
	if text := log.String(); strings.Count(text, "tensor.Gradients") != 1 || !strings.Contains(text, "gradients_test.go") {
		t.Errorf("want one warning with a line of this file, got %q", text)
	}
}

func TestAnInputThatTheLossIgnoresGivesItsWeightNoGradient(t *testing.T) {
	used, unused := tensor.Randn(3).RequireGrad(), tensor.Randn(3).RequireGrad()
	gocompile.Compile(func() {
		loss := used.Square().Sum()
		loss.Add(tensor.Gradients(loss, unused.Exp())[0].Sum()).Backward()
	})()
	if used.Grad() == nil || unused.Grad() != nil {
		t.Errorf("the gradients are %v and %v, and only the first should exist", used.Grad(), unused.Grad())
	}
}
