package behaviour

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func TestFullGraphRefusesEveryBreak(t *testing.T) {
	logger := slog.New(slog.NewTextHandler(io.Discard, nil))
	for name, cause := range map[string]func(y *tensor.Tensor){
		"Item":    func(y *tensor.Tensor) { y.Item() },
		"ToSlice": func(y *tensor.Tensor) { floatsOf(y) },
		"Ints":    func(y *tensor.Tensor) { y.To(tensor.I64).Ints() },
		"fmt":     func(y *tensor.Tensor) { _ = fmt.Sprint(y) },
		"slog":    func(y *tensor.Tensor) { logger.Info("step", "loss", y) },
		"Disable": func(*tensor.Tensor) { gocompile.Disable(func() {}) },
		"Custom":  func(y *tensor.Tensor) { cube.Apply(y) },
	} {
		t.Run(name, func(t *testing.T) {
			w := vector(1)
			body := func() { cause(w.ScaleInPlace(2)) }
			strict := gocompile.Compile(body, gocompile.FullGraph())
			around := gocompile.Compile(gocompile.Compile(body), gocompile.FullGraph())
			for _, f := range []func(){strict, strict, gocompile.Compile(strict), around} {
				wantFailure(t, "FullGraph: graph break", f)
				wantValues(t, w, 1)
			}
		})
	}
}

func TestFullGraphAllowsWhatIsNoBreak(t *testing.T) {
	known := vector(3)
	inner := gocompile.Compile(func() *tensor.Tensor { return known.Scale(known.Item()) }, gocompile.FullGraph())
	outer := gocompile.Compile(func() float64 { return inner().Item() })
	if got := outer(); got != 9 {
		t.Errorf("got %v, want 9", got)
	}
}

func TestIsCompiling(t *testing.T) {
	var got []bool
	note := func() { got = append(got, gocompile.IsCompiling()) }
	inner := gocompile.Compile(note)
	checkpoint := func() { tensor.Checkpoint(func() *tensor.Tensor { note(); return vector(1) }) }
	note()
	checkpoint()
	gocompile.Disable(inner)
	gocompile.Compile(func() {
		gocompile.Disable(note)
		gocompile.Disable(inner)
		var wg sync.WaitGroup
		wg.Go(note)
		wg.Wait()
		note()
		inner()
		checkpoint()
	})()
	if want := []bool{false, false, false, false, false, false, true, true, true}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestGradientsFlowThroughDisable(t *testing.T) {
	report := matchesEager(t, func(r *trial) {
		l := newLearner()
		step := jit(r, func(x *tensor.Tensor) *tensor.Tensor {
			h := l.forward(x)
			gocompile.Disable(func() { h = l.forward(h) })
			return l.step(h)
		})
		for i := range 3 {
			r.see(step(rowsOf(i)).Detach(), l.w)
		}
	})
	wantCount(t, "places that break", len(report.Breaks()), 1)
}

func TestDisabledByTheEnvironment(t *testing.T) {
	if inFreshProcess(t, "GOCOMPILE_DISABLE=1") && gocompile.Compile(gocompile.IsCompiling)() {
		t.Error("the function was compiled")
	}
}

func TestObserveDeliversTheValueOfItsMoment(t *testing.T) {
	report := matchesEager(t, func(r *trial) {
		l := newLearner()
		see := func(value *tensor.Tensor) {
			if r.see(value); gocompile.IsCompiling() {
				t.Error("delivered inside the call")
			}
		}
		inner := jit(r, func(x *tensor.Tensor) { gocompile.Observe(l.step(x), see) })
		step := jit(r, func(x *tensor.Tensor, watch bool) {
			gocompile.Observe(l.w, see)
			if inner(x); watch {
				gocompile.Observe(l.w.T(), see)
			}
		})
		for i := range 4 {
			step(rowsOf(i), i >= 2)
		}
	})
	wantCount(t, "graphs", report.Graphs(), 4)
}

func TestFailedCallDeliversNothing(t *testing.T) {
	delivered := 0
	f := gocompile.Compile(func(ok bool) {
		gocompile.Observe(vector(1), func(*tensor.Tensor) { delivered++ })
		gocompile.Check(tensor.Scalar(ok), "bad")
	})
	wantFailure(t, "bad", func() { f(false) })
	f(true)
	wantCount(t, "deliveries", delivered, 1)
}

func TestCheck(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		var line int
		f := jit(r, func(x *tensor.Tensor, message string) {
			gocompile.Check(x.Lt(tensor.Scalar(9.0)), "too large")
			line = nextLine()
			gocompile.Check(x.Gt(tensor.Scalar(0.0)), message)
		}, gocompile.FullGraph())
		f(vector(1, 2), "")
		f(vector(), "")
		f(tensor.Scalar(1.0), "")
		for _, message := range []string{"one", "another {}"} {
			failure := wantFailure(t, message, func() { f(vector(1, -2), message) })
			wantCount(t, "line", failure.Line, line)
		}
		wantFailure(t, "too large", func() { f(vector(10, -2), "the later one") })
		wantFailure(t, "not bool", func() { gocompile.Check(vector(1), "") })
		wantFailure(t, "nil", func() { gocompile.Check(nil, "") })
		wantFailure(t, "nil", func() { gocompile.Check(&tensor.Tensor{}, "") })
	})
}

func nextLine() int {
	_, _, line, _ := goruntime.Caller(1)
	return line + 1
}

// chainLength only grows, since a kernel that the process has loaded is no recompile.
var chainLength int

func newKernel(x *tensor.Tensor) *tensor.Tensor {
	chainLength++
	for n := chainLength; n > 0; n /= 2 {
		if x = x.Cos(); n%2 == 1 {
			x = x.Log1p()
		}
	}
	return x
}

func TestRecompileLimit(t *testing.T) {
	if gocompile.ReadStats().Backend != "llvm" {
		t.Skip("no kernels are built")
	}
	var warnings bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&warnings)
	for _, limit := range []int{0, 2} {
		warnings.Reset()
		var report gocompile.Report
		body := func() (*tensor.Tensor, bool) { return newKernel(vector(1)), gocompile.IsCompiling() }
		f := gocompile.Compile(body, gocompile.RecompileLimit(limit), gocompile.Into(&report))
		strict := gocompile.Compile(body, gocompile.RecompileLimit(limit), gocompile.FullGraph())
		for call := range limit + 4 {
			y, compiled := f()
			if want := call < limit+2; compiled != want || math.IsNaN(y.Item()) {
				t.Errorf("limit %d, call %d: got %v, and compiled is %t", limit, call, y, compiled)
			}
			if compiled {
				strict()
			}
		}
		wantFailure(t, "new kernels", func() { strict() })
		wantCount(t, "recompiles", report.Recompiles(), limit+1)
		wantCount(t, "fallbacks", report.Fallbacks(), 2)
		wantCount(t, "warnings", strings.Count(warnings.String(), "eagerly"), 1)
	}
}
