package machine

import (
	"math"

	"github.com/gocompile/gocompile/runtime/sim/syntax"
)

// dtype is one of PTX's types.
type dtype struct {
	name   string
	class  class
	bits   int
	format *format // of a float, or of each of a pair
}

type class int

const (
	untyped class = 1 << iota
	unsigned
	signed
	float
	boolean

	integer = unsigned | signed
	data    = untyped | integer | float
)

var dtypes = func() map[string]dtype {
	all := map[string]dtype{}
	for _, t := range []dtype{
		{"pred", boolean, 1, nil},
		{"b8", untyped, 8, nil}, {"b16", untyped, 16, nil}, {"b32", untyped, 32, nil}, {"b64", untyped, 64, nil},
		{"u8", unsigned, 8, nil}, {"u16", unsigned, 16, nil}, {"u32", unsigned, 32, nil}, {"u64", unsigned, 64, nil},
		{"s8", signed, 8, nil}, {"s16", signed, 16, nil}, {"s32", signed, 32, nil}, {"s64", signed, 64, nil},
		{"f16", float, 16, half}, {"f16x2", float, 32, half}, {"bf16", float, 16, brain}, {"bf16x2", float, 32, brain},
		{"f32", float, 32, single}, {"f64", float, 64, double}, {"tf32", float, 32, tensorFloat},
		{"e4m3", float, 8, e4m3}, {"e4m3x2", float, 16, e4m3}, {"e5m2", float, 8, e5m2}, {"e5m2x2", float, 16, e5m2},
	} {
		all[t.name] = t
	}
	return all
}()

var pred, b32, b64, u32, f32, f64 = dtypes["pred"], dtypes["b32"], dtypes["b64"], dtypes["u32"], dtypes["f32"], dtypes["f64"]

func (t dtype) bytes() int { return t.bits / 8 }

func (t dtype) is(c class) bool { return t.class&c != 0 }

// paired reports whether t holds two floats.
func (t dtype) paired() bool { return t.format != nil && t.bits == 2*t.format.bits }

// ones returns the mask of t's bits.
func (t dtype) ones() uint64 { return math.MaxUint64 >> (64 - t.bits) }

// width cuts a value to an integer type and extends it to 64 bits, with no branch.
type width struct{ mask, sign uint64 }

func (t dtype) width() width {
	if t.class == signed {
		return width{t.ones(), 1 << (t.bits - 1)}
	}
	return width{t.ones(), 0}
}

func (w width) extend(x uint64) uint64 { return (x&w.mask ^ w.sign) - w.sign }

// key returns a number that orders, unsigned, as x does in its type.
func (w width) key(x uint64) uint64 { return x&w.mask ^ w.sign }

// literal returns the bits of a constant as a t, if it can be one.
func (t dtype) literal(o syntax.Operand) (uint64, bool) {
	switch {
	case o.Kind == syntax.Integer && t.class == boolean:
		return uint64(flag(o.Bits != 0)) * uint64(allLanes), true
	case o.Kind == syntax.Integer:
		return o.Bits, t.class != float
	case o.Kind == syntax.Single && t == f64:
		return math.Float64bits(single.decode(o.Bits)), true
	case o.Kind == syntax.Double && t == f32:
		return single.encode(math.Float64frombits(o.Bits), nearest), true
	}
	return o.Bits, o.Kind == syntax.Single && (t == f32 || t == b32) || o.Kind == syntax.Double && (t == f64 || t == b64)
}

func flag(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}
