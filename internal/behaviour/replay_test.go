package behaviour

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

func TestCapturedFloatIsUsedEverywhere(t *testing.T) {
	report := matchesEager(t, func(r *trial) {
		var v float64
		f := jit(r, func(x *tensor.Tensor) *tensor.Tensor { return x.Scale(v).RMSNorm(v).AddScalar(v) })
		for _, v = range []float64{0.5, 2, 1, 1e-3, 0.5} {
			r.see(f(rowsOf(0)))
		}
	})
	wantCount(t, "recompiles", report.Recompiles(), 0)
}

func TestFloatsNeedNoNewPlan(t *testing.T) {
	ways := map[string]func(x *tensor.Tensor, v float64) *tensor.Tensor{
		"Scale":  (*tensor.Tensor).Scale,
		"Scalar": func(x *tensor.Tensor, v float64) *tensor.Tensor { return x.Mul(tensor.Scalar(v)) },
		"Full":   func(x *tensor.Tensor, v float64) *tensor.Tensor { return x.Mul(tensor.Full(tensor.F32, v, 2)) },
		"Fill":   func(x *tensor.Tensor, v float64) *tensor.Tensor { return x.Mul(tensor.Zeros(tensor.F32, 2).Fill(v)) },
	}
	for name, way := range ways {
		t.Run(name, func(t *testing.T) {
			const b = 1.5
			f, x := gocompile.Compile(func(x *tensor.Tensor, a float64) *tensor.Tensor { return way(x, a*b) }), vector(1, 2)
			f(x, -1)
			wantNoPlanning(t, func() {
				for i := range 1000 {
					a := float64(i + 1)
					wantValues(t, f(x, a), a*b, 2*a*b)
				}
			})
			wantValues(t, f(x, 0), 0, 0)
			wantValues(t, f(x, 1/b), 1, 2)
		})
	}
}

// wantNoPlanning relies on every new plan adding to the process's compile time.
func wantNoPlanning(t *testing.T, fn func()) {
	t.Helper()
	before := gocompile.ReadStats().CompileTime
	fn()
	if gocompile.ReadStats().CompileTime != before {
		t.Error("a new plan was made")
	}
}

func TestCapturedStateIsReadOnEveryCall(t *testing.T) {
	matchesEager(t, func(r *trial) {
		l, negate, rounds, shift := newLearner(), false, 1, wave(3, 4)
		f := jit(r, func(x *tensor.Tensor) *tensor.Tensor {
			if negate {
				x = x.Neg()
			}
			for range rounds {
				x = x.Add(shift)
			}
			return l.step(x)
		})
		for _, change := range []func(){
			func() {},
			func() { negate = true },
			func() { rounds = 3 },
			func() { rounds = 0 },
			func() { negate, rounds, shift = false, 1, wave(9, 4) },
			func() { shift.ScaleInPlace(2) },
			func() { l.bias.Freeze() },
			func() { l.bias.RequireGrad() },
		} {
			change()
			for call := range 2 {
				r.see(f(rowsOf(call)).Detach(), l.w, l.bias)
			}
		}
	})
}

func TestGradientComesAndGoes(t *testing.T) {
	matchesEager(t, func(r *trial) {
		l := newLearner()
		backward := jit(r, func(x *tensor.Tensor, biased bool) {
			if biased {
				l.loss(x).Backward()
			} else {
				x.MatMul(l.w).Square().Sum().Backward()
			}
		})
		update := jit(r, l.update)
		for i, biased := range []bool{false, true, true, false, true, false, false, true, true} {
			backward(rowsOf(i), biased)
			r.see(l.state()...)
			if i%3 != 1 {
				update()
			}
		}
	})
}

func TestScaleOfAnyRank(t *testing.T) {
	matchesEager(t, func(r *trial) {
		f := jit(r, func(scale *tensor.Tensor) *tensor.Tensor { return wave(0, 4).Mul(scale) })
		for i, shape := range slices.Repeat([][]int{{}, {1, 1}, {1}}, 2) {
			r.see(f(wave(i, shape...)))
		}
	})
}

