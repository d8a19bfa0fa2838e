package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/gocompile/gocompile/runtime/units"
)

// maxRecordBytes bounds one line, or one object of an array.
const maxRecordBytes = 256 << 20

// readJSON reads objects: one to a line, spread over lines, or in an array.
func (b *builder) readJSON(r *bufio.Reader) error {
	s := objectScanner{source: r, line: 1}
	for found := false; ; found = true {
		err := s.seek()
		line := s.line
		if err == nil {
			err = s.scan()
		}
		if err == nil {
			err = b.addObject(s.object)
		}
		switch ended := errors.Is(err, io.EOF); {
		case err == nil:
		case ended && s.inArray:
			return &lineError{line, errors.New("the file is cut off: its JSON array has no closing ]")}
		case ended && !found:
			return errEmpty
		case ended:
			return nil
		case errors.Is(err, s.readError):
			return err
		default:
			return &lineError{line, err}
		}
	}
}

// An objectScanner finds where JSON objects start and end. It leaves checking them to their decoder.
type objectScanner struct {
	source    *bufio.Reader
	line      int
	inArray   bool
	object    []byte
	readError error
}

// buffered returns the next bytes without taking them. There are none after an error.
func (s *objectScanner) buffered() []byte {
	if _, s.readError = s.source.Peek(1); s.readError != nil {
		return nil
	}
	chunk, _ := s.source.Peek(s.source.Buffered())
	return chunk
}

func (s *objectScanner) take(chunk []byte) {
	s.line += bytes.Count(chunk, []byte("\n"))
	_, _ = s.source.Discard(len(chunk)) // it is in the buffer
}

// seek goes on to the next object's opening brace.
func (s *objectScanner) seek() error {
	for {
		chunk := s.buffered()
		if chunk == nil {
			return s.readError
		}
		switch c := chunk[0]; {
		case c == '{':
			return nil
		case c == '[' && !s.inArray, c == ']' && s.inArray:
			s.inArray = c == '['
		case c == ' ', c == '\t', c == '\n', c == ',':
		case bytes.IndexByte([]byte("\ufeff"), c) >= 0: // files that were joined end to end have one at each joint
		case s.inArray:
			return fmt.Errorf(`a JSON array must hold objects, as in {"text":"..."}, but this one has %.20q`, firstLine(chunk))
		default:
			return fmt.Errorf("each line must be one JSON object, but this one starts with %.20q", firstLine(chunk))
		}
		s.take(chunk[:1])
	}
}

func firstLine(text []byte) []byte {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return line
}

// scan reads the object that starts here. Of one that is malformed it reads enough to show the fault.
func (s *objectScanner) scan() error {
	s.object = s.object[:0]
	depth, quoted, escaped := 0, false, false
	for ended := false; !ended; {
		chunk := s.buffered()
		if errors.Is(s.readError, io.EOF) {
			return nil
		} else if s.readError != nil {
			return s.readError
		}
		for i, c := range chunk {
			switch {
			case escaped:
				escaped = false
			case c == '"':
				quoted = !quoted
			case quoted:
				escaped, ended = c == '\\', c == '\n'
			case c == '{':
				depth++
			case c == '}':
				depth--
				ended = depth == 0
			}
			if ended {
				chunk = chunk[:i+1]
				break
			}
		}
		if len(s.object)+len(chunk) > maxRecordBytes {
			return fmt.Errorf("the object that starts here is never closed, or is longer than the limit of %s", units.Bytes(maxRecordBytes))
		}
		if len(s.object)+len(chunk) > cap(s.object) { // append would copy a huge line many times over
			s.object = append(make([]byte, 0, min(maxRecordBytes, 2*(len(s.object)+len(chunk)))), s.object...)
		}
		s.object = append(s.object, chunk...)
		s.take(chunk)
	}
	return nil
}
