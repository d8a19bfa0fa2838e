// Package dataset turns a file of training data into micro-batches of token ids.
package dataset

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Ignore is the label of a position that the loss leaves out.
const Ignore = -100

// Options says what the model can take.
type Options struct {
	Vocab int // token ids are below this
	Seq   int // the longest row
	Batch int // rows per micro-batch
	// Bytes says that the model's tokens are bytes, so plain text needs no tokenizer.
	Bytes bool
}

// A Dataset hands out its rows in file order, for ever.
type Dataset struct {
	SHA256 string // of the file

	batch, rows int
	row         func(i int) row
}

// A row has as many labels as ids, and at most Options.Seq of them.
type row struct{ ids, labels []int32 }

// A Batch is Rows × Width positions, row-major, padded on the right.
type Batch struct {
	Rows, Width int
	IDs         []int64
	Targets     []int64 // the label that follows each position, or Ignore
	Tokens      int     // how many targets are not Ignore
}

// Open reads and checks the whole of a file: JSON lines, or plain text.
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
	sum := sha256.New()
	d, err := read(name, bufio.NewReaderSize(io.TeeReader(data, sum), 1<<16), opts)
	if err == nil {
		d.batch, d.SHA256 = opts.Batch, fmt.Sprintf("%x", sum.Sum(nil))
	}
	if located, ok := errors.AsType[*lineError](err); ok {
		return nil, fmt.Errorf("%s:%d: %w", name, located.line, located.err)
	}
	if _, named := errors.AsType[*os.PathError](err); err != nil && !named {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return d, err
}

var (
	utf8Mark   = []byte("\xef\xbb\xbf")
	utf16Marks = []string{"\xff\xfe", "\xfe\xff"}

	jsonExtensions = []string{".jsonl", ".json", ".ndjson"}
	jsonStart      = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
)

// read tells the format from the file's name and its first bytes.
func read(name string, r *bufio.Reader, opts Options) (*Dataset, error) {
	start, err := r.Peek(r.Size())
	if err != nil && err != io.EOF {
		return nil, err
	}
	if rest, marked := bytes.CutPrefix(start, utf8Mark); marked {
		start = rest
		if _, err := r.Discard(len(utf8Mark)); err != nil {
			return nil, err
		}
	}
	switch {
	case err == io.EOF && len(bytes.TrimSpace(start)) == 0:
		return nil, errors.New("the file is empty")
	case slices.Contains(utf16Marks, string(start[:min(2, len(start))])):
		return nil, errors.New("the file is in UTF-16: save it as UTF-8")
	case bytes.IndexByte(start, 0) >= 0:
		return nil, errors.New("the file is binary, or in UTF-16: it must be JSON lines or plain text, in UTF-8")
	case jsonStart.Match(start) || slices.Contains(jsonExtensions, strings.ToLower(filepath.Ext(name))):
		return readJSONLines(r, opts)
	}
	return readText(r, opts)
}

// Batch returns micro-batch n, counted from 0. The rows go back to the first after the last.
func (d *Dataset) Batch(n int) (Batch, error) {
	rows := d.batch
	picked, width := make([]row, rows), 1
	for i := range picked {
		picked[i] = d.row((n*rows + i) % d.rows)
		width = max(width, len(picked[i].ids))
	}
	b := Batch{
		Rows: rows, Width: width,
		IDs:     make([]int64, rows*width),
		Targets: slices.Repeat([]int64{Ignore}, rows*width),
	}
	for i, r := range picked {
		for j, id := range r.ids {
			b.IDs[i*width+j] = int64(id)
			if j > 0 && r.labels[j] != Ignore {
				b.Targets[i*width+j-1] = int64(r.labels[j])
				b.Tokens++
			}
		}
	}
	return b, nil
}