func TestOneShapeInManyLayouts(t *testing.T) {
	matchesEager(t, func(r *trial) {
		f := jit(r, func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(rowsOf(1)).Sum(0) })
		for i := range 3 {
			r.see(f(rowsOf(i)), f(wave(i, 4, 3).T()), f(wave(i, 9, 4).Narrow(0, 2*i, 3)), f(wave(i, 3, 9).Narrow(1, i+1, 4)))
			r.see(f(wave(i, 4).Expand(3, 4)), f(wave(i, 12).Reshape(3, 4)), f(wave(i, 3, 4, 3).Select(2, i)))
		}
	})
}

func TestStrideOfSizeOneIsNotGuarded(t *testing.T) {
	f := gocompile.Compile(func(x *tensor.Tensor) *tensor.Tensor { return x.Scale(2) })
	f(vector(1, 2, 3).Reshape(1, 3))
	wantNoPlanning(t, func() {
		wantValues(t, f(tensor.FromSlice([]float64{4, 5, 6}, 3, 1).T()), 8, 10, 12)
		wantValues(t, f(vector(7, 8, 9).Unsqueeze(0)), 14, 16, 18)
	})
}

func TestLengthGrowsUnderASum(t *testing.T) {
	matchesEager(t, func(r *trial) {
		f := jit(r, func(x *tensor.Tensor) (sum, mean, centered *tensor.Tensor) {
			return x.Sum(), x.Mean(0), x.Sub(x.Sum(0))
		})
		for i, n := range []int{1, 2, 3, 1, 3, 2} {
			r.see(f(wave(i, n, 2)))
		}
	})
}

func TestSlicedBatchNeedsTwoPlans(t *testing.T) {
	matchesEager(t, func(r *trial) {
		l, data := newLearner(), wave(0, 500, 4)
		step := jit(r, l.step)
		step(rowsOf(0)) // the optimizer makes its state
		run := func(offsets ...int) {
			for _, at := range offsets {
				r.see(step(data.Narrow(0, at, 3)).Detach(), l.w)
			}
		}
		run(0, 3)
		wantNoPlanning(t, func() { run(6, 497, 0, 101) })
	})
}

func TestSlicedBatchIsSavedForALaterBackward(t *testing.T) {
	matchesEager(t, func(r *trial) {
		l, data := newLearner(), wave(0, 500, 4)
		loss := jit(r, l.loss)
		for _, at := range []int{0, 3, 497, 40} {
			y := loss(data.Narrow(0, at, 3))
			data.ScaleInPlace(0.5)
			y.Backward()
			r.see(l.state()...)
		}
	})
}

func TestRefilledSliceIsCopied(t *testing.T) {
	matchesEager(t, func(r *trial) {
		l, data := newLearner(), make([]float32, 12)
		step := jit(r, func(call int) {
			for micro := range 3 {
				copy(data, tensor.ToSlice[float32](rowsOf(3*call+micro)))
				l.loss(tensor.FromSlice(data, 3, 4)).Backward()
			}
			clear(data)
		})
		for call := range 3 {
			step(call)
			r.see(l.state()...)
		}
	})
}

