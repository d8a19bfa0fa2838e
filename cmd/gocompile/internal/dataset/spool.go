package dataset

import (
	"encoding/binary"
	"fmt"
	"os"
)

// A token is one position of a row.
type token struct {
	id, label int32
	first     bool // of its document, so nothing predicts it
}

// A rowStore holds rows by number. A token is a varint of its id above three flags, and then one of its
// label if that is neither the id nor Ignore.
type rowStore struct {
	count int
	// Of the rows' tokens: all, those that are predicted, and the most in a row.
	length, targets, longest int

	tokens  spool
	bounds  spool // little-endian int64s: 0, then where each row ends in tokens
	scratch []byte
}

const (
	firstFlag = 1 << iota
	ignoredFlag
	labelFlag
	flagBits = iota
)

func (s *rowStore) add(row []token) error {
	data := s.scratch[:0]
	s.length, s.longest = s.length+len(row), max(s.longest, len(row))
	for _, t := range row {
		word := uint64(t.id) << flagBits
		if t.first {
			word |= firstFlag
		} else if t.label != Ignore {
			s.targets++
		}
		switch t.label {
		case t.id:
			data = binary.AppendUvarint(data, word)
		case Ignore:
			data = binary.AppendUvarint(data, word|ignoredFlag)
		default:
			data = binary.AppendUvarint(binary.AppendUvarint(data, word|labelFlag), uint64(t.label))
		}
	}
	if err := s.tokens.write(data); err != nil {
		return err
	}
	if s.scratch = data[:0]; s.count == 0 {
		s.scratch = binary.LittleEndian.AppendUint64(s.scratch, 0)
	}
	s.count++
	return s.bounds.write(binary.LittleEndian.AppendUint64(s.scratch, uint64(s.tokens.size())))
}

func (s *rowStore) get(i int) ([]token, error) {
	bounds, err := s.bounds.read(8*int64(i), 8*int64(i+2))
	if err != nil {
		return nil, err
	}
	data, err := s.tokens.read(int64(binary.LittleEndian.Uint64(bounds)), int64(binary.LittleEndian.Uint64(bounds[8:])))
	if err != nil {
		return nil, err
	}
	next := func() uint64 {
		word, size := binary.Uvarint(data)
		data = data[size:]
		return word
	}
	row := make([]token, 0, len(data))
	for len(data) > 0 {
		word := next()
		t := token{int32(word >> flagBits), int32(word >> flagBits), word&firstFlag != 0}
		if word&ignoredFlag != 0 {
			t.label = Ignore
		} else if word&labelFlag != 0 {
			t.label = int32(next())
		}
		row = append(row, t)
	}
	return row, nil
}

func (s *rowStore) close() {
	s.tokens.close()
	s.bounds.close()
}

// spoolBytes is about the most that a spool keeps in memory.
const spoolBytes = 8 << 20

// A spool is bytes that are appended and read back. All but the latest are in a temporary file, which
// has no name and so goes when the process does.
type spool struct {
	file    *os.File
	written int64
	latest  []byte
}

func (s *spool) size() int64 { return s.written + int64(len(s.latest)) }

func (s *spool) write(data []byte) (err error) {
	if s.latest = append(s.latest, data...); len(s.latest) < spoolBytes {
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "gocompile-tokens"); err == nil {
			err = os.Remove(s.file.Name())
		}
	}
	if err == nil {
		_, err = s.file.Write(s.latest)
	}
	if err != nil {
		return fmt.Errorf("cannot keep its tokens in %s (TMPDIR chooses another folder): %w", os.TempDir(), err)
	}
	s.written, s.latest = s.size(), s.latest[:0]
	return nil
}

func (s *spool) read(from, to int64) ([]byte, error) {
	if from >= s.written {
		return s.latest[from-s.written : to-s.written], nil
	}
	data, inFile := make([]byte, to-from), min(to, s.written)-from
	copy(data[inFile:], s.latest)
	_, err := s.file.ReadAt(data[:inFile], from)
	return data, err
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted
	}
}
