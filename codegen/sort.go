package codegen

import "math"

// SortKey returns an i64 that sorts as x should: both zeros alike, and every NaN last.
func SortKey(x Value) Value {
	if x.Elem.IsFloat() || x.Elem.IsNarrow() {
		x = x.Convert(F64)
		magnitude := x.Abs().Bitcast(I64)
		signed := x.Lt(x.Const(0)).Select(magnitude.Neg(), magnitude)
		x = x.IsNaN().Select(x.f.Int(math.MaxInt64), signed)
	}
	return x.Convert(I64)
}
