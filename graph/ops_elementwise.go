package graph

import (
	"fmt"
	"math"
	"slices"
)

// This file defines the operations that map each position on its own.

// domain is a set of dtypes that an operation accepts.
type domain func(DType) bool

func floats(d DType) bool   { return d.IsFloat() }
func integers(d DType) bool { return d.IsInt() }
func numbers(d DType) bool  { return d.IsFloat() || d.IsInt() }
func bitwise(d DType) bool  { return d == Bool || d.IsInt() }

// alike is the shape rule of an operation whose operands and result all have one type.
func alike(accepts domain) func(*Node) (Type, error) {
	return func(n *Node) (Type, error) { return sameType(accepts, n.Args) }
}

func sameType(accepts domain, args []*Node) (Type, error) {
	t := args[0].Type
	for _, arg := range args[1:] {
		if !arg.Is(t) {
			return t, fmt.Errorf("operands %s and %s differ", typeText(t), typeText(arg.Type))
		}
	}
	if !accepts(t.DType) {
		return t, fmt.Errorf("not defined on %s", t.DType)
	}
	return t, nil
}

// unary defines y = op(x), whose gradient may use both.
func unary(name string, accepts domain, gradient func(b *Builder, x, y, g *Node) *Node) definition {
	return definition{name: name, arity: 1, class: pointwise, infer: alike(accepts), cheap: true, gradient: func(b *Builder, n, g *Node) []*Node {
		return []*Node{gradient(b, n.Args[0], n, g)}
	}}
}

// binary defines z = op(x, y). An operation on integers alone has no gradient.
func binary(name string, accepts domain, gradient func(b *Builder, x, y, z, g *Node) (dx, dy *Node)) definition {
	def := definition{name: name, arity: 2, class: pointwise, infer: alike(accepts), cheap: true}
	if gradient != nil {
		def.gradient = func(b *Builder, n, g *Node) []*Node {
			dx, dy := gradient(b, n.Args[0], n.Args[1], n, g)
			return []*Node{dx, dy}
		}
	}
	return def
}

func comparison(name string) definition {
	return definition{name: name, arity: 2, class: pointwise, cheap: true, infer: func(n *Node) (Type, error) {
		t, err := sameType(Valid, n.Args)
		return Type{Bool, t.Shape}, err
	}}
}

// function defines y = f(x) on floats.
func function(name string, f func(float64) float64, cost Cost, gradient func(b *Builder, x, y, g *Node) *Node) definition {
	return unary(name, floats, gradient).means(func(x, _ float64) float64 { return f(x) }, cost)
}

func (def definition) means(f func(x, y float64) float64, cost Cost) definition {
	def.function, def.cost = f, cost
	return def
}

