package machine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/runtime/sim/syntax"
)

// decoder is one instruction being decoded. Its row takes the modifiers that it knows, and the operands
// in order. Any that are left over are an error.
type decoder struct {
	*linker
	*instruction
	scope     *scope
	opcode    string
	modifiers []string
	operands  []syntax.Operand
}

func (l *linker) decode(s site, in *instruction) {
	*in = instruction{line: s.Line, name: s.Name}
	d := &decoder{linker: l, instruction: in, scope: s.scope, opcode: s.Name, operands: s.Operands}
	for instructions[d.opcode] == nil {
		dot := strings.LastIndexByte(d.opcode, '.')
		if dot < 0 {
			d.fail("unknown instruction")
		}
		d.opcode = d.opcode[:dot]
	}
	d.modifiers = strings.Split(s.Name[len(d.opcode):], ".")[1:]
	if s.Guard != nil {
		guard := d.predicateOf(*s.Guard)
		in.guard = &guard
	}
	in.action = instructions[d.opcode](d)
	if len(d.modifiers) > 0 {
		d.fail("unknown modifier .%s", d.modifiers[0])
	} else if len(d.operands) > 0 {
		d.fail("too many operands")
	}
}

func (d *decoder) fail(format string, args ...any) {
	failAt(d.line, "%s: %s", d.name, fmt.Sprintf(format, args...))
}

// option takes the first modifier that is among the choices, and returns it or "".
func (d *decoder) option(choices ...string) string {
	for i, m := range d.modifiers {
		if slices.Contains(choices, m) {
			d.modifiers = slices.Delete(d.modifiers, i, i+1)
			return m
		}
	}
	return ""
}

func (d *decoder) has(modifier string) bool { return d.option(modifier) != "" }

// need is option for a modifier that must be there.
func (d *decoder) need(choices ...string) string {
	m := d.option(choices...)
	if m == "" {
		d.fail("needs .%s", strings.Join(choices, " or ."))
	}
	return m
}

// dtype takes the first type, which must be of the given classes.
func (d *decoder) dtype(allowed class) dtype {
	for _, m := range d.modifiers {
		if t, ok := dtypes[m]; ok {
			if !t.is(allowed) {
				d.fail("unknown modifier .%s", m)
			}
			d.option(m)
			return t
		}
	}
	d.fail("needs a type")
	return dtype{}
}

// onlyHopper marks an instruction that only sm_90a has.
func (d *decoder) onlyHopper() {
	if d.module.Target != "sm_90a" {
		d.fail("needs .target sm_90a")
	}
}

// syncAligned takes the modifiers of an instruction that the whole warp must execute together.
func (d *decoder) syncAligned() {
	d.need("sync")
	d.need("aligned")
	d.aligned = true
}

func (d *decoder) more() bool { return len(d.operands) > 0 }

func (d *decoder) peek() syntax.Operand {
	if !d.more() {
		d.fail("too few operands")
	}
	return d.operands[0]
}

func (d *decoder) next() syntax.Operand {
	o := d.peek()
	d.operands = d.operands[1:]
	return o
}

// immediate takes an operand that must be an integer constant.
func (d *decoder) immediate() int {
	o := d.next()
	if o.Kind != syntax.Integer {
		d.fail("an operand must be an integer constant")
	}
	return int(o.Bits)
}

// items takes a vector of n operands. One alone needs no braces.
func (d *decoder) items(n int) []syntax.Operand {
	o := d.next()
	if o.Kind != syntax.Vector {
		o.Items = []syntax.Operand{o}
	}
	if len(o.Items) != n {
		d.fail("a vector has %d elements, and needs %d", len(o.Items), n)
	}
	return o.Items
}

func (d *decoder) source(t dtype) operand    { return d.sourceOf(d.next(), t, exact) }
func (d *decoder) destination(t dtype) int32 { return d.destinationOf(d.next(), t, exact) }
func (d *decoder) predicate() predicate      { return d.predicateOf(d.next()) }

// destinations takes d or d|p.
func (d *decoder) destinations(t dtype) (value, predicate int32) {
	if d.peek().Kind != syntax.Pair {
		return d.destination(t), sink
	}
	pair := d.next().Items
	return d.destinationOf(pair[0], t, exact), d.destinationOf(pair[1], pred, exact)
}

// fit says whether a register may be wider than an instruction's type, as with ld, st and cvt.
type fit bool

const exact, orWider fit = false, true

func (d *decoder) predicateOf(o syntax.Operand) predicate {
	p := predicate{flip: flag(o.Negated) * allLanes}
	o.Negated = false
	p.operand = d.sourceOf(o, pred, exact)
	return p
}

func (d *decoder) sourceOf(o syntax.Operand, t dtype, f fit) operand {
	if bits, ok := t.literal(o); ok {
		return d.constant(bits)
	} else if o.Kind != syntax.Name || o.Negated {
		d.fail("an operand is not a .%s", t.name)
	}
	s := d.scope.lookup(o.Name)
	switch {
	case s == nil && specials[o.Name] != nil:
		return operand{slot: d.special(o.Name)}
	case s != nil && s.space != registerSpace && s.space != codeSpace:
		return d.constant(s.address + o.Bits)
	}
	return operand{slot: d.register(o, t, f, false)}
}

func (d *decoder) destinationOf(o syntax.Operand, t dtype, f fit) int32 {
	if o.Name == "_" {
		return sink
	}
	return d.register(o, t, f, true)
}

func (d *decoder) register(o syntax.Operand, t dtype, f fit, written bool) int32 {
	s := d.scope.lookup(o.Name)
	if o.Kind != syntax.Name || o.Bits != 0 || s == nil || s.space != registerSpace {
		d.fail("%q is not a declared register", o.Name)
	}
	classes := s.typ.class | t.class
	if s.typ.bits < t.bits || s.typ.bits > t.bits && (f == exact || t == pred) || classes&float != 0 && classes&integer != 0 {
		d.fail("%s is a .%s, where a .%s is needed", o.Name, s.typ.name, t.name)
	}
	if s.slot == sink {
		d.allocate(s, written)
	}
	d.registers = append(d.registers, named{s.slot, o.Name})
	return s.slot
}

func (l *linker) constant(bits uint64) operand {
	if l.constants[bits] == nil {
		l.constants[bits] = &register{}
		l.constants[bits].lanes.fill(bits)
	}
	return operand{constant: l.constants[bits]}
}
