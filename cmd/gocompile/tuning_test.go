package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/generate"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
)

// datedTemplate ends a turn with <|eot_id|>, which is token 404.
const datedTemplate = `{{ strftime_now('%Y') }}{% for m in messages %}<|start_header_id|>{{ m.role[0] }}:{{ m.content }}<|eot_id|>{% endfor %}
{%- if add_generation_prompt %}<|start_header_id|>a:{% endif %}`

func TestDataShowsWhatIsTrained(t *testing.T) {
	t.Setenv("SOURCE_DATE_EPOCH", "0")
	model := chatModel(t)
	writeFile(t, model, "chat_template.jinja", datedTemplate)
	data := writeFile(t, t.TempDir(), "qa.csv", "q,a\n1,2\x1b\n1,2222222222\n")
	flags := []string{"data", "--model", model, "--data", data, "--columns", "instruction=q,output=a", "--seq", "16"}
	if got, want := succeed(t, flags...).stdout, `1970<|start_header_id|>u:1<|eot_id|><|start_header_id|>a:⟦2\u001b<|eot_id|>⟧`; !strings.Contains(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
	lines := strings.Split(succeed(t, append(flags, "--json")...).stdout, "\n")
	var row dataset.Row
	var last struct{ Summary dataset.Counts }
	check(t, json.Unmarshal([]byte(lines[0]), &row))
	check(t, json.Unmarshal([]byte(lines[2]), &last))
	if want := append(slices.Repeat([]int32{dataset.Ignore}, 12), row.IDs[12:]...); !slices.Equal(row.Labels, want) {
		t.Errorf("the first row is %v", row)
	}
	if want := (dataset.Counts{Rows: 2, Documents: 2, Tokens: 31, Targets: 7, Longest: 23, Cut: 1, CutTokens: 7}); last.Summary != want {
		t.Errorf("the counts are %+v, want %+v", last.Summary, want)
	}
}

func TestTunedModelAnswersInItsTemplateAndStops(t *testing.T) {
	t.Setenv("SOURCE_DATE_EPOCH", "0")
	dir, model, saved := t.TempDir(), chatModel(t), t.TempDir()
	writeFile(t, model, "chat_template.jinja", "not this")
	template := writeFile(t, dir, "mine.jinja", datedTemplate)
	data := writeFile(t, dir, "d.jsonl", `{"conversations":[{"from":"human","value":"1"},{"from":"gpt","value":"the end"},{"from":"human","value":"2"},{"from":"gpt","value":"no"}]}`)
	flags := []string{"--model", model, "--data", data, "--chat-template", template, "--batch", "1", "--lr", "1e-2", "--schedule", "constant"}
	want, _ := trainJSON(t, append(flags, "--steps", "40")...)
	trainJSON(t, append(flags, "--steps", "2", "--save", saved)...)

	// The run keeps its template and its date, whatever becomes of them.
	check(t, os.Remove(template))
	t.Setenv("SOURCE_DATE_EPOCH", "1000000000")
	if got, _ := trainJSON(t, "--resume", saved, "--steps", "40"); got[37].Loss != want[39].Loss {
		t.Errorf("resumed, the last step is %+v, want %+v", got[37], want[39])
	}
	var generation struct {
		Ends []int `json:"eos_token_id"`
	}
	files := contents(t, saved)
	if check(t, json.Unmarshal([]byte(files["generation_config.json"]), &generation)); !slices.Contains(generation.Ends, 404) || files["chat_template.jinja"] != datedTemplate {
		t.Errorf("the save stops at %v, and has the template %q", generation.Ends, files["chat_template.jinja"])
	}

	t.Setenv("SOURCE_DATE_EPOCH", "0")
	turns := generateJSON(t, "1\n2\n", "--model", saved, "--chat", "--temperature", "0")
	if turns[0].Text != "the end" || turns[1].Text != "no" || turns[1].Stop != generate.StopEnd || turns[1].PromptTokens >= turns[0].PromptTokens {
		t.Errorf("the answers are %+v", turns)
	}
}

func TestSchedules(t *testing.T) {
	for flags, want := range map[string][]float64{
		"--schedule constant --warmup 2": {0.5, 1, 1, 1},
		"--schedule linear":              {1, 0.75, 0.5, 0.25},
		"--warmup 0.3":                   {0.5, 1, 1, 0.5},
	} {
		steps, _ := trainJSON(t, strings.Fields("--model "+llamaTiny+" --seq 8 --steps 4 --lr 0.001 "+flags)...)
		if !slices.EqualFunc(steps, want, func(s train.Step, share float64) bool { return within(s.LR, share/1000, 1e-9) }) {
			t.Errorf("%s: the steps are %+v, want the rates %v", flags, steps, want)
		}
	}
}

func TestBestCheckpointAndLog(t *testing.T) {
	// The more it learns that 1 is followed by 2, the worse it does on this.
	dir, saved := t.TempDir(), filepath.Join(t.TempDir(), "out")
	data, held := writeFile(t, dir, "d.jsonl", `{"input_ids":[1,2]}`), writeFile(t, dir, "v.jsonl", `{"input_ids":[1,3]}`)
	log := filepath.Join(saved, "log.jsonl")
	succeed(t, "train", "--model", llamaTiny, "--data", data, "--validation", held, "--validate-every", "1", "--keep-best",
		"--lr", "0.01", "--schedule", "constant", "--steps", "3", "--save", saved, "--log", log)
	printed := succeed(t, "train", "--resume", saved, "--steps", "12", "--log", log).stdout

	lines := strings.Split(contents(t, saved)["log.jsonl"], "\n")
	var best train.Step
	for _, line := range slices.Concat(lines[:3], lines[4:13]) {
		var s train.Step
		if check(t, json.Unmarshal([]byte(line), &s)); best.Step == 0 || s.ValLoss < best.ValLoss {
			best = s
		}
	}
	var e train.Evaluation
	check(t, json.Unmarshal([]byte(succeed(t, "eval", "--model", saved+"/best", "--data", held, "--json").stdout), &e))
	if best.Step == 12 || !within(e.Loss, best.ValLoss, 1e-6) || e.Tokens != 1 {
		t.Errorf("the best step is %+v, and eval gives %+v", best, e)
	}
	if want := fmt.Sprintf("saved in %s, and step %d, with the best validation loss of %.4f, in %[1]s/best\n", saved, best.Step, best.ValLoss); !strings.HasSuffix(printed, want) {
		t.Errorf("the run printed %s, want %s", printed, want)
	}
	if r := command("train", "--data", dir, "--log", held); r.status != exitFailed || !strings.Contains(r.stderr, "--log would overwrite") {
		t.Errorf("got %+v", r)
	}
}

func TestSeveralFilesAndAShareResume(t *testing.T) {
	dir, saved := t.TempDir(), t.TempDir()
	flags := []string{"--model", llamaTiny, "--data", llamaTiny + "/tokens.jsonl", "--data", writeFile(t, dir, "a, b.csv", "instruction,my text,output\na,b,c\n"),
		"--validation", "0.25", "--schedule", "constant", "--seq", "64", "--columns", "input=my text"}
	want, _ := trainJSON(t, append(flags, "--steps", "3")...)
	trainJSON(t, append(flags, "--steps", "1", "--save", saved)...)
	if r := command("train", "--resume", saved, "--validation", "0.5"); r.status != exitUsage || !strings.Contains(r.stderr, "was trained with 0.25") {
		t.Errorf("another share gave %+v", r)
	}
	if got, _ := trainJSON(t, "--resume", saved, "--steps", "3"); got[1].Loss != want[2].Loss || got[1].ValLoss != want[2].ValLoss || got[1].ValLoss == 0 {
		t.Errorf("resumed, the last step is %+v, want %+v", got[1], want[2])
	}
}

func evalLoss(t *testing.T, flags ...string) float64 {
	t.Helper()
	var e train.Evaluation
	check(t, json.Unmarshal([]byte(succeed(t, append([]string{"eval", "--json", "--data", llamaTiny + "/tokens.jsonl", "--seq", "16"}, flags...)...).stdout), &e))
	return e.Loss
}

func TestAnAdaptersFolderIsAModel(t *testing.T) {
	adapter, merged := t.TempDir(), t.TempDir()
	trainJSON(t, shortRun(llamaTiny, "--lora", "2", "--lora-alpha", "6", "--lora-targets", "o_proj", "--lora-save", "adapter", "--save", adapter)...)
	writeFile(t, adapter, "tokenizer.json", contents(t, "internal/tokenizer/testdata")["llama3.json"])
	writeFile(t, adapter, "chat_template.jinja", datedTemplate)
	succeed(t, "merge", "--model", adapter, "--save", merged)
	want, files := evalLoss(t, "--model", adapter), contents(t, merged)
	if got := evalLoss(t, "--model", merged); !within(got, want, 1e-6) || within(evalLoss(t, "--model", llamaTiny), want, 1e-3) {
		t.Errorf("merged, the loss is %v, want %v", got, want)
	}
	if files["chat_template.jinja"] != datedTemplate || files["tokenizer.json"] == "" || !strings.Contains(files["generation_config.json"], "404") {
		t.Errorf("the merged model has the template %q, and stops by %q", files["chat_template.jinja"], files["generation_config.json"])
	}

	run := func(flags ...string) []string {
		return append(shortRun(llamaTiny, "--model", adapter, "--validation", llamaTiny+"/tokens.jsonl", "--schedule", "constant"), flags...)
	}
	for _, flags := range []string{"", "--lora 3", "--lora 2 --lora-dropout 0.1 --lora-save adapter"} {
		saved := t.TempDir()
		steps, _ := trainJSON(t, run(strings.Fields(flags+" --steps 2 --save "+t.TempDir())...)...)
		trainJSON(t, run(strings.Fields(flags+" --steps 1 --save "+saved)...)...)
		resumed, last := trainJSON(t, "--resume", saved, "--steps", "2")
		if !within(steps[0].InitialValLoss, want, 1e-6) || resumed[0].Loss != steps[1].Loss || !within(evalLoss(t, "--model", saved), last.ValLoss, 1e-6) {
			t.Errorf("%q: the steps are %+v, and resumed %+v, from a loss of %v", flags, steps, resumed, want)
		}
	}
	if r := command(append([]string{"train"}, run("--lora", "3", "--lora-save", "adapter", "--save", t.TempDir())...)...); !strings.Contains(r.stderr, "run gocompile merge") {
		t.Errorf("got %+v", r)
	}
}

func TestMergeTakesWhatIsNotPlainLoRA(t *testing.T) {
	const variants = "../../testdata/adapters/variants/"
	flags, merged := []string{"--model", variants + "tied", "--adapter", variants + "tied-dora"}, t.TempDir()
	succeed(t, append([]string{"merge", "--save", merged}, flags...)...)
	if got, want := evalLoss(t, "--model", merged), evalLoss(t, flags...); got != want || want == evalLoss(t, flags[:2]...) {
		t.Errorf("merged, the loss is %v, want %v", got, want)
	}
	for line, want := range map[string]string{
		"--model " + variants + "tied-dora":                         `its base model "tied" is no folder here: use --model BASE --adapter`,
		"--model " + merged:                                         "name the adapter",
		"--model " + llamaTiny + " " + strings.Join(flags[2:], " "): "has shape",
	} {
		if r := command(strings.Fields("merge --save " + t.TempDir() + " " + line)...); r.status != exitFailed || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: got %+v, want %s", line, r, want)
		}
	}
}
