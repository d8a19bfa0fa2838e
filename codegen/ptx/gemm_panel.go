package ptx

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

const (
	// lineBytes is the span of the swizzle, and the depth of a step.
	lineBytes = 128
	// The swizzle swaps a line's chunks, by the exclusive or of their number with the line's among eight.
	chunkBytes, swizzleLines = 16, 8
)

// panel is one step of K of a factor, as it lies in a stage: swizzled lines of contiguous elements.
//
// If K is contiguous there is a line for each index, and one box holds them all. A transposed panel has
// a box for each 64 indices, with a line for each k. Either way, 64 indices take 64 lines.
type panel struct {
	operand      int
	dtype        graph.DType
	indices      int
	transposed   bool
	inner, outer int   // the dimensions along lines and across them
	batchDims    []int // those that it moves along
}

func (p product) panels(columns int) (panels [2]panel) {
	for i, x := range p.Factors {
		o := p.operand(x)
		panels[i] = panel{
			operand: p.Body[x.Value].Operand, dtype: o.DType, indices: [2]int{tileRows, columns}[i],
			inner: p.K, outer: x.Dim, batchDims: o.Moves().Before(p.M),
		}
		if o.Steps[p.K] != kernel.Unit {
			panels[i].transposed, panels[i].inner, panels[i].outer = true, x.Dim, p.K
		}
	}
	return panels
}

func (x panel) bytes() int        { return x.indices * lineBytes }
func (x panel) lineElements() int { return lineBytes / x.dtype.Size() }

// boxLines returns the lines of one box.
func (x panel) boxLines() int {
	if x.transposed {
		return x.lineElements()
	}
	return x.indices
}

// tensorMap describes the factor in c. TMA gives zeros past its edges.
func (x panel) tensorMap(c kernel.Call) tma.Map {
	m := tma.Map{ElementBytes: x.dtype.Size(), Swizzle: lineBytes}
	m.Dims, m.Box = []int{c.Dims[x.inner]}, []int{x.lineElements()}
	add := func(dim, box int) {
		m.Dims, m.Box = append(m.Dims, c.Dims[dim]), append(m.Box, box)
		m.Strides = append(m.Strides, c.Args[x.operand].Strides[dim]*m.ElementBytes)
	}
	add(x.outer, x.boxLines())
	for i := range x.batchDims {
		add(x.batchDims[len(x.batchDims)-1-i], 1)
	}
	return m
}

// load starts to copy the panel that begins at an index and a depth of one matrix.
func (x panel) load(m tensorMap, to codegen.Value, done mbarrier, batch []codegen.Value, index, depth codegen.Value) {
	for first := 0; first < x.indices; first += x.boxLines() {
		at := []codegen.Value{depth, index}
		if x.transposed {
			at = []codegen.Value{index.Plus(first), depth}
		}
		for i := range x.batchDims {
			at = append(at, batch[x.batchDims[len(x.batchDims)-1-i]])
		}
		m.load(to.Plus(first*lineBytes), done, at...)
	}
}

// matrix returns the panel at an address as wgmma's operand. The stride offset leads from eight lines to the
// next eight, and the leading offset from box to box.
func (x panel) matrix(address codegen.Value) matrix {
	leading := 0
	if x.transposed {
		leading = x.boxLines() * lineBytes
	}
	return matrix{describe(address, leading, swizzleLines*lineBytes, lineBytes), x.transposed}
}

// mmaStride returns the bytes from one instruction's part of the step to the next one's.
func (x panel) mmaStride() int {
	if x.transposed {
		return mmaDepthBytes / x.dtype.Size() * lineBytes
	}
	return mmaDepthBytes
}

// clip zeroes the panel at an address but for the depths [begin, end) of its step. It is one worker's share,
// among tileThreads that take a chunk each in turn.
func (x panel) clip(t *thread, address, worker, begin, end codegen.Value) {
	const words = chunkBytes / 4
	t.forRange(worker.Times(chunkBytes), t.i32(x.bytes()), tileThreads*chunkBytes, func(offset codegen.Value) {
		chunk := address.Add(offset).In(codegen.Shared, codegen.I32)
		if x.transposed {
			k := offset.Div(t.i32(lineBytes)).And(t.i32(x.boxLines() - 1))
			t.If(k.Lt(begin).Or(k.Ge(end)), func() { chunk.StoreAligned(t.Const(codegen.I32.Vector(words), 0)) })
			return
		}
		// All of a worker's chunks have the same place in their lines, and in the swizzle.
		first := worker.Xor(worker.Div(t.i32(lineBytes / chunkBytes))).And(t.i32(swizzleLines - 1)).Times(chunkBytes)
		starts := t.LaneNumbers(codegen.I32, words).Times(4).Add(first)
		bitAt := func(k codegen.Value) codegen.Value {
			bytes := k.Times(x.dtype.Size()).Sub(starts).Clamp(t.i32(0), t.i32(4))
			return t.Int(1).Shl(bytes.Times(8).Convert(codegen.I64))
		}
		kept := bitAt(end).Sub(bitAt(begin)).Convert(codegen.I32)
		chunk.StoreAligned(chunk.LoadAligned(words).And(kept))
	})
}
