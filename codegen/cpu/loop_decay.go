package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// An optimizer's moving averages decay wherever the gradient stays 0, as for a dead unit or a rare token. Within
// a thousand steps they are denormal, and rounding keeps them so. Intel's processors take 60 ns over each product, quotient
// or root of such a vector, and none over converting it. So a vector that is nearly denormal is computed by way of f64.

// nearlyDenormal leaves room for a learning rate.
const nearlyDenormal = 0x1p-100

// decays reports whether k, on flat tensors, stores a moving average of f32 and something else.
func decays(k *kernel.Kernel) bool {
	varies := k.Varies()
	isScaled := func(v kernel.Value) bool {
		in := k.Body[v]
		return in.Op == graph.Mul && (varies[in.Args[0]] == 0) != (varies[in.Args[1]] == 0)
	}
	isAverage := func(s kernel.Store) bool {
		in := k.Body[s.Value]
		return in.Op == graph.Add && in.DType == graph.F32 && slices.ContainsFunc(in.Args, isScaled)
	}
	return k.Rank == 1 && len(k.Stores) > 1 && slices.ContainsFunc(k.Stores, isAverage)
}

// storeDecaying performs the stores of a kernel that decays.
func (f *frame) storeDecaying(b *codegen.Body) {
	small := f.Const(codegen.Bool.Vector(b.Span().Lanes), 0)
	for v, in := range f.k.Body {
		if isPlainLoad(in) && in.DType == graph.F32 && f.k.Operands[in.Operand].Moves() != 0 {
			x := b.Vector(kernel.Value(v))
			small = small.Or(x.Abs().Lt(x.Const(nearlyDenormal)).And(x.Ne(x.Const(0))))
		}
	}
	f.IfElse(small.Any(), func() { b.ThroughF64().Store(f.k.Stores...) }, func() { b.Fork().Store(f.k.Stores...) })
}
