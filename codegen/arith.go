package codegen

import (
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/value"
)

// with returns the result of an instruction that has x's type.
func (x Value) with(inst value.Value) Value { return Value{x.Type, x.f, inst} }

// unify broadcasts whichever of x and y is a scalar to the lanes of the other.
func unify(x, y Value) (Value, Value) {
	lanes := max(x.Lanes, y.Lanes)
	x, y = x.Splat(lanes), y.Splat(lanes)
	mustMatch(x.Type, y.Type)
	return x, y
}

// bothKnown returns the values of x and y if both are integer constants.
func bothKnown(x, y Value) (a, b int64, ok bool) {
	a, okA := x.Known()
	b, okB := y.Known()
	return a, b, okA && okB
}

func (x Value) integer(n int64) Value { return x.f.FromBits(x.Type, uint64(n)) }

// Add returns x + y. Integers wrap, here and below.
func (x Value) Add(y Value) Value {
	x, y = unify(x, y)
	switch a, b, known := bothKnown(x, y); {
	case x.Elem.IsFloat():
		return x.with(x.f.block.NewFAdd(x.ir, y.ir))
	case known:
		return x.integer(a + b)
	case x.is(0):
		return y
	case y.is(0):
		return x
	}
	return x.with(x.f.block.NewAdd(x.ir, y.ir))
}

// Sub returns x - y.
func (x Value) Sub(y Value) Value {
	x, y = unify(x, y)
	switch a, b, known := bothKnown(x, y); {
	case x.Elem.IsFloat():
		return x.with(x.f.block.NewFSub(x.ir, y.ir))
	case known:
		return x.integer(a - b)
	case y.is(0):
		return x
	}
	return x.with(x.f.block.NewSub(x.ir, y.ir))
}

// Mul returns x · y. It is never contracted with an addition.
func (x Value) Mul(y Value) Value {
	x, y = unify(x, y)
	switch a, b, known := bothKnown(x, y); {
	case x.Elem.IsFloat():
		return x.with(x.f.block.NewFMul(x.ir, y.ir))
	case known:
		return x.integer(a * b)
	case x.is(1), y.is(0):
		return y
	case y.is(1), x.is(0):
		return x
	}
	return x.with(x.f.block.NewMul(x.ir, y.ir))
}

// MulAdd returns x·y + z for floats, with one rounding where the target has the instruction.
func (x Value) MulAdd(y, z Value) Value {
	x, y = unify(x, y)
	x, z = unify(x, z)
	return x.f.Intrinsic(overload("fmuladd", x.Type), x.Type, x, y.Splat(x.Lanes), z)
}

// Div returns x / y. Integers are signed and truncate; their y must not be 0, nor the result overflow.
func (x Value) Div(y Value) Value {
	x, y = unify(x, y)
	switch {
	case x.Elem.IsFloat():
		return x.with(x.f.block.NewFDiv(x.ir, y.ir))
	case y.is(1), x.is(0):
		return x
	}
	return x.with(x.f.block.NewSDiv(x.ir, y.ir))
}

// DivMod returns the quotient and the remainder of the integers x and y.
func (x Value) DivMod(y Value) (quotient, remainder Value) {
	quotient = x.Div(y)
	return quotient, x.Sub(quotient.Mul(y))
}

// CeilDiv returns x / n rounded up, for an integer x that is not negative.
func (x Value) CeilDiv(n int) Value { return x.Plus(n - 1).Div(x.integer(int64(n))) }

// Plus returns x + n.
func (x Value) Plus(n int) Value { return x.Add(x.Const(float64(n))) }

// Times returns x · n.
func (x Value) Times(n int) Value { return x.Mul(x.Const(float64(n))) }

// Neg returns -x.
func (x Value) Neg() Value {
	if x.Elem.IsFloat() {
		return x.with(x.f.block.NewFNeg(x.ir))
	}
	return x.integer(0).Sub(x)
}

// Abs returns |x|.
func (x Value) Abs() Value {
	if x.Elem.IsFloat() {
		return x.unary("fabs")
	}
	return x.Max(x.Neg())
}

// Floor rounds the float x down.
func (x Value) Floor() Value { return x.unary("floor") }

// Round rounds the float x to the nearest integer, and ties to the even one.
func (x Value) Round() Value { return x.unary("rint") }

// Sqrt returns the correctly rounded square root of the float x.
func (x Value) Sqrt() Value { return x.unary("sqrt") }

// CopySign returns the magnitude of the float x with the sign of y.
func (x Value) CopySign(y Value) Value {
	x, y = unify(x, y)
	return x.f.Intrinsic(overload("copysign", x.Type), x.Type, x, y)
}

func (x Value) unary(intrinsic string) Value {
	return x.f.Intrinsic(overload(intrinsic, x.Type), x.Type, x)
}

// Max returns x if x > y, and y otherwise. So a NaN comes through from y, but not from x.
func (x Value) Max(y Value) Value { return x.Gt(y).Select(x, y) }

// Min returns x if x < y, and y otherwise.
func (x Value) Min(y Value) Value { return x.Lt(y).Select(x, y) }

// Clamp limits x to [low, high]. A NaN stays one.
func (x Value) Clamp(low, high Value) Value { return high.Min(low.Max(x)) }

// And returns the bitwise and of booleans or integers. The zero Value counts as all ones.
func (x Value) And(y Value) Value {
	if !x.Valid() {
		return y
	}
	if !y.Valid() {
		return x
	}
	x, y = unify(x, y)
	if a, b, known := bothKnown(x, y); known {
		return x.integer(a & b)
	}
	if y.is(0) {
		return y
	}
	return x.with(x.f.block.NewAnd(x.ir, y.ir))
}

