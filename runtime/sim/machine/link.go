package machine

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gocompile/gocompile/runtime/sim/memory"
	"github.com/gocompile/gocompile/runtime/sim/syntax"
)

// linker lays out an entry's variables, and flattens its scopes and calls into one list of instructions.
type linker struct {
	*Kernel
	module  *syntax.Module
	global  *memory.Space
	calls   []*syntax.Function // being inlined
	sites   []site
	dynamic []*symbol

	constants map[uint64]*register
	labelled  map[int]bool // the instructions that a branch may go to
	expiring  [][]int32    // the slots that are free after each instruction
	freeSlots []int32
}

// site is an instruction, and the scope that gives its names meaning.
type site struct {
	*syntax.Instruction
	scope *scope
}

type scope struct {
	outer   *scope
	symbols map[string]*symbol
}

// symbol is a register, a numbered family of them, a variable or a label.
type symbol struct {
	space   space
	address uint64 // or a label's instruction
	bytes   int
	typ     dtype
	family  int   // the size of one
	slot    int32 // of a register; zero until it is used
	lifetime
}

// returnLabel is where a ret goes in a function that was inlined.
const returnLabel = "return address"

func (s *scope) inner() *scope { return &scope{s, map[string]*symbol{}} }

func (s *scope) lookup(name string) *symbol {
	for ; s != nil && name != ""; s = s.outer {
		if found := s.symbols[name]; found != nil && found.family == 0 {
			return found
		}
		stem := strings.TrimRight(name, "0123456789")
		if family := s.symbols[stem]; family != nil {
			if n, err := strconv.Atoi(name[len(stem):]); err == nil && n < family.family {
				s.symbols[name] = &symbol{space: registerSpace, typ: family.typ}
				return s.symbols[name]
			}
		}
	}
	return nil
}

func failAt(line int, format string, args ...any) {
	panic(fault{fmt.Errorf("PTX line %d: %s", line, fmt.Sprintf(format, args...))})
}

func link(module *syntax.Module, entry *syntax.Function, global *memory.Space) *Kernel {
	k := &Kernel{Name: entry.Name, Target: module.Target, directives: entry.Directives, sharedEnd: sharedStart, slots: sink + 1}
	l := &linker{Kernel: k, module: module, global: global, constants: map[uint64]*register{}, labelled: map[int]bool{}}
	top := (*scope)(nil).inner()
	for _, v := range module.Variables {
		l.declare(top, v)
	}
	params := top.inner()
	for _, v := range entry.Params {
		s := l.place(v, paramSpace, &k.paramBytes)
		params.symbols[v.Name], k.params = s, append(k.params, extent{int(s.address), s.bytes})
	}
	l.flatten(entry.Body, params, top)
	l.sites = append(l.sites, site{&syntax.Instruction{Name: "exit"}, top})

	k.dynamic = k.sharedEnd
	for _, s := range l.dynamic {
		k.dynamic = roundUp(k.dynamic, s.bytes)
	}
	for _, s := range l.dynamic {
		s.address = uint64(k.dynamic)
	}
	k.code, l.expiring = make([]instruction, len(l.sites)), make([][]int32, len(l.sites))
	l.measureLifetimes()
	for i, s := range l.sites {
		l.decode(s, &k.code[i])
		l.freeSlots = append(l.freeSlots, l.expiring[i]...)
	}
	rank(k.code)
	return k
}

func (l *linker) flatten(body *syntax.Scope, outer, top *scope) {
	s := outer.inner()
	for _, statement := range body.Statements {
		switch x := statement.(type) {
		case *syntax.Scope:
			l.flatten(x, s, top)
		case *syntax.Variable:
			l.declare(s, x)
		case syntax.Label:
			s.symbols[string(x)] = &symbol{space: codeSpace, address: uint64(len(l.sites))}
			l.labelled[len(l.sites)] = true
		case *syntax.Instruction:
			if x.Name == "call" || x.Name == "call.uni" {
				l.inline(x, s, top)
			} else {
				l.sites = append(l.sites, site{x, s})
			}
		}
	}
}

// inline expands call (results), function, (arguments). The function's parameters are the caller's variables.
func (l *linker) inline(call *syntax.Instruction, caller, top *scope) {
	var results, args []syntax.Operand
	var f *syntax.Function
	for _, o := range call.Operands {
		switch {
		case o.Kind == syntax.Name:
			if f = l.module.Functions[o.Name]; f == nil || f.Body == nil {
				failAt(call.Line, "call of %s, which the module does not define", o.Name)
			}
		case f == nil:
			results = o.Items
		default:
			args = o.Items
		}
	}
	if f == nil || len(results) != len(f.Results) || len(args) != len(f.Params) {
		failAt(call.Line, "the call does not match its function")
	} else if slices.Contains(l.calls, f) {
		failAt(call.Line, "recursion is not simulated")
	}
	s, end := top.inner(), &symbol{space: codeSpace}
	s.symbols[returnLabel] = end
	formal := slices.Concat(f.Results, f.Params)
	for i, actual := range slices.Concat(results, args) {
		s.symbols[formal[i].Name] = caller.lookup(actual.Name)
	}
	if call.Guard != nil {
		skip := caller.inner()
		skip.symbols[returnLabel] = end
		l.sites = append(l.sites, site{&syntax.Instruction{Line: call.Line, Name: "ret", Guard: &syntax.Operand{Name: call.Guard.Name, Negated: !call.Guard.Negated}}, skip})
	}
	l.calls = append(l.calls, f)
	l.flatten(f.Body, s, top)
	l.calls = l.calls[:len(l.calls)-1]
	end.address, l.labelled[len(l.sites)] = uint64(len(l.sites)), true
}

func (l *linker) declare(in *scope, v *syntax.Variable) {
	var s *symbol
	switch {
	case v.Space == "reg":
		s = &symbol{space: registerSpace, typ: typeOf(v), family: v.Registers}
	case v.Space == "local" || v.Space == "param": // those of calls are each thread's own
		s = l.place(v, localSpace, &l.localBytes)
	case v.Space == "shared" && v.Elements == 0:
		s = &symbol{space: sharedSpace, bytes: max(v.Align, 1)} // bytes holds the alignment
		l.dynamic = append(l.dynamic, s)
	case v.Space == "shared":
		s = l.place(v, sharedSpace, &l.sharedEnd)
	default:
		t := typeOf(v)
		data := make([]byte, v.Elements*t.bytes())
		for i, value := range v.Values {
			bits, ok := t.literal(value)
			if !ok {
				failAt(v.Line, "the initial values of %s must be numbers of its type", v.Name)
			}
			copy(data[i*t.bytes():][:t.bytes()], binary.LittleEndian.AppendUint64(nil, bits))
		}
		s = &symbol{space: globalSpace, address: l.global.Map(data), bytes: len(data)}
	}
	in.symbols[v.Name] = s
}

// place puts a variable at the end of a space.
func (l *linker) place(v *syntax.Variable, in space, end *int) *symbol {
	size := typeOf(v).bytes()
	start := roundUp(*end, cmp.Or(v.Align, size, 1))
	*end = start + size*v.Elements
	return &symbol{space: in, address: uint64(start), bytes: *end - start}
}

func typeOf(v *syntax.Variable) dtype {
	t, ok := dtypes[v.Type]
	if !ok {
		failAt(v.Line, "%s has the unknown type .%s", v.Name, v.Type)
	}
	return t
}

func roundUp(n, to int) int { return (n + to - 1) / to * to }
