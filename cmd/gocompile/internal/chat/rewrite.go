package chat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// A loop is a for statement that is open.
type loop struct {
	number   int      // of its piece
	variable string   // the last that it binds
	counts   bool     // it is over a range
	names    []string // that it binds, and then those that are set within it
	bound    int      // how many of the names are its own
}

// rewrite makes a source mean to the library what it means to Python's Jinja, and has each loop report where
// it is. Its text becomes the list __text. A loop over message that sets x becomes
//
//	{% set __1_x = x %}{% for message in messages %}{% set x = __1_x %}{{ __enter(1, message) }}
//	{% endfor %}{{ __leave(1) }}
//
// since the library would keep x from one iteration to the next. No tag changes its line.
func rewrite(source string) (rewritten string, texts []jinja.Value, err error) {
	pieces, err := lex(source)
	if err != nil {
		return "", nil, err
	}
	tags := make([]string, len(pieces))
	var open []*loop
	for i, p := range pieces {
		code, err := pythonic(p.words)
		if err != nil {
			return "", nil, fmt.Errorf("line %d: %w", p.line, err)
		}
		switch p.kind {
		case '{':
			tags[i] = "{{ (" + code + ") | " + ownPrefix + "string }}"
		case '%':
			tags[i] = "{% " + code + " %}"
		}
		switch in := slices.Index(p.words, "in"); {
		case p.is("for") && in > 1:
			names := slices.DeleteFunc(slices.Clone(p.words[1:in]), func(word string) bool { return !isName(word) })
			if len(names) == 0 {
				return "", nil, fmt.Errorf("line %d: the loop has no variable", p.line)
			}
			open = append(open, &loop{i, names[len(names)-1], slices.Index(p.words, "range") == in+1, names, len(names)})
		case len(open) == 0:
		case p.is("set") && len(p.words) > 1:
			tags[i] += open[len(open)-1].set(p.words[1:])
		case p.is("endfor"):
			l := open[len(open)-1]
			tags[l.number], open = l.enclose(tags[l.number]), open[:len(open)-1]
			tags[i] += fmt.Sprintf("{{ __leave(%d) }}", l.number)
		}
	}
	var out strings.Builder
	line := 1
	for i, p := range pieces {
		if p.text != "" {
			fmt.Fprintf(&out, "{{ __text[%d] }}", len(texts))
			texts = append(texts, jinja.NewString(p.text))
		}
		if p.line > line {
			out.WriteString("{#" + strings.Repeat("\n", p.line-line) + "#}")
		}
		out.WriteString(tags[i])
		line = p.line + strings.Count(tags[i], "\n")
	}
	return out.String(), texts, nil
}

// set notes an assignment within the loop, and returns what must follow it. A loop over a range is at the message
// that it picks by its variable.
func (l *loop) set(words []string) string {
	if name := words[0]; !slices.Contains(l.names, name) && (len(words) == 1 || words[1] != ".") {
		l.names = append(l.names, name)
	}
	if l.counts && len(words) == 6 && slices.Equal(words[3:], []string{"[", l.variable, "]"}) {
		return fmt.Sprintf("{{ __enter(%d, %s) }}", l.number, words[0])
	}
	return ""
}

// enclose returns the loop's tag with what must stand around it.
func (l *loop) enclose(tag string) string {
	for _, name := range l.names[l.bound:] {
		tag = fmt.Sprintf("{%% set __%d_%s = %[2]s %%}%s{%% set %[2]s = __%[1]d_%[2]s %%}", l.number, name, tag)
	}
	return fmt.Sprintf("%s{{ __enter(%d, %s) }}", tag, l.number, l.variable)
}
