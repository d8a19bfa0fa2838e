// Package safetensors reads and writes weights as Hugging Face stores them: one
// safetensors file, or shards that an index names.
//
// A file is a little-endian uint64, a JSON header of that many bytes, and the
// tensors' data. The header gives each tensor's dtype, shape and byte range,
// counted from the start of the data.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"unicode"
)

const (
	lengthBytes = 8
	metadataKey = "__metadata__"

	// A header or an index of this size has room for 300,000 tensors, and is read in about a second.
	maxHeaderBytes = 32 << 20
	// This bounds a tensor's name and its record, and so any message about it.
	maxRecordBytes = 4 << 10
)

// elementBytes has the dtypes whose sizes can be checked. A tensor of any other
// dtype can still be copied.
var elementBytes = map[string]int64{
	"BOOL": 1, "U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E5M2": 1,
	"U16": 2, "I16": 2, "F16": 2, "BF16": 2,
	"U32": 4, "I32": 4, "F32": 4,
	"U64": 8, "I64": 8, "F64": 8,
}

// A Tensor is the place of one tensor in a file. It holds no data and no open file.
type Tensor struct {
	Name  string
	DType string
	Shape []int
	Path  string

	offset, size int64       // in bytes, from the start of the file
	file         os.FileInfo // as it was when the header was read
}

// A File is a header that has been checked against its file's size.
type File struct {
	Tensors  []Tensor // in the order of their data
	Metadata map[string]string
}

// record is a tensor's entry in the header.
type record struct {
	DType   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

// ReadFile reads the header of the file at path.
func ReadFile(path string) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	file, err := parseHeader(f, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i := range file.Tensors {
		file.Tensors[i].Path, file.Tensors[i].file = path, info
	}
	return file, nil
}

func parseHeader(r io.Reader, fileSize int64) (*File, error) {
	header, err := readHeader(r, fileSize)
	if err != nil {
		return nil, err
	}
	file, err := parseEntries(header)
	if err != nil {
		return nil, err
	}
	dataStart := lengthBytes + int64(len(header))
	return file, place(file.Tensors, dataStart, fileSize-dataStart)
}

// parseEntries stops at the first bad one. Its offsets count from the start of the data.
func parseEntries(header []byte) (*File, error) {
	if !json.Valid(header) {
		return nil, fmt.Errorf("the header is not a JSON object: %w", json.Unmarshal(header, &struct{}{}))
	}
	entries := json.NewDecoder(bytes.NewReader(header))
	if start, _ := entries.Token(); start != json.Delim('{') {
		return nil, errors.New("the header is not a JSON object")
	}
	file, seen := new(File), map[string]bool{}
	for entries.More() {
		var entry json.RawMessage
		key, err := entries.Token()
		name, _ := key.(string)
		if err := cmp.Or(err, entries.Decode(&entry), checkName(name)); err != nil {
			return nil, err
		}
		if seen[name] {
			return nil, fmt.Errorf("the header has %s twice", name)
		}
		if seen[name] = true; name == metadataKey {
			if json.Unmarshal(entry, &file.Metadata) != nil {
				return nil, fmt.Errorf("the header's %s is not an object of strings", metadataKey)
			}
			continue
		}
		rec, err := parseRecord(entry)
		if err != nil {
			return nil, fmt.Errorf("tensor %s: %w", name, err)
		}
		begin, end := rec.Offsets[0], rec.Offsets[1]
		file.Tensors = append(file.Tensors, Tensor{Name: name, DType: rec.DType, Shape: rec.Shape, offset: begin, size: end - begin})
	}
	return file, nil
}

// isName reports whether text from a file can stand in a message as it is.
func isName(text string) bool {
	return len(text) <= maxRecordBytes && !strings.ContainsFunc(text, unicode.IsControl)
}

func checkName(name string) error {
	if isName(name) {
		return nil
	}
	return fmt.Errorf("the name %.100q has a control character, or more than %d bytes", name, maxRecordBytes)
}

// readHeader allocates only once it knows that the file holds the whole header.
func readHeader(r io.Reader, fileSize int64) ([]byte, error) {
	if fileSize < lengthBytes {
		return nil, fmt.Errorf("the file is cut off: it has only %d bytes", fileSize)
	}
	var prefix [lengthBytes]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	switch {
	case string(prefix[:]) == "version ":
		return nil, errors.New("this is a Git LFS pointer, not the weights: run `git lfs pull`")
	case length > maxHeaderBytes && length < uint64(fileSize):
		return nil, fmt.Errorf("the header has %d bytes, and the limit is %d", length, maxHeaderBytes)
	case length > maxHeaderBytes:
		return nil, fmt.Errorf("this is not a safetensors file: it declares a header of %d bytes", length)
	case int64(length) > fileSize-lengthBytes:
		return nil, fmt.Errorf("the file is cut off: it has %d bytes, and its header alone takes %d", fileSize, length)
	}
	header := make([]byte, length)
	_, err := io.ReadFull(r, header)
	return header, err
}

func parseRecord(entry json.RawMessage) (record, error) {
	var rec record
	if len(entry) > maxRecordBytes {
		return rec, fmt.Errorf("its entry has %d bytes, and the limit is %d", len(entry), maxRecordBytes)
	}
	if json.Unmarshal(entry, &rec) != nil || rec.DType == "" || !isName(rec.DType) || rec.Shape == nil || len(rec.Offsets) != 2 {
		return rec, errors.New("its entry needs a dtype, a shape and two data_offsets, in 64-bit whole numbers")
	}
	begin, end := rec.Offsets[0], rec.Offsets[1]
	if begin < 0 || end < begin {
		return rec, fmt.Errorf("data_offsets %v are not a range", rec.Offsets)
	}
	size, known := elementBytes[rec.DType]
	for _, n := range rec.Shape {
		if n < 0 || n > 0 && size > math.MaxInt64/int64(n) {
			return rec, fmt.Errorf("shape %v is negative or overflows", rec.Shape)
		}
		size *= int64(n)
	}
	if known && size != end-begin {
		return rec, fmt.Errorf("%s%v takes %d bytes, but data_offsets span %d", rec.DType, rec.Shape, size, end-begin)
	}
	return rec, nil
}

// place sorts tensors by their offsets within the data, checks that they fit and
// are disjoint, and makes the offsets count from the start of the file.
func place(tensors []Tensor, dataStart, dataSize int64) error {
	slices.SortFunc(tensors, func(a, b Tensor) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.size, b.size), cmp.Compare(a.Name, b.Name))
	})
	var end int64
	for i, t := range tensors {
		if t.offset < end {
			return fmt.Errorf("tensor %s overlaps tensor %s", t.Name, tensors[i-1].Name)
		}
		if end = t.offset + t.size; end > dataSize {
			return fmt.Errorf("the file is cut off: tensor %s ends at byte %d of the data, which has %d", t.Name, end, dataSize)
		}
		tensors[i].offset += dataStart
	}
	return nil
}
