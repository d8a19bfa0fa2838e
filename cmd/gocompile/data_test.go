package main

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/internal/report"
)

// chatModel is a folder with Llama 3's kind of tokenizer, and no weights.
func chatModel(t *testing.T) string {
	t.Helper()
	dir := copyModel(t, llamaTiny, `"vocab_size": 256`, `"vocab_size": 416`)
	weights, err := filepath.Glob(filepath.Join(dir, "model*"))
	check(t, err)
	for _, path := range weights {
		check(t, os.Remove(path))
	}
	writeFile(t, dir, "tokenizer.json", contents(t, "internal/tokenizer/testdata")["llama3.json"])
	return dir
}

func chats(n int) (lines string) {
	for i := range n {
		lines += fmt.Sprintf(`{"messages":[{"role":"user","content":"%d?"},{"role":"assistant","content":"%s"}]}`+"\n", i, strings.Repeat("the ", i%4+1))
	}
	return lines
}

func TestFineTuningOnChats(t *testing.T) {
	model, saved := chatModel(t), t.TempDir()
	data := writeFile(t, t.TempDir(), "chats.jsonl", chats(9))
	flags := []string{"--model", model, "--data", data, "--validation", data, "--batch", "2", "--seq", "64", "--lr", "1e-2", "--shuffle"}
	steps, summary := trainJSON(t, append(flags, "--epochs", "2", "--validate-every", "4", "--save", saved)...)

	var validated []int
	for _, s := range steps {
		if s.ValLoss != 0 {
			validated = append(validated, s.Step)
		}
	}
	if len(steps) != 9 || !slices.Equal(validated, []int{4, 8, 9}) || summary.ValLoss > steps[0].InitialValLoss-2 || summary.Graphs != 1 {
		t.Fatalf("got %+v and %+v", steps, summary)
	}
	var plot struct {
		Lines []struct{} `xml:"polyline"`
	}
	if check(t, xml.Unmarshal([]byte(contents(t, saved)["loss.svg"]), &plot)); len(plot.Lines) != 2 {
		t.Errorf("the plot has %d lines", len(plot.Lines))
	}

	// The saved folder has the tokenizer, and one step over the whole file has the validation loss.
	again, _ := trainJSON(t, "--model", saved, "--data", data, "--batch", "9", "--seq", "64", "--steps", "1")
	if !within(again[0].Loss, summary.ValLoss, 1e-5) {
		t.Errorf("the saved model's loss is %v, and the validation loss %v", again[0].Loss, summary.ValLoss)
	}
	if more, _ := trainJSON(t, "--resume", saved, "--epochs", "3"); len(more) != 5 {
		t.Errorf("a third epoch took %d steps", len(more))
	}
	if more, _ := trainJSON(t, "--resume", saved, "--steps", "16"); len(more) != 2 {
		t.Errorf("--steps in place of --epochs took %d steps", len(more))
	}
}

func TestPackingChangesNoLossOrGradient(t *testing.T) {
	const documents = `{"input_ids":[1,2,3,4,5,6,7]} {"input_ids":[8,9,10,11,12,13,14,15,16,17,18,19,20,21]} {"input_ids":[5,4,3]} {"input_ids":[9,8,7,6,5]}`
	flags := []string{"--model", llama4Tiny, "--data", writeFile(t, t.TempDir(), "data.jsonl", documents), "--seq", "22", "--steps", "1"}
	alone, _ := trainJSON(t, append(flags, "--batch", "4")...)
	for _, mode := range []string{"all", "blocks"} {
		packed, summary := trainJSON(t, append(flags, "--batch", "2", "--pack", "--compile", mode, "--checkpoint-activations")...)
		if a, b := packed[0], alone[0]; a.Tokens != b.Tokens || !within(a.Loss, b.Loss, 1e-5) || !within(a.GradNorm, b.GradNorm, 1e-4) || summary.Breaks > 0 {
			t.Errorf("%s: packed, the step is %+v, and unpacked %+v", mode, a, b)
		}
	}
}

func TestValidationLeavesTrainingAlone(t *testing.T) {
	flags := shortRun(llamaTiny, "--lora", "2", "--lora-dropout", "0.2")
	want, _ := trainJSON(t, flags...)
	got, _ := trainJSON(t, append(flags, "--validation", llamaTiny+"/tokens.jsonl", "--validate-every", "1")...)
	if !slices.EqualFunc(got, want, func(a, b train.Step) bool { return a.Loss == b.Loss && a.GradNorm == b.GradNorm }) {
		t.Errorf("the steps are %+v, and without validation %+v", got, want)
	}
}

