package tokenizer

import (
	"strings"
	"unicode"
)

// An addedToken is matched in the text as a whole, before any splitting or merging.
type addedToken struct {
	ID         int32
	Content    string
	Special    bool
	Normalized bool
	// These take the white space on either side into the token.
	LStrip, RStrip bool
	SingleWord     bool `json:"single_word"`
}

// addedTokens is a trie of added tokens, by byte.
type addedTokens struct {
	token *addedToken // that ends here
	next  map[byte]*addedTokens
	first *[256]bool // at the root: the keys of next, which spares most bytes a look-up
}

func (a *addedTokens) insert(spelling string, token *addedToken) {
	if a.first == nil {
		a.first = new([256]bool)
	}
	a.first[spelling[0]] = true
	for _, b := range []byte(spelling) {
		if a.next == nil {
			a.next = map[byte]*addedTokens{}
		}
		if a.next[b] == nil {
			a.next[b] = new(addedTokens)
		}
		a = a.next[b]
	}
	a.token = token
}

// longest returns the longest token that text starts with, or nil.
func (a *addedTokens) longest(text string, special bool) (token *addedToken, length int) {
	for i := range len(text) {
		if a = a.next[text[i]]; a == nil {
			break
		}
		if a.token != nil && (special || !a.token.Special) {
			token, length = a.token, i+1
		}
	}
	return token, length
}

// split hands the tokens in text to emit, and the stretches between them to rest.
func (a *addedTokens) split(text string, at place, special bool, emit func(int32), rest sink) {
	for i := 0; a.first != nil && i < len(text); i++ {
		if !a.first[text[i]] {
			continue
		}
		token, length := a.longest(text[i:], special)
		if token == nil {
			continue
		}
		before, after := text[:i], text[i+length:]
		if token.LStrip {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if token.RStrip {
			after = strings.TrimLeftFunc(after, unicode.IsSpace)
		}
		if before != "" {
			rest(before, at)
		}
		emit(token.ID)
		text, at, i = after, atBreak, -1
	}
	if text != "" {
		rest(text, at)
	}
}
