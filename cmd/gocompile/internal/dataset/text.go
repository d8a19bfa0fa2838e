package dataset

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"slices"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// readText takes the file as one text, and cuts its tokens into rows.
func (b *builder) readText(r *bufio.Reader, source *textReader) error {
	if start, err := r.Peek(r.Size()); err != nil && err != io.EOF {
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
	if _, err = io.Copy(io.Discard, r); b.Bytes {
		return err
	}
	return cmp.Or(err, source.notUTF8)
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
				if err := b.add(piece, piece); err != nil {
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
	return b.add(piece, piece)
}
