package graph

import "slices"

// This file spells a convolution as matrix products, for the targets and the types that have no kernel of its own.
//
// The padded images lie side by side as [G, C·taps, first axis, N, other axes], unfolded by the taps of the other axes.
// What a tap of the first axis sees is then the same matrix from a later column on, so that axis needs no unfolding:
//
//	y = Σ over those taps of  w[tap] · windows[tap]          w[tap] = y · windows[tap]ᵀ
//
// A 3 × 3 window takes three times the images' memory, and each product covers the whole batch.

func convolutionAsProducts(b *Builder, n *Node) *Node {
	factors, made := n.ConvFactors()
	y, x, w := factors[ConvY], factors[ConvX], factors[ConvW]
	if y.Len() == 0 || x.Len() == 0 {
		return b.Const(n.Type, 0)
	}
	if made == ConvX {
		return b.transposedAsProducts(n)
	}
	sweeps, shifts := n.Sweeps(), 1
	if sweeps[0].Stride == 1 {
		shifts = sweeps[0].Taps
	}
	byShift := []int{w.Shape[0], w.Shape[1], w.Shape[2], shifts, w.Shape[3] / shifts}
	parts := b.windows(x, sweeps, y.Shape[3:], shifts)
	if made == ConvW {
		rows := b.sideBySide(y)
		for i, seen := range parts {
			parts[i] = b.Reshape(b.Cast(b.product(rows, b.T(seen)), n.DType), Resized(byShift, 3, 1)...)
		}
		return b.Reshape(b.Concat(3, parts...), n.Shape...)
	}
	var sum *Node
	for i, seen := range parts {
		filters := b.Reshape(b.Narrow(b.Reshape(w, byShift...), 3, i, 1), w.Shape[0], w.Shape[1], seen.Shape[1])
		if term := b.product(filters, seen); i == 0 {
			sum = term
		} else {
			sum = b.Add(sum, term)
		}
	}
	return b.byImage(b.Cast(sum, n.DType), n.Shape)
}

// transposedAsProducts is convolutionAsProducts for x.
func (b *Builder) transposedAsProducts(n *Node) *Node {
	y, w, sweeps := n.Args[0], n.Args[1], n.Sweeps()
	if slices.ContainsFunc(sweeps, func(s Sweep) bool { return s.Span() > s.Stride }) {
		return b.byPhases(n)
	}

	// No two windows meet, so each element of theirs is put back where it came from, which is what their gradient does.
	var back Builder
	image := back.Input(1, Type{F32, n.Shape})
	if n.DType == F64 || n.DType.IsInt() {
		image.DType = F64
	}
	seen := back.windows(image, sweeps, y.Shape[3:], 1)[0]
	back.Graph.Outputs = back.Gradients([]*Node{seen}, []*Node{back.Input(0, seen.Type)}, []*Node{image})
	filters := b.T(b.Reshape(w, w.Shape[0], w.Shape[1], seen.Shape[1]))
	return b.Cast(b.Inline(&back.Graph, []*Node{b.Cast(b.product(filters, b.sideBySide(y)), image.DType)})[0], n.DType)
}

// phase is the elements of a transposed convolution that have one remainder by each stride. Only some taps lead to them, and those make
// an ordinary convolution when they are turned round.
type phase struct {
	x, y, w Layout // w has an axis for each sweep
	sweeps  []Sweep
}

// byPhases interleaves the phases of the transposed convolution n.
func (b *Builder) byPhases(n *Node) *Node {
	y, w, shape := n.Args[0], n.Args[1], slices.Clone(n.Args[1].Shape[:3])
	for _, s := range n.Sweeps() {
		shape = append(shape, s.Taps)
	}
	phases := []phase{{x: RowMajor(n.Shape), y: RowMajor(y.Shape), w: RowMajor(shape).Transpose(1, 2)}}
	for d, s := range n.Sweeps() {
		var finer []phase
		for _, p := range phases {
			for remainder := range min(s.Stride, n.Shape[3+d]) {
				if p, ok := p.along(3+d, s, remainder); ok {
					finer = append(finer, p)
				}
			}
		}
		phases = finer
	}
	x := b.Const(n.Type, 0)
	for _, p := range phases {
		filters := b.Reshape(b.View(w, p.w), slices.Concat(p.w.Shape[:3], []int{Len(p.w.Shape[3:])})...)
		part := b.Expand(&Node{Op: Conv, Type: Type{n.DType, p.x.Shape}, Args: []*Node{b.View(y, p.y), filters}, Attr: Window(p.sweeps...)})
		if part.Len() == n.Len() {
			return part
		}
		x = b.Update(x, part, p.x)
	}
	return x
}

