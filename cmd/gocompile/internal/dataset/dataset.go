// Package dataset turns files of training data into micro-batches of token ids.
//
//	file ─▶ records, or plain text ─▶ documents ─▶ holding out ─▶ packing ─▶ rows
//
// The files are read once, as streams, and all of each is checked. The rows go to a spool, from which any
// micro-batch can then be had by its number. So shuffling, resuming and sharing out among ranks need no state.
package dataset

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/chat"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
	"github.com/gocompile/gocompile/runtime/units"
)

// Ignore is the label of a position that the loss leaves out.
const Ignore = -100

// Options says what the model can take, and how the rows are dealt out.
type Options struct {
	Vocab int // token ids are below this
	Seq   int // the longest row
	Batch int // rows per micro-batch

	// Tokenizer is called only if there is text, and Chat only if there are conversations.
	Tokenizer func() (*tokenizer.Tokenizer, error)
	Chat      func() (*chat.Chat, error)
	// Bytes says that the model's tokens are bytes, so plain text need not be UTF-8.
	Bytes   bool
	Columns Columns
	// Legacy reads the data as runs did in version 1 of the training state.
	Legacy bool

	HoldOut float64 // the share of the documents that go to Dataset.HeldOut
	Pack    bool    // a row holds as many documents as fit
	Shuffle bool    // each epoch has its own order
	Seed    uint64
	// Needed is how many micro-batches will be asked for at most, or 0 if that is not known. In file
	// order, what lies beyond them is checked but not tokenized.
	Needed int
	// Inspect says that the rows are to be looked at: what is cut off is counted, and they need have no target.
	Inspect bool

	Warn func(string)
	// Progress, unless it is nil, is told how many bytes are read. The total is 0 for a pipe.
	Progress func(task string, done, total int64)
}

// A Dataset hands out its rows for ever, epoch after epoch.
type Dataset struct {
	SHA256  string   // of the file, or of the files' own in hexadecimal
	HeldOut *Dataset // or nil. It is closed with this one.

	opts   Options
	rows   *rowStore
	counts Counts
}

// Counts sum a dataset up. Longest and CutTokens are whole only with Options.Inspect.
type Counts struct {
	Rows      int `json:"rows"`
	Documents int `json:"documents"`
	Tokens    int `json:"tokens"`
	Targets   int `json:"targets"`
	Longest   int `json:"longest"`    // the most tokens in a document, before it is cut
	Cut       int `json:"cut"`        // documents that lose their end
	CutTokens int `json:"cut_tokens"` // and all that they lose
	Untrained int `json:"untrained"`  // prompts and chats that are left with no target
	Skipped   int `json:"skipped"`    // records that a label or a weight leaves out
}

// A Batch is Rows × Width positions, row-major, padded on the right.
type Batch struct {
	Rows, Width int
	IDs         []int64
	Targets     []int64 // the label that follows each position, or Ignore
	Tokens      int     // how many targets are not Ignore
	Positions   []int64 // of each token within its document; nil unless the rows are packed
	Lengths     []int   // of the rows, without their padding
}

// Open reads the [Files] that some paths stand for, one after another.
func Open(paths []string, opts Options) (*Dataset, error) {
	files, err := Files(paths, opts.Warn)
	if err != nil {
		return nil, err
	}
	b := newBuilder(Name(paths), opts)
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			b.size += info.Size()
		}
	}
	for _, file := range files {
		if err = b.readFile(file); errors.Is(err, errEmpty) && len(files) > 1 {
			opts.Warn(err.Error())
		} else if err != nil {
			return b.finish(err)
		}
	}
	return b.finish(nil)
}

// Name is what messages call the data in some paths.
func Name(paths []string) string {
	if len(paths) > 1 {
		return fmt.Sprintf("%s and %s", paths[0], units.Count(len(paths)-1, "other"))
	}
	return paths[0]
}

// Read is [Open] for data that is not in a file. The name stands for the path.
func Read(name string, data io.Reader, opts Options) (*Dataset, error) {
	b := newBuilder(name, opts)
	return b.finish(located(name, b.readStream(name, data)))
}

// Close frees the spool.
func (d *Dataset) Close() {
	if d.rows.close(); d.HeldOut != nil {
		d.HeldOut.Close()
	}
}

// Counts are those of one epoch.
func (d *Dataset) Counts() Counts {
	c := d.counts
	c.Rows, c.Tokens, c.Targets = d.rows.count, d.rows.length, d.rows.targets
	return c
}

// Rows is the length of an epoch, unless Options.Needed cut it short.
func (d *Dataset) Rows() int { return d.rows.count }

// Width is the most that any micro-batch has.
func (d *Dataset) Width() int {
	if d.opts.Pack {
		return d.opts.Seq
	}
	return max(1, d.rows.longest)
}

// Batch returns micro-batch n, counted from 0. After an epoch's last row comes the next one's first.
func (d *Dataset) Batch(n int) (Batch, error) { return d.batch(n*d.opts.Batch, d.opts.Batch) }

// Epoch yields every row once, so its last micro-batch may be short.
func (d *Dataset) Epoch(yield func(Batch, error) bool) {
	for first := 0; first < d.Rows() && yield(d.batch(first, min(d.opts.Batch, d.Rows()-first))); {
		first += d.opts.Batch
	}
}

func (d *Dataset) batch(first, rows int) (_ Batch, err error) {
	picked, width := make([]Row, rows), 1
	for i := range picked {
		if picked[i], err = d.Row(first + i); err != nil {
			return Batch{}, err
		}
		width = max(width, len(picked[i].IDs))
	}
	b := Batch{Rows: rows, Width: width}
	if d.opts.Pack { // one shape for every step
		b.Width, b.Positions = d.opts.Seq, make([]int64, rows*d.opts.Seq)
	}
	b.IDs, b.Targets = make([]int64, rows*b.Width), slices.Repeat([]int64{Ignore}, rows*b.Width)
	for i, row := range picked {
		b.Lengths = append(b.Lengths, len(row.IDs))
		for j, id := range row.IDs {
			at := i*b.Width + j
			if b.IDs[at] = int64(id); row.Labels[j] != Ignore {
				b.Targets[at-1] = int64(row.Labels[j])
				b.Tokens++
			}
			if d.opts.Pack {
				b.Positions[at] = int64(row.Positions[j])
			}
		}
	}
	return b, nil
}

// A Row is the tokens of one row, with no padding. Labels[i] is the target of the position before i.
type Row struct {
	IDs       []int32 `json:"input_ids"`
	Labels    []int32 `json:"labels"`
	Positions []int32 `json:"position_ids,omitempty"` // within each document, if the rows are packed
}

// Row returns row n of all that are dealt out, counted from 0.
func (d *Dataset) Row(n int) (Row, error) {
	epoch, n := n/d.Rows(), n%d.Rows()
	if d.opts.Shuffle {
		n = shuffled(n, d.Rows(), d.opts.Seed, epoch)
	}
	tokens, err := d.rows.get(n)
	row, position := Row{IDs: make([]int32, len(tokens)), Labels: make([]int32, len(tokens))}, int32(0)
	for i, t := range tokens {
		if position++; t.first {
			position, t.label = 0, Ignore
		}
		if row.IDs[i], row.Labels[i] = t.id, t.label; d.opts.Pack {
			row.Positions = append(row.Positions, position)
		}
	}
	return row, err
}
