package dataset

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/runtime/units"
)

var errEmpty = errors.New("the file is empty")

// A builder makes documents of the files' contents, and then rows of those.
type builder struct {
	Options
	name      string // of all the files
	documents *rowStore
	scratch   []token
	counts    Counts
	sums      []string // of each file
	// Of the documents that were written as text: all, and those longer than Seq.
	examples, cut int

	done, size int64 // in bytes of the files
	warned     []string

	picked     map[string]string // the latest result of pickColumns
	pickedFrom []string
	seen       map[string]bool // columns
}

func newBuilder(name string, opts Options) *builder {
	return &builder{Options: opts, name: name, documents: new(rowStore), seen: map[string]bool{}}
}

func (b *builder) advance(bytes int64) {
	if b.done += bytes; b.Progress != nil {
		b.Progress("reading "+b.name, b.done, b.size)
	}
}

func (b *builder) warnOnce(message string) {
	if !slices.Contains(b.warned, message) {
		b.warned = append(b.warned, message)
		b.Warn(b.name + ": " + message)
	}
}

// full reports whether all the rows that will be asked for are sure to be there, and to stay as they are.
func (b *builder) full() bool {
	rows := b.documents.count
	if b.Pack {
		if rows%packWindow != 0 {
			return false
		}
		rows = b.documents.length / b.Seq
	}
	return b.Needed > 0 && !b.Shuffle && b.HoldOut == 0 && rows/b.Batch >= b.Needed
}

// reach is how many of a document's tokens are worth encoding.
func (b *builder) reach() int {
	if b.Inspect {
		return math.MaxInt32
	}
	return b.Seq
}

// measure counts what is cut off a document of some length, and returns what is left.
func (b *builder) measure(length int) int {
	if b.counts.Longest = max(b.counts.Longest, length); length > b.Seq {
		b.counts.Cut, b.counts.CutTokens = b.counts.Cut+1, b.counts.CutTokens+length-b.Seq
	}
	return min(length, b.Seq)
}

// add adds a document of up to Seq tokens, with a label for each.
func (b *builder) add(ids, labels []int32) error {
	b.scratch = b.scratch[:0]
	for i, id := range ids {
		if int(id) >= b.Vocab {
			return fmt.Errorf("the tokenizer gives the id %d, outside the model's vocabulary of %d", id, b.Vocab)
		}
		b.scratch = append(b.scratch, token{id, labels[i], i == 0})
	}
	return b.documents.add(b.scratch)
}

// addExample adds a document that the user wrote as text, and so could not measure.
func (b *builder) addExample(ids []int32, trained []bool) error {
	if b.examples++; len(ids) > b.Seq {
		b.cut++
	}
	ids = ids[:b.measure(len(ids))]
	labels := slices.Clone(ids)
	for i := range labels {
		if i == 0 || !trained[i] {
			labels[i] = Ignore
		}
	}
	if !slices.ContainsFunc(labels, func(label int32) bool { return label != Ignore }) {
		b.counts.Untrained++
	}
	return b.add(ids, labels)
}

// finish returns the dataset, unless reading failed with an error.
func (b *builder) finish(err error) (*Dataset, error) {
	d := &Dataset{opts: b.Options, rows: b.documents, counts: b.counts, SHA256: strings.Join(b.sums, "")}
	if len(b.sums) > 1 {
		d.SHA256 = fmt.Sprintf("%x", sha256.Sum256([]byte(d.SHA256)))
	}
	if err == nil {
		if err = cmp.Or(b.checkColumnsSeen(), b.judge()); err == nil {
			err = d.arrange()
		}
		err = located(b.name, err)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// judge refuses documents from which nothing can be learned, and warns of those that lose something.
func (b *builder) judge() error {
	examples := units.Count(b.examples, "example")
	switch c := b.counts; {
	case c.Skipped > 0 && b.documents.count == 0:
		return errors.New("there is nothing to learn: every row has a false label or a weight of 0")
	case b.Inspect && b.documents.count > 0:
		return nil
	case c.Untrained > 0 && c.Untrained == b.documents.count:
		return fmt.Errorf("there is nothing to learn: of %s, none has a completion or an assistant's turn within --seq %d", examples, b.Seq)
	case b.documents.longest < 2 && !b.full():
		return errors.New("no row has more than one token, so there is nothing to predict")
	}
	if b.cut > 0 {
		b.warnOnce(fmt.Sprintf("--seq %d cuts off the end of %d of %s", b.Seq, b.cut, examples))
	}
	if b.counts.Untrained > 0 {
		b.warnOnce(fmt.Sprintf("there is no completion or assistant's turn within --seq %d in %d of %s", b.Seq, b.counts.Untrained, examples))
	}
	if b.counts.Skipped > 0 {
		b.warnOnce("leaving out " + units.Count(b.counts.Skipped, "row") + " with a false label or a weight of 0")
	}
	return nil
}
