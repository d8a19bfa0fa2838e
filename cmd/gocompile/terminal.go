package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// An escaping writer spells out control characters, so that no text from a file can command a terminal.
type escaping struct{ raw io.Writer }

func (e escaping) Write(text []byte) (int, error) {
	if _, err := io.WriteString(e.raw, printable(string(text))); err != nil {
		return 0, err
	}
	return len(text), nil
}

// printable keeps line breaks and tabs. It spells other control characters as JSON does, which leaves JSON valid.
func printable(text string) string {
	var out strings.Builder
	for text != "" {
		char, size := utf8.DecodeRuneInString(text)
		switch {
		case char == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case unicode.IsControl(char) && char != '\n' && char != '\t':
			fmt.Fprintf(&out, `\u%04x`, char)
		default:
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// terminalOf returns the terminal that w writes to, which takes escape codes as they are, or nil.
func terminalOf(w io.Writer) *os.File {
	if e, ok := w.(escaping); ok {
		w = e.raw
	}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		return f
	}
	return nil
}
