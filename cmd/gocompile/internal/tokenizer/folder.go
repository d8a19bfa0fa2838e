package tokenizer

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gocompile/gocompile/internal/pyjson"
)

// The tokenizer's files in a Hugging Face folder.
const FileName, ConfigName = "tokenizer.json", "tokenizer_config.json"

// Load reads the tokenizer of a Hugging Face folder as transformers does: tokenizer.json, amended by the
// configs beside it.
func Load(dir string) (*Tokenizer, error) { return load(dir, true) }

// LoadUnamended is [Load], but takes only the names of tokens from the configs.
func LoadUnamended(dir string) (*Tokenizer, error) { return load(dir, false) }

func load(dir string, amended bool) (*Tokenizer, error) {
	path := filepath.Join(dir, FileName)
	data, err := readBounded(path)
	if err != nil {
		return nil, err
	}
	f, err := parseFile(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c, err := readConfig(dir)
	if err != nil {
		return nil, err
	}
	if amended {
		if err := c.amend(f); err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Join(dir, ConfigName), err)
		}
	}
	t, err := f.build()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t.Roles = map[string]string{}
	for role, token := range c.roles {
		t.Roles[role] = token.Content
	}
	return t, t.readEnds(dir)
}

func readBounded(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", path, info.Size(), maxFileBytes)
	}
	return os.ReadFile(path)
}

// Decoded returns a file's text as UTF-8, which it is taken to be unless a byte-order mark says UTF-16.
func Decoded(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

// ReadJSON decodes one of a folder's configs, and leaves into as it is if there is no such file.
func ReadJSON[T any](dir, name string, into *T) error {
	data, err := readBounded(filepath.Join(dir, name))
	if os.IsNotExist(err) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(pyjson.Standard(data), into); err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(dir, name), err)
	}
	return nil
}

// readEnds puts the end tokens that the folder's configs name before the usual ones.
func (t *Tokenizer) readEnds(dir string) error {
	usual := t.Ends
	t.Ends = nil
	for _, name := range []string{ConfigName, "generation_config.json", "config.json"} {
		var config struct {
			Token listedToken `json:"eos_token"`
			IDs   IDList      `json:"eos_token_id"`
			Text  struct {
				IDs IDList `json:"eos_token_id"`
			} `json:"text_config"`
		}
		if err := ReadJSON(dir, name, &config); err != nil {
			return err
		}
		t.addEnds(config.Token.Content)
		t.addEndIDs(append(config.IDs, config.Text.IDs...))
	}
	t.addEndIDs(usual)
	return nil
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

// An IDList is a list of ids, or one alone.
type IDList []int32

func (l *IDList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && string(data) != "null" {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]int32)(l))
}