func TestAnyKindOfFunction(t *testing.T) {
	programs := map[string]func(*trial){
		"nested": func(r *trial) {
			l := newLearner()
			inner := jit(r, l.loss)
			outer := jit(r, func(x *tensor.Tensor) { inner(x).Add(inner(x.Neg())).Backward() })
			for i := range 3 {
				outer(rowsOf(i))
				r.see(inner(rowsOf(i)), l.w.Grad())
			}
		},
		"recursive": func(r *trial) {
			var power func(*tensor.Tensor, int) *tensor.Tensor
			power = jit(r, func(x *tensor.Tensor, n int) *tensor.Tensor {
				if n == 1 {
					return x
				}
				return power(x, n-1).Mul(x)
			})
			for _, n := range []int{3, 1, 4, 3} {
				r.see(power(rowsOf(n), n))
			}
		},
		"variadic": func(r *trial) {
			sum := jit(r, func(scale float64, terms ...*tensor.Tensor) *tensor.Tensor {
				total := tensor.Ones(tensor.F32)
				for _, term := range terms {
					total = total.Add(term)
				}
				return total.Scale(scale)
			})
			for i := range 2 {
				r.see(sum(2), sum(3, rowsOf(i)), sum(4, rowsOf(i), rowsOf(5)))
			}
		},
		"nil tensor": func(r *trial) {
			f := jit(r, func(x, bias *tensor.Tensor) (_, _ *tensor.Tensor) {
				if bias != nil {
					x = x.Add(bias)
				}
				return x.Neg(), bias
			})
			for i := range 2 {
				r.see(f(rowsOf(i), nil))
				r.see(f(rowsOf(i), wave(i, 4)))
			}
			wantFailure(t, "nil", func() { f(nil, nil) })
		},
	}
	for name, program := range programs {
		t.Run(name, func(t *testing.T) { matchesEager(t, program) })
	}
}

func TestNestedCallIsOneGraph(t *testing.T) {
	var report gocompile.Report
	inner := gocompile.Compile((*tensor.Tensor).Neg)
	gocompile.Compile(func() *tensor.Tensor { return inner(inner(vector(1))) }, gocompile.Into(&report))()
	wantCount(t, "graphs", report.Graphs(), 1)
}

func TestCompileNeedsAFunction(t *testing.T) {
	wantFailure(t, "needs a function", func() { gocompile.Compile(3) })
	wantFailure(t, "needs a function", func() { gocompile.Compile[func()](nil) })
}

func TestShapeOnlyStepIsPlannedAndNotRun(t *testing.T) {
	var report gocompile.Report
	const wide = 1 << 20
	w := tensor.ShapeOnly(tensor.F32, wide, wide).RequireGrad()
	opt := optim.NewAdamW([]*tensor.Tensor{w}, 0.1)
	loss := func(x *tensor.Tensor) *tensor.Tensor { return x.MatMul(w).Tanh().Sum() }
	forward := gocompile.Compile(loss)
	step := gocompile.Compile(func(x *tensor.Tensor) *tensor.Tensor {
		y := loss(x)
		y.Backward()
		opt.Step()
		opt.ZeroGrad()
		return y
	}, gocompile.Into(&report))
	before, x := gocompile.ReadStats(), tensor.ShapeOnly(tensor.F32, 8, wide)
	for range 2 {
		forward(x).Backward()
		if !w.Grad().IsShapeOnly() {
			t.Error("the gradient has elements")
		}
		y := step(x)
		wantFailure(t, "only a shape", func() { y.Item() })
	}
	after := gocompile.ReadStats()
	wantCount(t, "kernels built and launched", after.Generated+after.Launches, before.Generated+before.Launches)
	if len(report.Kernels()) == 0 || report.PlannedBytes() < 4*wide*wide {
		t.Errorf("planned %d kernels and %d bytes", len(report.Kernels()), report.PlannedBytes())
	}
}

func BenchmarkRecording(b *testing.B) {
	const operations = 1000
	x := vector(1, 2)
	f := gocompile.Compile(func() {
		for y, i := x, 0; i < operations; i++ {
			y = y.Add(x)
		}
	})
	f()
	for b.Loop() {
		f()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*operations), "ns/operation")
}

// BenchmarkRecordingAStep has a training step's mix of operations. Its tensors have only shapes, so nothing runs.
func BenchmarkRecordingAStep(b *testing.B) {
	const width, layers = 64, 12
	const operations = layers * (11 + 4*17) // a layer's own, and clipping and AdamW for its weights
	var weights []*tensor.Tensor
	for range layers {
		for _, shape := range [][]int{{width}, {width, width}, {width, width}, {width, width}} {
			weights = append(weights, tensor.ShapeOnly(tensor.F32, shape...).RequireGrad())
		}
	}
	opt, input := optim.NewAdamW(weights, 0.1), tensor.ShapeOnly(tensor.F32, 2, 16, width)
	step := gocompile.Compile(func() {
		x := input
		for w := range slices.Chunk(weights, 4) {
			h := tensor.RMSNorm(x, 1, w[0], 1e-5)
			x = x.Add(tensor.Linear(tensor.Linear(h, w[1], nil).SiLU().Mul(tensor.Linear(h, w[2], nil)), w[3], nil))
		}
		x.Sum().Backward()
		optim.ClipGradNorm(weights, 1)
		opt.Step()
		opt.ZeroGrad()
	})
	step()
	step()
	for b.Loop() {
		step()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*operations), "ns/operation")
}