func init() {
	table[Cast] = definition{
		name: "cast", arity: 1, class: pointwise, moves: true, cheap: true,
		infer: func(n *Node) (Type, error) {
			return Type{n.DType, n.Args[0].Shape}, need(Valid(n.DType) && Valid(n.Args[0].DType), "no dtype")
		},
		gradient: func(b *Builder, n, g *Node) []*Node { return []*Node{b.Cast(g, n.Args[0].DType)} },
	}

	table[Neg] = unary("neg", numbers, func(b *Builder, _, _, g *Node) *Node { return b.Apply(Neg, g) }).
		means(func(x, _ float64) float64 { return -x }, Simple)
	table[Abs] = unary("abs", numbers, func(b *Builder, x, _, g *Node) *Node {
		zero := b.Const(x.Type, 0)
		return b.Mul(g, b.Sub(b.Cast(b.Apply(Lt, zero, x), x.DType), b.Cast(b.Apply(Lt, x, zero), x.DType)))
	}).means(func(x, _ float64) float64 { return math.Abs(x) }, Simple)
	table[Floor] = function("floor", math.Floor, Simple, func(b *Builder, x, _, _ *Node) *Node { return b.Const(x.Type, 0) })
	table[Round] = function("round", math.RoundToEven, Simple, func(b *Builder, x, _, _ *Node) *Node { return b.Const(x.Type, 0) })
	table[Erf] = function("erf", math.Erf, Polynomial, func(b *Builder, x, _, g *Node) *Node {
		return b.Mul(b.Scale(g, 2/math.SqrtPi), b.Apply(Exp, b.Apply(Neg, b.Mul(x, x))))
	})
	table[Expm1] = function("expm1", math.Expm1, Polynomial, func(b *Builder, x, _, g *Node) *Node { return b.Mul(g, b.Apply(Exp, x)) })
	table[Sqrt] = function("sqrt", math.Sqrt, Division, func(b *Builder, _, y, g *Node) *Node { return b.Div(g, b.Add(y, y)) })
	table[Exp] = function("exp", math.Exp, Polynomial, func(b *Builder, _, y, g *Node) *Node { return b.Mul(g, y) })
	table[Log] = function("log", math.Log, Polynomial, func(b *Builder, x, _, g *Node) *Node { return b.Div(g, x) })
	table[Log1p] = function("log1p", math.Log1p, Polynomial, func(b *Builder, x, _, g *Node) *Node {
		return b.Div(g, b.Add(x, b.Const(x.Type, 1)))
	})
	table[Sin] = function("sin", math.Sin, Extended, func(b *Builder, x, _, g *Node) *Node { return b.Mul(g, b.Apply(Cos, x)) })
	table[Cos] = function("cos", math.Cos, Extended, func(b *Builder, x, _, g *Node) *Node {
		return b.Mul(g, b.Apply(Neg, b.Apply(Sin, x)))
	})
	table[Tanh] = function("tanh", math.Tanh, Polynomial, func(b *Builder, _, y, g *Node) *Node { return b.Mul(g, b.OneMinus(b.Mul(y, y))) })
	sigmoid := func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	table[Sigmoid] = function("sigmoid", sigmoid, Polynomial, func(b *Builder, _, y, g *Node) *Node { return b.Mul(g, b.Mul(y, b.OneMinus(y))) })

	table[Rsqrt] = function("rsqrt", func(x float64) float64 { return 1 / math.Sqrt(x) }, Division, func(b *Builder, _, y, g *Node) *Node {
		return b.Mul(b.Scale(g, -0.5), b.Mul(y, b.Mul(y, y)))
	})
	table[Rsqrt].expand = func(b *Builder, n *Node) *Node { return b.Div(b.Const(n.Type, 1), b.Apply(Sqrt, n.Args[0])) }
	table[SiLU] = function("silu", func(x float64) float64 { return x / (1 + math.Exp(-x)) }, Polynomial, func(b *Builder, x, _, g *Node) *Node {
		s := b.Apply(Sigmoid, x)
		return b.Mul(b.Mul(g, s), b.Add(b.Const(x.Type, 1), b.Mul(x, b.OneMinus(s))))
	})
	table[SiLU].expand = func(b *Builder, n *Node) *Node { return b.Mul(n.Args[0], b.Apply(Sigmoid, n.Args[0])) }

	table[Add] = binary("add", numbers, func(_ *Builder, _, _, _, g *Node) (dx, dy *Node) { return g, g })
	table[Sub] = binary("sub", numbers, func(b *Builder, _, _, _, g *Node) (dx, dy *Node) { return g, b.Apply(Neg, g) })
	table[Mul] = binary("mul", numbers, func(b *Builder, x, y, _, g *Node) (dx, dy *Node) { return b.Mul(g, y), b.Mul(g, x) })
	table[Div] = binary("div", numbers, func(b *Builder, _, y, z, g *Node) (dx, dy *Node) {
		return b.Div(g, y), b.Mul(b.Apply(Neg, g), b.Div(z, y))
	}).means(func(x, y float64) float64 { return x / y }, Division)
	table[Pow] = binary("pow", floats, func(b *Builder, x, y, z, g *Node) (dx, dy *Node) {
		zero := b.Const(x.Type, 0)
		// Where a slope is zero times infinity, it is the infinity that is left out, so that none is differentiated.
		one := b.Const(x.Type, 1)
		constant := b.Apply(And, b.Apply(Eq, y, zero), b.Not(b.Apply(Lt, b.Const(x.Type, 0x1p-126), b.Apply(Abs, x))))
		dx = b.Mul(g, b.Mul(y, b.Apply(Pow, b.Apply(Where, constant, one, x), b.Sub(y, one))))
		flat := b.Apply(And, b.Apply(Eq, x, zero), b.Apply(Le, zero, y))
		return dx, b.Mul(g, b.Mul(z, b.Apply(Log, b.Apply(Where, flat, one, x))))
	}).means(math.Pow, Extended)
	table[Fmod] = binary("fmod", floats, func(b *Builder, x, y, z, g *Node) (dx, dy *Node) {
		return g, b.Mul(g, b.Apply(Round, b.Div(b.Sub(z, x), y)))
	}).means(math.Mod, Iterative)
	table[Atan2] = binary("atan2", floats, func(b *Builder, y, x, _, g *Node) (dy, dx *Node) {
		square := b.Add(b.Mul(y, y), b.Mul(x, x))
		inverse := b.Drop(b.Apply(Eq, square, b.Const(x.Type, 0)), b.Div(b.Const(x.Type, 1), square))
		return b.Mul(b.Mul(g, x), inverse), b.Mul(b.Mul(g, b.Apply(Neg, y)), inverse)
	}).means(func(y, x float64) float64 { return math.Copysign(math.Atan2(y, x), y) }, Polynomial) // Go's loses the sign if y/x underflows
	table[Max] = binary("max", Valid, func(b *Builder, x, y, _, g *Node) (dx, dy *Node) { return toLarger(b, x, y, g) })
	table[Min] = binary("min", Valid, func(b *Builder, x, y, _, g *Node) (dx, dy *Node) { return toLarger(b, y, x, g) })

	table[Eq], table[Lt], table[Le] = comparison("eq"), comparison("lt"), comparison("le")
	table[And], table[Or], table[Xor] = binary("and", bitwise, nil), binary("or", bitwise, nil), binary("xor", bitwise, nil)
	table[Shr] = binary("shr", integers, nil)

	table[Where] = definition{
		name: "where", arity: 3, class: pointwise, moves: true, cheap: true,
		infer: func(n *Node) (Type, error) {
			t, err := sameType(Valid, n.Args[1:])
			if cond := n.Args[0]; cond.DType != Bool || !slices.Equal(cond.Shape, t.Shape) {
				err = fmt.Errorf("the condition is %s", typeText(cond.Type))
			}
			return t, err
		},
		gradient: func(b *Builder, n, g *Node) []*Node { return []*Node{nil, b.Keep(n.Args[0], g), b.Drop(n.Args[0], g)} },
	}

	// lerp(x, y, w) is x + w·(y - x), taken from the nearer end so that both ends are exact.
	table[Lerp] = definition{
		name: "lerp", arity: 3, class: pointwise, infer: alike(floats), cheap: true,
		gradient: func(b *Builder, n, g *Node) []*Node {
			x, y, w := n.Args[0], n.Args[1], n.Args[2]
			return []*Node{b.Mul(g, b.OneMinus(w)), b.Mul(g, w), b.Mul(g, b.Sub(y, x))}
		},
		expand: func(b *Builder, n *Node) *Node {
			x, y, w := n.Args[0], n.Args[1], n.Args[2]
			near := b.Apply(Lt, w, b.Const(w.Type, 0.5))
			step := b.Apply(Where, near, w, b.Sub(w, b.Const(w.Type, 1)))
			return b.Add(b.Apply(Where, near, x, y), b.Mul(step, b.Sub(y, x)))
		},
	}
}

// toLarger gives g to the larger of x and y, and half to each in a tie.
func toLarger(b *Builder, x, y, g *Node) (dx, dy *Node) {
	share := b.Apply(Where, b.Apply(Eq, x, y), b.Scale(g, 0.5), g)
	return b.Drop(b.Apply(Lt, x, y), share), b.Drop(b.Apply(Lt, y, x), share)
}
