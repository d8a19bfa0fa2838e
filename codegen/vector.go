package codegen

import "github.com/llir/llvm/ir/constant"

// Splat returns the scalar x in every lane. A vector that has those lanes already is returned as is.
func (x Value) Splat(lanes int) Value {
	if x.Lanes == lanes {
		return x
	}
	mustMatch(x.Elem.Scalar(), x.Type)
	t := x.Elem.Vector(lanes)
	if l, ok := x.ir.(*literal); ok {
		return x.f.FromBits(t, l.bits[0])
	}
	undefined := constant.NewUndef(t.llvm())
	first := x.f.block.NewInsertElement(undefined, x.ir, x.f.Int(0).ir)
	return Value{t, x.f, x.f.block.NewShuffleVector(first, undefined, x.f.Const(I32.Vector(lanes), 0).ir)}
}

// Join returns the vector whose lanes are the given scalars.
func Join(scalars []Value) Value {
	if len(scalars) == 1 {
		return scalars[0]
	}
	f, t := scalars[0].f, scalars[0].Elem.Vector(len(scalars))
	v := Value{t, f, constant.NewUndef(t.llvm())}
	for i, x := range scalars {
		v.ir = f.block.NewInsertElement(v.ir, x.ir, f.Int(i).ir)
	}
	return v
}

// Lane returns lane i of x. A scalar is the same in every lane.
func (x Value) Lane(i int) Value {
	if x.Lanes == 1 {
		return x
	}
	return Value{x.Elem.Scalar(), x.f, x.f.block.NewExtractElement(x.ir, x.f.Int(i).ir)}
}

// Lanewise applies a function of scalars to each lane of x.
func Lanewise(function func(x Value) Value, x Value) Value {
	return fromLanes(x.Lanes, func(i int) Value { return function(x.Lane(i)) })
}

// fromLanes returns the vector of the given scalars.
func fromLanes(lanes int, lane func(i int) Value) Value {
	vector := lane(0).Splat(lanes)
	for i := 1; i < lanes; i++ {
		x := lane(i)
		vector = vector.with(x.f.block.NewInsertElement(vector.ir, x.ir, x.f.Int(i).ir))
	}
	return vector
}

// Shuffle returns a vector whose lane i is lane from(i) of the vector x followed by y.
func (x Value) Shuffle(y Value, lanes int, from func(i int) int) Value {
	x, y = unify(x, y)
	indices := make([]int, lanes)
	for i := range indices {
		indices[i] = from(i)
	}
	return Value{x.Elem.Vector(lanes), x.f, x.f.block.NewShuffleVector(x.ir, y.ir, x.f.Ints(I32, indices).ir)}
}

// Slice returns the given number of x's lanes, from first on.
func (x Value) Slice(first, lanes int) Value {
	if lanes == 1 {
		return x.Lane(first)
	}
	return x.Shuffle(x, lanes, func(i int) int { return first + i })
}

// Fold combines x's lanes into a scalar, the lower half with the upper half until one is left.
func (x Value) Fold(combine func(x, y Value) Value) Value {
	for x.Lanes > 1 {
		half := x.Lanes / 2
		x = combine(x.Slice(0, half), x.Slice(half, half))
	}
	return x
}

// Any reports whether a lane of the boolean x holds.
func (x Value) Any() Value { return x.reduce("vector.reduce.or") }

// All reports whether every lane of the boolean x holds.
func (x Value) All() Value { return x.reduce("vector.reduce.and") }

func (x Value) reduce(intrinsic string) Value {
	if x.Lanes == 1 {
		return x
	}
	return x.f.Intrinsic(overload(intrinsic, x.Type), x.Elem.Scalar(), x)
}

// LaneNumbers returns the vector 0, 1, 2, ...
func (f *Func) LaneNumbers(e Elem, lanes int) Value {
	numbers := make([]int, lanes)
	for i := range numbers {
		numbers[i] = i
	}
	return f.Ints(e, numbers)
}

// FirstLanes returns the mask of the first x lanes. x is an i64 of any size or sign.
func (x Value) FirstLanes(lanes int) Value {
	count := x.Clamp(x.f.Int(0), x.f.Int(lanes)).Convert(I32)
	return x.f.LaneNumbers(I32, lanes).Lt(count)
}

// LaneBits returns the mask whose lane i is bit i of the integer x. There are 8 or 16 lanes.
func (x Value) LaneBits(lanes int) Value {
	t, bits := Bool.Vector(lanes), x.Convert(map[int]Elem{8: I8, 16: I16}[lanes])
	return Value{t, x.f, x.f.block.NewBitCast(bits.ir, t.llvm())}
}

// Transpose returns the columns of the square matrix with the given rows, of which there are a power of two.
// It transposes blocks of 4 by 4 and then exchanges those, because shuffles within 128 bits are cheapest.
func Transpose(rows []Value) []Value {
	lanes, block := len(rows), min(len(rows), 4)
	for done := 1; done < block; done *= 2 {
		next := make([]Value, lanes)
		for r := range next {
			x, first := r-r%block+r%block/2, r%2*block/2
			next[r] = rows[x].Shuffle(rows[x+block/2], lanes, func(i int) int { return i - i%block + first + i%block/2 + i%2*lanes })
		}
		rows = next
	}
	for side := block; side < lanes; side *= 2 {
		next := make([]Value, lanes)
		for r := range next {
			next[r] = rows[r&^side].Shuffle(rows[r|side], lanes, func(i int) int { return (i&^side | r&side) + i/side%2*lanes })
		}
		rows = next
	}
	return rows
}
