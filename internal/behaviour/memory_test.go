package behaviour

import (
	goruntime "runtime"
	"runtime/metrics"
	"testing"
	"weak"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

func liveHeap() int {
	var stats goruntime.MemStats
	goruntime.GC()
	goruntime.GC() // pooled recorders survive one
	goruntime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestManyShapesLeaveMemoryBounded(t *testing.T) {
	var report gocompile.Report
	f := gocompile.Compile((*tensor.Tensor).Neg, gocompile.Into(&report))
	run := func(from, to int) int {
		for i := from; i < to; i++ {
			report.Mark()
			f(tensor.Zeros(tensor.F32, 2+i/100, 2+i%100)).Free()
		}
		return liveHeap()
	}
	if early, late := run(0, 2000), run(2000, 10000); late > early+2<<20 {
		t.Errorf("the heap grew from %d to %d bytes", early, late)
	}
	wantCount(t, "fallbacks", report.Fallbacks(), 0)
}

func TestDroppedFunctionFreesItsPlans(t *testing.T) {
	build := func() func(*tensor.Tensor) *tensor.Tensor {
		f := gocompile.Compile(func(x *tensor.Tensor) *tensor.Tensor {
			for range 4000 {
				x.Neg()
			}
			return x.Neg()
		})
		for n := range 10 {
			f(wave(0, n+2))
		}
		return f
	}
	build() // the process keeps the kernels
	before := liveHeap()
	f := build()
	held := liveHeap() - before
	goruntime.KeepAlive(f)
	if left := liveHeap() - before; left > held/4 {
		t.Errorf("of %d bytes, %d are still held", held, left)
	}
}

func TestCallHoldsNoTensor(t *testing.T) {
	var report gocompile.Report
	f := gocompile.Compile((*learner).step, gocompile.Into(&report))
	l, x := newLearner(), rowsOf(0)
	pointers := []weak.Pointer[tensor.Tensor]{weak.Make(x), weak.Make(l.w), weak.Make(f(l, x))}
	goruntime.GC()
	for i, p := range pointers {
		if p.Value() != nil {
			t.Errorf("tensor %d is still reachable", i)
		}
	}
	goruntime.KeepAlive(f)
}

func TestSteadyStepAsksForNoMemory(t *testing.T) {
	if !inFreshProcess(t) {
		return
	}
	w, x := wave(0, 64, 64).RequireGrad(), wave(1, 256, 64)
	opt := optim.NewAdamW([]*tensor.Tensor{w}, 0.01)
	step := gocompile.Compile(func() *tensor.Tensor {
		loss := x.MatMul(w).Tanh().MatMul(w).Square().Mean()
		loss.Backward()
		opt.Step()
		opt.ZeroGrad()
		return loss
	})
	forward := gocompile.Compile(func() *tensor.Tensor { return x.MatMul(w).Tanh().Sum() })
	run := func(steps int) int {
		for range steps {
			step()
			forward().Backward()
			w.Grad().Free()
			opt.ZeroGrad()
		}
		return gocompile.ReadStats().PeakBytes
	}
	warm := run(3)
	wantCount(t, "peak bytes", run(50), warm)
}

func TestEagerGarbageIsReclaimed(t *testing.T) {
	if !inFreshProcess(t) {
		return
	}
	const elements, rounds = 1 << 20, 200
	w := tensor.Ones(tensor.F32, elements).RequireGrad()
	for range rounds {
		w.Neg().Square() // the tape saves a value that no Backward will free
	}
	if peak, made := gocompile.ReadStats().PeakBytes, 2*4*elements*rounds; peak > made/8 {
		t.Errorf("%d bytes were held at once, of the %d made", peak, made)
	}
}

func TestBreaksDoNotEachScanALargeHeap(t *testing.T) {
	if !inFreshProcess(t) {
		return
	}
	heap := make([]*int, 5<<20)
	collections := func() int {
		sample := []metrics.Sample{{Name: "/gc/cycles/forced:gc-cycles"}}
		metrics.Read(sample)
		return int(sample[0].Value.Uint64())
	}
	var report gocompile.Report
	var snapshot *tensor.Tensor
	step := gocompile.Compile(func(x *tensor.Tensor, rare bool) (logged float64) {
		for i := range 20 {
			var held *tensor.Tensor
			if h, k := x.Neg(), x.Scale(2); rare && i == 3 {
				snapshot, held = h, k
			}
			if x = x.AddScalar(1); x.Max().Item() > 0 && held != nil {
				logged = held.Max().Item()
			}
		}
		return logged
	}, gocompile.Into(&report))

	x, before := tensor.Zeros(tensor.F32, 1<<14), collections()
	step(x, true)
	if n := collections() - before; n > 3 {
		t.Errorf("the first call forced %d collections", n)
	}
	for range 200 { // by when every break has learned
		step(x, false)
	}
	before = collections()
	if logged := step(x, true); logged != 6 || snapshot.Max().Item() != -3 {
		t.Errorf("logged %v and kept %v, want 6 and -3", logged, snapshot.Max())
	}
	wantCount(t, "later collections", collections()-before, 0)
	wantCount(t, "recompiles", report.Recompiles(), 0)
	goruntime.KeepAlive(heap)
}
