package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Limits on a tokenizer.json, far above any real one's.
const (
	maxFileBytes  = 256 << 20
	maxID         = 1<<22 - 1
	maxTokenBytes = 4096
)

// file is a tokenizer.json. Its truncation and padding are left over from the last call that was made
// before it was saved, and transformers ignores them too.
type file struct {
	AddedTokens   []*addedToken `json:"added_tokens"`
	Normalizer    *stage
	PreTokenizer  *stage `json:"pre_tokenizer"`
	PostProcessor *stage `json:"post_processor"`
	Decoder       *stage
	Model         struct {
		Type         string
		Vocab        map[string]int32
		Merges       []mergeRule
		Dropout      float64
		Unknown      *string `json:"unk_token"`
		Prefix       string  `json:"continuing_subword_prefix"`
		Suffix       string  `json:"end_of_word_suffix"`
		FuseUnknown  bool    `json:"fuse_unk"`
		ByteFallback bool    `json:"byte_fallback"`
		IgnoreMerges bool    `json:"ignore_merges"`
	}
}

// A mergeRule is two tokens, written as a pair or, in older files, as one string with a space between.
type mergeRule []string

func (r *mergeRule) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]string)(r))
	}
	var joined string
	err := json.Unmarshal(data, &joined)
	*r = strings.Split(joined, " ")
	return err
}

// Parse reads the contents of a tokenizer.json. Anything in it that this package does not compute is an
// error that names it. [Load] knows better which tokens are Ends.
func Parse(data []byte) (*Tokenizer, error) {
	f, err := parseFile(data)
	if err != nil {
		return nil, err
	}
	return f.build()
}

func (f *file) build() (_ *Tokenizer, err error) {
	t, splits := &Tokenizer{named: map[string]*addedToken{}}, f.PreTokenizer.flatten()
	byteLevel := slices.IndexFunc(splits, func(s stage) bool { return s.Type == "ByteLevel" })
	if byteLevel >= 0 && byteLevel != len(splits)-1 {
		return nil, errors.New("the pre_tokenizer has a stage after ByteLevel, which is not supported")
	}
	if err := t.readModel(f, byteLevel >= 0); err != nil {
		return nil, err
	}
	t.split = func(word string, _ place) { t.out = t.model.encode(t.out, word, t.pieces) }
	for _, s := range slices.Backward(splits) {
		if t.split, err = preTokenize(s, t.split); err != nil {
			return nil, err
		}
	}
	if t.normalize, err = newNormalizer(f.Normalizer.flatten()); err != nil {
		return nil, err
	}
	if err := t.readAddedTokens(f.AddedTokens); err != nil {
		return nil, err
	}
	if t.Begin, t.after, err = template(f.PostProcessor.flatten()); err != nil {
		return nil, err
	}
	for _, id := range slices.Concat(t.Begin, t.after) {
		if id < 0 || int(id) >= t.Size() {
			return nil, fmt.Errorf("the post_processor has the id %d, which no token has", id)
		}
	}
	t.addEnds("<|end_of_text|>", "</s>", "<|endoftext|>")
	return t, t.readDecoder(f.Decoder.flatten())
}

func parseFile(data []byte) (*file, error) {
	if bytes.HasPrefix(data, []byte("version https://git-lfs")) {
		return nil, errors.New("this is a Git LFS pointer, not the tokenizer: run `git lfs pull`")
	}
	f, data := new(file), bytes.TrimPrefix(data, utf8Mark)
	err := json.Unmarshal(data, f)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	// Other models' fields have other types, so their name is the better message.
	switch m := &f.Model; {
	case m.Type != "BPE" && m.Type != "":
		return nil, unsupported("model.type", m.Type)
	case err != nil:
		return nil, err
	case len(m.Vocab) == 0 || m.Merges == nil:
		return nil, errors.New("model.vocab or model.merges is missing")
	case m.Dropout != 0:
		return nil, unsupported("model.dropout", fmt.Sprint(m.Dropout))
	case m.Prefix != "":
		return nil, unsupported("model.continuing_subword_prefix", m.Prefix)
	case m.Suffix != "":
		return nil, unsupported("model.end_of_word_suffix", m.Suffix)
	case max(len(f.Normalizer.flatten()), len(f.PreTokenizer.flatten())) > maxStages:
		return nil, fmt.Errorf("a Sequence has more than %d stages", maxStages)
	}
	return f, nil
}