// Or returns the bitwise or.
func (x Value) Or(y Value) Value {
	x, y = unify(x, y)
	return x.with(x.f.block.NewOr(x.ir, y.ir))
}

// Xor returns the bitwise exclusive or.
func (x Value) Xor(y Value) Value {
	x, y = unify(x, y)
	return x.with(x.f.block.NewXor(x.ir, y.ir))
}

// Not returns the negation of the boolean x.
func (x Value) Not() Value { return x.Xor(x.integer(1)) }

// Shl shifts left by fewer bits than a lane has.
func (x Value) Shl(bits Value) Value {
	x, bits = unify(x, bits)
	return x.with(x.f.block.NewShl(x.ir, bits.ir))
}

// Shr shifts right, bringing in zeros.
func (x Value) Shr(bits Value) Value {
	x, bits = unify(x, bits)
	return x.with(x.f.block.NewLShr(x.ir, bits.ir))
}

// Sar shifts right, bringing in the sign.
func (x Value) Sar(bits Value) Value {
	x, bits = unify(x, bits)
	return x.with(x.f.block.NewAShr(x.ir, bits.ir))
}

// Eq returns x == y. Comparisons are signed, false is less than true, and only Ne holds for NaN.
func (x Value) Eq(y Value) Value {
	return x.compare(y, enum.FPredOEQ, enum.IPredEQ, func(a, b int64) bool { return a == b })
}

// Ne returns x != y.
func (x Value) Ne(y Value) Value {
	return x.compare(y, enum.FPredUNE, enum.IPredNE, func(a, b int64) bool { return a != b })
}

// Lt returns x < y.
func (x Value) Lt(y Value) Value {
	if x.Elem == Bool {
		return x.Not().And(y)
	}
	return x.compare(y, enum.FPredOLT, enum.IPredSLT, func(a, b int64) bool { return a < b })
}

// Le returns x <= y.
func (x Value) Le(y Value) Value {
	if x.Elem == Bool {
		return x.Not().Or(y)
	}
	return x.compare(y, enum.FPredOLE, enum.IPredSLE, func(a, b int64) bool { return a <= b })
}

// Gt returns x > y.
func (x Value) Gt(y Value) Value { return y.Lt(x) }

// Ge returns x >= y.
func (x Value) Ge(y Value) Value { return y.Le(x) }

// IsNaN reports for each lane of the float x whether it is a NaN.
func (x Value) IsNaN() Value { return x.Ne(x) }

func (x Value) compare(y Value, floats enum.FPred, ints enum.IPred, holds func(a, b int64) bool) Value {
	x, y = unify(x, y)
	result := Bool.Vector(x.Lanes)
	switch a, b, known := bothKnown(x, y); {
	case x.Elem.IsFloat():
		return Value{result, x.f, x.f.block.NewFCmp(floats, x.ir, y.ir)}
	case known && holds(a, b):
		return x.f.FromBits(result, 1)
	case known:
		return x.f.FromBits(result, 0)
	}
	return Value{result, x.f, x.f.block.NewICmp(ints, x.ir, y.ir)}
}

// Select returns yes where the boolean x holds and no elsewhere. The zero Value holds everywhere.
func (x Value) Select(yes, no Value) Value {
	if !x.Valid() {
		return yes
	}
	yes, no = unify(yes.Splat(max(x.Lanes, yes.Lanes)), no)
	switch {
	case x.is(0):
		return no
	case x.is(1):
		return yes
	}
	return yes.with(x.f.block.NewSelect(x.ir, yes.ir, no.ir))
}

// Convert returns x's value in lanes of type to. Integers are signed and booleans are 0 or 1. A
// float must fit the integer that it is truncated to. Narrow floats go by way of f32.
func (x Value) Convert(to Elem) Value {
	switch {
	case x.Elem == to:
		return x
	case x.Elem.IsHalf():
		return widen(x).Convert(to)
	case x.Elem.IsFloat8():
		return widenFloat8(x).Convert(to)
	case to.IsFloat8():
		return narrowFloat8(x.Convert(F32), to)
	case to.IsHalf():
		return narrow(x.Convert(F32), to)
	case to == Bool:
		return x.Ne(x.Const(0))
	}
	t, block := to.Vector(x.Lanes), x.f.block
	if n, ok := x.Known(); ok && !to.IsFloat() {
		return x.f.FromBits(t, uint64(n))
	}
	var inst value.Value
	switch from, widens := x.Elem, to.Size() > x.Elem.Size(); {
	case from == Bool && to.IsFloat():
		return x.Select(x.f.Const(t, 1), x.f.Const(t, 0))
	case from == Bool:
		inst = block.NewZExt(x.ir, t.llvm())
	case from.IsFloat() && to.IsFloat() && widens:
		inst = block.NewFPExt(x.ir, t.llvm())
	case from.IsFloat() && to.IsFloat():
		inst = block.NewFPTrunc(x.ir, t.llvm())
	case from.IsFloat():
		inst = block.NewFPToSI(x.ir, t.llvm())
	case to.IsFloat():
		inst = block.NewSIToFP(x.ir, t.llvm())
	case widens:
		inst = block.NewSExt(x.ir, t.llvm())
	default:
		inst = block.NewTrunc(x.ir, t.llvm())
	}
	return Value{t, x.f, inst}
}

// Bitcast returns x's bits as lanes of type to, of which there may be more or fewer.
func (x Value) Bitcast(to Elem) Value {
	t := to.Vector(x.Lanes * x.Elem.Size() / to.Size())
	return Value{t, x.f, x.f.block.NewBitCast(x.ir, t.llvm())}
}
