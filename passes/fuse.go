package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

const (
	// reach is how many launches back a loop looks for a partner. Fusing computes a value early, and
	// so keeps its memory for longer.
	reach = 8
	// A kernel with more streams than these outruns the prefetchers and the registers.
	maxOperands       = 24
	maxScalarOperands = 1024
	// LLVM's time grows with the square of a kernel's instructions.
	maxInstructions = 2048
	// A row longer than longRow is worth sharing among threads, if there are fewer than fewRows.
	// A kernel that makes a second pass over its rows cannot do that.
	longRow, fewRows = 1 << 15, 16
)

// fuse moves each loop into an earlier group that makes or reads the same elements: another loop, a
// reduction over its rows, or a product, whose epilogue it becomes.
//
//	loop over [n d], reduced:  s <- sum(x·x)          loop over [n d], reduced:
//	loop over [n]:             r <- rsqrt(s)     →      r <- rsqrt(sum(x·x))
//	loop over [n d]:           y <- x·r                 y <- x·r
func fuse(s *schedule) {
	f := fusion{schedule: s, clock: newClock(s), readers: make([]int, len(s.buffers)), scalars: -1}
	s.accesses(func(_ int, _ *group, o *operand) {
		if !o.written {
			f.readers[o.buffer]++
		}
	})
	pending := s.launches
	s.launches = nil
	for _, launch := range pending {
		n := launch[0]
		at := f.join(n)
		if at < 0 {
			at = len(s.launches)
			s.add(n)
			if n.isScalar() && n.role == compute {
				f.scalars = at
			}
		}
		f.clock.place(n, at)
	}
}

type fusion struct {
	*schedule
	clock   *clock
	readers []int // by buffer
	scalars int   // the last launch that computes single numbers
}

// join moves n into an earlier launch and returns its position, or else -1.
func (f *fusion) join(n *group) int {
	if n.Kind != kernel.Loop || n.role != compute {
		return -1
	}
	last, near := f.clock.last(n), len(f.launches)-reach
	if last >= 0 && last < near {
		// Any distance will do if no memory is held for longer.
		if g := f.launches[last][0]; (f.commits(n) || f.consumes(n, g)) && (f.merge(g, n) || f.mergeOuter(g, n)) {
			return last
		}
	}
	for at := max(last, near, 0); at < len(f.launches); at++ {
		if g := f.launches[at][0]; f.merge(g, n) || f.mergeOuter(g, n) {
			return at
		}
	}
	if n.isScalar() && f.scalars >= max(last, 0) && f.merge(f.launches[f.scalars][0], n) {
		return f.scalars
	}
	return -1
}

// consumes reports whether n is the only reader of something that g writes, so that fusing the two
// frees as much memory as it takes.
func (f *fusion) consumes(n, g *group) bool {
	return slices.ContainsFunc(n.operands, func(o operand) bool { return !o.written && g.writes(o.buffer) && f.readers[o.buffer] == 1 })
}

func (g *group) writes(id kernel.BufferID) bool {
	return slices.ContainsFunc(g.operands, func(o operand) bool { return o.written && o.buffer == id })
}

// merge moves the loop n into g, if that is sound and saves something.
func (f *fusion) merge(g, n *group) bool {
	if !f.compatible(g, n) {
		return false
	}
	space, reduced, ok := commonSpace(g, n)
	if !ok {
		return false
	}
	ours, theirs := g.operands, carry(n, g, space, reduced)
	if !g.isProduct() {
		ours = carry(g, g, space, reduced)
	}
	if ours == nil || theirs == nil {
		return false
	}

	var perRow graph.Axes // the dimensions that n does not have
	if graph.Len(n.space) != graph.Len(space) {
		perRow = graph.AllAxes(len(space)) &^ graph.AllAxes(len(space)-reduced)
	}
	chained, shared := false, false
	for _, o := range theirs {
		if o.written || o.buffer == kernel.NoBuffer {
			continue
		}
		same := slices.IndexFunc(ours, o.sameElements)
		switch {
		case same >= 0 && ours[same].written:
			chained = true
		case g.writes(o.buffer):
			return false // it reads elements that another iteration writes
		case same >= 0 && g.Kind == kernel.Loop:
			shared = shared || o.layout.Broadcasts() == perRow
		}
	}
	if !chained && !shared && (!g.isScalar() || !n.isScalar()) {
		return false
	}
	g.space, g.Reduced, g.operands = space, reduced, ours
	g.credit(n.sources...)
	g.absorb(n, theirs, nil)
	return true
}

