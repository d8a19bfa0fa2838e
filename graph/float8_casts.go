package graph

import "slices"

// Emitter is a [Builder], or anything else that appends nodes as one does.
type Emitter interface {
	Apply(op Op, args ...*Node) *Node
	Cast(x *Node, to DType) *Node
	Const(t Type, v float64) *Node
}

// ToFloat8 returns x in a float8 format, scaled by an f32 amax of its shape. The scale is computed beside
// each element, so that nothing but the amax has to be stored.
func ToFloat8(e Emitter, x, amax *Node, to DType) *Node {
	return e.Cast(e.Apply(Mul, e.Cast(x, F32), e.Apply(Div, e.Const(amax.Type, FormatOf(to).Max), amax)), to)
}

// FromFloat8 returns the f32 that a result of [ToFloat8] stands for. Its amax is exactly the one given,
// and casting it again gives q again.
func FromFloat8(e Emitter, q, amax *Node) *Node {
	return e.Apply(Mul, e.Apply(Div, e.Cast(q, F32), e.Const(amax.Type, FormatOf(q.DType).Max)), amax)
}

// beforeWidening returns the E4M3 and the amax, both of w's shape, from which [FromFloat8] made w, if it did.
func (b *Builder) beforeWidening(w *Node) (q, amax *Node, ok bool) {
	switch {
	case w.Op == View:
		if q, amax, ok = b.beforeWidening(w.Args[0]); ok {
			return b.View(q, w.Layout()), b.View(amax, w.Layout()), true
		}
	case w.Op == Detach, w.Op == Cast && (w.DType == F32 || w.DType == BF16): // no rounding that a cast would not undo
		return b.beforeWidening(w.Args[0])
	case w.Op == Result && w.Args[0].Op == Unshard:
		return b.beforeWidening(w.standsFor())
	case w.Op == Mul && w.Args[0].Op == Div:
		wide, top := w.Args[0].Args[0], w.Args[0].Args[1]
		if wide.Op == Cast && wide.Args[0].DType == E4M3 && top.Op == Const && top.Value == FloatBits(F32, FormatOf(E4M3).Max) {
			return wide.Args[0], w.Args[1], true
		}
	}
	return nil, nil, false
}

// alreadyCast returns the matrices w as a factor, if they were gathered as one.
func (b *Builder) alreadyCast(w *Node) (factor, bool) {
	q, amax, ok := b.beforeWidening(w)
	last := w.Rank() - 1
	if !ok || amax.Op != View || !slices.Equal(amax.Strides[last-1:], []int{0, 0}) {
		return factor{}, false
	}
	return factor{q, b.Narrow(b.Narrow(amax, last, 0, 1), last-1, 0, 1)}, true
}
