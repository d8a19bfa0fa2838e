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
			infer: inferConvolution, gradient: convolutionGradient, expand: convolutionAsProducts, batch: batchConvolution,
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
