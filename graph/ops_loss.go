package graph

import "slices"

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
	//
	// Both may take further operands, each [1, V] or [1, 1], such as a bias. Sub then maps a product and one element of
	// each to a logit, and linear_loss_grad has their gradients too.
	table[LinearLoss] = definition{
		name: "linear_loss", arity: 3, takes: anIndex | aSub, narrow: true, variadic: true, infer: linearLosses,
		gradient: func(b *Builder, n, g *Node) []*Node {
			all := b.Emit(Node{Op: LinearLossGrad, Args: slices.Insert(slices.Clone(n.Args), 3, g), Attr: n.Attr})
			grads := []*Node{b.Result(all, 0), b.Result(all, 1), nil}
			for i := range n.LossExtras() {
				grads = append(grads, b.Result(all, 2+i))
			}
			return grads
		},
		unfused: func(b *Builder, n *Node) []*Node {
			logits := b.Logits(n, b.Apply(MatMul, n.Args[:2]...))
			return []*Node{b.Emit(Node{Op: CrossEntropy, Args: []*Node{logits, n.Args[2]}, Attr: Attr{Index: n.Index}})}
		},
	}
	table[LinearLossGrad] = definition{
		name: "linear_loss_grad", arity: 4, takes: anIndex | aSub, narrow: true, variadic: true,
		infer: func(n *Node) (Type, error) {
			losses, err := linearLosses(n)
			if err != nil {
				return Type{}, err
			}
			return Type{}, need(n.Args[3].Is(losses), "the gradient does not match the losses")
		},
		results: func(n *Node) []Type {
			types := typesOf(n.Args[:2])
			for _, extra := range n.LossExtras() {
				types = append(types, gradientType(extra.Type))
			}
			return types
		},
		gradients: throughUnfused,
		unfused: func(b *Builder, n *Node) []*Node {
			x, w := n.Args[0], n.Args[1]
			product := b.Apply(MatMul, x, w)
			d, ofExtras := b.LogitsGrad(n, product, b.CrossEntropyGrad(b.Logits(n, product), n.Args[2], n.Index, n.Args[3]))
			return append([]*Node{b.Apply(MatMul, d, b.T(w)), b.Apply(MatMul, b.T(x), d)}, ofExtras...)
		},
	}
}

// LossExtras returns the further operands of a linear_loss, or of its gradient.
func (n *Node) LossExtras() []*Node { return n.Args[table[n.Op].arity:] }

// gradientType returns t, or for a value that takes no gradient, the type of the zeros that stand for one.
func gradientType(t Type) Type {
	if !t.DType.IsFloat() {
		t.DType = F32
	}
	return t
}

// Logits returns those of some rows of the linear_loss n, or of its gradient, given their product with the weight.
func (b *Builder) Logits(n, product *Node) *Node {
	return b.Cast(b.changedProduct(n.Sub, product, n.LossExtras()), Wide(product.DType))
}

func (b *Builder) changedProduct(sub *Graph, product *Node, extras []*Node) *Node {
	if sub == nil {
		return product
	}
	operands := []*Node{product}
	for _, extra := range extras {
		operands = append(operands, b.Broadcast(extra, product.Shape))
	}
	return b.Inline(Rewrite(sub, func(r *Rewriter, old *Node) *Node {
		if old.Op == Input {
			return r.Input(old.Index, Type{old.DType, product.Shape})
		}
		return r.Copy(old)
	}), operands)[0]
}

// LogitsGrad takes d, the gradient of [Builder.Logits], back to the product and the extras.
func (b *Builder) LogitsGrad(n, product, d *Node) (ofProduct *Node, ofExtras []*Node) {
	if n.Sub == nil {
		return b.Cast(d, product.DType), nil
	}
	var own Builder // so that differentiation visits these few nodes alone
	operands := append([]*Node{product}, n.LossExtras()...)
	inputs := make([]*Node, len(operands))
	for i, operand := range operands {
		inputs[i] = own.Input(i, operand.Type)
	}
	logits := own.Cast(own.changedProduct(n.Sub, inputs[0], inputs[1:]), d.DType)
	own.Graph.Outputs = own.Gradients([]*Node{logits}, []*Node{own.Input(len(inputs), d.Type)}, inputs)
	for i, grad := range own.Graph.Outputs {
		if grad == nil {
			own.Graph.Outputs[i] = own.Const(gradientType(inputs[i].Type), 0)
		}
	}
	grads := b.Inline(&own.Graph, append(operands, d))
	return grads[0], grads[1:]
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
	for _, extra := range n.LossExtras() {
		if n.Sub == nil || extra.Rank() != 2 || extra.Shape[0] != 1 || extra.Shape[1] != 1 && extra.Shape[1] != product.Shape[1] {
			return Type{}, need(false, "a further operand is not one row for a sub-graph")
		}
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
