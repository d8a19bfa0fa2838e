package tokenizer

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gocompile/gocompile/internal/pyjson"
)

// FileName is the tokenizer's file in a Hugging Face folder.
const FileName = "tokenizer.json"

// Load reads the tokenizer of a Hugging Face folder, and its end tokens from the configs beside it.
func Load(dir string) (*Tokenizer, error) {
	path := filepath.Join(dir, FileName)
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", path, info.Size(), maxFileBytes)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	t, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	usual := t.Ends
	t.Ends = nil
	for _, name := range []string{"tokenizer_config.json", "generation_config.json", "config.json"} {
		var config endConfig
		if data, err = os.ReadFile(filepath.Join(dir, name)); os.IsNotExist(err) {
			continue
		}
		if err == nil {
			err = json.Unmarshal(pyjson.Standard(data), &config)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Join(dir, name), err)
		}
		t.addEnds(config.Token.Content)
		t.addEndIDs(append(config.IDs, config.Text.IDs...))
	}
	t.addEndIDs(usual)
	return t, nil
}

// addEndIDs passes over ordinary tokens: a config may hold a default id that means nothing to its tokenizer.
func (t *Tokenizer) addEndIDs(ids []int32) {
	for _, id := range ids {
		for name, token := range t.named {
			if token.ID == id {
				t.addEnds(name)
			}
		}
	}
}

// endConfig is what any of a folder's configs says about end tokens.
type endConfig struct {
	Token tokenName `json:"eos_token"`
	IDs   idList    `json:"eos_token_id"`
	Text  struct {
		IDs idList `json:"eos_token_id"`
	} `json:"text_config"`
}

// A tokenName is a string, or an object whose content is one.
type tokenName struct{ Content string }

func (n *tokenName) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, (*struct{ Content string })(n))
	}
	return json.Unmarshal(data, &n.Content)
}

// An idList is a list of ids, or one alone.
type idList []int32

func (l *idList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && string(data) != "null" {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]int32)(l))
}
