package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// site emits a kernel's body on demand, at the points of a patch. It is to a thread what [codegen.Body] is
// to a processor with vector registers: memory is accessed in vectors, but each point is computed in scalars,
// one after the other, which keeps few registers live.
//
// A site sees what those that it derives from have emitted, so their code must dominate its own.
type site struct {
	k      *kernel.Kernel
	varies []kernel.Dims
	record reader // at a call
	patch  patch

	outer    *site
	moves    []move
	operands []codegen.Operand // those read so far; a Start is an i64, in bytes if it is an address
	values   map[element]codegen.Value
}

type move struct {
	dim   int
	count codegen.Value
}

// element is an instruction at the first of the points at which it has one value.
type element struct {
	instr kernel.Value
	point int
}

// site returns the first point of a call of k.
func (r *reader) site(k *kernel.Kernel) *site {
	s := &site{k: k, varies: k.Varies(), record: *r, operands: make([]codegen.Operand, len(k.Operands)), values: map[element]codegen.Value{}}
	r.word += k.Rank + operandWords(k.Operands)
	if !s.crowded() {
		for i := range k.Operands {
			s.operand(i)
		}
	}
	return s
}

// crowded reports whether there are too many operands to keep in registers. Nothing is then read ahead.
func (s *site) crowded() bool { return operandWords(s.k.Operands) > 48 }

// size returns the size of a dimension, as an i64.
func (s *site) size(dim int) codegen.Value {
	r := s.record
	r.word += dim
	return r.int()
}

// fork returns a site at the same place, for use in a branch or with another patch.
func (s *site) fork(p patch) *site {
	inner := *s
	inner.patch, inner.outer, inner.operands, inner.values = p, s, slices.Clone(s.operands), map[element]codegen.Value{}
	return &inner
}

// at returns s moved along a dimension. Nothing that varies along it may have been emitted yet.
func (s *site) at(dim int, index codegen.Value) *site {
	inner, count := s.fork(s.patch), index.Convert(codegen.I64)
	inner.moves = append(slices.Clip(s.moves), move{dim, count})
	for i, o := range inner.operands {
		if o.Start.Valid() {
			inner.operands[i] = o.Move(dim, count)
		}
	}
	return inner
}

func (s *site) operand(i int) codegen.Operand {
	if !s.operands[i].Start.Valid() {
		r := s.record
		r.word += s.k.Rank + operandWords(s.k.Operands[:i])
		o := r.operand(s.k.Operands[i])
		if s.k.InMemory(i) {
			for d, stride := range o.Strides {
				o.Strides[d] = stride.Times(s.k.Operands[i].DType.Size())
			}
		}
		for _, m := range s.moves {
			o = o.Move(m.dim, m.count)
		}
		s.operands[i] = o
	}
	return s.operands[i]
}

// address returns an operand's address at a point, or its offset if it has no memory.
func (s *site) address(operand, point int) codegen.Value {
	o := s.operand(operand)
	for i, a := range s.patch {
		o = o.Move(a.dim, o.Start.Func().Int(s.patch.coordinate(point, i)))
	}
	return o.Start
}

// vectors calls visit with the points of each vector of an operand.
func (s *site) vectors(operand int, visit func(points []int)) {
	o := s.k.Operands[operand]
	axis, lanes := s.patch.vector(o)
	for first := range s.patch.points() {
		if s.patch.project(first, o.Moves()) == first && (lanes == 1 || s.patch.coordinate(first, axis) == 0) {
			points := make([]int, lanes)
			for i := range points {
				points[i] = first + i*s.patch.period(axis)
			}
			visit(points)
		}
	}
}

// load returns an operand's element at each point.
func (s *site) load(operand int) []codegen.Value {
	o, elements := s.k.Operands[operand], make([]codegen.Value, s.patch.points())
	s.vectors(operand, func(points []int) {
		for i, x := range loadVector(s.address(operand, points[0]), codegen.ElemOf(o.DType), len(points)) {
			elements[points[i]] = x
		}
	})
	for point := range elements {
		elements[point] = elements[s.patch.project(point, o.Moves())]
	}
	return elements
}

// store writes an operand's element at each point.
func (s *site) store(operand int, elements []codegen.Value) {
	s.vectors(operand, func(points []int) {
		vector := make([]codegen.Value, len(points))
		for i, point := range points {
			vector[i] = elements[point]
		}
		storeVector(s.address(operand, points[0]), vector)
	})
}

func (s *site) element(v kernel.Value, point int) element {
	return element{v, s.patch.project(point, s.varies[v])}
}

// supply gives the value of an instruction at a point.
func (s *site) supply(v kernel.Value, point int, x codegen.Value) { s.values[s.element(v, point)] = x }

// value returns the value of an instruction at a point.
func (s *site) value(v kernel.Value, point int) codegen.Value {
	e := s.element(v, point)
	for scope := s; scope != nil; scope = scope.outer {
		if x, ok := scope.values[e]; ok {
			return x
		}
	}
	switch in := s.k.Body[v]; in.Op {
	case graph.Input:
		for point, x := range s.load(in.Operand) {
			s.supply(v, point, x)
		}
	case graph.Dequantize:
		s.dequantize(v)
	case graph.Iota:
		s.values[e] = s.address(in.Operand, e.point)
	case graph.Const:
		s.values[e] = s.record.start.Func().FromBits(codegen.ElemOf(in.DType).Scalar(), uint64(in.Bits))
	default:
		args := make([]codegen.Value, len(in.Args))
		for i, arg := range in.Args {
			args[i] = s.value(arg, point)
		}
		s.values[e] = codegen.Apply(in.Op, codegen.ElemOf(in.DType), args...)
	}
	return s.values[e]
}

// ahead emits those of the instructions behind the roots that are wanted, unless registers are short.
func (s *site) ahead(roots []kernel.Value, wanted func(v kernel.Value) bool) {
	for v, needed := range s.k.Behind(roots...) {
		if needed && !s.crowded() && wanted(kernel.Value(v)) {
			for point := range s.patch.points() {
				s.value(kernel.Value(v), point)
			}
		}
	}
}

// hoist emits what the roots need that does not vary along dims.
func (s *site) hoist(roots []kernel.Value, dims kernel.Dims) {
	s.ahead(roots, func(v kernel.Value) bool { return s.varies[v]&dims == 0 })
}

// fetch emits the loads that the roots need and that vary along dims.
func (s *site) fetch(roots []kernel.Value, dims kernel.Dims) {
	s.ahead(roots, func(v kernel.Value) bool { return s.k.Body[v].Op == graph.Input && s.varies[v]&dims != 0 })
}

// perform does stores, after all the loads that they need.
func (s *site) perform(stores []kernel.Store) {
	results := make([][]codegen.Value, len(stores))
	for point := range s.patch.points() {
		for i, store := range stores {
			results[i] = append(results[i], s.value(store.Value, point))
		}
	}
	for i, store := range stores {
		s.store(store.Operand, results[i])
	}
}
