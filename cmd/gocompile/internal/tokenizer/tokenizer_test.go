package tokenizer

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func parse(t testing.TB, name string) *Tokenizer {
	t.Helper()
	tokenizer, err := Parse([]byte(read(t, "testdata/"+name+".json")))
	check(t, err)
	return tokenizer
}

// TestEqualsHuggingFace runs each NAME.cases.jsonl in testdata, and in the folder GOCOMPILE_TOKENIZERS. Its
// tokenizer is NAME.json beside it, or else that of the model ../models/NAME.
func TestEqualsHuggingFace(t *testing.T) {
	for _, dir := range []string{"testdata", os.Getenv("GOCOMPILE_TOKENIZERS")} {
		paths, _ := filepath.Glob(filepath.Join(dir, "*.cases.jsonl"))
		if dir != "" && len(paths) == 0 {
			t.Errorf("%s has no cases", dir)
		}
		for _, path := range paths {
			name := strings.TrimSuffix(filepath.Base(path), ".cases.jsonl")
			file := filepath.Join(dir, name+".json")
			if _, err := os.Stat(file); err != nil {
				file = filepath.Join(dir, "../models", name, FileName)
			}
			t.Run(name, func(t *testing.T) { runCases(t, file, path) })
		}
	}
}

func runCases(t *testing.T, file, cases string) {
	tokenizer, err := Parse([]byte(read(t, file)))
	check(t, err)
	for line := range strings.Lines(read(t, cases)) {
		var c struct {
			Text    string
			IDs     []int32
			Decoded *string
		}
		check(t, json.Unmarshal([]byte(line), &c))
		if got := tokenizer.Encode(c.Text); !slices.Equal(got, c.IDs) {
			t.Fatalf("%.200q: got %v, want %v", c.Text, got, c.IDs)
		}
		if got := tokenizer.Decode(c.IDs); c.Decoded != nil && got != *c.Decoded {
			t.Fatalf("%.200q is decoded as %.200q, want %.200q", c.Text, got, *c.Decoded)
		}
	}
}

func TestMergesAsStrings(t *testing.T) {
	var f map[string]json.RawMessage
	check(t, json.Unmarshal([]byte(read(t, "testdata/llama2.json")), &f))
	model, merges, _ := strings.Cut(string(f["model"]), `"merges":`)
	merges = strings.NewReplacer(`","`, " ", `["`, `"`, `"]`, `"`).Replace(merges)
	f["model"] = json.RawMessage(model + `"merges":` + merges)
	data, err := json.Marshal(f)
	check(t, err)
	file := filepath.Join(t.TempDir(), FileName)
	check(t, os.WriteFile(file, data, 0o666))
	runCases(t, file, "testdata/llama2.cases.jsonl")
}

func TestWhatIsNotComputedIsNamed(t *testing.T) {
	for _, c := range []struct{ file, old, new, want string }{
		{"llama3", `"type":"BPE"`, `"type":"Unigram"`, `model.type is "Unigram"`},
		{"llama3", `"dropout":null`, `"dropout":0.1`, `model.dropout is "0.1"`},
		{"llama3", `"end_of_word_suffix":null`, `"end_of_word_suffix":"</w>"`, "model.end_of_word_suffix"},
		{"llama3", `"normalizer":null`, `"normalizer":{"type":"Lowercase"}`, `normalizer.type is "Lowercase"`},
		{"llama3", `"Isolated"`, `"Removed"`, `behavior is "Removed"`},
		{"llama3", `"Regex":"`, `"Regex":"a(?=b)|`, "pattern is"},
		{"llama3", `"Regex":"`, `"Regex":"\\w|`, `it has \w`},
		{"llama3", `"single_word":false`, `"single_word":true`, "single_word"},
		{"llama3", `"TemplateProcessing"`, `"BertProcessing"`, `post_processor.type is "BertProcessing"`},
		{"llama3", `"merges":[`, `"merges":[["a","zzz"],`, "model.merges[0]"},
		{"llama3", `"vocab":{`, `"vocab":{"far":2000000000,`, "ids must be from 0"},
		{"llama2", `"ByteFallback"`, `"CTC"`, `decoder.type is "CTC"`},
		{"llama2", `"model"`, "\n,", "line 2"},
	} {
		_, err := Parse([]byte(strings.Replace(read(t, "testdata/"+c.file+".json"), c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got error %v, want %s", c.new, err, c.want)
		}
	}
}

func TestEndsComeFromTheFolder(t *testing.T) {
	for config, want := range map[string][]int32{
		`{}`:                 {401},
		`{"eos_token_id":2}`: {401}, // an ordinary token
		`{"text_config":{"eos_token_id":[404,401]}}`:                 {404, 401},
		`{"eos_token":{"content":"<|eot_id|>"},"eos_token_id":null}`: {404, 401},
	} {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, FileName), []byte(read(t, "testdata/llama3.json")), 0o666))
		check(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o666))
		tokenizer, err := Load(dir)
		check(t, err)
		if !slices.Equal(tokenizer.Ends, want) {
			t.Errorf("%s: the ends are %v, want %v", config, tokenizer.Ends, want)
		}
	}
}

