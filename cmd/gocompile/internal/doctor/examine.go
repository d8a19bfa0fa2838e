package doctor

import (
	"fmt"
	"math"
	"slices"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/internal/profile"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
)

// Verdict is how one kind of kernel did on a GPU.
type Verdict struct {
	Name  string  `json:"name"`
	Fault string  `json:"fault,omitempty"` // empty if it agreed with the CPU
	Error float64 `json:"error"`           // the largest difference, as a share of the largest result

	// Of its launches at a larger size, if they were timed.
	Seconds     float64 `json:"seconds,omitempty"`
	TFLOPs      float64 `json:"tflops,omitempty"` // of products
	TBPerSecond float64 `json:"tb_per_second,omitempty"`
}

// Sizes follow the GPU's multiprocessors, so that each gets several tiles. The one that is checked is no
// multiple of a tile.
func checkedSize(multiprocessors int) int { return 16*multiprocessors + 8 }
func timedSize(multiprocessors int) int   { return 256 * ((multiprocessors + 3) / 4) }

const (
	checkedRuns = 3 // a plan launches its grids, then captures them, and then replays
	timedRuns   = 5
)

// Examine runs each kind of kernel on a GPU and on the CPU, and reports each verdict as it comes. It leaves
// the GPU as the process's device.
func Examine(device string, timed bool, report func(Verdict)) error {
	if err := gocompile.SetDevice(device); err != nil {
		return err
	}
	gpu, isGPU := runtime.CurrentDevice().GPU()
	if !isGPU {
		return fmt.Errorf("%s is not a GPU", device)
	}
	try := func(t trial) {
		v := Verdict{Name: t.name}
		err := catch(func() (err error) {
			if v.Error, err = t.check(device, checkedSize(gpu.Multiprocessors)); err == nil && timed {
				t.time(&v, timedSize(gpu.Multiprocessors))
			}
			return err
		})
		if err != nil {
			v.Fault = err.Error()
		}
		report(v)
	}
	for _, t := range trials {
		try(t)
	}
	gocompile.SetTF32(true)
	try(tf32Trial)
	gocompile.SetTF32(false)
	return gocompile.SetDevice(device)
}

// catch makes an error of a panic, which is how a tensor's operation tells of a fault of the device.
func catch(do func() error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
	}()
	return do()
}

func (t trial) check(device string, n int) (worst float64, err error) {
	if err := gocompile.SetDevice("cpu"); err != nil {
		return 0, err
	}
	tensor.Seed(1)
	body := t.make(n)
	want := valuesOf(gocompile.Compile(body)())
	if err := gocompile.SetDevice(device); err != nil {
		return 0, err
	}
	var report gocompile.Report
	compiled := gocompile.Compile(body, gocompile.Into(&report))
	var first [][]float64
	for run := range checkedRuns {
		if got := valuesOf(compiled()); run == 0 {
			first = got
		} else if !slices.EqualFunc(got, first, sameBits) {
			return 0, fmt.Errorf("run %d gave other results than the first", run+1)
		}
	}
	if report.Fallbacks() > 0 || !slices.ContainsFunc(report.Kernels(), func(k gocompile.Kernel) bool { return k.Kind == t.kind }) {
		return 0, fmt.Errorf("no %s kernel was launched", t.kind)
	}
	for i := range want {
		worst = max(worst, distance(first[i], want[i]))
	}
	if math.IsNaN(worst) || math.IsInf(worst, 0) {
		return 0, fmt.Errorf("a result is not finite")
	} else if worst > t.tolerance {
		return worst, fmt.Errorf("a result differs from the CPU's by %.2g of the largest, where %.2g is allowed", worst, t.tolerance)
	}
	return worst, nil
}

func valuesOf(results tensors) (values [][]float64) {
	for _, result := range results {
		values = append(values, tensor.ToSlice[float64](result))
	}
	return values
}

func sameBits(a, b []float64) bool {
	return slices.EqualFunc(a, b, func(x, y float64) bool { return math.Float64bits(x) == math.Float64bits(y) })
}

// distance returns the largest difference, as a share of the largest value wanted.
func distance(got, want []float64) float64 {
	var difference, largest float64
	for i, w := range want {
		difference, largest = max(difference, math.Abs(got[i]-w)), max(largest, math.Abs(w))
	}
	return difference / largest
}

// time sets v's figures from the median launches of the trial's kind.
func (t trial) time(v *Verdict, n int) {
	compiled := gocompile.Compile(t.make(n))
	defer runtime.SetProfiler(nil)
	var runs []profile.Step
	for range timedRuns {
		var recording profile.Recording
		runtime.SetProfiler(&recording)
		for _, result := range compiled() {
			result.Free()
		}
		runs = append(runs, recording.Step(0))
	}
	var flops, bytes int
	for _, s := range profile.Typical(runs).Samples {
		if s.Kind != t.kind {
			continue
		}
		if v.Seconds, bytes = v.Seconds+s.Took.Seconds(), bytes+s.Bytes; s.HasProducts() {
			flops += s.FLOPs
		}
	}
	if v.Seconds > 0 {
		v.TFLOPs, v.TBPerSecond = float64(flops)/v.Seconds/1e12, float64(bytes)/v.Seconds/1e12
	}
}
