package syntax

import (
	"fmt"
	"strings"
)

// scanner cuts text into words and marks of punctuation. A word keeps its dots and double colons.
type scanner struct {
	rest  string
	token string // empty at the end
	line  int
}

// mistake is the panic with which parsing stops.
type mistake struct{ error }

func (s *scanner) fail(format string, args ...any) {
	panic(mistake{fmt.Errorf("PTX line %d: %s", s.line, fmt.Sprintf(format, args...))})
}

// next returns the current token, and moves on.
func (s *scanner) next() string {
	s.skipSpace()
	n := 0
	for n < len(s.rest) {
		if inWord(s.rest[n]) {
			n++
		} else if strings.HasPrefix(s.rest[n:], "::") {
			n += 2
		} else {
			break
		}
	}
	if n == 0 && s.rest != "" {
		if n = 1; s.rest[0] == '"' {
			n += strings.IndexByte(s.rest[1:], '"') + 1
		}
	}
	token := s.token
	s.token, s.rest = s.rest[:n], s.rest[n:]
	return token
}

func (s *scanner) skipSpace() {
	for s.rest != "" {
		switch c := s.rest[0]; {
		case c == '\n':
			s.line++
			fallthrough
		case c == ' ' || c == '\t' || c == '\r' || c == 0:
			s.rest = s.rest[1:]
		case strings.HasPrefix(s.rest, "//"):
			_, s.rest, _ = strings.Cut(s.rest, "\n")
			s.line++
		case strings.HasPrefix(s.rest, "/*"):
			var comment string
			comment, s.rest, _ = strings.Cut(s.rest, "*/")
			s.line += strings.Count(comment, "\n")
		default:
			return
		}
	}
}

// skipLine passes a directive that ends with its line.
func (s *scanner) skipLine() {
	for line := s.line; s.line == line && s.token != ""; {
		s.next()
	}
}

func (s *scanner) accept(token string) bool {
	if s.token != token {
		return false
	}
	s.next()
	return true
}

func (s *scanner) expect(token string) {
	if !s.accept(token) {
		s.fail("found %q in place of %q", s.token, token)
	}
}

func (s *scanner) word() string {
	if s.token == "" || !inWord(s.token[0]) {
		s.fail("found %q in place of a name or a number", s.token)
	}
	return s.next()
}

func (s *scanner) atDirective() bool { return strings.HasPrefix(s.token, ".") }
func (s *scanner) atNumber() bool    { return s.token != "" && isDigit(s.token[0]) }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func inWord(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '.' || c == '%' || c == '$'
}
