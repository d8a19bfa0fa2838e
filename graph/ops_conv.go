package graph

import "slices"

// This file defines convolution. Its three operations are the derivatives of one sum,
//
//	Σ y[n, g, o, step] · w[g, o, c, tap] · x[n, g, c, what the tap sees at the step]
//
// by each of its factors, given the other two. So the gradients of each are the other two operations.
// The factors are
//
//	y [N, G, O, steps...];  w [G, O, C, taps];  x [N, G, C, sizes...]
//
// with the taps in row-major order, and x is zero outside its sizes. A node is given its shape and its [Window].

// The factors of a convolution's sum. An operation's operands are those that it does not make, in this order.
const (
	ConvY = iota
	ConvX
	ConvW
)

// convolutions holds the operation that makes each factor.
var convolutions = [...]Op{ConvY: Conv, ConvX: ConvTransposed, ConvW: ConvFilters}

func init() {
	for made, name := range [...]string{ConvY: "conv", ConvX: "conv_transposed", ConvW: "conv_filters"} {
		table[convolutions[made]] = definition{
			name: name, arity: 2, class: convolving, takes: aLayout, narrow: true,
			infer: inferConvolution, gradient: convolutionGradient, expand: unfoldConvolution, batch: batchConvolution,
		}
	}
}

// ConvFactors returns y, x and w, one of which is the convolution n itself, and which one that is.
func (n *Node) ConvFactors() (factors [3]*Node, made int) {
	made = slices.Index(convolutions[:], n.Op)
	return [3]*Node(slices.Insert(slices.Clone(n.Args), made, n)), made
}

func inferConvolution(n *Node) (Type, error) {
	factors, _ := n.ConvFactors()
	y, x, w := factors[ConvY].Shape, factors[ConvX].Shape, factors[ConvW].Shape
	dtype, sweeps, taps := n.Args[0].DType, n.Sweeps(), 1
	fits := len(sweeps) > 0 && len(sweeps) <= MaxSweeps && len(n.Strides) == len(sweeps)*sweepWords && n.Offset == 0
	for _, s := range sweeps {
		fits, taps = fits && min(s.Taps, s.Stride, s.Dilation) > 0 && s.Padding >= 0, taps*s.Taps
	}
	fits = fits && numbers(dtype) && n.Args[1].DType == dtype && len(x) == 3+len(sweeps) && len(y) == len(x) &&
		slices.Equal(x[:2], y[:2]) && slices.Equal(w, []int{x[1], y[2], x[2], taps})
	return Type{dtype, n.Shape}, need(fits, "the operands, the shape and the window do not fit together")
}

func convolutionGradient(b *Builder, n, g *Node) (grads []*Node) {
	factors, made := n.ConvFactors()
	factors[made] = g
	for i, factor := range factors {
		if i != made {
			others := slices.Delete(slices.Clone(factors[:]), i, i+1)
			grads = append(grads, b.Emit(Node{Op: convolutions[i], Type: factor.Type, Args: others, Attr: n.Attr}))
		}
	}
	return grads
}

// batchConvolution makes the samples further images if they share their filters, and otherwise further groups.
func batchConvolution(b batcher, n *Node) *Node {
	convolve := func(d int, args ...*Node) *Node {
		return b.Emit(Node{Op: n.Op, Type: Type{Shape: Resized(n.Shape, d, b.size*n.Shape[d])}, Args: args, Attr: n.Attr})
	}
	asGroups := func(i int) *Node { return b.merged(b.swapped(b.arg(i)), 1) }
	switch {
	case n.Op == ConvFilters:
		return convolve(0, asGroups(0), asGroups(1))
	case !b.mapped[1]:
		return convolve(0, b.folded(0), b.args[1])
	}
	return b.swapped(b.Reshape(convolve(1, asGroups(0), b.folded(1)), slices.Insert(slices.Clone(n.Shape), 1, b.size)...))
}

// unfoldConvolution spells a convolution as a product with all the windows of x, side by side. Those take
// as many times its memory as there are taps.
func unfoldConvolution(b *Builder, n *Node) *Node {
	factors, made := n.ConvFactors()
	y, x, w := factors[ConvY], factors[ConvX], factors[ConvW]
	if y.Len() == 0 || x.Len() == 0 {
		return b.Const(n.Type, 0)
	}
	images, groups, outputs, steps := y.Shape[0], y.Shape[1], y.Shape[2], y.Shape[3:]
	filters := func() *Node {
		each := b.Reshape(w, groups, outputs, w.Len()/groups/outputs)
		return b.Broadcast(each, slices.Concat([]int{images}, each.Shape))
	}
	if made == ConvY {
		return b.Reshape(b.product(filters(), b.columns(x, n.Sweeps(), steps)), n.Shape...)
	}
	y = b.Reshape(y, images, groups, outputs, Len(steps))
	if made == ConvW {
		return b.Reshape(b.Reduce(Sum, b.product(y, b.T(b.columns(x, n.Sweeps(), steps))), Axis(0)), n.Shape...)
	}

	// Each element of the columns is added back where it came from, which is what their gradient does.
	var back Builder
	image := back.Input(1, Type{F32, n.Shape})
	if n.DType == F64 || n.DType.IsInt() {
		image.DType = F64
	}
	columns := back.columns(image, n.Sweeps(), steps)
	back.Graph.Outputs = back.Gradients([]*Node{columns}, []*Node{back.Input(0, columns.Type)}, []*Node{image})
	return b.Cast(b.Inline(&back.Graph, []*Node{b.Cast(b.product(b.T(filters()), y), image.DType)})[0], n.DType)
}

// columns returns the windows of x [N, G, C, sizes...] as [N, G, C·taps, steps].
func (b *Builder) columns(x *Node, sweeps []Sweep, steps []int) *Node {
	planes := b.Reshape(x, slices.Concat([]int{Len(x.Shape[:3])}, x.Shape[3:])...)
	before, after := make([]int, planes.Rank()), make([]int, planes.Rank())
	for d, s := range sweeps {
		before[1+d], after[1+d] = s.Padding, max(0, s.At(steps[d]-1, s.Taps-1)+1-planes.Shape[1+d])
	}
	for d := range planes.Shape {
		zeros := func(width int) []*Node {
			if width == 0 {
				return nil
			}
			return []*Node{b.Const(Type{x.DType, Resized(planes.Shape, d, width)}, 0)}
		}
		planes = b.Concat(d, slices.Concat(zeros(before[d]), []*Node{planes}, zeros(after[d]))...)
	}
	seen := Unfold(b, planes, sweeps, steps)
	return b.Reshape(seen, x.Shape[0], x.Shape[1], x.Shape[2]*seen.Shape[1], seen.Shape[2])
}

// product is matmul, for integers too.
func (b *Builder) product(x, y *Node) *Node {
	if x.DType.IsFloat() {
		return b.Apply(MatMul, x, y)
	}
	return b.SumOfProducts(x, y)
}

// SumOfProducts spells matmul as a sum, which a loop kernel computes with no product stored.
func (b *Builder) SumOfProducts(x, y *Node) *Node {
	rank := x.Rank()
	batch, m, k, n := Len(x.Shape[:rank-2]), x.Shape[rank-2], x.Shape[rank-1], y.Shape[rank-1]
	terms := []int{batch, m, k, n}
	left := b.Broadcast(b.Reshape(x, batch, m, k, 1), terms)
	right := b.Broadcast(b.Reshape(y, batch, 1, k, n), terms)
	return b.Reshape(b.Reduce(Sum, b.Mul(left, right), Axis(2)), Resized(x.Shape, rank-1, n)...)
}
