// Package dataset turns a file of training data into micro-batches of token ids.
//
// The file is read once, as a stream, and all of it is checked. Its rows go to a spool, from which any
// micro-batch can then be had by its number. So shuffling, resuming and sharing out among ranks need no state.
package dataset

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// Ignore is the label of a position that the loss leaves out.
const Ignore = -100

// Options says what the model can take, and how the rows are dealt out.
type Options struct {
	Vocab int // token ids are below this
	Seq   int // the longest row
	Batch int // rows per micro-batch

	// Tokenizer is called only if the file has text.
	Tokenizer func() (*tokenizer.Tokenizer, error)
	// Bytes says that the model's tokens are bytes, so plain text need not be UTF-8.
	Bytes bool

	Pack    bool // a row holds as many documents as fit
	Shuffle bool // each epoch has its own order
	Seed    uint64
	// Needed is how many micro-batches will be asked for at most, or 0 if that is not known. In file
	// order, what lies beyond them is checked but not tokenized.
	Needed int

	Warn func(string)
}

// A Dataset hands out its rows for ever, epoch after epoch.
type Dataset struct {
	SHA256 string // of the file

	opts  Options
	rows  rowStore
	width int
}

// A Batch is Rows × Width positions, row-major, padded on the right.
type Batch struct {
	Rows, Width int
	IDs         []int64
	Targets     []int64 // the label that follows each position, or Ignore
	Tokens      int     // how many targets are not Ignore
	Positions   []int64 // of each token within its document; nil unless the rows are packed
}

// Open reads a file of JSON or of plain text.
func Open(path string, opts Options) (*Dataset, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return Read(path, f, opts)
}

// Read is [Open] for data that is not in a file. The name stands for the path.
func Read(name string, data io.Reader, opts Options) (*Dataset, error) {
	d, sum := &Dataset{opts: opts}, sha256.New()
	b := &builder{Options: opts, name: name, rows: &d.rows}
	err := b.read(io.TeeReader(data, sum))
	if err == nil {
		d.width, d.SHA256 = b.longest, fmt.Sprintf("%x", sum.Sum(nil))
		return d, nil
	}
	d.Close()
	if located, ok := errors.AsType[*lineError](err); ok {
		return nil, fmt.Errorf("%s:%d: %w", name, located.line, located.err)
	}
	if cause, ok := errors.AsType[*os.PathError](err); ok && cause.Path == name {
		return nil, err
	}
	return nil, fmt.Errorf("%s: %w", name, err)
}

// A lineError is a fault in one line of a file, counted from 1.
type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }

var (
	jsonExtensions  = []string{".jsonl", ".json", ".ndjson"}
	tableExtensions = []string{".csv", ".tsv"}
	jsonStart       = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
)

// read tells the format from the file's name and its first characters.
func (b *builder) read(data io.Reader) error {
	text, err := newTextReader(data)
	if err != nil {
		return err
	}
	r := bufio.NewReaderSize(text, bufferBytes)
	start, _ := r.Peek(1 << 10) // text repeats its error at the next read
	switch extension := strings.ToLower(filepath.Ext(b.name)); {
	case jsonStart.Match(start) || slices.Contains(jsonExtensions, extension):
		err = b.readJSON(r)
	case slices.Contains(tableExtensions, extension):
		b.Warn(b.name + " is read as plain text, separators and all: to train on its columns, save it as JSON lines")
		fallthrough
	default:
		err = b.readText(r, text)
	}
	if err != nil {
		return err
	}
	return b.finish()
}

// Close frees the spool.
func (d *Dataset) Close() { d.rows.close() }

// Rows is the length of an epoch, unless Options.Needed cut it short.
func (d *Dataset) Rows() int { return d.rows.count }

// Width is the most that any micro-batch has.
func (d *Dataset) Width() int {
	if d.opts.Pack {
		return d.opts.Seq
	}
	return max(1, d.width)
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
	picked, width := make([][]token, rows), 1
	for i := range picked {
		epoch, row := (first+i)/d.Rows(), (first+i)%d.Rows()
		if d.opts.Shuffle {
			row = shuffled(row, d.Rows(), d.opts.Seed, epoch)
		}
		if picked[i], err = d.rows.get(row); err != nil {
			return Batch{}, err
		}
		width = max(width, len(picked[i]))
	}
	b := Batch{Rows: rows, Width: width}
	if d.opts.Pack { // one shape for every step
		b.Width, b.Positions = d.opts.Seq, make([]int64, rows*d.opts.Seq)
	}
	b.IDs, b.Targets = make([]int64, rows*b.Width), slices.Repeat([]int64{Ignore}, rows*b.Width)
	for i, row := range picked {
		for j, t := range row {
			at := i*b.Width + j
			if b.IDs[at] = int64(t.id); t.first {
				continue
			}
			if t.label != Ignore {
				b.Targets[at-1] = int64(t.label)
				b.Tokens++
			}
			if d.opts.Pack {
				b.Positions[at] = b.Positions[at-1] + 1
			}
		}
	}
	return b, nil
}
