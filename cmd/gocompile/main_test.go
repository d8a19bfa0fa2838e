package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
)

const llamaTiny, llama4Tiny = "../../testdata/llama-tiny", "../../testdata/llama4-tiny"

type result struct {
	status         int
	stdout, stderr string
}

func command(args ...string) result {
	var stdout, stderr strings.Builder
	status := execute(args, &stdout, &stderr)
	return result{status, stdout.String(), stderr.String()}
}

func succeed(t *testing.T, args ...string) result {
	t.Helper()
	r := command(args...)
	if r.status != 0 {
		t.Fatalf("%v: exit status %d: %s", args, r.status, r.stderr)
	}
	return r
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// trainJSON runs train with --json, and decodes what it prints.
func trainJSON(t *testing.T, flags ...string) ([]train.Step, train.Summary) {
	t.Helper()
	lines := slices.Collect(strings.Lines(succeed(t, append([]string{"train", "--json"}, flags...)...).stdout))
	steps := make([]train.Step, len(lines)-1)
	for i := range steps {
		check(t, json.Unmarshal([]byte(lines[i]), &steps[i]))
	}
	var last struct{ Summary train.Summary }
	check(t, json.Unmarshal([]byte(lines[len(steps)]), &last))
	return steps, last.Summary
}

func writeFile(t *testing.T, dir, name, contents string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(contents), 0o666))
	return path
}

// copyModel copies a model's folder, replacing text in its config by old and new pairs.
func copyModel(t *testing.T, model string, pairs ...string) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(model)))
	config, err := os.ReadFile(filepath.Join(dir, "config.json"))
	check(t, err)
	writeFile(t, dir, "config.json", strings.NewReplacer(pairs...).Replace(string(config)))
	return dir
}

func TestBadUsage(t *testing.T) {
	for line, want := range map[string]string{
		"fly":                             `unknown command "fly"`,
		"train --speed 1":                 "unknown flag: --speed",
		"train folder":                    `"folder"`,
		"train --steps many":              "--steps",
		"train --steps 0":                 "--steps is 0",
		"train --seq 1":                   "--seq is 1",
		"train --lr NaN":                  "--lr is NaN",
		"train --save=":                   "--save is empty",
		"train --dtype f16":               `--dtype is "f16"`,
		"train --save-dtype bf16":         "needs --save",
		"train --save x --save-dtype i8":  `--save-dtype is "i8"`,
		"explain --device tpu":            "must be cpu, cuda, cuda:N or sim",
		"train --compile all,loss":        `--compile is "all,loss"`,
		"train --compile model,blocks":    "not both",
		"train --epochs 1 --steps 2":      "give one",
		"train --validate-every 2":        "needs --validation",
		"train --keep-best --save x":      "needs --validation",
		"train --validation 5":            "a share between 0 and 1",
		"train --warmup 2.5":              "--warmup is 2.5",
		"train --schedule step":           `--schedule is "step"`,
		"data --columns question=prompt":  "takes the key first",
		"data --data a --data=":           "--data is empty",
		"eval":                            "--model is needed",
		"train --save-every 2":            "needs --save",
		"train --lora-alpha 4":            "needs --lora",
		"train --lora 2 --lora-dropout 1": "--lora-dropout is 1",
	} {
		if r := command(strings.Fields(line)...); r.status != exitUsage || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: got %+v, want status 2 and %s", line, r, want)
		}
	}
}

func TestBadInput(t *testing.T) {
	dir := t.TempDir()
	cut := copyModel(t, llama4Tiny)
	check(t, os.Truncate(filepath.Join(cut, "model.safetensors"), 100_000))
	untokenized := copyModel(t, llamaTiny)
	writeFile(t, untokenized, "tokenizer.model", "")
	tokenized := copyModel(t, llamaTiny)
	writeFile(t, tokenized, "tokenizer.json", "{}")
	text := writeFile(t, dir, "words.txt", "some words")
	unknownID := writeFile(t, dir, "ids.jsonl", "{\"input_ids\":[1,2]}\n{\"input_ids\":[1,999]}\n")

	for want, flags := range map[string][]string{
		"nowhere: no such folder":                  {"--model", "nowhere"},
		"config.json: no such file":                {"--model", dir},
		"words.txt is a file":                      {"--model", text},
		"model.safetensors: the file is cut off":   {"--model", cut},
		`config.json: model_type is "mamba"`:       {"--model", copyModel(t, llamaTiny, `"llama"`, `"mamba"`)},
		"down_proj.weight has shape [64 96]":       {"--model", copyModel(t, llamaTiny, ": 96", ": 80")},
		"needs --data":                             {"--model", tokenized},
		"words.txt: text cannot be tokenized":      {"--model", untokenized, "--data", text},
		"tokenizer.json: model.vocab":              {"--model", tokenized, "--data", text},
		"nothing.txt: no such file":                {"--data", "nothing.txt"},
		"is a directory with no file":              {"--data", t.TempDir()},
		"ids.jsonl:2: input_ids[1] is 999":         {"--data", unknownID},
		`the LoRA target "qkv" matches no`:         {"--lora", "2", "--lora-targets", "qkv"},
		"cannot save to " + text + ": not a direc": {"--save", text},
	} {
		r := command(append([]string{"train"}, flags...)...)
		if r.status != exitFailed || r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || !strings.Contains(r.stderr, want) {
			t.Errorf("%v: got %+v, want status 1 and one line with %s", flags, r, want)
		}
	}
}

func TestControlCharactersAreSpelledOut(t *testing.T) {
	data := writeFile(t, t.TempDir(), "\x1b[2J\x9b.jsonl", "{\"input_ids\":\"\u009b\x7f\"}")
	if got := command("train", "--data", data).stderr; !strings.Contains(got, `\u001b[2J\x9b.jsonl:1:`) || !strings.Contains(got, `"\u009b\u007f"`) {
		t.Errorf("got %q", got)
	}
}
