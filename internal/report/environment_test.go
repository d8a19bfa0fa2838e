package report_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/internal/report"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(text)
}

// wantCounts checks how many times each string is in text.
func wantCounts(t *testing.T, text string, counts map[string]int) {
	t.Helper()
	for part, want := range counts {
		if got := strings.Count(text, part); got != want {
			t.Errorf("%q appears %d times, want %d, in:\n%.4000s", part, got, want, text)
		}
	}
}

// userModule is the folder of a module that depends on this one.
type userModule string

func newUserModule(t *testing.T) userModule {
	dir := t.TempDir()
	root, err := filepath.Abs("../..")
	check(t, err)
	check(t, os.CopyFS(dir, os.DirFS("testdata/user")))
	const path = "github.com/gocompile/gocompile"
	mod := strings.Replace(read(t, root, "go.mod"), "module "+path, "module example.com/user", 1)
	mod += fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", path, root)
	check(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte(mod), 0o666))
	check(t, os.WriteFile(filepath.Join(dir, "go.sum"), []byte(read(t, root, "go.sum")), 0o666))
	return userModule(dir)
}

// run returns the output of a command that must succeed.
func (m userModule) run(t *testing.T, command string, env ...string) string {
	t.Helper()
	words := strings.Fields(command)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = string(m)
	cmd.Env = append(append(os.Environ(), "GOPROXY=off", "GOWORK=off", "GOCOMPILE_REPORT=", "GOCOMPILE_LOG=", "GOCOMPILE_DISABLE="), env...)
	cmd.Env = append(cmd.Env, "GOCOMPILE_CACHE="+filepath.Join(string(m), ".cache"))
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s with %v: %v\n%s", command, env, err, output)
	}
	return string(output)
}

func (m userModule) checkJSON(t *testing.T, name string) {
	t.Helper()
	var d report.Document
	check(t, json.Unmarshal([]byte(read(t, string(m), name)), &d))
	if len(d.Breaks) != 1 || len(d.Failures) == 0 {
		t.Fatalf("got breaks %+v and failed guards %+v", d.Breaks, d.Failures)
	}
	b, f := d.Breaks[0], d.Failures[0]
	if b.Short() != "main.go:19" || b.Source != "largest := y.Max().Item()" || b.Count != 3 || b.Hint == "" || b.Frames[1].Source != "step(tensor.Scalar[float32](2))" {
		t.Errorf("the break is %+v", b)
	}
	if f.Guard != "rank" || f.Tensor == "" || f.Was != "()" || f.Now != "(1,1)" || f.Source != "y := w.Mul(scale)" {
		t.Errorf("the failed guard is %+v", f)
	}
	// One on each side of the break, and the backward pass of each, which comes after the last call.
	if d.Graphs < 4 || len(d.Kernels) < d.Graphs {
		t.Errorf("got %d graphs, with the kernels %v", d.Graphs, d.Kernels)
	}
}

const (
	compiledResult = "loss 2.5 compiling true\n"
	allTopics      = "GOCOMPILE_LOG=breaks,recompiles,graphs,kernels"
)

func TestEnvironmentOfAnotherModule(t *testing.T) {
	m := newUserModule(t)
	m.run(t, "go build -buildvcs=false -o user .")

	t.Run("report", func(t *testing.T) {
		for _, name := range []string{"r.json", "r.txt", "r.HTML"} {
			if output := m.run(t, "./user", "GOCOMPILE_REPORT="+name); output != compiledResult {
				t.Errorf("%s: the output is %q", name, output)
			}
		}
		m.checkJSON(t, "r.json")
		wantCounts(t, read(t, string(m), "r.txt"), map[string]int{"| largest := y.Max().Item()": 1, "(3 times, ": 1, "was (), now (1,1)": 1})
		wantCounts(t, read(t, string(m), "r.HTML"), map[string]int{`class="row broke" data-line="19"`: 1, "were not kept": 0, "</html>": 1})
		if left, _ := filepath.Glob(filepath.Join(string(m), ".gocompile*")); left != nil {
			t.Errorf("temporary files are left: %v", left)
		}
	})
	t.Run("bad report", func(t *testing.T) {
		check(t, os.Mkdir(filepath.Join(string(m), "folder.json"), 0o777))
		for _, name := range []string{"nowhere/r.html", "folder.json", "r.pdf"} {
			output := m.run(t, "./user", "GOCOMPILE_REPORT="+name, "GOCOMPILE_LOG=breaks")
			wantCounts(t, output, map[string]int{"WARN": 1, name: 1, "gocompile: break: ": 1, compiledResult: 1})
		}
	})
	t.Run("log", func(t *testing.T) {
		wantCounts(t, m.run(t, "./user", "GOCOMPILE_LOG=recompiles, brakes"),
			map[string]int{"unknown=brakes": 1, "main.go:18: rank of ": 1, "break: ": 0, "graph 1": 0, "kernel ": 0})
		wantCounts(t, m.run(t, "./user", "GOCOMPILE_LOG=graphs"), map[string]int{"WARN": 0, "graph 2: 1 launch": 1, "guard failed": 0})
	})
	t.Run("disable", func(t *testing.T) {
		if output := m.run(t, "./user", "GOCOMPILE_DISABLE=1", allTopics, "GOCOMPILE_REPORT=r.json"); output != "loss 2.5 compiling false\n" {
			t.Errorf("the output is %q", output)
		}
		wantCounts(t, read(t, string(m), "r.json"), map[string]int{`"graphs":0`: 1, `"breaks":[]`: 1, `"recompiles":[]`: 1, `"kernels":[]`: 1})
	})
	t.Run("go test", func(t *testing.T) {
		const command = "go test -vet=off -count=1 -v ."
		output := m.run(t, command, "GOCOMPILE_REPORT=test.json", allTopics)
		m.checkJSON(t, "test.json")
		for _, want := range []string{compiledResult, "gocompile: break: ", "gocompile: guard failed: ", "gocompile: graph 1: ", "gocompile: kernel loop_"} {
			if !strings.Contains(output, want) {
				t.Errorf("%q is not in:\n%s", want, output)
			}
		}
		wantCounts(t, m.run(t, command, "GOCOMPILE_DISABLE=1", allTopics), map[string]int{"compiling false": 1, "gocompile: ": 0})
	})
}
