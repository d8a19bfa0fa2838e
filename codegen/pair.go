package codegen

// pair is a number of about 106 bits: the sum of an f64 and of what that lost in rounding.
type pair struct{ high, low Value }

func fma(x, y, z Value) Value { return x.f.Intrinsic(overload("fma", x.Type), x.Type, x, y, z) }

func single(x Value) pair { return pair{x, x.Const(0)} }

func exactSum(x, y Value) pair {
	sum := x.Add(y)
	taken := sum.Sub(x)
	return pair{sum, x.Sub(sum.Sub(taken)).Add(y.Sub(taken))}
}

func exactProduct(x, y Value) pair {
	product := x.Mul(y)
	return pair{product, fma(x, y, product.Neg())}
}

func (p pair) add(q pair) pair {
	sum := exactSum(p.high, q.high)
	return exactSum(sum.high, sum.low.Add(p.low.Add(q.low)))
}

func (p pair) mul(q pair) pair {
	product := exactProduct(p.high, q.high)
	return pair{product.high, fma(p.high, q.low, fma(p.low, q.high, product.low))}
}

func (p pair) rounded() Value { return p.high.Add(p.low) }