// An operation that repeats the last recording's is not even looked at again. Each call here changes one thing that
// might pass for such a repeat.
func TestReplayNoticesEachChangeToAnOperation(t *testing.T) {
	const changes = 12
	matchesEager(t, func(r *trial) {
		w, row, other := wave(1, 2, 2).RequireGrad(), wave(2, 2), wave(3, 2)
		column, detached := row.Reshape(2, 1), w.Detach()
		step := jit(r, func(change int, number float64) *tensor.Tensor {
			pick := func(when int, usual, changed *tensor.Tensor) *tensor.Tensor {
				if change == when {
					return changed
				}
				return usual
			}
			a, b := w.Mul(row).Mul(other), w.Neg() // from here on, no operand is new
			switch change {
			case 1:
				w.Freeze()
				defer w.RequireGrad()
			case 2:
				tensor.NoGrad(func() { b = b.Mul(w) })
				return b.Add(a)
			case 3:
				b.CopyFrom(a)
			}
			b = b.Mul(pick(4, w, detached))
			switch change {
			case 5:
				b = b.Sub(row) // which begins with the same broadcast
			case 6:
				b = b.LerpBy(row, other)
			case 7:
				b = b.Add(row.To(tensor.F64)).To(tensor.F32)
			default:
				b = b.Add(pick(8, pick(9, row, column), other))
			}
			return pick(10, b, a).Scale(number).Sub(pick(11, a, b))
		}, gocompile.RecompileLimit(100))
		for i := range 4 * changes {
			y := step(i/4*(i%4/3), 0.5+float64(i))
			w.SetGrad(nil)
			y.Sum().Backward()
			r.see(y, w.Grad())
		}
	})
}

// A replay gets the last recording's nodes back until it asks for another. Whatever it then differs in,
// and wherever, it must compute its own result.
func TestReplayLeavesTheLastRecordingAtAnyPoint(t *testing.T) {
	data := tensor.Arange(24).To(tensor.F32)
	program := func(offset, length, axis int, negate bool) *tensor.Tensor {
		x := data.Narrow(0, offset, 2*length).Reshape(2, length).AddScalar(1)
		if negate {
			x = x.Neg()
		}
		return x.Narrow(1, offset%2, 1).Mul(x).Sum(axis)
	}
	compiled := gocompile.Compile(program)
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		offset, length, axis, negate := random.IntN(4), 2+random.IntN(2), random.IntN(2), random.IntN(2) == 0
		got, want := tensor.ToSlice[float32](compiled(offset, length, axis, negate)), tensor.ToSlice[float32](program(offset, length, axis, negate))
		if !slices.Equal(got, want) {
			t.Fatalf("offset %d, length %d, axis %d, negate %t: got %v, want %v", offset, length, axis, negate, got, want)
		}
	}
}

func TestReportKeepsNoIntermediateAlive(t *testing.T) {
	const side = 64
	var report gocompile.Report
	x := tensor.Rand(side, side)
	gocompile.Compile(func() *tensor.Tensor {
		return x.Exp().T().Neg().Reshape(-1).Detach().Add(tensor.Full(tensor.F32, 3, side*side)).Sum()
	}, gocompile.Into(&report))()
	if input := 4 * side * side; report.PlannedBytes() >= 2*input {
		t.Errorf("planned %d bytes for an input of %d and one number", report.PlannedBytes(), input)
	}
}
