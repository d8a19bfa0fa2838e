package graph

// This file defines cross-entropy. A target equal to Index is ignored: its row has a loss of zero and
// contributes nothing to any gradient of the logits, whatever it holds.

func init() {
	// cross_entropy(logits [N, V], targets [N] i64) is each row's loss.
	table[CrossEntropy] = definition{
		name: "cross_entropy", arity: 2, takes: anIndex, batch: batchRows,
		infer: func(n *Node) (Type, error) { return rowLosses(n.Args[0], n.Args[1]) },
		gradient: func(b *Builder, n, g *Node) []*Node {
			return []*Node{b.CrossEntropyGrad(n.Args[0], n.Args[1], n.Index, g), nil}
		},
		expand: func(b *Builder, n *Node) *Node {
			s := newSoftmaxRows(b, n.Args[0], n.Args[1], n.Index)
			picked := b.Reduce(Sum, b.Keep(s.isTarget, s.shifted), Axis(1))
			return b.Reshape(b.Drop(s.ignored, b.Sub(b.Apply(Log, s.total), picked)), n.Shape...)
		},
	}

	// linear_loss(x [N, D], w [D, V], targets) is cross_entropy(matmul(x, w) widened, targets), and
	// linear_loss_grad(x, w, targets, g) the gradients of x and w. A pass lowers them together.
	table[LinearLoss] = definition{
		name: "linear_loss", arity: 3, takes: anIndex, narrow: true, infer: linearLosses,
		gradient: func(b *Builder, n, g *Node) []*Node {
			both := b.Emit(Node{Op: LinearLossGrad, Args: []*Node{n.Args[0], n.Args[1], n.Args[2], g}, Attr: n.Attr})
			return []*Node{b.Result(both, 0), b.Result(both, 1), nil}
		},
		unfused: func(b *Builder, n *Node) []*Node {
			return []*Node{b.Emit(Node{Op: CrossEntropy, Args: []*Node{b.logits(n), n.Args[2]}, Attr: n.Attr})}
		},
	}
	table[LinearLossGrad] = definition{
		name: "linear_loss_grad", arity: 4, takes: anIndex, narrow: true,
		infer: func(n *Node) (Type, error) {
			losses, err := linearLosses(n)
			if err != nil {
				return Type{}, err
			}
			return Type{}, need(n.Args[3].Is(losses), "the gradient does not match the losses")
		},
		results:   func(n *Node) []Type { return []Type{n.Args[0].Type, n.Args[1].Type} },
		gradients: throughUnfused,
		unfused: func(b *Builder, n *Node) []*Node {
			x, w := n.Args[0], n.Args[1]
			d := b.Cast(b.CrossEntropyGrad(b.logits(n), n.Args[2], n.Index, n.Args[3]), x.DType)
			return []*Node{b.Apply(MatMul, d, b.T(w)), b.Apply(MatMul, b.T(x), d)}
		},
	}
}

// logits returns those of a linear_loss, or of its gradient.
func (b *Builder) logits(n *Node) *Node {
	return b.Cast(b.Apply(MatMul, n.Args[:2]...), Wide(n.Args[0].DType))
}

func rowLosses(rows, targets *Node) (Type, error) {
	ok := rows.Rank() == 2 && rows.DType.IsFloat() && targets.Is(Type{I64, rows.Shape[:1]})
	return Type{rows.DType, targets.Shape}, need(ok, "takes a matrix of floats and an i64 for each row")
}

func linearLosses(n *Node) (Type, error) {
	product := Node{Op: MatMul, Args: n.Args[:2]}
	if err := product.Infer(); err != nil {
		return Type{}, err
	}
	product.DType = Wide(product.DType)
	return rowLosses(&product, n.Args[2])
}

// softmaxRows is what cross-entropy and its gradient have in common.
type softmaxRows struct {
	shifted, exp, isTarget *Node // [N, V]
	total, ignored         *Node // [N, 1]
}

func newSoftmaxRows(b *Builder, logits, targets *Node, ignore int) softmaxRows {
	column := b.Reshape(targets, logits.Shape[0], 1)
	s := softmaxRows{shifted: b.belowMax(logits, Axis(1))}
	s.exp = b.Apply(Exp, s.shifted)
	s.total = b.Reduce(Sum, s.exp, Axis(1))
	s.isTarget = b.Apply(Eq, b.Indices(logits.Shape, 1), b.Broadcast(column, logits.Shape))
	s.ignored = b.Apply(Eq, column, b.ConstInt(column.Type, int64(ignore)))
	return s
}

// CrossEntropyGrad returns the gradient of the logits, given that of each row's loss.
func (b *Builder) CrossEntropyGrad(logits, targets *Node, ignore int, g *Node) *Node {
	s := newSoftmaxRows(b, logits, targets, ignore)
	wide := func(x *Node) *Node { return b.Broadcast(x, logits.Shape) }
	g = b.Reshape(g, s.total.Shape...)
	return b.Drop(wide(s.ignored), b.Sub(b.Mul(s.exp, wide(b.Div(g, s.total))), b.Keep(s.isTarget, wide(g))))
}