// compatible holds the rules that do not depend on how the two spaces line up.
func (f *fusion) compatible(g, n *group) bool {
	limit := maxOperands
	if g.isScalar() && n.isScalar() {
		limit = maxScalarOperands
	}
	switch {
	case g.role != compute || g.Kind != kernel.Loop && !g.isProduct():
		return false
	case g.isProduct() && g.Kind != kernel.GroupedGEMM && n.Gathers():
		return false
	case len(g.operands)+len(n.operands) > limit && f.distinct(g, n) > limit:
		return false
	case g.instructions()+n.instructions() > maxInstructions:
		return false
	case n.region != g.region && (n.region < 0 || n.region == 0 && g.region > 0 && !f.consumes(n, g)):
		return false // a recomputed value would be kept from the forward pass after all
	case f.commits(g) || f.commits(n):
		return g.isPointwise() && n.isPointwise() // only these can write in place
	case g.Reduced == 0:
		return true
	case n.isScalar():
		// A total over several tensors stays apart, so that their kernels remain alike for foreach.
		return !slices.ContainsFunc(n.operands, func(o operand) bool {
			return !o.written && o.buffer != kernel.NoBuffer && f.buffers[o.buffer].Place == kernel.Arena && !g.writes(o.buffer)
		})
	}
	secondPass := graph.Len(n.space) == graph.Len(g.space) && n.revisits(g)
	return !secondPass || graph.Len(g.rows()) >= fewRows || graph.Len(g.row()) <= longRow
}

// instructions estimates the length of g's code.
func (g *group) instructions() (count int) {
	lengths := [...]int{graph.Simple: 1, graph.Division: 1, graph.Polynomial: 16, graph.Extended: 48, graph.Iterative: 48}
	for _, in := range g.Body {
		count += lengths[in.Op.Cost()]
	}
	return count
}

// distinct counts the buffers that g and n stream through between them.
func (f *fusion) distinct(g, n *group) int {
	seen := map[kernel.BufferID]bool{}
	for _, o := range slices.Concat(g.operands, n.operands) {
		if g.isScalar() || slices.ContainsFunc(o.layout.Strides, func(stride int) bool { return stride != 0 }) {
			seen[o.buffer] = true
		}
	}
	return len(seen)
}

// commonSpace returns a space over which both g and n can run.
func commonSpace(g, n *group) (space []int, reduced int, ok bool) {
	if g.isProduct() {
		return g.space, 0, n.Reduced == 0 && graph.Len(n.space) == graph.Len(sizesOf(g.space, g.resultDims()))
	}
	row := max(graph.Len(g.row()), graph.Len(n.row()))
	theirs := n.space
	switch {
	case g.Reduced > 0 && n.Reduced > 0 && graph.Len(g.row()) != graph.Len(n.row()):
		return nil, 0, false
	case n.Reduced == 0 && graph.Len(n.space) == graph.Len(g.rows()):
		theirs = slices.Concat(n.space, g.row()) // once per row
	case graph.Len(n.space) != graph.Len(g.space):
		return nil, 0, false
	}
	space, ok = refine(g.space, theirs)
	for ok && graph.Len(space[len(space)-reduced:]) < row {
		reduced++
	}
	return space, reduced, ok
}

// refine returns the coarsest shape that splits the dimensions of both a and b, which have equally
// many elements.
func refine(a, b []int) ([]int, bool) {
	cuts := []int{1}
	for _, shape := range [][]int{a, b} {
		for d := range shape {
			cuts = append(cuts, graph.Len(shape[:d+1]))
		}
	}
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)
	space := make([]int, len(cuts)-1)
	for d := range space {
		if cuts[d+1]%cuts[d] != 0 {
			return nil, false
		}
		space[d] = cuts[d+1] / cuts[d]
	}
	return space, len(space) <= graph.MaxRank
}

// resultDims returns the dimensions of a product's space along which its result moves.
func (g *group) resultDims() []int {
	switch {
	case g.Kind == kernel.Convolution:
		return kernel.ConvDims[g.Made]
	case g.Ragged == kernel.RaggedM:
		return []int{1, 2}
	}
	return leading(len(g.space) - 1)
}

// leading returns the first n dimensions.
func leading(n int) []int { return (^kernel.Dims(0)).Before(n) }

// sizesOf returns the sizes of some dimensions of a space.
func sizesOf(space, dims []int) []int {
	sizes := make([]int, len(dims))
	for i, d := range dims {
		sizes[i] = space[d]
	}
	return sizes
}

// carry returns n's operands over the space that it will share with g, or nil if one is not affine there.
func carry(n, g *group, space []int, reduced int) []operand {
	dims := leading(len(space))
	if g.isProduct() {
		dims = g.resultDims()
	} else if graph.Len(n.space) != graph.Len(space) {
		dims = dims[:len(space)-reduced]
	}
	part := sizesOf(space, dims)
	operands := slices.Clone(n.operands)
	for i, o := range operands {
		l, ok := o.layout.Reshape(part)
		if !ok {
			return nil
		}
		operands[i].layout = graph.Layout{Shape: space, Strides: make([]int, len(space)), Offset: l.Offset}
		for at, d := range dims {
			operands[i].layout.Strides[d] = l.Strides[at]
		}
	}
	return operands
}
