package syntax

import (
	"math"
	"strconv"
	"strings"
)

// Parse returns the module that the text holds.
func Parse(text string) (m *Module, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case mistake:
			m, err = nil, r.error
		default:
			panic(r)
		}
	}()
	p := parser{scanner{rest: text, line: 1}}
	p.next()
	return p.module(), nil
}

type parser struct{ scanner }

func (p *parser) module() *Module {
	m := &Module{Functions: map[string]*Function{}}
	for p.token != "" {
		switch p.token {
		case ".version":
			p.next()
			p.word()
		case ".file":
			p.skipLine()
		case ".target":
			p.next()
			m.Target = p.word()
		case ".address_size":
			p.next()
			p.expect("64")
		case ".visible", ".extern", ".weak":
			p.next()
		case ".entry", ".func":
			if f := p.function(); f.Body != nil || m.Functions[f.Name] == nil {
				m.Functions[f.Name] = f
			}
		case ".global", ".const", ".shared":
			m.Variables = append(m.Variables, p.variables()...)
		default:
			p.fail("unknown directive %q", p.token)
		}
	}
	return m
}

func (p *parser) function() *Function {
	f := &Function{Entry: p.next() == ".entry", Directives: map[string][]int{}}
	f.Results = p.params()
	f.Name = p.word()
	f.Params = p.params()
	for p.atDirective() {
		name := p.next()[1:]
		f.Directives[name] = nil
		for p.atNumber() {
			f.Directives[name] = append(f.Directives[name], p.count())
			p.accept(",")
		}
	}
	if !p.accept(";") {
		f.Body = p.scope()
	}
	return f
}

func (p *parser) params() (params []*Variable) {
	if p.accept("(") {
		p.until(")", func() { params = append(params, p.declarator(p.attributes())) })
	}
	return params
}

// until parses items between commas, and then the token that ends them.
func (p *parser) until(end string, item func()) {
	for more := p.token != end; more; more = p.accept(",") {
		item()
	}
	p.expect(end)
}

func (p *parser) variables() (list []*Variable) {
	common := p.attributes()
	p.until(";", func() { list = append(list, p.declarator(common)) })
	return list
}

// attributes parses what comes before the names of a declaration.
func (p *parser) attributes() Variable {
	v := Variable{Line: p.line, Space: p.word()[1:], Elements: 1}
	for p.atDirective() {
		switch word := p.next()[1:]; word {
		case "align":
			v.Align = p.count()
		case "ptr": // the rest describes what it points at
			for p.atDirective() || p.atNumber() {
				p.next()
			}
		default:
			if v.Type != "" {
				p.fail("a declaration is both .%s and .%s", v.Type, word)
			}
			v.Type = word
		}
	}
	return v
}

func (p *parser) declarator(v Variable) *Variable {
	v.Name = p.word()
	if p.accept("<") {
		v.Registers = p.count()
		p.expect(">")
	}
	for p.accept("[") {
		if p.accept("]") {
			v.Elements = 0
			continue
		}
		v.Elements *= p.count()
		p.expect("]")
	}
	if p.accept("=") {
		if v.Values = []Operand{p.operand()}; v.Values[0].Kind == Vector {
			v.Values = v.Values[0].Items
		}
		v.Elements = max(v.Elements, len(v.Values))
	}
	return &v
}

func (p *parser) scope() *Scope {
	s := &Scope{}
	for p.expect("{"); !p.accept("}"); {
		switch p.token {
		case "{":
			s.Statements = append(s.Statements, p.scope())
		case ".reg", ".local", ".shared", ".param":
			for _, v := range p.variables() {
				s.Statements = append(s.Statements, v)
			}
		case ".loc":
			p.skipLine()
		case ".pragma":
			p.next()
			p.until(";", func() { p.next() })
		default:
			s.Statements = append(s.Statements, p.instruction())
		}
	}
	return s
}

func (p *parser) instruction() Statement {
	in := &Instruction{Line: p.line}
	if p.accept("@") {
		in.Guard = &Operand{Negated: p.accept("!"), Name: p.word()}
	}
	if in.Name = p.word(); in.Guard == nil && p.accept(":") {
		return Label(in.Name)
	}
	in.Operands = p.operands(";")
	return in
}

func (p *parser) operands(end string) (list []Operand) {
	p.until(end, func() { list = append(list, p.operand()) })
	return list
}

func (p *parser) operand() Operand {
	switch {
	case p.accept("{"):
		return Operand{Kind: Vector, Items: p.operands("}")}
	case p.accept("["):
		return Operand{Kind: Address, Items: p.operands("]")}
	case p.accept("("):
		return Operand{Kind: List, Items: p.operands(")")}
	case p.atNumber() || p.token == "-":
		return p.number()
	}
	o := Operand{Negated: p.accept("!"), Name: p.word()}
	if p.accept("|") {
		return Operand{Kind: Pair, Items: []Operand{o, {Name: p.word()}}}
	}
	for p.accept("+") || p.token == "-" {
		o.Bits += p.number().Bits
	}
	return o
}

func (p *parser) number() Operand {
	negative := p.accept("-")
	text := p.word()
	var o Operand
	var sign uint64
	var err error
	switch prefix := strings.ToLower(text[:min(2, len(text))]); {
	case prefix == "0f" && len(text) == 10:
		o.Kind, sign = Single, 1<<31
		o.Bits, err = strconv.ParseUint(text[2:], 16, 32)
	case prefix == "0d" && len(text) == 18:
		o.Kind, sign = Double, 1<<63
		o.Bits, err = strconv.ParseUint(text[2:], 16, 64)
	case strings.Contains(text, "."):
		var x float64
		x, err = strconv.ParseFloat(text, 64)
		o.Kind, o.Bits, sign = Double, math.Float64bits(x), 1<<63
	default:
		o.Kind = Integer
		o.Bits, err = strconv.ParseUint(strings.TrimSuffix(text, "U"), 0, 64)
	}
	if err != nil {
		p.fail("%q is not a number", text)
	}
	if negative && o.Kind == Integer {
		o.Bits = -o.Bits
	} else if negative {
		o.Bits ^= sign
	}
	return o
}

func (p *parser) count() int {
	n := p.number()
	if n.Kind != Integer || n.Bits > math.MaxInt32 {
		p.fail("a count must be a whole number below 2^31")
	}
	return int(n.Bits)
}
