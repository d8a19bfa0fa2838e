package dataset

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/runtime/units"
)

var errEmpty = errors.New("the file is empty")

// A builder makes rows of a file's documents.
type builder struct {
	Options
	name string
	rows *rowStore
	row  []token // not yet stored

	documents, longest int
	// Of the documents that were tokenized whole: all, those longer than Seq, and those left with no target.
	examples, cut, untrained int
}

// full reports whether all the rows that will be asked for are there.
func (b *builder) full() bool { return b.Needed > 0 && !b.Shuffle && b.rows.count/b.Batch >= b.Needed }

// add adds a document of up to Seq tokens, with a label for each.
func (b *builder) add(ids, labels []int32) error {
	if len(b.row)+len(ids) > b.Seq {
		if err := b.endRow(); err != nil {
			return err
		}
	}
	for i, id := range ids {
		if int(id) >= b.Vocab {
			return fmt.Errorf("the tokenizer gives the id %d, outside the model's vocabulary of %d", id, b.Vocab)
		}
		b.row = append(b.row, token{id, labels[i], i == 0})
	}
	b.documents++
	if b.longest = max(b.longest, len(ids)); b.Pack {
		return nil
	}
	return b.endRow()
}

// addExample adds a document that the user wrote as text, and so could not measure.
func (b *builder) addExample(ids []int32, trained []bool) error {
	if b.examples++; len(ids) > b.Seq {
		b.cut, ids = b.cut+1, ids[:b.Seq]
	}
	labels := slices.Clone(ids)
	for i := range labels {
		if i == 0 || !trained[i] {
			labels[i] = Ignore
		}
	}
	if !slices.ContainsFunc(labels, func(label int32) bool { return label != Ignore }) {
		b.untrained++
	}
	return b.add(ids, labels)
}

func (b *builder) endRow() error {
	err := b.rows.add(b.row)
	b.row = b.row[:0]
	return err
}

func (b *builder) finish() error {
	switch {
	case b.untrained > 0 && b.untrained == b.documents:
		return fmt.Errorf("there is nothing to learn: of %s, none has a completion or an assistant's turn within --seq %d",
			units.Count(b.examples, "example"), b.Seq)
	case b.full():
	case b.longest < 2:
		return errors.New("no row has more than one token, so there is nothing to predict")
	case len(b.row) > 0:
		if err := b.endRow(); err != nil {
			return err
		}
	}
	examples := units.Count(b.examples, "example")
	if b.cut > 0 {
		b.Warn(fmt.Sprintf("%s: --seq %d cuts off the end of %d of %s", b.name, b.Seq, b.cut, examples))
	}
	if b.untrained > 0 {
		b.Warn(fmt.Sprintf("%s: there is no completion or assistant's turn within --seq %d in %d of %s", b.name, b.Seq, b.untrained, examples))
	}
	return nil
}
