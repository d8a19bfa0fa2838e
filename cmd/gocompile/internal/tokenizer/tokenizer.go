// Package tokenizer turns text into token ids and back, as Hugging Face's tokenizer.json says to. It
// computes BPE in SentencePiece's style, with byte fallback, and byte-level BPE.
//
// Text passes through the same stages as in Hugging Face's library:
//
//	added tokens ─▶ normalizer ─▶ normalized added tokens ─▶ pre-tokenizer ─▶ BPE
package tokenizer

import "slices"

// A Tokenizer keeps scratch memory between calls, so only one goroutine at a time may use it.
type Tokenizer struct {
	// Begin is what stands before a text: its begin-of-text token, if the model has one.
	Begin []int32
	// Ends are the tokens at which the model stops. The first is the one that ends a document.
	// There are none if nothing in the model's folder names one.
	Ends []int32
	// Roles has the spellings of the tokens that the folder names, by keys such as bos_token.
	Roles map[string]string

	after      []int32 // what the file's template puts after a text
	added      addedTokens
	normalize  normalizer
	normalized addedTokens // those that are looked for after normalizing
	split      sink        // the pre-tokenizer, which hands its words to the model
	model      *bpe

	named        map[string]*addedToken // by content
	pieces       []piece                // by id
	leadingSpace bool                   // encoding puts a space before a text, and decoding takes one off
	longest      int                    // the most bytes in a token

	out []int32
}

// A place says what comes before a stretch of text, which decides whether it gets a leading space.
type place int

const (
	atStart   place = iota // nothing
	atBreak                // a token or a word of the same text
	continued              // more of the same stretch, which was encoded earlier
)

// A sink is a stage with all the stages after it.
type sink func(text string, at place)

// Size is one more than the largest id.
func (t *Tokenizer) Size() int { return len(t.pieces) }

// Encode returns the ids of a whole text, with Begin before them. Text that spells a special token
// becomes that token.
func (t *Tokenizer) Encode(text string) []int32 {
	return append(t.Append(slices.Clone(t.Begin), text), t.after...)
}

// Start returns the ids of the start of a text, with Begin once, even if the text spells it too.
func (t *Tokenizer) Start(text string) []int32 {
	return slices.Concat(t.Begin, t.TrimBegin(t.Append(nil, text)))
}

// TrimBegin returns ids without Begin, if they start with it.
func (t *Tokenizer) TrimBegin(ids []int32) []int32 {
	if n := len(t.Begin); len(ids) >= n && slices.Equal(ids[:n], t.Begin) {
		return ids[n:]
	}
	return ids
}

// Append appends the ids of the start of a text, without Begin.
func (t *Tokenizer) Append(ids []int32, text string) []int32 {
	return t.encode(ids, text, atStart)
}

// Continue appends the ids of text that goes on from other text, and so gets no leading space.
func (t *Tokenizer) Continue(ids []int32, text string) []int32 {
	return t.encode(ids, text, continued)
}

func (t *Tokenizer) encode(ids []int32, text string, at place) []int32 {
	return t.run(ids, text, at, t.split, nil)
}

// run appends the ids of text, whose ordinary stretches go to words. Unless found is nil, it is called with the
// offset of each added token that needs no normalizing.
func (t *Tokenizer) run(ids []int32, text string, at place, words sink, found func(offset int)) []int32 {
	t.out = ids
	emit := func(id int32, _ int) { t.out = append(t.out, id) }
	t.added.split(text, at, func(id int32, offset int) {
		if found != nil {
			found(offset)
		}
		emit(id, offset)
	}, func(text string, at place) {
		t.normalized.split(t.normalize.apply(text, at), at, emit, words)
	})
	ids, t.out = t.out, nil
	return ids
}

// Bytes returns the tokenizer of a model whose tokens are the 256 bytes. A zero ends a document.
func Bytes() *Tokenizer {
	t := &Tokenizer{Ends: []int32{0}, longest: 1, pieces: make([]piece, 256)}
	for b := range t.pieces {
		t.pieces[b] = piece{text: string([]byte{byte(b)}), special: b == 0}
	}
	t.split = func(text string, _ place) {
		for i := range len(text) {
			t.out = append(t.out, int32(text[i]))
		}
	}
	return t
}
