package dataset

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// readText takes the file as one text, and cuts its tokens into rows.
func (b *builder) readText(r *bufio.Reader) error {
	if start, err := r.Peek(r.Size()); err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if err != nil && len(bytes.TrimSpace(start)) == 0 {
		return errEmpty
	}
	t, err := b.Tokenizer()
	if err != nil {
		return err
	}
	if err := b.addPieces(t, r, nil); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, r)
	return err
}

// addPieces adds a text and then its end as documents of Seq tokens. Each starts with the begin-of-text
// token, since a model that has one attends badly without it.
func (b *builder) addPieces(t *tokenizer.Tokenizer, text io.Reader, end []int32) error {
	begin := t.Begin[:min(len(t.Begin), b.Seq-1)]
	piece := slices.Clone(begin)
	add := func(ids []int32) error {
		for len(ids) > 0 && !b.full() {
			n := min(len(ids), b.Seq-len(piece))
			if piece, ids = append(piece, ids[:n]...), ids[n:]; len(piece) == b.Seq {
				if err := b.addPiece(piece); err != nil {
					return err
				}
				piece = piece[:len(begin)]
			}
		}
		return nil
	}
	started := false
	for ids, err := range t.Stream(text) {
		if !started && len(ids) > 0 {
			started, ids = true, t.TrimBegin(ids)
		}
		if err = cmp.Or(err, add(ids)); err != nil || b.full() {
			return err
		}
	}
	// A last token that would be alone has no target, and is left out.
	if err := add(end); err != nil || len(piece) <= max(1, len(begin)) {
		return err
	}
	return b.addPiece(piece)
}

func (b *builder) addPiece(ids []int32) error { return b.add(ids[:b.measure(len(ids))], ids) }

// tokenizerWithEnd also returns the token that ends a document.
func (b *builder) tokenizerWithEnd() (*tokenizer.Tokenizer, int32, error) {
	t, err := b.Tokenizer()
	if err != nil {
		return nil, 0, err
	}
	if len(t.Ends) == 0 {
		return nil, 0, errors.New("the model has no end token: set eos_token_id in its config.json to one of the tokenizer's added tokens")
	}
	return t, t.Ends[0], nil
}

// ended adds an end token, unless the text spells its own.
func ended(ids []int32, end int32) []int32 {
	if len(ids) > 0 && ids[len(ids)-1] == end {
		return ids
	}
	return append(ids, end)
}