func TestLineOf100MB(t *testing.T) {
	line := strings.Repeat("the cat ", 100<<20/8)
	for name, text := range map[string]string{"line.txt": line, "line.jsonl": `{"text":"` + line + `"}`} {
		steps, _ := trainJSON(t, "--data", writeFile(t, t.TempDir(), name, text), "--model", llamaTiny, "--batch", "2", "--seq", "16", "--steps", "1")
		if steps[0].Tokens != 30 {
			t.Errorf("%s: got %+v", name, steps)
		}
	}
}

func TestRunThatCannotFitIsRefused(t *testing.T) {
	huge := t.TempDir()
	writeFile(t, huge, "config.json", `{"model_type":"llama","vocab_size":256,"hidden_size":1048576,"intermediate_size":1048576,
		"num_attention_heads":8192,"num_hidden_layers":1}`)
	for want, flags := range map[string][]string{
		"To shrink it, try --lora 8; --dtype bf16-true": {"--model", huge},
		"2.0 MiB are allowed by --max-memory":           shortRun(llamaTiny, "--batch", "64", "--max-memory", "0.001953125"),
		"try --batch 1 --accum 64; a lower --seq":       shortRun(llamaTiny, "--batch", "64", "--max-memory", "0.002"),
	} {
		if r := command(append([]string{"train"}, flags...)...); r.status != exitFailed || r.stdout != "" || !strings.Contains(r.stderr, want) {
			t.Errorf("%v: got %+v, want %s", flags, r, want)
		}
	}

	// This one is planned and then let through, which must not change it.
	flags := shortRun(llamaTiny, "--lora", "2", "--lora-dropout", "0.2")
	want, _ := trainJSON(t, flags...)
	if got, _ := trainJSON(t, append(flags, "--max-memory", "0.002")...); got[3].Loss != want[3].Loss {
		t.Errorf("the steps are %+v, want %+v", got, want)
	}
}

func TestMaxMemoryRecomputesBeforeItRefuses(t *testing.T) {
	flags := shortRun(llamaTiny, "--batch", "64")
	var free, bounded report.Document
	explain := []string{"explain", "--json", "--model", llamaTiny, "--batch", "64", "--seq", "24"}
	check(t, json.Unmarshal([]byte(succeed(t, explain...).stdout), &free))
	limit := free.PeakBytes - free.ScratchBytes/4
	bound := []string{"--max-memory", fmt.Sprint(float64(limit) / (1 << 30))}
	check(t, json.Unmarshal([]byte(succeed(t, append(explain, bound...)...).stdout), &bounded))
	if b := bounded.Budget; bounded.PeakBytes > limit || b == nil || b.Values == 0 || b.Unbounded != free.ScratchBytes {
		t.Errorf("a limit of %d gives a peak of %d, by %v", limit, bounded.PeakBytes, b)
	}

	flags = append(flags, "--seq", "24")
	want, _ := trainJSON(t, flags...)
	if got, _ := trainJSON(t, append(flags, bound...)...); got[3].Loss != want[3].Loss || got[3].GradNorm != want[3].GradNorm {
		t.Errorf("the steps are %+v, want %+v", got, want)
	}
	if r := succeed(t, slices.Concat([]string{"train"}, flags, bound)...); !strings.Contains(r.stderr, "% more work") {
		t.Errorf("the run does not say what the limit costs: %s", r.stderr)
	}
}

func TestPlansDoNotGrowWithAccum(t *testing.T) {
	flags := []string{"--model", llamaTiny, "--data", llamaTiny + "/tokens.jsonl", "--seq", "8", "--steps", "2"}
	want, _ := trainJSON(t, append(flags, "--batch", "64")...)
	got, summary := trainJSON(t, append(flags, "--batch", "1", "--accum", "64")...)
	if a, b := got[1], want[1]; a.Tokens != b.Tokens || !within(a.Loss, b.Loss, 1e-5) || !within(a.GradNorm, b.GradNorm, 1e-4) {
		t.Errorf("the second step is %+v, want %+v", a, b)
	}
	if summary.Graphs != 64 || summary.Breaks+summary.Fallbacks > 0 {
		t.Errorf("got %+v", summary)
	}
}
