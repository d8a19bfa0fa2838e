package fuzz

import (
	"github.com/gocompile/gocompile/tensor"
)

func elementwiseOperations() []operation {
	ops := []operation{
		row("Clone", 4, either, unary(value.Clone)),
		row("Detach", 4, either, unary(value.Detach)),
		row("Add", 8, either, binary(value.Add)),
		row("Mul", 8, either, binary(value.Mul)),
		row("Scale", 4, either, func(m *machine) value { return m.operand().Scale(m.factor) }),
		row("AddScalar", 1, either, func(m *machine) value { return m.operand().AddScalar(m.factor) }),
		row("To", 4, exact, func(m *machine) value { return m.operand().To(m.dtypes()[m.number("dtype", dtypeDraws)]) }),
		row("ToFloat", 2, smooth, func(m *machine) value { return m.operand().To(m.dtypes()[m.number("dtype", floatDraws)]) }),
		row("Full", 3, either, func(m *machine) value { return tensor.Full(m.usual, m.factor, m.operand().Shape()...) }),
		row("Ones", 1, either, func(m *machine) value { return tensor.Ones(m.usual, m.operand().Shape()...) }),
		row("Arange", 1, either, func(m *machine) value { return tensor.Arange(m.sizes[m.choose(4)]) }),
		row("Where", 3, either, func(m *machine) value {
			x := m.operand()
			return tensor.Where(m.fresh(tensor.Bool, x.Shape()...), x, m.partner(x))
		}),
		row("MaskedFill", 1, either, func(m *machine) value {
			x := m.operand()
			return x.MaskedFill(m.fresh(tensor.Bool, x.Shape()...), m.factor)
		}),
		row("MaskedFillWith", 1, either, func(m *machine) value {
			x := m.operand(isFloat)
			return x.MaskedFillWith(m.fresh(tensor.Bool, x.Shape()...), m.shaped())
		}),
		row("LerpBy", 1, either, func(m *machine) value {
			x := m.operand()
			return x.LerpBy(m.partner(x), m.partner(x))
		}),
		row("ClampBetween", 1, exact, func(m *machine) value {
			x := m.operand()
			limits := []value{m.partner(x), m.partner(x), nil}
			limits[m.number("absent", 3)] = nil
			return x.ClampBetween(limits[0], limits[1])
		}),
	}
	for _, u := range unaries {
		ops = append(ops, row(u.name, 1, u.numbers, unary(u.op)))
	}
	for _, b := range binaries {
		ops = append(ops, row(b.name, 1, b.numbers, binary(b.op)))
	}
	return ops
}

var unaries = []struct {
	name    string
	numbers regime
	op      func(value) value
}{
	{"Neg", either, value.Neg},
	{"Contiguous", either, value.Contiguous},
	{"Square", either, value.Square},
	{"PowInt", either, func(x value) value { return x.PowInt(2) }},
	{"ScalarFor", either, func(x value) value { return x.Mul(tensor.ScalarFor(x, 2)) }},
	{"IsNaN", either, value.IsNaN},
	{"IsInf", either, value.IsInf},
	{"IsFinite", either, value.IsFinite},

	{"Abs", exact, value.Abs},
	{"Sign", exact, value.Sign},
	{"Not", exact, value.Not},
	{"ReLU", exact, value.ReLU},
	{"LeakyReLU", exact, func(x value) value { return x.LeakyReLU(0.5) }},
	{"Clamp", exact, func(x value) value { return x.Clamp(-1, 0.5) }},
	{"Floor", exact, value.Floor},
	{"Ceil", exact, value.Ceil},
	{"Trunc", exact, value.Trunc},
	{"Round", exact, value.Round},
	{"RoundTo", exact, func(x value) value { return x.RoundTo(0) }},

	{"Tanh", smooth, value.Tanh},
	{"Sigmoid", smooth, value.Sigmoid},
	{"SiLU", smooth, value.SiLU},
	{"GELU", smooth, func(x value) value { return x.GELU(tensor.GELUExact) }},
	{"GELU by tanh", smooth, func(x value) value { return x.GELU(tensor.GELUTanh) }},
	{"Softplus", smooth, func(x value) value { return x.Softplus(1.5, 20) }},
	{"Sin", smooth, value.Sin},
	{"Cos", smooth, value.Cos},
	{"Erf", smooth, value.Erf},
	{"Exp", smooth, func(x value) value { return x.Tanh().Exp() }},
	{"Expm1", smooth, func(x value) value { return x.Tanh().Expm1() }},
	{"Log", smooth, func(x value) value { return positive(x).Log() }},
	{"Log1p", smooth, func(x value) value { return x.Square().Log1p() }},
	{"Sqrt", smooth, func(x value) value { return positive(x).Sqrt() }},
	{"Rsqrt", smooth, func(x value) value { return positive(x).Rsqrt() }},
	{"Reciprocal", smooth, func(x value) value { return positive(x).Reciprocal() }},
	{"PowScalar", smooth, func(x value) value { return positive(x).PowScalar(0.75) }},
	{"PowScalar of any sign", smooth, func(x value) value { return x.PowScalar(3).Add(x.PowScalar(1)).Add(x.PowScalar(0)) }},
}

var binaries = []struct {
	name    string
	numbers regime
	op      func(x, y value) value
}{
	{"Sub", either, value.Sub},
	{"Lerp", either, func(x, y value) value { return x.Lerp(y, 0.75) }},

	{"Maximum", exact, value.Maximum},
	{"Minimum", exact, value.Minimum},
	{"Eq", exact, value.Eq},
	{"Ne", exact, value.Ne},
	{"Lt", exact, value.Lt},
	{"Le", exact, value.Le},
	{"Gt", exact, value.Gt},
	{"Ge", exact, value.Ge},
	{"And", exact, func(x, y value) value { return x.To(tensor.I32).And(y.To(tensor.I64)) }},
	{"Or", exact, func(x, y value) value { return x.To(tensor.I64).Or(y.To(tensor.I32)) }},
	{"LogicalAnd", exact, value.LogicalAnd},
	{"LogicalOr", exact, value.LogicalOr},
	{"FloorDiv", exact, func(x, y value) value { return x.FloorDiv(nonzero(y)) }},
	{"TruncDiv", exact, func(x, y value) value { return x.TruncDiv(nonzero(y)) }},
	{"Remainder", exact, func(x, y value) value { return x.Remainder(nonzero(y)) }},
	{"Fmod", exact, func(x, y value) value { return x.Fmod(nonzero(y)) }},

	{"Div", smooth, func(x, y value) value { return x.Div(positive(y)) }},
	{"Pow", smooth, func(x, y value) value { return positive(x).Pow(y.Tanh()) }},
	{"Atan2", smooth, func(x, y value) value { return x.Atan2(positive(y)) }},
}

// nonzero keeps integers integers, whose division by zero would fail at another time in each mode.
func nonzero(x value) value { return tensor.Where(x.Not(), tensor.ScalarFor(x, 2), x) }
