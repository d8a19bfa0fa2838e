package graph

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// Parse reads the text form that [Graph.String] writes, and verifies the graph. Text written by hand
// may also have blank lines, comments from # to the end of a line, and any word for a name: %loss.
func Parse(text string) (*Graph, error) {
	p := parser{lines: strings.Split(text, "\n")}
	g, err := p.graph(0)
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", p.line, err)
	}
	return g, nil
}

type parser struct {
	lines []string
	line  int // the last one read, counted from 1; after an error, the one at fault
}

// scope is a graph that is being read. A sub-graph has its own, and sees no name of its parent's.
type scope struct {
	Graph
	names map[string]*Node
}

// prefix is as much of a graph as had been read after the statement that begins on a line.
type prefix struct {
	Graph
	line int
}

// token matches a word, in which quotes may hold anything; a comment; or a quote that is never closed.
var token = regexp.MustCompile(`(?:"(?:[^"\\]|\\.)*"|[^\s"#])+|#.*|"`)

// next returns the words of the next line that has any, or nil at the end of the text.
func (p *parser) next() []string {
	for p.line < len(p.lines) {
		words := token.FindAllString(p.lines[p.line], -1)
		p.line++
		if words = slices.DeleteFunc(words, func(word string) bool { return word[0] == '#' }); len(words) > 0 {
			return words
		}
	}
	return nil
}

// graph reads to the brace that closes the one on the line opened, or with 0 to the end of the text.
func (p *parser) graph(opened int) (*Graph, error) {
	s := scope{names: map[string]*Node{}}
	var prefixes []prefix
	for {
		words := p.next()
		switch {
		case words == nil && opened > 0:
			p.line = opened
			return nil, errors.New("the sub-graph is never closed")
		case words == nil, opened > 0 && slices.Equal(words, []string{"}"}):
			return &s.Graph, p.verify(&s.Graph, prefixes)
		}
		line := p.line
		if err := p.statement(&s, words); err != nil {
			return nil, err
		}
		prefixes = append(prefixes, prefix{s.Graph, line})
	}
}

// verify blames the statement that ends the shortest prefix of g which breaks an invariant.
func (p *parser) verify(g *Graph, prefixes []prefix) error {
	if Verify(g) == nil {
		return nil
	}
	first := prefixes[sort.Search(len(prefixes), func(i int) bool { return Verify(&prefixes[i].Graph) != nil })]
	p.line = first.line
	return Verify(&first.Graph)
}

func (p *parser) statement(s *scope, words []string) error {
	switch {
	case len(words) == 2 && words[0] == "output":
		n, err := s.lookup(words[1])
		s.Outputs = append(s.Outputs, n)
		return err
	case len(words) == 3 && words[0] == "write":
		input, err := parseInt(words[1])
		if err != nil {
			return err
		}
		n, err := s.lookup(words[2])
		s.Writes = append(s.Writes, Write{input, n})
		return err
	case len(words) >= 3 && words[0][0] == '%' && words[1] == "=":
		return p.node(s, words[0], words[2], words[3:])
	}
	return fmt.Errorf("%q is not a node, an output or a write", strings.Join(words, " "))
}

func (p *parser) node(s *scope, name, op string, words []string) (err error) {
	if s.names[name] != nil {
		return fmt.Errorf("%s is defined twice", name)
	}
	n := &Node{ID: len(s.Nodes), Op: OpNamed(op)}
	if n.Op == Invalid {
		return fmt.Errorf("unknown operation %q", op)
	}
	for i, word := range words {
		switch key, text, isAttr := strings.Cut(word, "="); {
		case word[0] == '%':
			var arg *Node
			arg, err = s.lookup(word)
			n.Args = append(n.Args, arg)
		case word[0] == '@':
			n.Pos, err = parsePos(word)
		case isAttr:
			err = parseAttr(n, key, text)
		case word == "{" && i == len(words)-1:
			n.Sub, err = p.graph(p.line)
		case slices.Contains(flagNames, word):
			n.Flags |= 1 << slices.Index(flagNames, word)
		case i == 0:
			n.Type, err = parseType(word)
		default:
			err = fmt.Errorf("unexpected %q", word)
		}
		if err != nil {
			return err
		}
	}
	s.Nodes, s.names[name] = append(s.Nodes, n), n
	return nil
}

func (s *scope) lookup(name string) (*Node, error) {
	if n := s.names[name]; n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("%s is not defined", name)
}

func parseAttr(n *Node, key, text string) (err error) {
	switch key {
	case "index":
		n.Index, err = parseInt(text)
	case "axes":
		n.Axes, err = parseAxes(text)
	case "strides":
		n.Strides, err = parseList(text)
	case "offset":
		n.Offset, err = parseInt(text)
	case "value":
		n.Value, err = parseBits(n.DType, text)
	case "among":
		_, err = fmt.Sscanf(text, "%dx%d", &n.Among.Size, &n.Among.Stride)
	case "text":
		n.Text, err = parseQuoted(text)
	case "region":
		n.Region, err = parseInt(text)
	default:
		err = fmt.Errorf("unknown attribute %q", key)
	}
	return err
}

func parseType(word string) (Type, error) {
	for d := Bool; Valid(d); d++ {
		if list, ok := strings.CutPrefix(word, d.String()); ok && strings.HasPrefix(list, "[") {
			shape, err := parseList(list)
			return Type{d, shape}, err
		}
	}
	return Type{}, fmt.Errorf("%q is not a type such as f32[4,8]", word)
}

func parsePos(word string) (*Pos, error) {
	colon := strings.LastIndexByte(word, ':')
	if colon < 0 {
		return nil, fmt.Errorf(`%s is not a position such as @"step.go":12`, word)
	}
	file, err := parseQuoted(word[1:colon])
	if err != nil {
		return nil, err
	}
	line, err := parseInt(word[colon+1:])
	return &Pos{file, line}, err
}

func parseBits(d DType, text string) (Bits, error) {
	if d.IsFloat() {
		if v, err := strconv.ParseFloat(text, 32); err == nil {
			return FloatBits(d, v), nil
		}
	} else if v, err := strconv.ParseInt(text, 10, 64); err == nil && IntBits(d, v).Int(d) == v {
		return IntBits(d, v), nil
	}
	return 0, fmt.Errorf("%q is not a value of %s", text, d)
}

func parseAxes(text string) (Axes, error) {
	list, err := parseList(text)
	var axes Axes
	for _, d := range list {
		if d < 0 || d >= MaxRank {
			return 0, fmt.Errorf("no tensor has the axis %d", d)
		}
		axes |= Axis(d)
	}
	return axes, err
}

func parseList(text string) ([]int, error) {
	inner, opens := strings.CutPrefix(text, "[")
	inner, closes := strings.CutSuffix(inner, "]")
	if !opens || !closes {
		return nil, fmt.Errorf("%q is not a list such as [4,8]", text)
	}
	if inner == "" {
		return nil, nil
	}
	var list []int
	for item := range strings.SplitSeq(inner, ",") {
		v, err := parseInt(item)
		if err != nil {
			return nil, err
		}
		list = append(list, v)
	}
	return list, nil
}

func parseInt(text string) (int, error) {
	v, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not an integer", text)
	}
	return v, nil
}

func parseQuoted(text string) (string, error) {
	unquoted, err := strconv.Unquote(text)
	if err != nil {
		return "", fmt.Errorf("%s is not a quoted string", text)
	}
	return unquoted, nil
}
