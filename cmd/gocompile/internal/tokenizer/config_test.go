package tokenizer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func loadWith(t *testing.T, name, config string) (*Tokenizer, error) {
	t.Helper()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, FileName), []byte(read(t, "testdata/"+name+".json")), 0o666))
	check(t, os.WriteFile(filepath.Join(dir, ConfigName), []byte(config), 0o666))
	return Load(dir)
}

// The ids are those that transformers 5.17 gives.
func TestConfigAmendsTheFile(t *testing.T) {
	const text = "the</s>the <new> a"
	for _, c := range []struct {
		name, config string
		want         []int32
	}{
		{"llama2", `{"tokenizer_class":"LlamaTokenizer","legacy":true}`, []int32{1, 306, 2, 306, 299, 63, 287, 278, 295, 65, 307}},
		{"llama2", `{"tokenizer_class":"LlamaTokenizer","legacy":false}`, []int32{1, 306, 2, 292, 303, 299, 63, 287, 278, 295, 65, 307}},
		{"llama2", `{"tokenizer_class":"LlamaTokenizerFast","add_prefix_space":false}`, []int32{1, 292, 303, 2, 292, 303, 299, 63, 287, 278, 295, 65, 307}},
		{"llama2", `{"tokenizer_class":"PreTrainedTokenizerFast","legacy":false}`, []int32{1, 306, 2, 306, 299, 63, 287, 278, 295, 65, 307}},
		{"gpt2", `{"tokenizer_class":"GPT2Tokenizer","add_prefix_space":true}`, []int32{400, 259, 401, 259, 220, 27, 77, 68, 86, 29, 260}},
		{"qwen3", `{"tokenizer_class":"PreTrainedTokenizerFast","added_tokens_decoder":{"402":{"content":"<new>","lstrip":true,"special":false}}}`, []int32{83, 256, 401, 83, 256, 402, 260}},
		{"qwen3", `{"tokenizer_class":"PreTrainedTokenizerFast","pad_token":"<new>"}`, []int32{83, 256, 401, 83, 256, 220, 402, 260}},
	} {
		tokenizer, err := loadWith(t, c.name, c.config)
		check(t, err)
		if got := tokenizer.Encode(text); !slices.Equal(got, c.want) {
			t.Errorf("%s with %s gives %v, want %v", c.name, c.config, got, c.want)
		}
	}
	for config, want := range map[string]string{
		`{"split_special_tokens":true}`:                         "split_special_tokens",
		`{"added_tokens_decoder":{"9999":{"content":"<new>"}}}`: `added_tokens_decoder gives "<new>" the id 9999`,
	} {
		if _, err := loadWith(t, "llama2", config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", config, err, want)
		}
	}
}
