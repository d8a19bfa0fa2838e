package ptx

import (
	"fmt"

	"github.com/gocompile/gocompile/codegen"
)

// newModule returns a module that converts narrow floats with the instructions that g has. They round as
// the portable code does, but keep no NaN's payload.
func newModule(g Generation) *codegen.Module {
	m := codegen.NewModule()
	m.Freestanding = true
	m.ConvertF16 = func(x codegen.Value) codegen.Value { return codegen.Lanewise(convertF16, x) }
	m.NarrowBF16 = func(x codegen.Value) codegen.Value { return codegen.Lanewise(narrowBF16, x) }
	if g == Hopper {
		m.ConvertFloat8 = func(x codegen.Value, to codegen.Elem) codegen.Value {
			return codegen.Lanewise(func(x codegen.Value) codegen.Value { return convertFloat8(x, to) }, x)
		}
	}
	m.Reciprocal = func(x codegen.Value) codegen.Value {
		return codegen.Lanewise(func(x codegen.Value) codegen.Value { return compute(codegen.F32, "rcp.approx.ftz.f32 $0, $1;", x) }, x)
	}
	return m
}

func convertF16(x codegen.Value) codegen.Value {
	if x.Elem == codegen.F16 {
		return compute(codegen.F32, "cvt.f32.f16 $0, $1;", x)
	}
	return compute(codegen.F16, "cvt.rn.f16.f32 $0, $1;", x)
}

// narrowBF16 converts two, since ptxas gives the instruction for one to the slow unit that also divides.
func narrowBF16(x codegen.Value) codegen.Value {
	return unpack(compute(codegen.I32, "cvt.rn.bf16x2.f32 $0, $1, $1;", x), codegen.BF16, 0)
}

// convertFloat8 uses the lower half of an instruction that converts two.
func convertFloat8(x codegen.Value, to codegen.Elem) codegen.Value {
	names := map[codegen.Elem]string{codegen.E4M3: "e4m3", codegen.E5M2: "e5m2"}
	if to.IsFloat8() {
		pair := compute(codegen.I16, fmt.Sprintf("cvt.rn.satfinite.%sx2.f32 $0, $1, $1;", names[to]), x)
		return pair.Convert(codegen.I8).Bitcast(to)
	}
	pair := compute(codegen.I32, fmt.Sprintf("cvt.rn.f16x2.%sx2 $0, $1;", names[x.Elem]), x.Bitcast(codegen.I8).Convert(codegen.I16))
	return convertF16(pair.Convert(codegen.I16).Bitcast(codegen.F16))
}
