package profile_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func square(x *tensor.Tensor) *tensor.Tensor { return x.MatMul(x) }

func TestTheEnvironmentProfilesAProgram(t *testing.T) {
	if os.Getenv("GOCOMPILE_PROFILE") != "" { // this is the program
		step := gocompile.Compile(square)
		for range 3 {
			step(tensor.Randn(8, 8))
		}
		return
	}
	if gocompile.ReadStats().Backend != "llvm" {
		t.Skip("there are no CPU kernels")
	}
	run := func(path string) string {
		program := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
		program.Env = append(os.Environ(), "GOCOMPILE_PROFILE="+path)
		out, err := program.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return string(out)
	}
	path := filepath.Join(t.TempDir(), "trace.json")
	run(path)
	var trace struct{ TraceEvents []struct{ Cat, Name string } }
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &trace)
	}
	counts := map[string]int{}
	for _, e := range trace.TraceEvents {
		counts[e.Cat+" "+strings.Split(filepath.Base(e.Name), "_")[0]]++
	}
	if err != nil || counts["step profile"] != 3 || counts["kernel gemm"] != 3 {
		t.Errorf("the trace has %v (%v)", counts, err)
	}
	tables, err := os.ReadFile(path + ".txt")
	for _, want := range []string{"square, after 3 calls", "8x8x8", "program_test.go:15", "between compiled calls, after 2"} {
		if !strings.Contains(string(tables), want) {
			t.Errorf("%q is not in the tables (%v):\n%s", want, err, tables)
		}
	}
	if out := run(filepath.Join(path, "none")); !strings.Contains(out, "cannot write GOCOMPILE_PROFILE") {
		t.Errorf("a path that cannot be written gave %q", out)
	}
}
