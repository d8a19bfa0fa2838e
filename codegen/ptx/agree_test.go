package ptx_test

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// agree runs body as one compiled call on the CPU, and again in the simulator, from the same seed. It fails
// the test unless their results differ by at most tolerance·(1 + |the CPU's|), and returns the symbols that
// the simulator launched, in order. Body runs twice, so it must write to no tensor made outside it.
// The device is the process's: tests that call agree cannot be parallel.
func agree(t *testing.T, tolerance float64, body func() []*tensor.Tensor) (symbols []string) {
	t.Helper()
	want, _ := runOn(t, "cpu", body)
	got, launched := runOn(t, "sim", body)
	for i := range want {
		compareValues(t, i, tolerance, got[i], want[i])
	}
	assemble(t, launched.codes)
	return launched.symbols
}

// launchedAny reports whether some symbol starts with a role, such as "gemm".
func launchedAny(symbols []string, role string) bool {
	return slices.ContainsFunc(symbols, func(symbol string) bool { return strings.HasPrefix(symbol, role) })
}

func runOn(t *testing.T, device string, body func() []*tensor.Tensor) (values [][]float64, launched *launches) {
	t.Helper()
	use(t, device)
	if runtime.Backend() == "reference" {
		t.Skip("needs libLLVM, with its NVPTX back end")
	}
	tensor.Seed(1)
	var results []*tensor.Tensor
	launched = &launches{}
	trace.NewFunction(trace.Config{Observer: launched}).Call(func() {
		results = body()
		for _, result := range results {
			(*trace.Tensor)(result).Keep()
		}
	})
	use(t, "cpu")
	for _, result := range results {
		values = append(values, tensor.ToSlice[float64](result))
	}
	return values, launched
}

func use(t *testing.T, device string) {
	t.Helper()
	runtime.Checking.Store(true)
	if err := runtime.SetDevice(device); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = runtime.SetDevice("cpu") }) // which cannot fail
}

func compareValues(t *testing.T, result int, tolerance float64, got, want []float64) {
	t.Helper()
	var wrong []int
	for i, w := range want {
		g := got[i]
		near := !math.IsInf(w, 0) && math.Abs(g-w) <= tolerance*(1+math.Abs(w))
		if g != w && !near && (!math.IsNaN(g) || !math.IsNaN(w)) {
			wrong = append(wrong, i)
		}
	}
	if len(wrong) > 0 {
		t.Errorf("result %d: %d of %d elements differ, from %v on; the first is %v in the simulator and %v on the CPU",
			result, len(wrong), len(want), wrong[:min(len(wrong), 8)], got[wrong[0]], want[wrong[0]])
	}
}

// launches observes what a function runs.
type launches struct {
	symbols []string
	codes   []ptx.Code
}

func (l *launches) Ran(plan *runtime.Plan, _ int) {
	l.codes = append(l.codes, plan.Codes...)
	for _, launch := range plan.Launches {
		l.symbols = append(l.symbols, launch.Name)
	}
}

func (*launches) Broke(trace.Break)          {}
func (*launches) Noted(string)               {}
func (*launches) GuardFailed(guards.Failure) {}
func (*launches) Called(_, _ bool)           {}

var (
	assembled sync.Map // by symbol
	slowCode  = regexp.MustCompile(`\b[1-9]\d* bytes (spill|stack frame)|Potential Performance Loss`)
)

// assemble has the ptxas that GOCOMPILE_PTXAS names, if any, judge each code once.
func assemble(t testing.TB, codes []ptx.Code) {
	t.Helper()
	ptxas := os.Getenv("GOCOMPILE_PTXAS")
	if ptxas == "" {
		return
	}
	codes = slices.DeleteFunc(codes, func(c ptx.Code) bool {
		_, done := assembled.LoadOrStore(c.Symbol, true)
		return done
	})
	sources, err := runtime.GPUSources(codes)
	if err != nil {
		t.Fatal(err)
	}
	for i, source := range sources {
		file := filepath.Join(t.TempDir(), source.Symbol+".ptx")
		if err := os.WriteFile(file, []byte(source.PTX), 0o666); err != nil {
			t.Fatal(err)
		}
		out, err := exec.Command(ptxas, "-arch="+codes[i].Generation.Architecture(), "-v", file, "-o", file+".cubin").CombinedOutput()
		if err != nil || slowCode.Match(out) {
			t.Errorf("ptxas on %s: %v\n%s", source.Symbol, err, out)
		}
		// With fewer, the consumers would wait for ever for registers that the block does not have.
		share := 64 << 10 / codes[i].Threads &^ 7
		if strings.Contains(source.PTX, "setmaxnreg") && !strings.Contains(string(out), fmt.Sprintf("Used %d registers", share)) {
			t.Errorf("%s deals out %d registers a thread, but starts with others:\n%s", source.Symbol, share, out)
		}
	}
}
