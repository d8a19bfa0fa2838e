package codegen

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Body emits a kernel's instructions on demand, at one place in a nest of loops. A generator starts
// with no index fixed, and derives a Body for each loop that it enters:
//
//	row := body.At(0, i)
//	row.Hoist(result)
//	f.ForVectors(zero, n, 8, func(j, mask Value) {
//		row.Across(j, Span{Dim: 1, Lanes: 8, Mask: mask}).Store(k.Stores...)
//	})
//
// A Body remembers what it has emitted and hands that down to those derived from it, so it must be
// used only where its earlier code dominates. An index that was never fixed is 0. A value that is
// the same in all lanes is a scalar.
type Body struct {
	Operands []Operand // moved to this place

	f      *Func
	k      *kernel.Kernel
	fixed  kernel.Dims
	span   Span
	values []Value
	widens bool // see ThroughF64
}

// NewBody returns k's body with no index fixed.
func NewBody(f *Func, k *kernel.Kernel, operands []Operand) *Body {
	return &Body{Operands: operands, f: f, k: k, span: Point, values: make([]Value, len(k.Body))}
}

// Fork returns a copy of b, for use in a branch or with other supplied values.
func (b *Body) Fork() *Body {
	inner := *b
	inner.values = slices.Clone(b.values)
	return &inner
}

// ThroughF64 returns a copy of b that takes products, quotients and roots of f32 in f64, and rounds them. That gives the
// same bits, and no denormal is multiplied.
func (b *Body) ThroughF64() *Body {
	inner := b.Fork()
	inner.widens = true
	return inner
}

// Move returns b with its operands moved by count steps along dim, whose index stays open.
func (b *Body) Move(dim int, count Value) *Body {
	inner := b.Fork()
	inner.Operands = make([]Operand, len(b.Operands))
	for i, o := range b.Operands {
		inner.Operands[i] = o.Move(dim, count)
	}
	return inner
}

// At returns b with the index along dim fixed.
func (b *Body) At(dim int, index Value) *Body {
	inner := b.Move(dim, index)
	inner.fixed |= 1 << dim
	return inner
}

// Anchor makes the places that b's operands have reached opaque. Strength reduction of the loops
// inside then leaves the loops outside alone, where it would take long and add only spills.
func (b *Body) Anchor() {
	b.Operands = slices.Clone(b.Operands)
	for i, o := range b.Operands {
		b.Operands[i].Start = o.Start.Opaque()
	}
}

// Across returns b at the points of s, which starts at the index first.
func (b *Body) Across(first Value, s Span) *Body {
	inner := b.At(s.Dim, first)
	inner.span = s
	return inner
}

// Span returns the points that b is evaluated at.
func (b *Body) Span() Span { return b.span }

// Supply gives the value of an instruction that the generator computes itself: a reduction,
// graph.MatMul or graph.Score.
func (b *Body) Supply(v kernel.Value, x Value) { b.values[v] = x }

// Value returns the value of instruction v.
func (b *Body) Value(v kernel.Value) Value {
	if !b.values[v].Valid() {
		b.values[v] = b.emit(b.k.Body[v])
	}
	return b.values[v]
}

// Vector is Value, broadcast to the lanes of b's span.
func (b *Body) Vector(v kernel.Value) Value { return b.Value(v).Splat(b.span.Lanes) }

func (b *Body) emit(in kernel.Instr) Value {
	switch in.Op {
	case graph.Input:
		if len(in.Args) > 0 {
			return b.Operands[in.Operand].LoadFurther(b.span, b.Value(in.Args[0]))
		}
		return b.Operands[in.Operand].Load(b.span)
	case graph.Iota:
		return b.Operands[in.Operand].Offsets(b.span)
	case graph.Dequantize:
		return b.dequantize(in)
	case graph.Const:
		return b.f.FromBits(ElemOf(in.DType).Scalar(), uint64(in.Bits))
	}
	if !in.Op.IsElementwise() {
		panic("codegen: a generator did not supply the value of " + in.Op.String())
	}
	args := make([]Value, len(in.Args))
	for i, arg := range in.Args {
		args[i] = b.Value(arg)
	}
	if b.widens && in.DType == graph.F32 && (in.Op == graph.Mul || in.Op == graph.Div || in.Op == graph.Sqrt) {
		for i, arg := range args {
			args[i] = arg.Convert(F64)
		}
		return Apply(in.Op, F64, args...).Convert(F32)
	}
	return Apply(in.Op, ElemOf(in.DType), args...)
}

// Store performs stores, after all the loads that they need.
func (b *Body) Store(stores ...kernel.Store) {
	for _, s := range stores {
		b.Value(s.Value)
	}
	for _, s := range stores {
		o := b.Operands[s.Operand]
		for _, further := range s.Args {
			o.Start = o.Start.At(b.Value(further))
		}
		o.Store(b.span, b.Value(s.Value))
	}
}

// Hoist emits here each part of the roots that needs neither an open index nor a value yet to be
// supplied, so that inner loops do not repeat it.
func (b *Body) Hoist(roots ...kernel.Value) {
	needed := make([]bool, len(b.k.Body))
	for _, v := range roots {
		needed[v] = true
	}
	for v, in := range slices.Backward(b.k.Body) {
		if needed[v] && !b.values[v].Valid() && (in.Op.IsElementwise() || in.Op == graph.Input) {
			for _, arg := range in.Args {
				needed[arg] = true
			}
		}
	}
	for v, in := range b.k.Body {
		if needed[v] && b.ready(in) {
			b.Value(kernel.Value(v))
		}
	}
}

// Broadcast fills vectors here with the floats emitted so far. LLVM would do that anew in each round of an inner loop.
func (b *Body) Broadcast(lanes int) {
	for v, x := range b.values {
		if x.Type == F32.Scalar() {
			b.values[v] = x.Splat(lanes)
		}
	}
}

// ready reports whether in can be emitted here from values that have been.
func (b *Body) ready(in kernel.Instr) bool {
	switch {
	case slices.ContainsFunc(in.Args, func(arg kernel.Value) bool { return !b.values[arg].Valid() }):
		return false
	case in.Op == graph.Input, in.Op == graph.Iota:
		return b.k.Operands[in.Operand].Moves()&^b.fixed == 0
	}
	return in.Op == graph.Const || in.Op.IsElementwise()
}

// Stored returns the values that stores write, and their arguments.
func Stored(stores []kernel.Store) []kernel.Value {
	values := make([]kernel.Value, 0, len(stores))
	for _, s := range stores {
		values = append(append(values, s.Value), s.Args...)
	}
	return values
}
