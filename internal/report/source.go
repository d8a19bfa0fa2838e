package report

import (
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/gocompile/gocompile/graph"
)

// maxSourceBytes keeps a huge generated file out of a page.
const maxSourceBytes = 1 << 20

// Place is a line of the user's code.
type Place struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Source string `json:"source"` // the line's text, or empty if the file cannot be read
}

// Short names the place without its folder.
func (p Place) Short() string { return fmt.Sprintf("%s:%d", path.Base(p.File), p.Line) }

// sources holds the lines of the files read so far, and none for a file that cannot be read: a binary
// may run far from where it was built.
type sources map[string][]string

func (s sources) lines(file string) []string {
	lines, read := s[file]
	if read {
		return lines
	}
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Size() <= maxSourceBytes {
		text, _ := os.ReadFile(file)
		for line := range strings.Lines(string(text)) {
			lines = append(lines, strings.TrimRight(line, "\r\n"))
		}
	}
	s[file] = lines
	return lines
}

func (s sources) place(pos graph.Pos) Place {
	p := Place{File: pos.File, Line: pos.Line}
	if lines := s.lines(pos.File); 1 <= pos.Line && pos.Line <= len(lines) {
		p.Source = strings.TrimSpace(lines[pos.Line-1])
	}
	return p
}