func TestStreamEqualsTheWhole(t *testing.T) {
	prose := read(t, "../train/presets/text.txt")
	for _, name := range []string{"llama2", "llama3", "llama4", "metaspace", "gpt2", "qwen3", "gemma3"} {
		tokenizer := parse(t, name)
		for _, unit := range []string{prose, "</s> <|eot|>  <mask> \n", "日本語、été。"} {
			text := strings.Repeat(unit, chunkBytes/len(unit)+50)
			var got []int32
			for ids, err := range tokenizer.Stream(strings.NewReader(text)) {
				check(t, err)
				got = append(got, ids...)
			}
			if !slices.Equal(got, tokenizer.Append(nil, text)) {
				t.Errorf("%s: a stream of %.20q differs", name, unit)
			}
			if head := tokenizer.Head(text, 100); len(head) > len(text)/5 || !slices.Equal(tokenizer.Append(nil, head)[:100], got[:100]) {
				t.Errorf("%s: the head of %.20q differs", name, unit)
			}
		}
	}
}

func TestDecoderYieldsWholeCharacters(t *testing.T) {
	for _, tokenizer := range []*Tokenizer{parse(t, "llama2"), parse(t, "llama3"), Bytes()} {
		var parts []string
		d, ids := tokenizer.NewDecoder(), tokenizer.Encode("🙂")
		for _, id := range append(ids, 1<<20, ids[len(ids)-1], ids[len(ids)-4]) {
			if part := d.Next(id); part != "" {
				parts = append(parts, part)
			}
		}
		if parts = append(parts, d.Flush()); !slices.Equal(parts, []string{"🙂", "\ufffd", "\ufffd"}) {
			t.Errorf("got %q", parts)
		}
	}
}

func FuzzParse(f *testing.F) {
	const model = `"model":{"type":"BPE","unk_token":"a","vocab":{"a":0,"b":1,"ab":2,"<0x20>":3},"merges":["a b"]}`
	for _, stages := range []string{
		`"normalizer":{"type":"Prepend","prepend":"b"},"added_tokens":[{"id":4,"content":"ba","normalized":true}]`,
		`"pre_tokenizer":{"type":"Split","behavior":"Isolated","pattern":{"Regex":"[^\\s]b?|\\s+(?!\\S)|\\s+"}}`,
		`"pre_tokenizer":{"type":"Metaspace","replacement":"b"},"post_processor":{"type":"TemplateProcessing","single":[{"Sequence":{}}]}`,
	} {
		f.Add(fmt.Sprintf(`{%s,"decoder":{"type":"ByteLevel"},%s}`, stages, model), "ab ba  é")
	}
	f.Fuzz(func(t *testing.T, file, text string) {
		if tokenizer, err := Parse([]byte(file)); err == nil && !utf8.ValidString(tokenizer.Decode(tokenizer.Encode(text))) {
			t.Error("the decoded text is not UTF-8")
		}
	})
}

func FuzzRoundTrip(f *testing.F) {
	tokenizers := []*Tokenizer{parse(f, "llama2"), parse(f, "llama3"), parse(f, "llama4")}
	f.Add("It's  12345 été\r\n\n 👩‍🔬")
	f.Fuzz(func(t *testing.T, text string) {
		for _, tokenizer := range tokenizers {
			got := tokenizer.Decode(tokenizer.Encode(text))
			if got != text && utf8.ValidString(text) && !strings.ContainsAny(text, "<▁") {
				t.Errorf("%q came back as %q", text, got)
			}
		}
	})
}

func BenchmarkStream(b *testing.B) {
	for _, name := range []string{"llama2", "llama3", "llama4"} {
		for kind, unit := range map[string]string{"prose": read(b, "../train/presets/text.txt"), "letter": "a", "spaces": " "} {
			b.Run(name+"/"+kind, func(b *testing.B) {
				tokenizer, text := parse(b, name), strings.Repeat(unit, 4<<20/len(unit))
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					for _, err := range tokenizer.Stream(strings.NewReader(text)) {
						check(b, err)
					}
				}
			})
		}
	}
}
