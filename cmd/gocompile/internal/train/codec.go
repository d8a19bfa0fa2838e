package train

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/chat"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
	"github.com/gocompile/gocompile/internal/safetensors"
)

// A Codec turns text and conversations into a model's tokens. Each of its parts is loaded when first asked for.
type Codec struct {
	Tokenizer func() (*tokenizer.Tokenizer, error)
	Chat      func() (*chat.Chat, error)

	dir   string // which has the tokenizer
	bytes bool   // the model's tokens are bytes

	// These are set once the chat template is in use.
	chat     *chat.Chat
	template *chat.Template
	ends     []int32
}

var errNoTokenizer = errors.New("has no " + tokenizer.FileName)

// newCodec reads the tokenizer and the template from the first of some folders that has each. A run that is
// resumed keeps those that it had.
func newCodec(o Options, bytes bool, dirs ...string) *Codec {
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return dir == "" })
	c := &Codec{dir: dirs[len(dirs)-1], bytes: bytes}
	if i := slices.IndexFunc(dirs, func(dir string) bool { return exists(filepath.Join(dir, tokenizer.FileName)) }); i >= 0 {
		c.dir = dirs[i]
	}
	c.Tokenizer = sync.OnceValues(func() (*tokenizer.Tokenizer, error) {
		switch {
		case bytes:
			return tokenizer.Bytes(), nil
		case !exists(filepath.Join(c.dir, tokenizer.FileName)):
			return nil, fmt.Errorf("text cannot be tokenized, as %s %w", c.dir, errNoTokenizer)
		case o.readsLegacy():
			return tokenizer.LoadUnamended(c.dir)
		}
		return tokenizer.Load(c.dir)
	})
	c.Chat = sync.OnceValues(func() (*chat.Chat, error) {
		t, err := c.Tokenizer()
		if err != nil {
			return nil, err
		}
		var template chat.Template
		switch {
		case o.readsLegacy():
			template, err = chat.BuiltIn(t)
		case o.Resume != nil && o.Resume.Data.Template != nil:
			template = *o.Resume.Data.Template
			template.Origin = o.Resume.path(stateName)
		default:
			template, err = chat.Find(o.ChatTemplate, t, dirs...)
		}
		if err == nil {
			c.chat, err = chat.Open(template, t)
		}
		if err == nil {
			c.template, c.ends = &template, slices.Concat(t.Ends, c.chat.Ends) // the first still ends a document
		}
		return c.chat, err
	})
	return c
}

// Close ends the template's process. The codec can still be saved.
func (c *Codec) Close() {
	if c.chat != nil {
		c.chat.Close()
	}
}

// save makes the model that is staged one that is served in the template that was used, and stops where that does.
func (c *Codec) save(stage *safetensors.Stage) (err error) {
	if c.template == nil {
		return nil
	}
	files, err := c.template.Files(stage.Path, c.ends)
	for name, data := range files {
		err = cmp.Or(err, stage.WriteFile(name, data))
	}
	return err
}

func hasTokenizer(dir string) bool {
	return slices.ContainsFunc([]string{tokenizer.FileName, "tokenizer.model", "vocab.json"}, func(name string) bool {
		return exists(filepath.Join(dir, name))
	})
}
