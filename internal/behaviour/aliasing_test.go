package behaviour

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

func TestCopyKeepsTheOldValue(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		f := jit(r, func(a, b *tensor.Tensor) *tensor.Tensor {
			b.CopyFrom(a)
			clone := a.Clone()
			a.AddInPlace(tensor.Scalar(10.0))
			return clone
		})
		swap := jit(r, func(a, b *tensor.Tensor) {
			old := a.Clone()
			a.CopyFrom(b)
			b.CopyFrom(old)
		})
		for i := range 3 {
			v := float64(i)
			a, b := vector(v, 1), vector(0, 0)
			clone := f(a, b)
			wantValues(t, b, v, 1)
			swap(a, b)
			wantValues(t, b, v+10, 11)
			wantValues(t, a.Fill(-1), -1, -1)
			wantValues(t, clone, v, 1)
		}
	})
}

func TestArgumentsThatOverlap(t *testing.T) {
	pairs := []func(x *tensor.Tensor) (a, b *tensor.Tensor){
		func(x *tensor.Tensor) (a, b *tensor.Tensor) { return x, wave(5, 4, 4) },
		func(x *tensor.Tensor) (a, b *tensor.Tensor) { return x, x },
		func(x *tensor.Tensor) (a, b *tensor.Tensor) { return x, x.T() },
		func(x *tensor.Tensor) (a, b *tensor.Tensor) { return x.Narrow(0, 0, 3), x.Narrow(0, 1, 3) },
		func(x *tensor.Tensor) (a, b *tensor.Tensor) { return x.Narrow(0, 1, 3), x.Narrow(0, 0, 3) },
		func(x *tensor.Tensor) (a, b *tensor.Tensor) { return x.Narrow(1, 0, 2), x.Narrow(1, 2, 2) },
		func(x *tensor.Tensor) (a, b *tensor.Tensor) { return x, x.Select(0, 1) },
	}
	matchesEager(t, func(r *trial) {
		f := jit(r, func(a, b *tensor.Tensor) (before, after *tensor.Tensor) {
			before = b.Neg()
			a.AddInPlace(b)
			return before, b.Neg()
		})
		for i, pair := range slices.Repeat(pairs, 2) {
			x := wave(i, 4, 4)
			r.see(f(pair(x)))
			r.see(x)
		}
	})
}

func TestRightSideIsReadFirst(t *testing.T) {
	const n = 1024
	sides := map[string]struct {
		of     func(*tensor.Tensor) *tensor.Tensor
		source func(i, j int) int
	}{
		"flip":      {func(x *tensor.Tensor) *tensor.Tensor { return x.Flip(0, 1) }, func(i, j int) int { return n*n - 1 - i*n - j }},
		"transpose": {(*tensor.Tensor).T, func(i, j int) int { return j*n + i }},
	}
	start := tensor.ToSlice[float32](wave(0, n, n))
	for name, side := range sides {
		want := make([]float32, n*n)
		for at := range want {
			want[at] = start[at] + start[side.source(at/n, at%n)]
		}
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, r *trial) {
				f := jit(r, func(xs []*tensor.Tensor) {
					for _, x := range xs {
						x.AddInPlace(side.of(x))
					}
				})
				for _, count := range []int{1, 3, 1, 3} {
					var xs []*tensor.Tensor
					for range count {
						xs = append(xs, tensor.FromSlice(start, n, n))
					}
					f(xs)
					for i, x := range xs {
						if !slices.Equal(tensor.ToSlice[float32](x), want) {
							t.Errorf("tensor %d of %d is wrong", i, count)
						}
					}
				}
			})
		})
	}
}

func TestReturnedViewsAlias(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		f := jit(r, func(x *tensor.Tensor) (same, view, made, madeView, twin *tensor.Tensor) {
			made = x.AddInPlace(x).Neg()
			return x, x.Narrow(0, 1, 1), made, made.Narrow(0, 0, 1), x.Neg()
		})
		for range 3 {
			x := vector(1, 2)
			same, view, made, madeView, twin := f(x)
			same.ScaleInPlace(10)
			view.Fill(7)
			madeView.Fill(9)
			wantValues(t, x, 20, 7)
			wantValues(t, made, 9, -4)
			wantValues(t, twin, -2, -4)
		}
	})
}

func TestTiedWeightIsUpdatedOnce(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		w := vector(1, 2).RequireGrad()
		opt := optim.NewSGD([]*tensor.Tensor{w, w}, 0.5)
		step := jit(r, func() {
			w.Scale(3).Sum().Add(w.Mul(vector(1, -1)).Sum()).Backward()
			opt.Step()
			opt.ZeroGrad()
		})
		for i := 1.0; i <= 3; i++ {
			step()
			wantValues(t, w, 1-2*i, 2-i)
		}
	})
}

func TestDisabledWriteComesAfterEarlierReads(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		w, x := vector(1, 2), vector(3, 3).RequireGrad()
		f := jit(r, func() (before, after *tensor.Tensor) {
			before = x.Mul(w)
			gocompile.Disable(func() { w.AddInPlace(vector(1, 1)) })
			before.Sum().Backward()
			return before, x.Mul(w)
		})
		for i := 0.0; i < 3; i++ {
			x.SetGrad(nil)
			before, after := f()
			wantValues(t, before, 3*(1+i), 3*(2+i))
			wantValues(t, after, 3*(2+i), 3*(3+i))
			wantValues(t, x.Grad(), 1+i, 2+i)
		}
	})
}

func TestOverwritingWhatBackwardNeeds(t *testing.T) {
	for cut := range 1 << 2 { // which of the three stages end a compiled function
		t.Run(fmt.Sprint("cuts=", cut), func(t *testing.T) {
			inBothModes(t, func(t *testing.T, r *trial) {
				var w, x, exp, loss *tensor.Tensor
				stages := []func(){
					func() { exp = w.Mul(x).Exp(); loss = exp.Sum() },
					func() {
						x.Narrow(0, 0, 1).Fill(50)
						exp.ScaleInPlace(0)
						tensor.NoGrad(func() { w.Fill(9) })
					},
					func() { loss.Backward() },
				}
				part := jit(r, func(stages []func()) {
					for _, stage := range stages {
						stage()
					}
				})
				for range 2 {
					w, x = vector(0, 1).RequireGrad(), vector(2, 3)
					from := 0
					for i := range stages {
						if i == 2 || cut&(1<<i) != 0 {
							part(stages[from : i+1])
							from = i + 1
						}
					}
					wantValues(t, w.Grad(), 2, 3*math.Exp(3))
					wantValues(t, x, 50, 3)
					wantValues(t, exp, 0, 0)
				}
			})
		})
	}
}
