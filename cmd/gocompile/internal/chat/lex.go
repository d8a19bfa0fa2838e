package chat

import (
	"fmt"
	"regexp"
	"strings"
)

// A piece is a tag of a template's source, with the text that comes before it.
type piece struct {
	text  string   // as it is written out
	kind  byte     // { for an expression, % for a statement, # for a comment, or 0 at the source's end
	words []string // the tag's tokens
	line  int
}

var (
	openerPattern = regexp.MustCompile(`\{[{%#][-+]?`)
	tokenPattern  = regexp.MustCompile(`^(?s:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+|[\pL\pN_]+|[=!<>]=|//|\*\*|.)`)
	closers       = map[byte]*regexp.Regexp{'{': regexp.MustCompile(`^-?\}\}`), '%': regexp.MustCompile(`^[-+]?%\}`), '#': regexp.MustCompile(`^(?s:.*?)#\}`)}
	endRawPattern = regexp.MustCompile(`\{%[-+]?\s*endraw\b`)
)

// lex splits a source into pieces. It trims the white space around tags as Jinja does with trim_blocks and
// lstrip_blocks, which the library does not.
func lex(source string) (pieces []piece, err error) {
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	for at, line, raw := 0, 1, false; ; {
		from := at
		if raw {
			end := endRawPattern.FindStringIndex(source[at:])
			if end == nil {
				return nil, fmt.Errorf("line %d: raw has no endraw", line)
			}
			from += end[0]
		}
		opener := openerPattern.FindStringIndex(source[from:])
		if opener == nil {
			return append(pieces, piece{text: source[at:], line: line}), nil
		}
		start, end := from+opener[0], from+opener[1]
		p := piece{text: source[at:start], kind: source[start+1], line: line + strings.Count(source[at:start], "\n")}
		lastLine := strings.LastIndexByte(p.text, '\n') + 1
		startsLine := lastLine > 0 || at == 0 || source[at-1] == '\n'
		switch sign := source[end-1]; {
		case sign == '-':
			p.text = strings.TrimRight(p.text, pythonSpace)
		case sign != '+' && p.kind != '{' && startsLine && strings.Trim(p.text[lastLine:], pythonSpace) == "":
			p.text = p.text[:lastLine]
		}
		rest, closer := source[end:], ""
		if p.words, closer, rest = lexTag(rest, p.kind); closer == "" {
			return nil, fmt.Errorf("line %d: %s is never closed", p.line, source[start:end])
		}
		switch sign := closer[max(0, len(closer)-3)]; {
		case sign == '-':
			rest = strings.TrimLeft(rest, pythonSpace)
		case sign != '+' && p.kind != '{':
			rest = strings.TrimPrefix(rest, "\n")
		}
		if raw = p.is("raw"); raw || p.is("endraw") {
			p.kind = '#'
		}
		next := len(source) - len(rest)
		pieces, at, line = append(pieces, p), next, line+strings.Count(source[at:next], "\n")
	}
}

// lexTag reads from within a tag to its closer, which is "" if there is none.
func lexTag(source string, kind byte) (words []string, closer, rest string) {
	for depth := 0; source != ""; {
		if closer = closers[kind].FindString(source); closer != "" && depth <= 0 || kind == '#' {
			return words, closer, source[len(closer):]
		}
		word := tokenPattern.FindString(source)
		switch source = source[len(word):]; word {
		case "{":
			depth++
		case "}":
			depth--
		}
		if strings.Trim(word, pythonSpace) != "" {
			words = append(words, word)
		}
	}
	return nil, "", ""
}

// is reports whether the tag is a statement with some keyword.
func (p piece) is(keyword string) bool {
	return p.kind == '%' && len(p.words) > 0 && p.words[0] == keyword
}
