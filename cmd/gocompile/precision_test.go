package main

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/internal/safetensors"
)

// trainOn takes steps over a model's own tokens.
func trainOn(t *testing.T, model string, flags ...string) ([]train.Step, train.Summary) {
	t.Helper()
	return trainJSON(t, slices.Concat([]string{"--model", model, "--data", filepath.Join(model, "tokens.jsonl"), "--batch", "2", "--seq", "48"}, flags)...)
}

func meanLoss(steps []train.Step) (mean float64) {
	for _, s := range steps {
		mean += s.Loss / float64(len(steps))
	}
	return mean
}

func TestBF16FollowsF32InEveryMode(t *testing.T) {
	for _, lora := range []string{"", "--lora 2 --lora-targets q_proj,experts --lora-dropout 0.1 --lr 0.01"} {
		run := func(t *testing.T, flags string) ([]train.Step, train.Summary) {
			return trainOn(t, llama4Tiny, strings.Fields("--steps 3 "+lora+" "+flags)...)
		}
		want, _ := run(t, "")
		for _, dtype := range []string{"bf16", "bf16-true"} {
			for _, mode := range []string{
				"all", "none", "model,loss,optimizer,scale_grads", "all --checkpoint-activations", "blocks --checkpoint-activations",
			} {
				t.Run(dtype+" "+mode+" "+lora, func(t *testing.T) {
					steps, summary := run(t, "--dtype "+dtype+" --compile "+mode)
					if steps[0].Loss == want[0].Loss || !slices.EqualFunc(steps, want, func(got, want train.Step) bool {
						return within(got.Loss, want.Loss, 0.01) && within(got.GradNorm, want.GradNorm, 0.1)
					}) {
						t.Errorf("the steps are\n%+v, and f32's\n%+v", steps, want)
					}
					if summary.Breaks+summary.Fallbacks > 0 || strings.HasPrefix(mode, "all") && summary.Graphs != 1 {
						t.Errorf("the summary is %+v", summary)
					}
				})
			}
		}
	}
}

func TestLongBF16RunTracksEager(t *testing.T) {
	// Single steps part ways, as the routing of a token flips. The means of these windows move by up
	// to 0.4% when the rate changes by one part in 10,000.
	const window = 20
	flags := []string{"--dtype", "bf16", "--steps", "200"}
	compiled, _ := trainOn(t, llama4Tiny, flags...)
	eager, _ := trainOn(t, llama4Tiny, append(flags, "--compile", "none")...)
	for from := 0; from < len(eager); from += window {
		if got, want := meanLoss(compiled[from:][:window]), meanLoss(eager[from:][:window]); !within(got, want, 0.01) {
			t.Errorf("from step %d the loss is %v, and eagerly %v", from+1, got, want)
		}
	}
	if first, last := meanLoss(compiled[:window]), meanLoss(compiled[len(compiled)-window:]); !(last < first-1) {
		t.Errorf("the loss went from %v to %v", first, last)
	}
}

// At this rate a step is below half a unit in the last place of most weights.
func TestBF16TrueFollowsF32AtATinyRate(t *testing.T) {
	before := readWeights(t, llamaTiny) // stored in bf16, so both runs start alike
	after := func(dtype string) map[string][]float32 {
		saved := t.TempDir()
		trainOn(t, llamaTiny, "--dtype", dtype, "--steps", "60", "--lr", "2e-5", "--save", saved)
		return readWeights(t, saved)
	}
	exact, rounded := after("f32"), after("bf16-true")
	var along, whole float64
	for name, start := range before {
		for i, w := range start {
			if wanted := float64(exact[name][i] - w); math.Abs(float64(w)) > 0x1p-6 {
				along, whole = along+wanted*float64(rounded[name][i]-w), whole+wanted*wanted
			}
		}
	}
	if !within(along, whole, 0.05) {
		t.Errorf("the large weights went %.3f of the way that they do in f32", along/whole)
	}
}

func TestSavedDTypes(t *testing.T) {
	for flags, want := range map[string]struct{ adapted, others, config string }{
		"--dtype bf16-true":          {"F32", "F32", "float32"},
		"--save-dtype bf16":          {"BF16", "BF16", "bfloat16"},
		"--lora 2":                   {"F32", "BF16", "bfloat16"},
		"--lora 2 --dtype bf16-true": {"F32", "BF16", "bfloat16"},
		"--lora 2 --save-dtype f16":  {"F16", "F16", "float16"},
	} {
		saved := t.TempDir()
		trainOn(t, llamaTiny, append(strings.Fields(flags), "--steps", "1", "--save", saved)...)
		stored, err := safetensors.ReadFolder(saved)
		check(t, err)
		for name, weight := range stored {
			dtype := want.others
			if strings.Contains(name, ".q_proj.") || strings.Contains(name, ".v_proj.") {
				dtype = want.adapted
			}
			if weight.DType != dtype {
				t.Errorf("%s: %s is saved as %s, want %s", flags, name, weight.DType, dtype)
			}
		}
		config, err := os.ReadFile(filepath.Join(saved, "config.json"))
		check(t, err)
		if !strings.Contains(string(config), `"torch_dtype": "`+want.config+`"`) {
			t.Errorf("%s: the config is %s", flags, config)
		}
		trainOn(t, llamaTiny, "--model", saved, "--steps", "1", "--lora", "2")
	}
}

func TestBF16KeepsTheGroupedProducts(t *testing.T) {
	grouped := func(dtype string) (n int) {
		var plan struct{ Kernels []struct{ Kind string } }
		check(t, json.Unmarshal([]byte(succeed(t, "explain", "--json", "--model", llama4Tiny, "--dtype", dtype).stdout), &plan))
		for _, k := range plan.Kernels {
			if k.Kind == "grouped_gemm" {
				n++
			}
		}
		return n
	}
	for _, dtype := range []string{"bf16", "bf16-true"} {
		if got, want := grouped(dtype), grouped("f32"); got != want || got == 0 {
			t.Errorf("%s has %d grouped products, and f32 %d", dtype, got, want)
		}
	}
}
