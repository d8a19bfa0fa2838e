package main

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/tensor"
)

// readWeights reads a model's folder, or one safetensors file.
func readWeights(t *testing.T, path string) map[string][]float32 {
	t.Helper()
	var tensors []safetensors.Tensor
	if filepath.Ext(path) == ".safetensors" {
		file, err := safetensors.ReadFile(path)
		check(t, err)
		tensors = file.Tensors
	} else {
		folder, err := safetensors.ReadFolder(path)
		check(t, err)
		tensors = slices.Collect(maps.Values(folder))
	}
	weights := map[string][]float32{}
	for _, stored := range tensors {
		values, err := tensorfile.Read(stored)
		check(t, err)
		weights[stored.Name] = tensor.ToSlice[float32](values)
	}
	return weights
}

func distance(a, b []float32) float64 {
	var sum float64
	for i := range a {
		sum += float64((a[i] - b[i]) * (a[i] - b[i]))
	}
	return math.Sqrt(sum)
}

func within(got, want, tolerance float64) bool { return math.Abs(got-want) <= tolerance*want }

func TestTrainingMatchesPyTorch(t *testing.T) {
	for _, model := range []string{llamaTiny, llama4Tiny} {
		for _, mode := range []string{
			"all", "none", "model,loss,optimizer,scale_grads", "blocks", "all --checkpoint-activations",
			"blocks,loss --checkpoint-activations",
		} {
			t.Run(filepath.Base(model)+" "+mode, func(t *testing.T) { compareWithPyTorch(t, model, strings.Fields(mode)) })
		}
	}
}

// compareWithPyTorch repeats the run that model's expected folder records.
func compareWithPyTorch(t *testing.T, model string, mode []string) {
	recorded, err := os.ReadFile(filepath.Join(model, "expected", "run.json"))
	check(t, err)
	var expected struct {
		Flags map[string]json.Number
		Steps []train.Step
	}
	check(t, json.Unmarshal(recorded, &expected))
	saved := t.TempDir()
	flags := append([]string{"--model", model, "--data", filepath.Join(model, "tokens.jsonl"), "--save", saved, "--compile"}, mode...)
	for name, value := range expected.Flags {
		flags = append(flags, "--"+name, value.String())
	}

	steps, summary := trainJSON(t, flags...)
	if !slices.EqualFunc(steps, expected.Steps, func(got, want train.Step) bool {
		return got.Tokens == want.Tokens && within(got.LR, want.LR, 1e-9) &&
			within(got.Loss, want.Loss, 1e-4) && within(got.GradNorm, want.GradNorm, 1e-3)
	}) {
		t.Errorf("the steps are\n%+v, and PyTorch's\n%+v", steps, expected.Steps)
	}

	before, ours := readWeights(t, model), readWeights(t, saved)
	for name, theirs := range readWeights(t, filepath.Join(model, "expected", "final.safetensors")) {
		if share := distance(theirs, ours[name]) / distance(theirs, before[name]); !(share < 0.01) {
			t.Errorf("the update of %s is off by %.2g of its size", name, share)
		}
	}

	graphs, exact := map[string]int{"all": 1, "none": 0}[mode[0]]
	if exact && summary.Graphs != graphs || !exact && summary.Graphs < 2 || summary.Breaks+summary.Fallbacks > 0 {
		t.Errorf("the summary is %+v", summary)
	}
}

func TestPresetsLearnTheBuiltInText(t *testing.T) {
	for _, preset := range train.Presets() {
		saved := t.TempDir()
		steps, _ := trainJSON(t, "--model", preset, "--steps", "12", "--batch", "2", "--seq", "48", "--save", saved)
		first, last := steps[0].Loss, steps[len(steps)-1].Loss
		if last > first-1 {
			t.Errorf("%s: the loss went from %v to %v", preset, first, last)
		}
		if again, _ := trainJSON(t, "--model", saved, "--steps", "1", "--batch", "2", "--seq", "48"); again[0].Loss > first-1 {
			t.Errorf("%s: the saved model has a loss of %v", preset, again[0].Loss)
		}
	}
}

func TestPlainOutputIsALinePerStep(t *testing.T) {
	r := succeed(t, "train", "--steps", "2", "--batch", "2", "--seq", "48")
	lines := strings.Split(strings.TrimSpace(r.stdout), "\n")
	if len(lines) != 4 || !strings.HasPrefix(lines[1], "step 2/2  loss ") || !strings.HasPrefix(lines[2], "1 graph and ") ||
		!strings.HasPrefix(lines[3], "took ") {
		t.Errorf("got %q", r.stdout)
	}
}

