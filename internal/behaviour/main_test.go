package behaviour

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
)

func TestMain(m *testing.M) {
	runtime.Checking.Store(true)
	os.Exit(m.Run())
}

// inFreshProcess reports whether this is a process that runs only the present test. If not, it starts
// one with the given variables, whose memory and kernels owe nothing to other tests.
func inFreshProcess(t *testing.T, env ...string) bool {
	if os.Getenv("GOCOMPILE_TEST_ALONE") != "" {
		return true
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = slices.Concat(os.Environ(), env, []string{"GOCOMPILE_TEST_ALONE=1"})
	if out, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	return false
}

// A trial is one run of a test's program, eager or compiled, and the values that it saw.
type trial struct {
	compiled bool
	report   gocompile.Report
	seen     []sighting
}

type sighting struct {
	kind   string
	values []float64
}

// jit returns fn as the trial runs it.
func jit[F any](r *trial, fn F, opts ...gocompile.Option) F {
	if !r.compiled {
		return fn
	}
	return gocompile.Compile(fn, append(opts, gocompile.Into(&r.report))...)
}

func (r *trial) see(tensors ...*tensor.Tensor) {
	for _, t := range tensors {
		if t == nil {
			r.seen = append(r.seen, sighting{kind: "nil"})
			continue
		}
		r.seen = append(r.seen, sighting{fmt.Sprint(t.DType(), t.Shape(), " requires_grad=", t.RequiresGrad()), floatsOf(t)})
	}
}

// matchesEager runs a program in both modes from one seed, and compares all that it saw. It returns
// the compiled run's report.
func matchesEager(t *testing.T, program func(*trial)) *gocompile.Report {
	t.Helper()
	eager, compiled := &trial{}, &trial{compiled: true}
	for _, r := range []*trial{eager, compiled} {
		tensor.Seed(7)
		program(r)
	}
	if compiled.report.Graphs() == 0 {
		t.Error("nothing ran compiled")
	}
	sameSightings(t, compiled, eager)
	return &compiled.report
}

func sameSightings(t *testing.T, got, want *trial) {
	t.Helper()
	if len(got.seen) != len(want.seen) || len(want.seen) == 0 {
		t.Fatalf("saw %d tensors, want %d", len(got.seen), len(want.seen))
	}
	for i, w := range want.seen {
		if g := got.seen[i]; g.kind != w.kind || !slices.EqualFunc(g.values, w.values, nearly) {
			t.Fatalf("tensor %d is %s %v, want %s %v", i, g.kind, g.values[:min(16, len(g.values))], w.kind, w.values[:min(16, len(w.values))])
		}
	}
}

// inBothModes runs a test that knows its right answers.
func inBothModes(t *testing.T, test func(*testing.T, *trial)) {
	t.Run("eager", func(t *testing.T) { test(t, &trial{}) })
	t.Run("compiled", func(t *testing.T) { test(t, &trial{compiled: true}) })
}

// nearly is false for NaN, which fresh memory is full of.
func nearly(a, b float64) bool { return math.Abs(a-b) <= 1e-5*(1+math.Abs(b)) }

func floatsOf(t *tensor.Tensor) []float64 { return tensor.ToSlice[float64](t) }

func vector(values ...float64) *tensor.Tensor { return tensor.FromSlice(values) }

// wave returns values in [-1, 1] that depend on the phase, and draws no random number.
func wave(phase int, shape ...int) *tensor.Tensor {
	n := 1
	for _, size := range shape {
		n *= size
	}
	values := make([]float32, n)
	for i := range values {
		values[i] = float32((i*37+phase*11+5)%101)/50 - 1
	}
	return tensor.FromSlice(values, append([]int{}, shape...)...)
}

func wantValues(t *testing.T, got *tensor.Tensor, want ...float64) {
	t.Helper()
	if got == nil || !slices.EqualFunc(floatsOf(got), want, nearly) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// failureOf returns the error that fn panics with, or nil.
func failureOf(fn func()) (failure *tensor.Error) {
	defer func() {
		if fault := recover(); fault != nil {
			if err, ok := fault.(error); !ok || !errors.As(err, &failure) {
				panic(fault)
			}
		}
	}()
	fn()
	return nil
}

// wantFailure also checks that the error names a line of the test.
func wantFailure(t *testing.T, text string, fn func()) tensor.Error {
	t.Helper()
	failure := failureOf(fn)
	if failure == nil || !strings.Contains(failure.Message, text) || !strings.HasSuffix(failure.File, "_test.go") {
		t.Fatalf("got the error %v, want one in a test file with %q", failure, text)
	}
	return *failure
}

func wantCount(t *testing.T, what string, got, want int) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %d, want %d", what, got, want)
	}
}

// learner is a small model with its optimizer.
type learner struct {
	w, bias *tensor.Tensor
	opt     *optim.AdamW
}

func newLearner() *learner {
	l := &learner{w: wave(1, 4, 4).RequireGrad(), bias: wave(2, 4).RequireGrad()}
	l.opt = optim.NewAdamW([]*tensor.Tensor{l.w, l.bias}, 0.1)
	return l
}

func (l *learner) forward(x *tensor.Tensor) *tensor.Tensor { return x.MatMul(l.w).Add(l.bias).Tanh() }

func (l *learner) loss(x *tensor.Tensor) *tensor.Tensor { return l.forward(x).Square().Sum() }

func (l *learner) update() {
	l.opt.Step()
	l.opt.ZeroGrad()
}

func (l *learner) step(x *tensor.Tensor) *tensor.Tensor {
	loss := l.loss(x)
	loss.Backward()
	l.update()
	return loss
}

func (l *learner) state() []*tensor.Tensor {
	return []*tensor.Tensor{l.w, l.bias, l.w.Grad(), l.bias.Grad()}
}

func rowsOf(phase int) *tensor.Tensor { return wave(phase, 3, 4) }
