package endtoend

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
)

const root = "../../../.."

var llamaTiny = filepath.Join(root, "testdata", "llama-tiny")

// binary is the command, built from this checkout.
var binary string

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	dir, err := os.MkdirTemp("", "gocompile-test")
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary = filepath.Join(dir, "gocompile")
	if out, err := exec.Command("go", "build", "-o", binary, root+"/cmd/gocompile").CombinedOutput(); err != nil {
		fmt.Println(err, string(out))
		return 1
	}
	return m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// training is what a run of gocompile train printed.
type training struct {
	losses  []float64
	summary train.Summary
	stderr  string
}

// trainTiny trains the tiny Llama in a process of its own, with further environment variables and flags.
func trainTiny(t *testing.T, env []string, flags ...string) training {
	t.Helper()
	args := []string{"train", "--json", "--model", llamaTiny, "--steps", "2", "--seq", "32"}
	if !slices.Contains(flags, "--data") { // a second would be read after the first
		args = append(args, "--data", filepath.Join(llamaTiny, "tokens.jsonl"))
	}
	cmd := exec.Command(binary, append(args, flags...)...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Errorf("%v: %s", err, &stderr)
	}
	run := training{stderr: stderr.String()}
	for line := range strings.Lines(string(out)) {
		var parsed struct {
			Loss    float64
			Summary *train.Summary
		}
		if err := json.Unmarshal([]byte(line), &parsed); err != nil {
			t.Errorf("%v: %s", err, line)
		} else if parsed.Summary != nil {
			run.summary = *parsed.Summary
		} else {
			run.losses = append(run.losses, parsed.Loss)
		}
	}
	return run
}

// sameAs fails unless the run was quiet, fully compiled, and bit for bit like another.
func (run training) sameAs(t *testing.T, want training) {
	t.Helper()
	if !slices.Equal(run.losses, want.losses) || len(run.losses) == 0 || run.stderr != "" || run.summary.Fallbacks != 0 {
		t.Errorf("got %+v, want the losses %v", run, want.losses)
	}
}
