package ptx

import (
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
)

// This file spells the way of a factor to Ampere's tensor cores: cp.async brings it to shared memory, ldmatrix
// takes a fragment of that into a warp's registers, and mma.sync multiplies two fragments.

// A fragment is 16 rows of A or columns of B, over 32 bytes of depth. It is four registers, each a quarter
// of 8 indices by a chunk of depth, of which lane l has index l/4 and the word l%4.
const (
	fragmentIndices = 16
	fragmentChunks  = 2
	quarterIndices  = 8
	fragmentSums    = 8 // in each lane, of the product of two
)

// side is the factor that a fragment is of, which fixes the order of its quarters.
type side int

const (
	sideA side = iota // the later indices come before the later depth
	sideB             // the later depth comes first, since an instruction takes only 8 columns
)

// multiplyFragments adds a·b to the first fragmentSums sums, which lie as wgmma's do. F32 stands for tf32.
func multiplyFragments(dtype graph.DType, sums []*codegen.Var, a, b []codegen.Value) {
	text := fmt.Sprintf("mma.sync.aligned.m16n8k%d.row.col.f32.%s.%[2]s.f32 %s, %s, %s, %[3]s;",
		fragmentChunks*chunkBytes/dtype.Size(), mmaType(dtype), registers(0, 4), registers(4, 4), registers(8, 2))
	for i := range 2 {
		own := sums[4*i:][:4]
		assign(own, a[0].Func().Asm(codegen.Asm{Text: text, Updates: valuesOf(own), Args: slices.Concat(a, b[2*i:][:2])}))
	}
}

// slab is a part of a factor in shared memory, as lines of contiguous elements: one for each index or, if it is
// transposed, one for each k. Only halves can be transposed.
type slab struct {
	address      codegen.Value
	lines, pitch int // the pitch is the bytes of a line, a power of two
	transposed   bool
}

// chunk returns the address of one, which is later by a number of lines that is a multiple of eight. Chunks
// change places within their line, so that those which ldmatrix takes from eight lines are in different banks.
func (s slab) chunk(line, chunk codegen.Value, later int) codegen.Value {
	const banksBytes = 128
	turn := line.Div(line.Const(float64(max(banksBytes/s.pitch, 1)))).And(line.Const(float64(min(s.pitch, banksBytes)/chunkBytes - 1)))
	return s.address.Add(line.Times(s.pitch).Add(chunk.Xor(turn).Times(chunkBytes))).Plus(later * s.pitch)
}

// fragment loads the one that is so many fragments past an index, and so many deep.
func (t *thread) fragment(s slab, of side, first codegen.Value, past, deep int) []codegen.Value {
	// Each eight lanes give the lines of one quarter.
	bit := func(n int) codegen.Value { return t.index().Shr(t.i32(n)).And(t.i32(1)) }
	line, laterIndices, laterDepth := t.index().And(t.i32(quarterIndices-1)), bit(3), bit(4)
	if of == sideB {
		laterIndices, laterDepth = laterDepth, laterIndices
	}
	index := first.Add(laterIndices.Times(quarterIndices))
	form, address := "", s.chunk(index.Add(line), laterDepth.Plus(deep*fragmentChunks), past*fragmentIndices)
	if s.transposed {
		chunk := index.Div(t.i32(quarterIndices)).Plus(past * fragmentChunks)
		form, address = ".trans", s.chunk(laterDepth.Times(quarterIndices).Add(line), chunk, deep*fragmentIndices)
	}
	return t.Asm(codegen.Asm{
		Text:    fmt.Sprintf("ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 %s, [$4];", form, registers(0, 4)),
		Results: slices.Repeat([]codegen.Elem{codegen.I32}, 4), Args: []codegen.Value{address},
	})
}

// window is what a slab is filled from. All outside it is zeros, and is not read.
type window struct {
	start, pitch codegen.Value // the address of line 0 and the bytes from line to line, as i64 multiples of a chunk
	begin, end   codegen.Value // its lines, as i32; begin may be left out
	bytes        codegen.Value // of each line
}

// share returns the first line and the chunk that a thread copies, and the lines from one of its chunks to the next.
func (t *thread) share(s slab) (line, chunk codegen.Value, spacing int) {
	line, chunk = t.index().DivMod(t.i32(s.pitch / chunkBytes))
	return line, chunk, tileThreads * chunkBytes / s.pitch
}

// fill starts this thread's share of the copies that fill a slab, among a block of tileThreads.
func (t *thread) fill(to slab, from window) {
	line, chunk, spacing := t.share(to)
	offset := chunk.Times(chunkBytes)
	source := from.start.Add(line.Convert(codegen.I64).Mul(from.pitch).Add(offset.Convert(codegen.I64)))
	bytes := from.bytes.Sub(offset).Clamp(t.i32(0), t.i32(chunkBytes))
	for later := 0; later < to.lines; later += spacing {
		inside := line.Plus(later).Lt(from.end)
		if later == 0 && from.begin.Valid() {
			inside = inside.And(line.Ge(from.begin))
		}
		start := func() {
			do(t.Func, "cp.async.cg.shared.global.L2::128B [$0], [$1], 16, $2;", to.chunk(line, chunk, later), source, inside.Select(bytes, t.i32(0)))
		}
		if spacing > to.lines {
			t.If(line.Lt(t.i32(to.lines)), start)
		} else {
			start()
		}
		source = source.Add(from.pitch.Times(spacing))
	}
}

// commitCopies ends a group of this thread's copies.
func (t *thread) commitCopies() { do(t.Func, "cp.async.commit_group;") }

// awaitCopies waits until at most pending of its groups are under way. Other threads see the rest after a barrier.
func (t *thread) awaitCopies(pending int) {
	do(t.Func, fmt.Sprintf("cp.async.wait_group %d;", pending))
}
