package endtoend

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/codegen/llvm"
)

func hasWideVectors(t *testing.T) bool {
	library, err := llvm.Load()
	check(t, err)
	return len(cpu.Targets(library.HostFeatures)) > 1
}

func TestResultsDoNotDependOnThreads(t *testing.T) {
	flags := []string{"--batch", "16", "--seq", "48", "--steps", "3", "--threads"}
	one := trainTiny(t, nil, append(flags, "1")...)
	for _, threads := range []string{"2", "7"} {
		trainTiny(t, nil, append(flags, threads)...).sameAs(t, one)
	}
}

func TestWithoutLLVMTheInterpreterTrains(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "libLLVM.so")
	run, want := trainTiny(t, []string{"GOCOMPILE_LLVM=" + missing}), trainTiny(t, nil)
	if run.summary.Backend != "reference" || run.summary.Fallbacks != 2 || len(run.losses) != 2 {
		t.Fatalf("got %+v", run)
	}
	if strings.Count(run.stderr, "\n") != 1 || !strings.Contains(run.stderr, missing) || !strings.Contains(run.stderr, "libllvm19") {
		t.Errorf("the warning is %q", run.stderr)
	}
	for i, loss := range run.losses {
		if math.Abs(loss-want.losses[i]) > 1e-5*loss {
			t.Errorf("step %d: the loss is %v, and with LLVM %v", i+1, loss, want.losses[i])
		}
	}
}
