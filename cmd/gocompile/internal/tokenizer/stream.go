package tokenizer

import (
	"io"
	"iter"
	"slices"
	"unicode/utf8"
)

const (
	// A stream is encoded in chunks of up to chunkBytes.
	chunkBytes = 1 << 18
	// A cut is tried on this much text to either side, and at so many places of each kind.
	cutMargin, cutTries = 512, 32
)

// Stream encodes text of any length in bounded memory. Together, the ids that it yields are those of
// [Tokenizer.Append]. They may differ only within a word of more than 128 KiB. Each slice is valid until the next.
func (t *Tokenizer) Stream(r io.Reader) iter.Seq2[[]int32, error] {
	return func(yield func([]int32, error) bool) {
		var ids []int32
		var rest string
		for at := atStart; ; at = continued {
			more, err := io.ReadAll(io.LimitReader(r, int64(chunkBytes-len(rest))))
			if err != nil {
				yield(nil, err)
				return
			}
			text := rest + string(more)
			cut := len(text)
			if cut == chunkBytes {
				cut = t.findCut(text)
			}
			ids, rest = t.encode(ids[:0], text[:cut], at), text[cut:]
			if !yield(ids, nil) || rest == "" {
				return
			}
		}
	}
}

// findCut returns a place in the second half of text where cutting it changes no token. It looks before
// words first, since no pattern in use carries anything over such a place.
func (t *Tokenizer) findCut(text string) int {
	last := len(text) - cutMargin
	for _, likely := range []func(i int) bool{
		func(i int) bool { return text[i] == ' ' && text[i-1] > ' ' || text[i-1] == '\n' && text[i] > ' ' },
		func(i int) bool { return utf8.RuneStart(text[i]) && text[i] != text[i-1] },
	} {
		for i, tries := last, 0; i > len(text)/2 && tries < cutTries; i-- {
			if !likely(i) {
				continue
			}
			before, after := text[i-cutMargin:i], text[i:i+cutMargin]
			if tries++; slices.Equal(t.Continue(t.Continue(nil, before), after), t.Continue(nil, before+after)) {
				return i
			}
		}
	}
	for last > len(text)/2 && !utf8.RuneStart(text[last]) {
		last--
	}
	return last
}

// Head returns a start of text that has at least n tokens, and the same first n, or else all of it. It
// spares the encoding of what is about to be cut off.
func (t *Tokenizer) Head(text string, n int) string {
	return text[:min(len(text), (min(n, len(text))+cutTries)*t.longest*t.normalize.shrinks()+cutMargin)]
}
