package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// A long sum with a small result has too few tiles for the machine. Its K is cut into parts, which are multiplied
// as a batch, and a loop then adds up their results and applies the epilogue. The parts follow from the sizes alone,
// so the sums do not depend on the number of multiprocessors.

// partDepth returns the depth of the parts of c's K: all of it, unless c is worth splitting.
func partDepth(c kernel.Call) int {
	const (
		wantedTiles = 128
		leastDepth  = 1024
		step        = lineBytes // elements, which is whole steps for any type
	)
	p := productOf(c.Kernel)
	depth := c.Dims[p.K]
	parts := min(wantedTiles/max(1, mostTiles(c, stripColumns)), depth/leastDepth)
	if parts < 2 || p.grouped() || p.M >= maxBatchDims {
		return depth
	}
	return ceilDiv(depth, parts*step) * step
}

// splitGEMM launches c, whose factors are the loads, in parts of the given depth.
func (b *binder) splitGEMM(c kernel.Call, loads [2]matrixLoad, depth int, multiply func(kernel.Call)) {
	p := productOf(c.Kernel)
	whole, rest := c.Dims[p.K]/depth, c.Dims[p.K]%depth
	result := graph.RowMajor(c.Dims[:p.K])
	size, parts := graph.Len(result.Shape), whole+min(rest, 1)
	at := b.reserve(4 * size * parts)
	partials := kernel.Access{Buffer: at.Buffer, Offset: at.Offset / 4, Strides: append(result.Strides, size)}

	// batch multiplies count parts from the first on.
	batch := func(first, count, own int) {
		dims := slices.Concat([]int{count}, result.Shape, []int{own})
		d := derive(kernel.Call{Dims: dims}, kernel.GEMM, inOrder(len(dims)))
		operand := func(dtype graph.DType, x kernel.Access, byPart, byDepth int) int {
			x.Offset, x.Strides = x.Offset+first*byPart, slices.Concat([]int{byPart}, x.Strides[:p.K], []int{byDepth})
			return d.operand(dtype, x)
		}
		var factors [2]kernel.Value
		for i, x := range loads {
			byDepth := x.Strides[p.K]
			factors[i] = d.instr(kernel.Instr{Op: graph.Input, DType: x.dtype, Operand: operand(x.dtype, x.Access, depth*byDepth, byDepth)})
		}
		d.k.Stores = []kernel.Store{{Value: d.apply(graph.MatMul, graph.F32, factors[:]...), Operand: operand(graph.F32, partials, size, 0)}}
		multiply(d.call())
	}
	if batch(0, whole, depth); rest > 0 {
		batch(whole, 1, rest)
	}

	c.Dims = slices.Concat(result.Shape, []int{parts})
	d := derive(c, kernel.Loop, inOrder(len(c.Dims)))
	d.k.Reduced = 1
	d.copyEpilogue(d.apply(graph.Sum, graph.F32, d.instr(kernel.Instr{Op: graph.Input, DType: graph.F32, Operand: d.operand(graph.F32, partials)})))
	b.bind(d.call())
}
