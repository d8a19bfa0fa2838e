package ptx

import (
	"math/bits"
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// A grid of loops works through pieces: boxes cut from its calls, each with as many blocks as its size
// needs. All that would else be a special case in the code is a piece to itself: a tensor of a foreach, the
// end of a row that fills no vector, each part of a space too large for 32-bit indices. The table is
//
//	the number of pieces
//	for each piece, its first block, and in the upper half the word at which its record starts
//	the records

// piece is the record of one, and its blocks.
type piece struct {
	blocks int
	put    func(*Table)
}

// launchPieces appends the grid that does the pieces.
func (b *binder) launchPieces(code Code, pieces []piece, calls []kernel.Call) {
	table, blocks := Table{Words: make([]int64, 1+len(pieces))}, 0
	table.Words[0] = int64(len(pieces))
	for i, p := range pieces {
		table.Words[1+i] = int64(blocks | len(table.Words)<<32)
		p.put(&table)
		blocks += p.blocks
	}
	b.launch(code, blocks, table, calls...)
}

// piece returns a reader at the record of the block's piece, and the block's number within it.
func (t *thread) piece() (record *reader, block codegen.Value) {
	entry := func(i codegen.Value) codegen.Value {
		return t.table.In(codegen.Global, codegen.I64).At(i.Convert(codegen.I64)).Skip(1).Load()
	}
	low, count := t.Var(t.i32(0)), t.Var(t.args().int32())
	t.While(func() codegen.Value { return count.Get().Gt(t.i32(1)) }, func() {
		half := count.Get().Shr(t.i32(1))
		middle := low.Get().Add(half)
		low.Set(entry(middle).Convert(codegen.I32).Le(t.block()).Select(middle, low.Get()))
		count.Set(count.Get().Sub(half))
	})
	found := entry(low.Get())
	return &reader{start: t.table.Add(found.Shr(t.Int(32)).Times(8))}, t.block().Sub(found.Convert(codegen.I32))
}

// cut returns the parts of c before and from an index along a dimension. Either may be empty.
func cut(c kernel.Call, dim, at int) (before, after kernel.Call) {
	before, after = c, c
	before.Dims, after.Dims, after.Args = slices.Clone(c.Dims), slices.Clone(c.Dims), slices.Clone(c.Args)
	before.Dims[dim], after.Dims[dim] = at, c.Dims[dim]-at
	for i, arg := range c.Args {
		after.Args[i].Offset += at * arg.Strides[dim]
	}
	return before, after
}

// trim cuts c at the last multiple of unit along a dimension.
func trim(c kernel.Call, dim, unit int) (whole, rest kernel.Call) {
	return cut(c, dim, c.Dims[dim]/unit*unit)
}

// mostIndices bounds what is counted in an i32, with room to overshoot. Tests lower it.
var mostIndices = 1 << 30

// numbering is some dimensions of a space, the fastest first, whose patches are counted with one i32.
type numbering []int

// count returns the patches in c.
func (n numbering) count(c kernel.Call, p patch) int {
	count := 1
	for _, d := range n {
		count *= c.Dims[d] / p.lanes(d)
	}
	return count
}

func (n numbering) dims() (set kernel.Dims) {
	for _, d := range n {
		set |= 1 << d
	}
	return set
}

// longest returns the dimension along which c is largest.
func (n numbering) longest(c kernel.Call) int {
	return slices.MaxFunc(n, func(a, b int) int { return c.Dims[a] - c.Dims[b] })
}

// countable cuts c into parts that have at most mostIndices points to number, at powers of two.
func (n numbering) countable(c kernel.Call) []kernel.Call {
	if n.count(c, nil) <= mostIndices {
		return []kernel.Call{c}
	}
	dim := n.longest(c)
	before, after := cut(c, dim, ceilPowerOfTwo(c.Dims[dim])/2)
	return append(n.countable(before), n.countable(after)...)
}

// vectorise calls visit with the part of c that whole and aligned patches cover, and with what is left.
func vectorise(c kernel.Call, p patch, visit func(part kernel.Call, wide bool)) {
	wide := len(p) > 0 && p.aligned(c)
	for i := 0; wide && i < len(p); i++ {
		var rest kernel.Call
		if c, rest = trim(c, p[i].dim, p[i].lanes); !slices.Contains(rest.Dims, 0) {
			visit(rest, false)
		}
	}
	if !slices.Contains(c.Dims, 0) {
		visit(c, wide)
	}
}

// putRadices puts the patches of c along each dimension but the slowest.
func (t *Table) putRadices(n numbering, c kernel.Call, p patch) {
	for _, d := range n[:max(0, len(n)-1)] {
		t.putDivisor(c.Dims[d] / p.lanes(d))
	}
}

// radices is a numbering, with its sizes.
type radices struct {
	numbering
	sizes []divisor
}

func (r *reader) radices(n numbering) radices {
	sizes := make([]divisor, max(0, len(n)-1))
	for i := range sizes {
		sizes[i] = r.divisor()
	}
	return radices{n, sizes}
}

// indices returns the index along each dimension of the patch with the given number, in patches.
func (r radices) indices(number codegen.Value) []codegen.Value {
	indices := make([]codegen.Value, len(r.sizes), len(r.sizes)+1)
	for i, size := range r.sizes {
		number, indices[i] = size.divide(number)
	}
	return append(indices, number)
}

// place returns s moved to the patch at the given indices.
func (n numbering) place(s *site, indices []codegen.Value) *site {
	for i, d := range slices.Backward(n) {
		s = s.at(d, indices[i].Times(s.patch.lanes(d)))
	}
	return s
}

// divisor is a positive i32, with what turns a division by it into a multiplication. The multiplier
// is 2^shift / size rounded up, which fits 32 bits and is too close for any i32 to tell the difference.
type divisor struct{ size, multiplier, shift codegen.Value }

func (t *Table) putDivisor(size int) {
	shift := 31 + ceilLog2(size)
	t.putInts(size|shift<<32, ceilDiv(1<<shift, size))
}

func (r *reader) divisor() divisor {
	both := r.int()
	return divisor{both.Convert(codegen.I32), r.int32(), both.Shr(both.Const(32))}
}

// divide returns the quotient and the remainder of an i32 that is not negative.
func (d divisor) divide(x codegen.Value) (quotient, remainder codegen.Value) {
	quotient = compute(codegen.I64, "mul.wide.u32 $0, $1, $2;", x, d.multiplier).Shr(d.shift).Convert(codegen.I32)
	return quotient, x.Sub(quotient.Mul(d.size))
}

func ceilLog2(n int) int       { return bits.Len(uint(n - 1)) }
func ceilPowerOfTwo(n int) int { return 1 << ceilLog2(n) }
