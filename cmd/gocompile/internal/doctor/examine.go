package doctor

import (
	"errors"
	"fmt"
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

// examine runs a trial on the CPU and on a GPU.
func (t trial) examine(device string) Verdict {
	v := Verdict{Name: t.name}
	gocompile.SetTF32(t.tolerance == inTF32)
	err := catch(func() (err error) {
		gpu, _ := runtime.CurrentDevice().GPU()
		if v.Error, err = t.check(device, checkedSize(gpu.Multiprocessors)); err == nil && device != "sim" {
			t.time(&v, timedSize(gpu.Multiprocessors))
		}
		return err
	})
	if err != nil {
		v.Fault = err.Error()
	}
	return v
}

// catch makes an error of a panic, which is how a tensor's operation tells of a fault of the device.
func catch(do func() error) (err error) {
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case *tensor.Error:
			err = errors.New(fault.Message) // its line is ours
		default:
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
	first := valuesOf(compiled())
	if report.Fallbacks() > 0 || !slices.ContainsFunc(report.Kernels(), func(k gocompile.Kernel) bool { return k.Kind == t.kind }) {
		return 0, fmt.Errorf("no %s kernel was launched", t.kind)
	}
	if worst, err = compare(first, want, t.tolerance, "the CPU"); err != nil {
		return worst, err
	}
	for run := 2; run <= checkedRuns; run++ {
		if _, err := compare(valuesOf(compiled()), first, exact, "run 1"); err != nil {
			return worst, fmt.Errorf("in run %d, %w", run, err)
		}
	}
	return worst, nil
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
