package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file applies a formula to operands position by position: it promotes and broadcasts them.

type node = *graph.Node

// formula computes a result from up to three operands of one shape.
type formula func(r *trace.Recorder, x, y, z node) node

// pointwise is an operation that maps each position on its own.
type pointwise struct {
	name    string
	dtypes  domain
	formula formula
	// With no formula, it is op of the operands, and of number if it has one. That needs no closure,
	// which would be allocated on every call.
	op        graph.Op
	hasNumber bool
	number    float64
	// condition makes the first operand a boolean that takes no part in promotion.
	condition bool
	copies    bool // it at most converts its operand
}

func computed(name string, dtypes domain, f formula) *pointwise {
	return &pointwise{name: name, dtypes: dtypes, formula: f}
}

func conditional(name string, f formula) *pointwise {
	return &pointwise{name: name, dtypes: anyType, formula: f, condition: true}
}

// domain says which dtypes an operation works in. Given the promoted one, it returns that to use, or
// graph.None.
type domain func(DType) DType

func anyType(d DType) DType { return d }
func numeric(d DType) DType { return only(d, d != Bool) }
func bitwise(d DType) DType { return only(d, !d.IsFloat()) }
func boolean(DType) DType   { return Bool }

func counting(d DType) DType {
	if d == Bool {
		return I64
	}
	return d
}

func floating(d DType) DType {
	if d.IsFloat() {
		return d
	}
	return F32
}

func only(d DType, accepted bool) DType {
	if accepted {
		return d
	}
	return graph.None
}

// of returns the result for the given operands.
func (p *pointwise) of(tensors ...*Tensor) *Tensor {
	if p.formula == nil && len(tensors) <= 2 {
		x, y := (*trace.Tensor)(tensors[0]), (*trace.Tensor)(nil)
		if len(tensors) == 2 {
			y = (*trace.Tensor)(tensors[1])
		}
		if trace.Alike(x, (*trace.Tensor)(tensors[len(tensors)-1])) && !graph.IsNarrow(x.DType()) && p.dtypes(x.DType()) == x.DType() {
			return (*Tensor)(p.ofAlike(x, y))
		}
	}
	return p.ofAny(tensors)
}

// ofAlike is for operands that need no promotion, broadcasting or widening. With one, y is nil.
func (p *pointwise) ofAlike(x, y *trace.Tensor) *trace.Tensor {
	r := trace.Begin(p.name)
	args := append(make([]node, 0, 3), r.Read(x))
	if y != nil {
		args = append(args, r.Read(y))
	}
	if p.hasNumber {
		args = append(args, splat(r, args[0], p.number))
	}
	return r.Result(r.Apply(p.op, args...))
}

func (p *pointwise) ofAny(tensors []*Tensor) *Tensor {
	var own [3]*trace.Tensor
	operands, rank, pieces := own[:len(tensors)], 0, false
	for i, t := range tensors {
		operands[i] = t.in(p.name)
		rank, pieces = max(rank, operands[i].Rank()), pieces || operands[i].IsPiece()
	}
	if slices.ContainsFunc(tensors, isTransposedPiece) {
		if result := p.ofTransposes(tensors); result != nil {
			return result
		}
	}
	if pieces {
		return byRows(rank, slices.Clone(operands), p.result)
	}
	return (*Tensor)(p.result(operands))
}

func (p *pointwise) result(operands []*trace.Tensor) *trace.Tensor {
	dtype, shape := p.dtype(operands), broadcast(p.name, operands)
	r := trace.Begin(p.name, operands...)
	return r.Result(p.record(r, operands, dtype, shape))
}

// into writes the result to its first operand, and returns that. An operand with one element fits
// whatever its rank.
func (p *pointwise) into(tensors ...*Tensor) *Tensor {
	var own [3]*trace.Tensor
	operands := own[:len(tensors)]
	for i, t := range tensors {
		operands[i] = t.in(p.name)
	}
	for i, x := range operands {
		if x.Rank() > operands[0].Rank() && graph.Len(x.Shape()) == 1 {
			operands[i] = (*trace.Tensor)(tensors[i].Reshape()) // such as a (1,1) factor for a vector
		}
	}
	if operands[0].IsPiece() {
		inPlace(slices.Clone(operands), p.write)
	} else {
		p.write(operands)
	}
	return tensors[0]
}

func (p *pointwise) write(operands []*trace.Tensor) {
	target, dtype := operands[0], p.dtype(operands)
	shape := broadcast(p.name, operands)
	if !slices.Equal(shape, target.Shape()) {
		trace.Failf("%s: a result of shape %v does not fit the tensor's %v", p.name, shape, target.Shape())
	}
	if graph.CategoryOf(dtype) > graph.CategoryOf(target.DType()) {
		trace.Failf("%s: a result of %s does not fit the tensor's %s", p.name, dtype, target.DType())
	}
	r := trace.Begin(p.name, operands...)
	r.Write(target, r.Cast(p.record(r, operands, dtype, shape), target.DType()))
}