func TestStepWithNoTargetsIsSkipped(t *testing.T) {
	data := writeFile(t, t.TempDir(), "data.jsonl", `{"input_ids":[1,2,3],"labels":[1,-100,-100]}`)
	saved := t.TempDir()
	r := succeed(t, "train", "--model", llamaTiny, "--data", data, "--steps", "1", "--save", saved, "--json")
	if !strings.Contains(r.stderr, "warning: step 1 is skipped") || !strings.Contains(r.stdout, `"skipped":true`) {
		t.Errorf("got %+v", r)
	}
	if !maps.EqualFunc(readWeights(t, saved), readWeights(t, llamaTiny), slices.Equal) {
		t.Error("the weights have changed")
	}
}

func TestDivergedRunSavesNothing(t *testing.T) {
	saved := filepath.Join(t.TempDir(), "out")
	r := command("train", "--model", llamaTiny, "--batch", "2", "--seq", "48", "--lr", "1e30", "--save", saved)
	if _, err := os.Stat(saved); r.status != exitFailed || !strings.Contains(r.stderr, "nothing is saved") || err == nil {
		t.Errorf("got %+v", r)
	}
}

func TestSaveIntoTheInputFolder(t *testing.T) {
	dir := copyModel(t, llamaTiny)
	r := succeed(t, "train", "--model", dir, "--steps", "1", "--batch", "2", "--seq", "48", "--save", dir)
	original, backup := readWeights(t, llamaTiny), filepath.Join(dir, "replaced-1")
	if maps.EqualFunc(readWeights(t, dir), original, slices.Equal) {
		t.Error("the folder still gives the old weights")
	}
	if !strings.Contains(r.stderr, backup) || !maps.EqualFunc(readWeights(t, backup), original, slices.Equal) {
		t.Errorf("the old weights are lost: %s", r.stderr)
	}
	_, err := os.Stat(filepath.Join(dir, "tokens.jsonl"))
	check(t, err)
}

func TestSaveAmongOtherFiles(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"notes.txt", "config.json", "loss.svg"} {
		writeFile(t, dir, name, "mine")
	}
	for range 2 {
		trainJSON(t, shortRun(llamaTiny, "--save", dir, "--save-every", "2")...)
	}
	files := contents(t, dir)
	maps.DeleteFunc(files, func(name, text string) bool { return text != "mine" && !strings.HasPrefix(name, "replaced-") })
	wantSameFiles(t, files, map[string]string{"notes.txt": "mine", "replaced-1/config.json": "mine", "replaced-1/loss.svg": "mine"})
}

func TestLoRASavesTheMergedModel(t *testing.T) {
	saved := t.TempDir()
	_, summary := trainJSON(t, "--model", llama4Tiny, "--steps", "2", "--batch", "2", "--seq", "48", "--save", saved,
		"--lora", "2", "--lora-targets", "q_proj,experts", "--checkpoint-activations")
	if summary.Graphs != 1 || summary.Breaks+summary.Fallbacks > 0 {
		t.Errorf("the summary is %+v", summary)
	}
	before, after := readWeights(t, llama4Tiny), readWeights(t, saved)
	if len(after) != len(before) {
		t.Errorf("the save has %d tensors, and the input %d", len(after), len(before))
	}
	for name := range before {
		targeted := strings.Contains(name, ".q_proj.") || strings.Contains(name, ".experts.")
		if changed := !slices.Equal(before[name], after[name]); changed != targeted {
			t.Errorf("%s: changed is %v", name, changed)
		}
	}
}

func TestRouterBalance(t *testing.T) {
	first := func(model string, flags ...string) train.Step {
		steps, _ := trainJSON(t, append([]string{"--model", model, "--data", filepath.Join(llama4Tiny, "tokens.jsonl"), "--steps", "1", "--seq", "32"}, flags...)...)
		return steps[0]
	}
	configured := copyModel(t, llama4Tiny, `"output_router_logits": false`, `"output_router_logits": true`, `"router_aux_loss_coef": 0.001`, `"router_aux_loss_coef": 0.5`)
	plain, balanced := first(configured, "--router-balance", "0"), first(llama4Tiny, "--router-balance", "0.5")
	// With one expert for each token, the loss is 1 for even loads, and the number of experts at most.
	if added := (balanced.Loss - plain.Loss) / 0.5; added < 0.9 || added > 4 || balanced.GradNorm == plain.GradNorm {
		t.Errorf("got %+v with the balancing loss, and %+v without", balanced, plain)
	}
	if got := first(configured); got.Loss != balanced.Loss {
		t.Errorf("the config's weight gives %v, and the flag's %v", got.Loss, balanced.Loss)
	}
	if r := command("train", "--model", llamaTiny, "--router-balance", "1"); !strings.Contains(r.stderr, "needs a mixture of experts") {
		t.Errorf("got %+v", r)
	}
}
