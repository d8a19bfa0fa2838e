package runtime_test

import (
	"errors"
	"fmt"
	"math"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/sim"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

func ramp(n int, from float32) *tensor.Tensor {
	data := make([]float32, n)
	for i := range data {
		data[i] = from + float32(i)
	}
	return tensor.FromSlice(data, n)
}

func expect(t *testing.T, got *tensor.Tensor, want ...float32) {
	t.Helper()
	if values := tensor.ToSlice[float32](got); !slices.Equal(values, want) {
		t.Errorf("got %v, want %v", values, want)
	}
}

// newStep returns a training step with an index check, a product on the tensor cores and an optimizer.
func newStep() func(ids *tensor.Tensor, lr float64) *tensor.Tensor {
	tensor.Seed(1)
	table, weight := tensor.Randn(16, 64).RequireGrad(), tensor.Randn(64, 64).RequireGrad()
	opt := optim.NewSGD([]*tensor.Tensor{table, weight}, 0)
	return gocompile.Compile(func(ids *tensor.Tensor, lr float64) *tensor.Tensor {
		x := table.IndexSelect(0, ids).To(tensor.BF16)
		loss := x.MatMul(weight.To(tensor.BF16)).To(tensor.F32).Square().Mean()
		loss.Backward()
		opt.LR = lr
		opt.Step()
		opt.ZeroGrad()
		return loss
	})
}

func idsOf(step int) *tensor.Tensor {
	ids := make([]int64, 64)
	for i := range ids {
		ids[i] = int64((i*i + step) % 16)
	}
	return tensor.FromSlice(ids, len(ids))
}

func TestASteadyStepIsOneReplayAndOneWait(t *testing.T) {
	reference := newStep()
	var want []float64
	for i := range 5 {
		want = append(want, reference(idsOf(i), 0.1/float64(i+1)).Item())
	}

	step, w := newStep(), watch(t, sim.Options{})
	for i := range want {
		w.take()
		loss := step(idsOf(i), 0.1/float64(i+1))
		calls := slices.DeleteFunc(w.take(), func(call string) bool { return call == "destroy" })
		if got := loss.Item(); math.Abs(got-want[i]) > 1e-2*want[i] {
			t.Errorf("step %d: the loss is %v, and on the CPU %v", i, got, want[i])
		}
		if i >= 2 && !slices.Equal(calls, []string{"upload", "replay", "wait"}) {
			t.Errorf("step %d asked the driver to %v", i, calls)
		}
	}
}

func TestARunWithNoCheckDoesNotWait(t *testing.T) {
	w := watch(t, sim.Options{})
	x := ramp(4, 0)
	for range 20 {
		x = x.AddScalar(1)
	}
	if calls := w.take(); slices.Contains(calls, "wait") {
		t.Errorf("the driver was asked to %v", calls)
	}
	expect(t, x, 20, 21, 22, 23)
}

func TestAFailedCheckChangesNothing(t *testing.T) {
	watch(t, sim.Options{})
	table, sum := ramp(4, 10), tensor.Zeros(tensor.F32, 1)
	add := gocompile.Compile(func(id *tensor.Tensor) error {
		sum.AddInPlace(table.IndexSelect(0, id))
		return nil
	})
	for _, id := range []int64{7, 1, 9, 2, -8, 3} { // in a launch, a capture and a replay
		err := add(tensor.FromSlice([]int64{id}, 1))
		if bad := id < 0 || id > 3; bad != (err != nil) || bad && !strings.Contains(err.Error(), fmt.Sprint(" ", id)) {
			t.Errorf("index %d: %v", id, err)
		}
	}
	expect(t, sum, 11+12+13)
}

func TestTensorsFollowTheDevice(t *testing.T) {
	watch(t, sim.Options{})
	var report gocompile.Report
	x, third := ramp(3, 1), tensor.Full(tensor.F32, 3, 9000)
	double := gocompile.Compile(func() { x.ScaleInPlace(2) }, gocompile.Into(&report))
	y := third.AddScalar(1)
	for _, device := range []string{"sim", "cpu", "sim"} {
		use(t, device)
		double()
	}
	gocompile.SetTF32(true)
	double()
	gocompile.SetTF32(false)
	expect(t, x, 16, 32, 48)
	expect(t, y.Add(third).Narrow(0, 8998, 2), 7, 7)

	var changes []string
	for _, f := range report.GuardFailures() {
		changes = append(changes, f.Guard+": "+f.Was+" to "+f.Now)
	}
	if want := []string{"device: sim to cpu", "device: cpu to sim with TF32"}; !slices.Equal(changes, want) {
		t.Errorf("the guards that failed are %q", changes)
	}
	if gocompile.SetDevice("tpu") == nil || gocompile.ReadStats().Backend != "ptx" {
		t.Error("a bad name was taken, or changed the device")
	}
}

func TestAWindowNeedNotBeAligned(t *testing.T) {
	watch(t, sim.Options{})
	x := ramp(64, 0)
	for _, from := range []int{1, 4, 3, 2} {
		expect(t, x.Narrow(0, from, 16).Scale(2).Narrow(0, 14, 2), float32(2*from+28), float32(2*from+30))
	}
}

func TestAnOffloadedTensorStaysOffTheDevice(t *testing.T) {
	watch(t, sim.Options{})
	const n = 1 << 12
	weight, moment := ramp(n, 0), tensor.Full(tensor.F32, 0.5, n)
	(*trace.Tensor)(weight).Offload()
	(*trace.Tensor)(moment).Offload()
	scale := tensor.Ones(tensor.F32).RequireGrad()
	for range 2 {
		held := weight.Narrow(0, 0, 1).Mul(scale) // the tape saves weight, so the write gets a new buffer
		gocompile.Compile(func() { weight.AddInPlace(moment.ScaleInPlace(2)) })()
		goruntime.KeepAlive(held)
	}
	expect(t, weight.Narrow(0, n-2, 2), n+1, n+2)
	if peak := gocompile.ReadStats().PeakBytes; peak == 0 || peak >= 4*n {
		t.Errorf("the device has held %d bytes", peak)
	}
}

func TestRunningOutOfMemoryIsAnErrorThatLosesNothing(t *testing.T) {
	watch(t, sim.Options{MemoryBytes: 32 << 20})
	x := ramp(2, 1)
	_, err := gocompile.Compile(func() (*tensor.Tensor, error) {
		return x.ScaleInPlace(2).Reshape(2, 1).Expand(2, 8<<20).Contiguous(), nil
	})()
	if err == nil || !strings.Contains(err.Error(), "out of memory: 64.0 MiB more is needed, and of its 32.0 MiB") {
		t.Errorf("got %v", err)
	}
	expect(t, x.Neg(), -1, -2)
}

func TestAKernelThatDoesNotLoadIsAnError(t *testing.T) {
	w := watch(t, sim.Options{})
	runtime.Checking.Store(false)
	defer runtime.Checking.Store(true)
	x := ramp(2, 1)
	double := gocompile.Compile(func() error { x.ScaleInPlace(2); return nil })
	w.refusal = errors.New("line 7 does not assemble")
	if err := double(); !strings.Contains(fmt.Sprint(err), w.refusal.Error()) {
		t.Errorf("got %v", err)
	}
	w.refusal = nil
	if err := double(); err != nil {
		t.Error(err)
	}
	expect(t, x, 2, 4)
}

func TestTheCacheMakesRoomForKernelsAndGraphs(t *testing.T) {
	w := watch(t, sim.Options{MemoryBytes: 24 << 20})
	x, f := ramp(4, 0), gocompile.Compile(func(x *tensor.Tensor) *tensor.Tensor { return x.CumSum(0).Neg() })
	fillCache := func() {
		w.own = 0
		large := tensor.Zeros(tensor.F32, 1<<20)
		expect(t, large.Narrow(0, 0, 1).Neg(), 0)
		large.Free()
		w.own = 4 << 20
	}
	for _, last := range []string{"launch", "replay"} {
		fillCache()
		w.take()
		y := f(x)
		if calls := w.take(); !slices.Contains(calls, "free") || calls[len(calls)-1] != last {
			t.Errorf("before a %s, the driver was asked to %v", last, calls)
		}
		expect(t, y, 0, -1, -3, -6)
	}
}

func TestAPlanWithNoRoomForItsGraphLaunchesEachGrid(t *testing.T) {
	w := watch(t, sim.Options{MemoryBytes: 24 << 20})
	x, f := ramp(4, 0), gocompile.Compile(func(x *tensor.Tensor) *tensor.Tensor { return x.CumSum(0).Neg() })
	f(x)
	w.own = 24 << 20
	expect(t, f(x), 0, -1, -3, -6)
	w.take()
	expect(t, f(x), 0, -1, -3, -6)
	if calls := w.take(); slices.Contains(calls, "capture") {
		t.Errorf("the driver was asked to %v", calls)
	}
}

func TestADroppedPlanFreesItsGraph(t *testing.T) {
	w := watch(t, sim.Options{})
	func() {
		x, f := ramp(4, 0), gocompile.Compile(func(x *tensor.Tensor) *tensor.Tensor { return x.CumSum(0).Neg() })
		f(x)
		expect(t, f(x), 0, -1, -3, -6)
	}()
	for range 1000 {
		if goruntime.GC(); slices.Contains(w.take(), "destroy") {
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
	t.Error("the graph was never destroyed")
}

func TestGoroutinesShareAPlanWhileTheDeviceChanges(t *testing.T) {
	watch(t, sim.Options{})
	shared := ramp(256, 0)
	f := gocompile.Compile(func(by float64) *tensor.Tensor { return shared.Scale(by).CumSum(0) })
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			for round := range 10 {
				by := float32(2 + caller + round)
				expect(t, f(float64(by)).Narrow(0, 2, 2), 3*by, 6*by)
				expect(t, shared.Narrow(0, 255, 1), 255)
				if err := gocompile.SetDevice([]string{"cpu", "sim"}[(caller+round)%2]); err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
}
