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

	fallback bool // it yields to the file's token of the same content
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
func (a *addedTokens) longest(text string) (token *addedToken, length int) {
	for i := range len(text) {
		if a = a.next[text[i]]; a == nil {
			break
		}
		if a.token != nil {
			token, length = a.token, i+1
		}
	}
	return token, length
}

// split hands the tokens in text to emit, each with its offset, and the stretches between them to rest.
func (a *addedTokens) split(text string, at place, emit func(id int32, offset int), rest sink) {
	taken := 0
	for i := 0; a.first != nil && i < len(text); i++ {
		if !a.first[text[i]] {
			continue
		}
		token, length := a.longest(text[i:])
		if token == nil {
			continue
		}
		before := text[min(taken, i):i]
		if token.LStrip {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if before != "" {
			rest(before, at)
		}
		emit(token.ID, i)
		// As in Hugging Face's library, the search goes on within the white space that a token takes.
		if taken, at, i = i+length, atBreak, i+length-1; token.RStrip {
			taken = len(text) - len(strings.TrimLeftFunc(text[taken:], unicode.IsSpace))
		}
	}
	if taken < len(text) {
		rest(text[taken:], at)
	}
}
