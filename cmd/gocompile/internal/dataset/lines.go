package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"
)

const bufferBytes = 1 << 16

var newline = []byte("\n")

// A lineReader reads text with "\n" between lines, however they were saved, and with none after the last.
type lineReader struct {
	source   *bufio.Reader
	line     int // at which source stands
	newlines int // held back, until something follows them
	ready    []byte
	err      error
}

func newLineReader(text io.Reader) *lineReader {
	return &lineReader{source: bufio.NewReaderSize(text, bufferBytes), line: 1}
}

func (l *lineReader) Read(p []byte) (int, error) {
	for len(l.ready) == 0 && l.err == nil {
		l.err = l.fill()
	}
	if len(l.ready) == 0 {
		return 0, l.err
	}
	n := copy(p, l.ready)
	l.ready = l.ready[n:]
	return n, nil
}

func (l *lineReader) fill() error {
	chunk, err := l.source.Peek(bufferBytes)
	if len(chunk) == 0 || err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err == nil { // a CRLF may go on
		chunk = bytes.TrimSuffix(chunk, []byte("\r"))
	}
	taken := len(chunk)
	if bytes.IndexByte(chunk, '\r') >= 0 {
		chunk = bytes.ReplaceAll(bytes.ReplaceAll(chunk, []byte("\r\n"), newline), []byte("\r"), newline)
	}
	if before, _, found := bytes.Cut(chunk, []byte{0}); found {
		return fmt.Errorf("the file is binary, or not UTF-8, with a zero byte in line %d: it must be text, JSON, CSV or Parquet", l.line+bytes.Count(before, newline))
	}
	if l.newlines > 0 && len(bytes.TrimLeft(chunk, "\n")) > 0 {
		l.ready = bytes.Repeat(newline, min(l.newlines, bufferBytes))
		l.newlines -= len(l.ready)
		return nil
	}
	l.line += bytes.Count(chunk, newline)
	// This stays in source's buffer until the next fill.
	l.ready = bytes.TrimRight(chunk, "\n")
	l.newlines += len(chunk) - len(l.ready)
	_, err = l.source.Discard(taken)
	return err
}

var errNotUTF8 = errors.New("the text is not UTF-8: if it is in an encoding such as Windows-1252, save it as UTF-8")

// A validReader stops with the number of the first line that is not UTF-8.
type validReader struct {
	source io.Reader
	line   int
}

func newValidReader(text io.Reader) *validReader {
	return &validReader{transform.NewReader(text, encoding.UTF8Validator), 1}
}

func (v *validReader) Read(p []byte) (int, error) {
	n, err := v.source.Read(p)
	if v.line += bytes.Count(p[:n], newline); errors.Is(err, encoding.ErrInvalidUTF8) {
		err = &lineError{v.line, errNotUTF8}
	}
	return n, err
}