var utf8Mark = []byte("\xef\xbb\xbf")

// define makes room for a token, and returns its place.
func (t *Tokenizer) define(token string, id int32) (*piece, error) {
	switch {
	case id < 0 || id > maxID:
		return nil, fmt.Errorf("the token %.50q has the id %d, but ids must be from 0 to %d", token, id, maxID)
	case token == "" || len(token) > maxTokenBytes:
		return nil, fmt.Errorf("token %d has %d bytes, but must have from 1 to %d", id, len(token), maxTokenBytes)
	}
	t.pieces = append(t.pieces, make([]piece, max(0, int(id)+1-len(t.pieces)))...)
	t.longest = max(t.longest, len(token))
	return &t.pieces[id], nil
}

func (t *Tokenizer) readModel(f *file, byteLevel bool) error {
	vocab := f.Model.Vocab
	m := &bpe{
		ids: make(map[string]int32, len(vocab)), merges: make(map[pair]merge, len(f.Model.Merges)),
		byteLevel: byteLevel, unknown: none, fuseUnknown: f.Model.FuseUnknown, ignoreMerges: f.Model.IgnoreMerges,
	}
	for _, token := range slices.Sorted(maps.Keys(vocab)) {
		p, err := t.define(token, vocab[token])
		if err != nil {
			return err
		}
		if p.text != "" {
			return fmt.Errorf("the tokens %q and %q both have the id %d", p.text, token, vocab[token])
		}
		reachable := true
		if p.text, p.spelling = token, token; byteLevel {
			p.spelling, reachable = fromAlphabet(token)
		}
		if reachable {
			m.ids[p.spelling] = vocab[token]
		}
	}
	for b := range m.ofByte {
		id, ok := vocab[fallbackToken(byte(b))]
		if ok = ok && f.Model.ByteFallback; byteLevel {
			id, ok = m.ids[string([]byte{byte(b)})]
		}
		if m.ofByte[b] = id; !ok {
			m.ofByte[b] = none
		}
	}
	if token := f.Model.Unknown; token != nil {
		id, ok := vocab[*token]
		if m.unknown = id; !ok {
			return fmt.Errorf("model.unk_token is %q, which is not in the vocabulary", *token)
		}
	}
	for rank, rule := range f.Model.Merges {
		if len(rule) != 2 {
			return fmt.Errorf("model.merges[%d] is %q, which is not two tokens", rank, []string(rule))
		}
		left, hasLeft := vocab[rule[0]]
		right, hasRight := vocab[rule[1]]
		merged, hasMerged := vocab[rule[0]+rule[1]]
		if !hasLeft || !hasRight || !hasMerged {
			return fmt.Errorf("model.merges[%d] is %q, but the vocabulary lacks one of them or their result", rank, []string(rule))
		}
		a, b := t.pieces[left].spelling, t.pieces[right].spelling
		m.merges[pair{left, right}], m.joins[a[len(a)-1]][b[0]] = merge{int32(rank), merged}, true
	}
	t.model = m
	return nil
}

func fallbackToken(b byte) string { return fmt.Sprintf("<0x%02X>", b) }

func (t *Tokenizer) readAddedTokens(tokens []*addedToken) error {
	for _, token := range tokens {
		token = cmp.Or(token, new(addedToken))
		p, err := t.define(token.Content, token.ID)
		if err != nil {
			return fmt.Errorf("added_tokens: %w", err)
		}
		if token.SingleWord {
			return fmt.Errorf("the added token %q is single_word, which is not supported", token.Content)
		}
		p.text, p.special = token.Content, token.Special
		if t.named[token.Content] = token; !token.Normalized {
			t.added.insert(token.Content, token)
		} else if normalized := t.normalize.apply(token.Content, atStart); normalized != "" {
			t.normalized.insert(normalized, token)
		}
	}
	return nil
}

// addEnds adds to Ends those of the named tokens that exist.
func (t *Tokenizer) addEnds(names ...string) {
	for _, name := range names {
		if token := t.named[name]; token != nil && !slices.Contains(t.Ends, token.ID) {
			t.Ends = append(t.Ends, token.ID)
		}
	}
}
