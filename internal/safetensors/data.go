package safetensors

import (
	"fmt"
	"io"
	"os"
)

// ReadInto fills data, which has the size of t's, with t's bytes.
func (t Tensor) ReadInto(data []byte) error {
	return t.read(func(r io.Reader) error {
		_, err := io.ReadFull(r, data)
		return err
	})
}

// read fails unless the file is still the one whose header was read, lest a load mix two saves.
func (t Tensor) read(use func(io.Reader) error) error {
	f, err := os.Open(t.Path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	err = use(io.NewSectionReader(f, t.offset, t.size))
	if now, unknown := f.Stat(); unknown != nil || !os.SameFile(now, t.file) || now.Size() != t.file.Size() || !now.ModTime().Equal(t.file.ModTime()) {
		return fmt.Errorf("%s was replaced or changed while it was being read: try again", t.Path)
	}
	if err != nil {
		return fmt.Errorf("%s: tensor %s: %w", t.Path, t.Name, err)
	}
	return nil
}

// Rows returns the part of t that some of its rows are.
func (t Tensor) Rows(start, count int) Tensor {
	row := t.size / int64(max(t.Shape[0], 1))
	t.Shape = append([]int{count}, t.Shape[1:]...)
	t.offset, t.size = t.offset+int64(start)*row, int64(count)*row
	return t
}

// An Entry is a tensor to be written. Its data is asked for only when its turn
// comes, so that one tensor at a time is in memory.
type Entry struct {
	name, dtype string
	shape       []int
	size        int64
	write       func(io.Writer) error
	copied      bool
}

// NewEntry is an entry whose row-major, little-endian elements come from write.
func NewEntry(name, dtype string, shape []int, write func(io.Writer) error) Entry {
	size := elementBytes[dtype]
	for _, n := range shape {
		size *= int64(n)
	}
	return Entry{name, dtype, shape, size, write, false}
}

// Copy is an entry with t's name, dtype and bytes.
func Copy(t Tensor) Entry {
	return Entry{t.Name, t.DType, t.Shape, t.size, func(w io.Writer) error {
		return t.read(func(r io.Reader) error {
			_, err := io.CopyN(w, r, t.size)
			return err
		})
	}, true}
}

// WriteTo writes the entry's elements, as a file would hold them.
func (e Entry) WriteTo(w io.Writer) (int64, error) { return e.size, e.write(w) }

// IsCopy reports whether [Copy] made e.
func (e Entry) IsCopy() bool { return e.copied }

// After returns an entry that calls first when its turn comes, and then writes e.
func (e Entry) After(first func() error) Entry {
	write := e.write
	e.write = func(w io.Writer) error {
		if err := first(); err != nil {
			return err
		}
		return write(w)
	}
	return e
}
