package tokenizer

import (
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A pattern splits text into words at the matches of a regular expression.
//
// Package regexp would find a few million bytes' words a second, so its compiled program runs here as a DFA
// that is built as the text needs it. A state lists the program's threads by priority, which gives the match
// that a backtracking matcher would find.
type pattern struct {
	program *syntax.Prog
	states  map[string]*state
	start   *state
	// spaces stands for the expression's last alternatives, when they are spacesSuffix.
	spaces bool
}

// spacesSuffix matches a run of white space, but leaves its last character to a word that follows. It
// holds the only look-ahead in the patterns in use, and Go's syntax has none.
const spacesSuffix = `|\s+(?!\S)|\s+`

const (
	maxInstructions = 10_000
	maxStates       = 4096 // past this they are dropped, and built again
)

type state struct {
	threads []uint32 // instructions that wait for a character
	matched bool
	ascii   [utf8.RuneSelf]*state
	other   map[rune]*state
}

func compilePattern(expression string) (*pattern, error) {
	rest, spaces := strings.CutSuffix(expression, spacesSuffix)
	translated, err := translate(rest)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(translated, syntax.Perl)
	if err != nil {
		return nil, err
	}
	program, err := syntax.Compile(tree.Simplify())
	switch {
	case err != nil:
		return nil, err
	case len(program.Inst) > maxInstructions:
		return nil, errors.New("it is too large")
	case slices.ContainsFunc(program.Inst, func(i syntax.Inst) bool { return i.Op == syntax.InstEmptyWidth }):
		return nil, errors.New("it has an anchor")
	}
	p := &pattern{program: program, spaces: spaces}
	if p.reset(); p.start.matched {
		return nil, errors.New("it matches empty text")
	}
	return p, nil
}

// translate rewrites Oniguruma's syntax as Go's, in which \s and \d mean ASCII alone. It refuses whatever
// else the two read differently.
func translate(expression string) (string, error) {
	const space = `\t-\r\x{85}\p{Z}`
	var out strings.Builder
	for rest, inClass := expression, false; rest != ""; {
		item := rest[:1]
		if (item == `\` || strings.HasPrefix(rest, "&&")) && len(rest) > 1 {
			item = rest[:2]
		}
		switch rest = rest[len(item):]; {
		case item == `\s` && inClass:
			item = space
		case item == `\s`:
			item = "[" + space + "]"
		case item == `\S` && !inClass:
			item = "[^" + space + "]"
		case item == `\d`:
			item = `\p{Nd}`
		case slices.Contains([]string{`\S`, `\D`, `\w`, `\W`}, item), inClass && (item == "[" || item == "&&"):
			return "", fmt.Errorf("it has %s", item)
		case item == "[", item == "]":
			inClass = item == "["
		}
		out.WriteString(item)
	}
	return out.String(), nil
}

// split hands each match to word, and each stretch between matches too.
func (p *pattern) split(text string, at place, word sink) {
	for gap := 0; text != ""; {
		if gap == len(text) {
			word(text, at)
			return
		}
		length := p.match(text[gap:])
		if length == 0 {
			_, size := utf8.DecodeRuneInString(text[gap:])
			gap += size
			continue
		}
		if gap > 0 {
			word(text[:gap], at)
			at = atBreak
		}
		word(text[gap:gap+length], at)
		text, at, gap = text[gap+length:], atBreak, 0
	}
}

// match returns the length of the match at the start of text, or 0.
func (p *pattern) match(text string) (length int) {
	if len(p.states) > maxStates {
		p.reset()
	}
	for i, s := 0, p.start; i < len(text) && len(s.threads) > 0; {
		if b := text[i]; b < utf8.RuneSelf && s.ascii[b] != nil {
			s, i = s.ascii[b], i+1
		} else {
			char, size := utf8.DecodeRuneInString(text[i:])
			s, i = p.follow(s, char), i+size
		}
		if s.matched {
			length = i
		}
	}
	if length > 0 || !p.spaces {
		return length
	}
	length = len(text) - len(strings.TrimLeftFunc(text, unicode.IsSpace))
	if _, last := utf8.DecodeLastRuneInString(text[:length]); length < len(text) && length > last {
		return length - last
	}
	return length
}

func (p *pattern) reset() {
	p.states = map[string]*state{}
	p.start = p.stateOf([]uint32{uint32(p.program.Start)})
}

func (p *pattern) follow(s *state, char rune) *state {
	if next := s.other[char]; next != nil {
		return next
	}
	var survivors []uint32
	for _, pc := range s.threads {
		if inst := &p.program.Inst[pc]; inst.MatchRune(char) {
			survivors = append(survivors, inst.Out)
		}
	}
	next := p.stateOf(survivors)
	if char < utf8.RuneSelf {
		s.ascii[char] = next
	} else {
		s.other[char] = next
	}
	return next
}

// stateOf runs threads until each needs a character. A match ends all those of lower priority.
func (p *pattern) stateOf(threads []uint32) *state {
	s, seen := &state{other: map[rune]*state{}}, map[uint32]bool{}
	var run func(pc uint32)
	run = func(pc uint32) {
		if s.matched || seen[pc] {
			return
		}
		seen[pc] = true
		switch inst := &p.program.Inst[pc]; inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			run(inst.Out)
			run(inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			run(inst.Out)
		case syntax.InstMatch:
			s.matched = true
		case syntax.InstFail:
		default:
			s.threads = append(s.threads, pc)
		}
	}
	for _, pc := range threads {
		run(pc)
	}
	key := fmt.Sprint(s.matched, s.threads)
	if p.states[key] == nil {
		p.states[key] = s
	}
	return p.states[key]
}
