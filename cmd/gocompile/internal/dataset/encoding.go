package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

const bufferBytes = 1 << 16

var utf8Mark = []byte("\xef\xbb\xbf")

// A textReader reads a file in the same form however it was saved: in UTF-8 with no byte-order mark, with
// "\n" between lines, and with none after the last.
type textReader struct {
	source *bufio.Reader
	// notUTF8 is the first such line so far. Whether that matters depends on what the file turns out to be.
	notUTF8 error

	line     int // at which source stands
	newlines int // held back, until something follows them
	ready    []byte
	err      error
}

func newTextReader(data io.Reader) (*textReader, error) {
	r := bufio.NewReaderSize(data, bufferBytes)
	start, err := r.Peek(512)
	if err != nil && err != io.EOF {
		return nil, err
	}
	for magic, format := range map[string]string{
		"\x1f\x8b": "gzip", "PK\x03\x04": "zip", "\x28\xb5\x2f\xfd": "zstd", "PAR1\x15": "Parquet", "%PDF-": "PDF",
	} {
		if bytes.HasPrefix(start, []byte(magic)) {
			return nil, fmt.Errorf("the file is binary (%s): it must be JSON lines or plain text", format)
		}
	}
	switch order, is16 := utf16Order(start); {
	case bytes.HasPrefix(start, []byte("version https://git-lfs.")):
		return nil, errors.New("this is a Git LFS pointer, not the data: run `git lfs pull`")
	case bytes.HasPrefix(start, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(start, []byte("\x00\x00\xfe\xff")):
		return nil, errors.New("the file is in UTF-32: save it as UTF-8")
	case is16:
		r = bufio.NewReaderSize(unicode.UTF16(order, unicode.UseBOM).NewDecoder().Reader(r), bufferBytes)
	}
	if start, _ = r.Peek(len(utf8Mark)); bytes.Equal(start, utf8Mark) {
		_, _ = r.Discard(len(utf8Mark)) // they are in the buffer
	}
	return &textReader{source: r, line: 1}, nil
}

// utf16Order knows UTF-16 by its mark, or by starting with a few words of printable ASCII.
func utf16Order(start []byte) (order unicode.Endianness, is16 bool) {
	if bytes.HasPrefix(start, []byte("\xff\xfe")) || bytes.HasPrefix(start, []byte("\xfe\xff")) {
		return unicode.LittleEndian, true // the mark overrides this
	}
	const sample = 16
	for low, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		ascii := len(start) >= sample
		for i := 0; ascii && i < sample; i += 2 {
			b := start[i+low]
			ascii = start[i+1-low] == 0 && (b >= ' ' && b <= '~' || b == '\n' || b == '\r' || b == '\t')
		}
		if ascii {
			return order, true
		}
	}
	return order, false
}

func (t *textReader) Read(p []byte) (int, error) {
	for len(t.ready) == 0 && t.err == nil {
		t.err = t.fill()
	}
	if len(t.ready) == 0 {
		return 0, t.err
	}
	n := copy(p, t.ready)
	t.ready = t.ready[n:]
	return n, nil
}

func (t *textReader) fill() error {
	chunk, err := t.source.Peek(bufferBytes)
	if len(chunk) == 0 || err != nil && err != io.EOF {
		return err
	}
	if err == nil { // the last character or CRLF may go on
		end := len(chunk) - 1
		for end > len(chunk)-utf8.UTFMax && (!utf8.RuneStart(chunk[end]) || chunk[end] == '\n' && chunk[end-1] == '\r') {
			end--
		}
		chunk = chunk[:end]
	}
	taken := len(chunk)
	if bytes.IndexByte(chunk, '\r') >= 0 {
		chunk = bytes.ReplaceAll(bytes.ReplaceAll(chunk, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if before, _, found := bytes.Cut(chunk, []byte{0}); found {
		return fmt.Errorf("the file is binary, with a zero byte in line %d: it must be JSON lines or plain text", t.line+bytes.Count(before, []byte("\n")))
	}
	if t.newlines > 0 && len(bytes.TrimLeft(chunk, "\n")) > 0 {
		t.ready = bytes.Repeat([]byte("\n"), min(t.newlines, bufferBytes))
		t.newlines -= len(t.ready)
		return nil
	}
	t.noteEncoding(chunk)
	// This stays in source's buffer until the next fill.
	t.ready = bytes.TrimRight(chunk, "\n")
	t.newlines += len(chunk) - len(t.ready)
	_, err = t.source.Discard(taken)
	return err
}

// noteEncoding counts the chunk's lines, and keeps the first that is not UTF-8.
func (t *textReader) noteEncoding(chunk []byte) {
	if t.notUTF8 == nil && !utf8.Valid(chunk) {
		line := t.line
		for text := range bytes.Lines(chunk) {
			if err := checkUTF8(text); err != nil {
				t.notUTF8 = &lineError{line, err}
				break
			}
			line++
		}
	}
	t.line += bytes.Count(chunk, []byte("\n"))
}

func checkUTF8(text []byte) error {
	for valid := utf8.Valid(text); !valid; {
		char, size := utf8.DecodeRune(text)
		if char == utf8.RuneError && size == 1 {
			return fmt.Errorf("the byte 0x%02x is not UTF-8: if the file is in an encoding such as Windows-1252, save it as UTF-8", text[0])
		}
		text = text[size:]
	}
	return nil
}