// along returns the part of p with a remainder along an axis, and whether any term leads to it.
func (p phase) along(axis int, s Sweep, remainder int) (phase, bool) {
	var taps []int
	for tap := s.Taps - 1; tap >= 0; tap-- {
		if (remainder-s.At(0, tap))%s.Stride == 0 {
			taps = append(taps, tap)
		}
	}
	if len(taps) == 0 {
		return p, false
	}
	own, apart, first := Sweep{Taps: len(taps), Stride: 1, Dilation: 1}, 1, (remainder-s.At(0, taps[0]))/s.Stride
	if first >= p.y.Shape[axis] {
		return p, false
	}
	if len(taps) > 1 {
		apart = taps[0] - taps[1]
		own.Dilation = apart * s.Dilation / s.Stride
	}
	own.Padding, first = max(0, -first), max(0, first)
	return phase{
		x:      p.x.Every(axis, remainder, (p.x.Shape[axis]-remainder+s.Stride-1)/s.Stride, s.Stride),
		y:      p.y.Narrow(axis, first, p.y.Shape[axis]-first),
		w:      p.w.Every(axis, taps[len(taps)-1], len(taps), apart).Flip(Axis(axis)),
		sweeps: append(slices.Clone(p.sweeps), own),
	}, true
}

// windows returns what the taps see of x, as a matrix [G, C·taps/shifts, positions] for each shift along the first axis.
func (b *Builder) windows(x *Node, sweeps []Sweep, steps []int, shifts int) (seen []*Node) {
	// Each plane has all the images, as one more axis that a window of one tap sweeps.
	single, first, images := Sweep{Taps: 1, Stride: 1, Dilation: 1}, sweeps[0], x.Shape[0]
	sweeps, steps = slices.Insert(slices.Clone(sweeps), 1, single), slices.Insert(slices.Clone(steps), 1, images)
	planes := b.Reshape(b.sideBySide(x), slices.Concat([]int{x.Shape[1] * x.Shape[2], x.Shape[3], images}, x.Shape[4:])...)
	shape := slices.Clone(planes.Shape)
	for d, s := range sweeps {
		shape[1+d] = s.Padding + max(shape[1+d], s.At(steps[d]-1, s.Taps-1)+1)
	}
	if inner := RowMajor(shape); !slices.Equal(shape, planes.Shape) {
		for d, s := range sweeps {
			inner = inner.Narrow(1+d, s.Padding, planes.Shape[1+d])
		}
		planes = b.Update(b.Const(Type{x.DType, shape}, 0), planes, inner)
	}

	line, positions := Len(steps[1:]), Len(steps)
	if shifts > 1 {
		sweeps[0], steps[0] = single, steps[0]+first.Span()-1
	}
	all := Unfold(b, planes, sweeps, steps)
	all = b.Reshape(all, x.Shape[1], x.Shape[2]*all.Shape[1], all.Shape[2])
	for shift := range shifts {
		seen = append(seen, b.Narrow(all, 2, shift*first.Dilation*line, positions))
	}
	return seen
}

// sideBySide turns [N, G, C, first axis, other axes...] into [G, C, positions].
func (b *Builder) sideBySide(x *Node) *Node {
	s := x.Shape
	return b.Reshape(b.Permute(b.Reshape(x, s[0], s[1]*s[2]*s[3], Len(s[4:])), 1, 0, 2), s[1], s[2], s[0]*Len(s[3:]))
}

// byImage is the inverse of sideBySide.
func (b *Builder) byImage(x *Node, s []int) *Node {
	return b.Reshape(b.Permute(b.Reshape(x, s[1]*s[2]*s[3], s[0], Len(s[4:])), 1, 0, 2), s...)
}

// product is matmul with its sums unrounded, for integers too. A few rows, as a depthwise convolution has, would leave a
// tile nearly empty.
func (b *Builder) product(x, y *Node) *Node {
	const fewRows = 4
	if !x.DType.IsFloat() || x.Shape[1] <= fewRows && x.Shape[0] > 1 {
		return b.SumOfProducts(b.Cast(x, Wide(x.DType)), b.Cast(y, Wide(y.DType)))
	}
	n := Node{Op: MatMul, Args: []*Node{x, y}}
	if IsHalf(x.DType) {
		n.Flags = Unrounded
	}
	return b.Emit(n)
}
