package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A config is what a folder says of its tokenizer outside tokenizer.json. The rules are those of transformers 5.17,
// which ignores add_bos_token and add_eos_token where there is a tokenizer.json.
type config struct {
	Class          string                `json:"tokenizer_class"`
	AddPrefixSpace *bool                 `json:"add_prefix_space"`
	Legacy         bool                  `json:"legacy"`
	SplitSpecial   bool                  `json:"split_special_tokens"`
	Added          map[int32]listedToken `json:"added_tokens_decoder"`

	roles     map[string]listedToken // by a key such as bos_token
	extra     []listedToken          // special tokens with no role
	modelType string
}

// A listedToken is an added token as a config has it: its content alone, or an object.
type listedToken struct{ addedToken }

func (l *listedToken) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		l.Special = true
		return json.Unmarshal(data, &l.Content)
	}
	if err := json.Unmarshal(data, &l.addedToken); err != nil {
		return err
	}
	l.Normalized = !l.Special // unless it is given
	return json.Unmarshal(data, &l.addedToken)
}

func readConfig(dir string) (*config, error) {
	c := &config{roles: map[string]listedToken{}}
	var keys map[string]json.RawMessage
	var model struct {
		Type string `json:"model_type"`
	}
	if err := cmp.Or(ReadJSON(dir, ConfigName, c), ReadJSON(dir, ConfigName, &keys), ReadJSON(dir, "config.json", &model)); err != nil {
		return nil, err
	}
	var older map[string]int32
	if c.modelType = model.Type; c.Added == nil { // these two files came before added_tokens_decoder
		if err := cmp.Or(ReadJSON(dir, "special_tokens_map.json", &keys), ReadJSON(dir, "added_tokens.json", &older)); err != nil {
			return nil, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		var one listedToken
		var list []listedToken
		switch value := keys[key]; {
		case strings.HasSuffix(key, "_token") && json.Unmarshal(value, &one) == nil && one.Content != "":
			c.roles[key] = one
		case key != "additional_special_tokens" && key != "extra_special_tokens":
		case json.Unmarshal(value, &list) == nil:
			c.extra = append(c.extra, list...)
		case json.Unmarshal(value, &c.roles) != nil:
			return nil, fmt.Errorf("%s: %s must list tokens, not %.40s", dir, key, value)
		}
	}
	for content, id := range older {
		if c.Added == nil {
			c.Added = map[int32]listedToken{}
		}
		special := slices.ContainsFunc(c.specials(), func(l listedToken) bool { return l.Content == content })
		c.Added[id] = listedToken{addedToken{Content: content, Special: special, Normalized: !special, fallback: true}}
	}
	return c, nil
}

// specials lists the special tokens in the order in which new ones get their ids.
func (c *config) specials() (tokens []listedToken) {
	usual := []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}
	for _, role := range slices.Concat(usual, slices.Sorted(maps.Keys(c.roles))) {
		if token, ok := c.roles[role]; ok {
			tokens = append(tokens, token)
		}
	}
	return append(tokens, c.extra...)
}

func (c *config) amend(f *file) error {
	if c.SplitSpecial {
		return unsupported("split_special_tokens", "true")
	}
	c.amendSpaces(f)
	return c.amendTokens(f)
}

// amendSpaces stands for the tokenizer classes that build their own stages, whatever the file has.
func (c *config) amendSpaces(f *file) {
	splits := f.PreTokenizer.flatten()
	byteLevel := len(splits) > 0 && splits[len(splits)-1].Type == "ByteLevel"
	switch class := strings.TrimSuffix(c.Class, "Fast"); {
	case byteLevel && slices.Contains([]string{"GPT2Tokenizer", "GPTNeoXTokenizer", "Qwen2Tokenizer", "Qwen3_5Tokenizer"}, class):
		splits[len(splits)-1].AddPrefixSpace = cmp.Or(c.AddPrefixSpace, new(false))
		f.PreTokenizer = &stage{Type: "Sequence", Pretokenizers: splits}
	// For other models that name this class, transformers goes by the file.
	case !byteLevel && class == "LlamaTokenizer" && (c.modelType == "" || c.modelType == "llama"):
		f.Normalizer = nil
		f.PreTokenizer = &stage{Type: "Metaspace", Replacement: "▁", PrependScheme: "first", AddPrefixSpace: c.AddPrefixSpace, Split: new(false)}
		if c.Legacy {
			f.PreTokenizer.PrependScheme = "always"
		}
		f.Decoder = &stage{Type: "Sequence", Decoders: []stage{*f.PreTokenizer, {Type: "ByteFallback"}}}
	}
}

// amendTokens adds the tokens that the file lacks. Each gets the next id, so one that is listed under another is refused.
func (c *config) amendTokens(f *file) error {
	added, next := map[string]*addedToken{}, int32(len(f.Model.Vocab))
	for _, token := range f.AddedTokens {
		if token != nil {
			added[token.Content], next = token, max(next, token.ID+1)
		}
	}
	put := func(token addedToken) int32 {
		if old := added[token.Content]; old != nil {
			if token.ID = old.ID; !token.fallback {
				*old = token
			}
			return old.ID
		}
		id, known := f.Model.Vocab[token.Content]
		if !known {
			id, next = next, next+1
		}
		token.ID, added[token.Content], f.AddedTokens = id, &token, append(f.AddedTokens, &token)
		return id
	}
	for _, id := range slices.Sorted(maps.Keys(c.Added)) {
		token := c.Added[id].addedToken
		if got := put(token); got != id {
			return fmt.Errorf("added_tokens_decoder gives %.50q the id %d, but with %s it has the id %d", token.Content, id, FileName, got)
		}
	}
	for _, token := range c.specials() {
		if token.Special, token.fallback = true, true; token.Content != "" {
			put(token.addedToken)
		}
	}
	return nil
}