func (p *pointwise) record(r *trace.Recorder, operands []*trace.Tensor, dtype DType, shape []int) node {
	// Arithmetic on narrow floats is done in F32 and rounds once, at the end. A single number, such as a
	// learning rate, is not rounded first. What works on booleans too only picks and compares.
	widens := graph.IsNarrow(dtype) && p.dtypes(Bool) != Bool
	var n [3]node
	for i, x := range operands {
		switch {
		case i == 0 && p.condition:
			n[i] = r.ReadAs(x, Bool, shape)
		case widens && x.Rank() == 0:
			n[i] = r.ReadAs(x, F32, shape)
		case widens:
			n[i] = widened(r, r.ReadAs(x, dtype, shape))
		default:
			n[i] = r.ReadAs(x, dtype, shape)
		}
	}
	if p.formula != nil {
		return narrowed(r, p.formula(r, n[0], n[1], n[2]), dtype)
	}
	args := n[:len(operands)]
	if p.hasNumber {
		args = append(args, splat(r, n[0], p.number))
	}
	return narrowed(r, r.Apply(p.op, args...), dtype)
}

// widened returns x in the dtype that arithmetic on it is done in.
func widened(r *trace.Recorder, x node) node { return r.Cast(x, graph.Wide(x.DType)) }

// narrowed rounds a float that was computed from widened values of the given dtype.
func narrowed(r *trace.Recorder, x node, dtype DType) node {
	if graph.IsNarrow(dtype) && x.DType.IsFloat() {
		return r.Cast(x, dtype)
	}
	return x
}

func (p *pointwise) dtype(operands []*trace.Tensor) DType {
	if p.condition {
		if operands[0].DType() != Bool {
			trace.Failf("%s: the condition is %s, not bool", p.name, operands[0].DType())
		}
		operands = operands[1:]
	}
	promoted := promote(operands)
	dtype := p.dtypes(promoted)
	if dtype == graph.None {
		trace.Failf("%s: not defined on %s", p.name, promoted)
	}
	if graph.IsFloat8(dtype) && !p.condition && !p.copies {
		trace.Failf("%s: "+trace.OnlyStored, p.name, dtype)
	}
	return dtype
}

func promote(operands []*trace.Tensor) DType {
	var arrays, scalars DType
	for _, x := range operands {
		if x.Rank() == 0 {
			scalars = graph.Promote(scalars, x.DType())
		} else {
			arrays = graph.Promote(arrays, x.DType())
		}
	}
	if graph.CategoryOf(scalars) > graph.CategoryOf(arrays) {
		return scalars
	}
	return arrays
}

// broadcast returns the shape that all the operands stretch to.
func broadcast(op string, operands []*trace.Tensor) []int {
	shape := operands[0].Shape()
	for _, x := range operands[1:] {
		shape = broadcastShapes(op, shape, x.Shape())
	}
	return shape
}

func broadcastShapes(op string, a, b []int) []int {
	long, short := a, b
	if len(b) > len(a) {
		long, short = b, a
	}
	for i, size := range short {
		switch d := len(long) - len(short) + i; {
		case size == long[d] || size == 1:
		case long[d] == 1:
			long = trace.CheckShape(op, I64, graph.Resized(long, d, size))
		default:
			trace.Failf("%s: shapes %v and %v do not broadcast: sizes %d and %d differ", op, a, b, long[d], size)
		}
	}
	return long
}

// stretches reports whether a shape broadcasts to another.
func stretches(from, to []int) bool {
	if len(from) > len(to) {
		return false
	}
	for i, size := range from {
		if size != 1 && size != to[len(to)-len(from)+i] {
			return false
		}
	}
	return true
}

// byRows applies an operation that treats the first dimension's rows apart, and whose operands have
// the given rank or broadcast to it. On a piece of a split it needs no size, and gives a piece.
func byRows(rank int, operands []*trace.Tensor, op func([]*trace.Tensor) *trace.Tensor) *Tensor {
	rows, ok := trace.RowsOf(rank, operands...)
	if !ok {
		return (*Tensor)(op(operands))
	}
	for i, x := range operands {
		operands[i] = rows.Open(x)
	}
	return (*Tensor)(rows.Close(op(operands)))
}

// along applies an operation on one tensor that mixes elements only along the given axes.
func along(x *trace.Tensor, set graph.Axes, op func(*trace.Tensor) *trace.Tensor) *Tensor {
	if !x.IsPiece() || set.Has(0) {
		return (*Tensor)(op(x))
	}
	return byRows(x.Rank(), []*trace.Tensor{x}, func(plain []*trace.Tensor) *trace.Tensor { return op(plain[0]) })
}
