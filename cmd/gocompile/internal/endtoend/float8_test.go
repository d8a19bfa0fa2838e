package endtoend

import (
	"encoding/json"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
)

// This is the test of PyTorch's float8_experimental PR 321: blocks compiled one by one, sharded and
// gathered in float8, train as one process does.
func TestShardedFloat8BlocksMatchOneProcess(t *testing.T) {
	if _, err := exec.LookPath("mpirun"); err != nil {
		t.Skip("needs mpirun")
	}
	flags := []string{"--steps", "10", "--threads", "1", "--compile", "blocks", "--float8", "tensorwise"}
	want, inF32 := trainTiny(t, nil, append(flags, "--accum", "2")...), trainTiny(t, nil, "--steps", "1", "--accum", "2")

	out, err := exec.CommandContext(t.Context(), "mpirun", append([]string{
		"--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2", binary, "train", "--json", "--fsdp",
		"--model", llamaTiny, "--data", filepath.Join(llamaTiny, "tokens.jsonl"), "--seq", "32",
	}, flags...)...).Output()
	check(t, err)
	var losses []float64
	var last struct {
		Loss    float64
		Summary *train.Summary
	}
	for line := range strings.Lines(string(out)) {
		if check(t, json.Unmarshal([]byte(line), &last)); last.Summary == nil {
			losses = append(losses, last.Loss)
		}
	}
	if len(losses) != 10 || !slices.EqualFunc(losses, want.losses, func(a, b float64) bool { return math.Abs(a-b) <= 1e-4 }) {
		t.Fatalf("the losses are %v, and in one process %v", losses, want.losses)
	}
	if gap := math.Abs(losses[0] - inF32.losses[0]); gap < 1e-5 || gap > 0.03*losses[0] {
		t.Errorf("the first loss is %v, and in f32 %v", losses[0], inF32.losses[0])
	}
	if s := last.Summary; s == nil || s.Recompiles != 0 || s.Breaks != 0 || s.Fallbacks != 0 {
		t.Errorf("the summary is %+v", s)
	}
}
