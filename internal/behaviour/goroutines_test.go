package behaviour

import (
	"math/rand/v2"
	goruntime "runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func TestGoroutinesShareAFunction(t *testing.T) {
	if !inFreshProcess(t, "GOCOMPILE_CACHE="+t.TempDir()) {
		return
	}
	w := wave(0, 8)
	body := func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(w).Sin().Abs().Sum(1) }
	f, before := gocompile.Compile(body), gocompile.ReadStats().Generated
	const goroutines, lengths = 8, 20
	var results [goroutines][lengths]*tensor.Tensor
	var wg sync.WaitGroup
	for g := range goroutines {
		wg.Go(func() {
			for _, i := range rand.Perm(lengths) {
				results[g][i] = f(wave(g, i+2, 8))
			}
		})
	}
	wg.Wait()
	built := gocompile.ReadStats().Generated - before

	var report gocompile.Report
	alone, kernels := gocompile.Compile(body, gocompile.Into(&report)), map[string]bool{}
	for i := range lengths {
		alone(wave(0, i+2, 8))
		for g := range goroutines {
			wantValues(t, results[g][i], floatsOf(body(wave(g, i+2, 8)))...)
		}
	}
	for _, k := range report.Kernels() {
		kernels[k.Name] = true
	}
	if built != len(kernels) {
		t.Errorf("%d kernels were built, of which %d differ", built, len(kernels))
	}
}

func TestGoroutinesTrainTheirOwnModels(t *testing.T) {
	matchesEager(t, func(r *trial) {
		step := jit(r, func(l *learner, x *tensor.Tensor) {
			loss := l.loss(x)
			loss.Item()
			loss.Backward()
			l.update()
		})
		var learners []*learner
		var wg sync.WaitGroup
		for g := range 4 {
			l := newLearner()
			learners = append(learners, l)
			wg.Go(func() {
				for i := range 4 {
					step(l, rowsOf(g+i))
				}
			})
		}
		wg.Wait()
		for _, l := range learners {
			r.see(l.w)
		}
	})
}

func TestGoroutinesLoseNoGradient(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		backward := jit(r, func(w *tensor.Tensor) { w.Sum().Backward() })
		for range 200 {
			w := vector(0).RequireGrad()
			var passed atomic.Int32
			var wg sync.WaitGroup
			for range 4 {
				wg.Go(func() {
					if failureOf(func() { backward(w) }) == nil {
						passed.Add(1)
					}
				})
			}
			wg.Wait()
			wantValues(t, w.Grad(), float64(passed.Load()))
		}
	})
}

func TestGoroutinesEachTakeAPieceOfASplit(t *testing.T) {
	const rows, readers = 256, 4
	split, x := gocompile.Compile((*tensor.Tensor).SplitBy), tensor.Arange(rows)
	for range 500 {
		pieces, start := split(x, tensor.Ones(tensor.I64, rows)), make(chan struct{})
		var wg sync.WaitGroup
		for row := rows - readers; row < rows; row++ {
			wg.Go(func() {
				<-start
				if got := pieces[row].Ints(); len(got) != 1 || got[0] != row {
					t.Errorf("piece %d is %v", row, got)
				}
			})
		}
		close(start)
		wg.Wait()
	}
}

func TestGoroutineStartedByAStep(t *testing.T) {
	type tensors struct{ read, written, pending, zeros, leaf *tensor.Tensor }
	for name, c := range map[string]struct {
		use     func(tensors)
		refused bool
	}{
		"reads what the step reads":   {func(s tensors) { wantValues(t, s.read.Neg(), -1) }, false},
		"writes what the step reads":  {func(s tensors) { s.read.Fill(9) }, true},
		"frees what the step reads":   {func(s tensors) { s.read.Free() }, true},
		"reads what the step writes":  {func(s tensors) { s.written.Item() }, true},
		"reads a pending tensor":      {func(s tensors) { s.pending.Item() }, true},
		"computes with one":           {func(s tensors) { s.pending.Neg() }, true},
		"frees one":                   {func(s tensors) { s.pending.Free() }, true},
		"compiles with one":           {gocompile.Compile(func(s tensors) { s.pending.Neg() }), true},
		"writes the step's zeros":     {func(s tensors) { s.zeros.Fill(1) }, true},
		"adds to the step's gradient": {func(s tensors) { s.leaf.Sum().Backward() }, true},
		"drops the step's gradient":   {func(s tensors) { s.leaf.SetGrad(nil) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := gocompile.Compile(func(s tensors) *tensor.Tensor {
				s.pending, s.zeros = s.read.Add(s.written.Fill(2)), tensor.Zeros(tensor.F32, 1)
				s.leaf.Sum().Backward()
				var wg sync.WaitGroup
				wg.Go(func() {
					failure := failureOf(func() { c.use(s) })
					if (failure != nil) != c.refused || c.refused && !strings.Contains(failure.Message, "another goroutine") {
						t.Errorf("got the error %v", failure)
					}
				})
				wg.Wait()
				return s.pending.Add(s.zeros)
			})
			for range 2 {
				s := tensors{read: vector(1), written: vector(0), leaf: vector(0).RequireGrad()}
				wantValues(t, f(s), 3)
				wantValues(t, s.leaf.Grad(), 1)
			}
		})
	}
}

// The goroutine is refused until the step has returned, and then sees the value.
func TestGoroutineThatOutlivesAStep(t *testing.T) {
	var wg sync.WaitGroup
	f := gocompile.Compile(func(v float64) {
		y := vector(v).Neg().Keep()
		wg.Go(func() {
			for failureOf(func() { _ = y.String() }) != nil {
				goruntime.Gosched()
			}
			wantValues(t, y.Neg(), v)
		})
	})
	for i := range 10 {
		f(float64(i))
	}
	wg.Wait()
}

func TestMasksThatDifferInACapturedSize(t *testing.T) {
	const length = 8
	var size int
	masks := map[string]tensor.Mask{
		"Chunked": func(b, h, query, key *tensor.Tensor) *tensor.Tensor { return tensor.Chunked(size)(b, h, query, key) },
		"own": func(_, _, query, key *tensor.Tensor) *tensor.Tensor {
			n := tensor.Full(tensor.I64, float64(size))
			return key.Le(query).And(query.FloorDiv(n).Eq(key.FloorDiv(n)))
		},
	}
	// With equal scores, each query gets the mean of the positions that it sees.
	zeros, positions := tensor.Zeros(tensor.F32, 1, 1, length, 1), tensor.Arange(length).To(tensor.F32).Reshape(1, 1, length, 1)
	for name, mask := range masks {
		t.Run(name, func(t *testing.T) {
			f := gocompile.Compile(func() *tensor.Tensor { return tensor.Attention(zeros, zeros, positions, tensor.WithMask(mask)) })
			for _, size = range []int{2, 4, 3, 2} {
				want := make([]float64, length)
				for i := range want {
					want[i] = float64(i/size*size+i) / 2
				}
				wantValues(t, f(), want...)
			}
		})
	}
}
