package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/generate"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/tensor"
)

// generateJSON runs generate with --json, and decodes each line.
func generateJSON(t *testing.T, stdin string, flags ...string) (results []generate.Result) {
	t.Helper()
	var stdout strings.Builder
	root := rootCommand(&stdout, io.Discard)
	root.SetIn(strings.NewReader(stdin))
	root.SetArgs(append([]string{"generate", "--json"}, flags...))
	check(t, root.Execute())
	for line := range strings.Lines(stdout.String()) {
		results = append(results, generate.Result{})
		check(t, json.Unmarshal([]byte(line), &results[len(results)-1]))
	}
	return results
}

// GOCOMPILE_GREEDY names a model's folder, whose expected/greedy.json has what transformers draws from it.
func TestGreedyTextIsThatOfTransformers(t *testing.T) {
	dir := os.Getenv("GOCOMPILE_GREEDY")
	if dir == "" {
		t.Skip("GOCOMPILE_GREEDY is not set")
	}
	data, err := os.ReadFile(filepath.Join(dir, "expected", "greedy.json"))
	check(t, err)
	var want generate.Result
	check(t, json.Unmarshal(data, &want))
	if got := generateJSON(t, "", "--model", dir, "--temperature", "0")[0]; !slices.Equal(got.IDs, want.IDs) || got.Text != want.Text {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestGenerateRecitesWhatTrainLearned(t *testing.T) {
	dir, saved := t.TempDir(), filepath.Join(t.TempDir(), "model")
	data := writeFile(t, dir, "data.jsonl", `{"text":"naïve 世界"}`)
	succeed(t, "train", "--model", "tiny-llama", "--data", data, "--steps", "60", "--batch", "1", "--save", saved)
	flags := []string{"--model", saved, "--prompt", "na", "--temperature", "0"}
	if got := succeed(t, append([]string{"generate"}, flags...)...).stdout; got != "naïve 世界\n" {
		t.Errorf("printed %q", got)
	}
	if got := generateJSON(t, "", flags...)[0]; got.Stop != generate.StopEnd || got.PromptTokens != 2 || len(got.IDs) != len("naïve 世界")+1 {
		t.Errorf("got %+v, which does not stop at the end token", got)
	}
}

func TestSeedFixesTheText(t *testing.T) {
	text := func(seed string) string {
		return succeed(t, "generate", "--model", llamaTiny, "--tokens", "20", "--top-k", "50", "--seed", seed).stdout
	}
	if a := text("1"); a != text("1") || a == text("2") || !utf8.ValidString(a) {
		t.Errorf("seed 1 gives %q and then %q, and seed 2 %q", a, text("1"), text("2"))
	}
}

func TestGenerateAppliesAnAdapter(t *testing.T) {
	adapter, merged := filepath.Join(t.TempDir(), "adapter"), filepath.Join(t.TempDir(), "merged")
	succeed(t, "train", "--model", llamaTiny, "--lora", "2", "--lr", "0.05", "--steps", "2", "--lora-save", "adapter", "--save", adapter)
	succeed(t, "train", "--resume", adapter, "--lora-save", "merged", "--save", merged)
	ids := func(flags ...string) []int32 {
		return generateJSON(t, "", append(flags, "--temperature", "0", "--tokens", "12")...)[0].IDs
	}
	want := ids("--model", merged)
	if a, b := ids("--model", adapter), ids("--model", llamaTiny, "--adapter", adapter); !slices.Equal(a, want) || !slices.Equal(b, want) {
		t.Errorf("the adapter gives %v and %v, and the merged model %v", a, b, want)
	}
	if slices.Equal(ids("--model", llamaTiny), want) {
		t.Error("the adapter changes nothing")
	}
}

// Each answer must be what a forward pass over the whole conversation makes likeliest.
func TestChatRemembersEarlierTurns(t *testing.T) {
	dir := t.TempDir()
	file, err := os.ReadFile("internal/tokenizer/testdata/llama3.json")
	check(t, err)
	writeFile(t, dir, tokenizer.FileName, string(file))
	words, err := tokenizer.Load(dir)
	check(t, err)
	writeFile(t, dir, "config.json", fmt.Sprintf(`{"model_type":"llama","vocab_size":%d,"hidden_size":16,"intermediate_size":16,
		"num_hidden_layers":1,"num_attention_heads":2,"initializer_range":0.5}`, words.Size()))
	turns := generateJSON(t, "hello\r\n\nand then?\n/exit\nmore", "--model", dir, "--chat", "--system", "be brief", "--temperature", "0", "--tokens", "5")
	if len(turns) != 2 {
		t.Fatalf("%d answers to 2 lines", len(turns))
	}

	spelled := generateJSON(t, "", "--model", dir, "--prompt", "<|begin_of_text|>hello", "--tokens", "1")[0]
	if got := spelled.IDs[:spelled.PromptTokens]; !slices.Equal(got, words.Encode("hello")) {
		t.Errorf("a prompt that spells its first token is %v", got)
	}

	tensor.Seed(0)
	model, err := decoder.Load(dir)
	check(t, err)
	text := header("system") + "be brief<|eot_id|>" + header("user") + "hello<|eot_id|>" + header("assistant")
	for _, turn := range turns {
		ids := words.Encode(text)
		for _, got := range turn.IDs[turn.PromptTokens:] {
			logits := tensor.ToSlice[float32](model.Forward(tensor.FromSlice(ids, 1, len(ids))).Select(1, -1))
			if want := slices.Index(logits, slices.Max(logits)); int(got) != want {
				t.Fatalf("token %d is %d, want %d", len(ids), got, want)
			}
			ids = append(ids, got)
		}
		text += strings.TrimSpace(turn.Text) + "<|eot_id|>" + header("user") + "and then?<|eot_id|>" + header("assistant")
	}
}

func TestChatWarnsOfAVariableThatTheTemplateLacks(t *testing.T) {
	template := writeFile(t, t.TempDir(), "chat.jinja", "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}{% if be_brief %}!{% endif %}")
	got := succeed(t, "generate", "--model", llamaTiny, "--chat", "--chat-template", template, "--prompt", "hi", "--tokens", "1",
		"--chat-var", "be_brief=true", "--chat-var", "brief=true").stderr
	if !strings.Contains(got, `no variable "brief"`) || strings.Contains(got, "be_brief") {
		t.Errorf("warned %q", got)
	}
}

func header(role string) string { return "<|start_header_id|>" + role + "<|end_header_id|>\n\n" }

func TestGenerateRefuses(t *testing.T) {
	for flags, want := range map[string]result{
		"":                                       {exitUsage, "", "--model is needed"},
		"--model tiny-llama --tokens 0":          {exitUsage, "", "--tokens is 0"},
		"--model tiny-llama --temperature NaN":   {exitUsage, "", "--temperature is NaN"},
		"--model tiny-llama --top-p 0":           {exitUsage, "", "--top-p is 0"},
		"--model tiny-llama --system x":          {exitUsage, "", "--system needs --chat"},
		"--model tiny-llama --chat":              {exitFailed, "", "cannot --chat"},
		"--model nowhere":                        {exitFailed, "", "no such folder"},
		"--adapter nowhere --model " + llamaTiny: {exitFailed, "", "adapter_config.json"},
	} {
		if got := command(strings.Fields("generate " + flags)...); got.status != want.status || !strings.Contains(got.stderr, want.stderr) {
			t.Errorf("%s: got %+v, want %+v", flags, got, want)
		}
	}
}
