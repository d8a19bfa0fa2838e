package ptx

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// The plain kernel multiplies in f32 with FMA, and takes factors with any strides.
//
// A slice of K of both factors lies in shared memory, as a line of indices for each k, while the next is on
// its way into registers. Half a warp has 8 rows of the tile, and each of its threads 4 columns of each strip.

const (
	sliceDepth = 16
	threadRows = warpRows / 2

	// linePadding keeps vectors aligned, and spreads the k of one index over the banks.
	linePadding = 4

	// plainEpilogueRegisters is what the sums and the loops leave of a thread's 255.
	plainEpilogueRegisters = 144
)

// sliceBytes returns the size of one of the plain kernel's slices of both factors.
func (v gemmVariant) sliceBytes() int {
	return 4 * sliceDepth * (tileRows + v.columns + 2*linePadding)
}

// plainGEMM launches c, whose factors are loads, as a part of the original call.
func (b *binder) plainGEMM(c, original kernel.Call) {
	const maxBlocks = 1 << 20
	p := productOf(c.Kernel)
	e, fits := planEpilogue(c, plainEpilogueRegisters)
	v := gemmVariant{stripColumns, e}
	if fits {
		v.columns = b.tileWidth(c, 2*stripColumns)
	}
	var table Table
	table.putCall(c)
	b.launch(Code{
		Symbol:      symbol(p.Kind.String()+"_fma", c.Kernel, v),
		Threads:     tileThreads,
		SharedBytes: tileWarps*stripBytes + 2*v.sliceBytes(),
		body:        func(t *thread) { t.plainGEMM(p, v) },
	}, min(mostTiles(c, v.columns), maxBlocks), table, original)
}

func (t *thread) plainGEMM(p product, v gemmVariant) {
	strips := t.SharedMemory()
	warp, half, place := t.index().Shr(t.i32(5)), t.index().Shr(t.i32(4)), t.index().And(t.i32(halfWarp-1))
	// Slices take turns in two places, so one barrier for each is enough.
	turn := t.Var(t.i32(0))
	t.forTiles(p, v.columns, codegen.I64, func(at tile) {
		dims, body := t.args().call(p.Kernel)
		body = at.within(body)
		a := t.newSlice(p, p.Factors[0], body, tileRows, at.row, at.rowEnd)
		b := t.newSlice(p, p.Factors[1], body, v.columns, at.column, dims[p.N])
		sums := t.Vars(v.columns/stripColumns*threadRows, t.Const(codegen.F32.Vector(stripLanes), 0))

		a.fetch(at.depth, at.depthEnd)
		b.fetch(at.depth, at.depthEnd)
		t.For(at.depth, at.depthEnd, sliceDepth, func(depth codegen.Value) {
			linesOfA := strips.Plus(tileWarps*stripBytes).Add(turn.Get()).In(codegen.Shared, codegen.F32)
			linesOfB := linesOfA.Skip(sliceDepth * a.line)
			a.share(linesOfA)
			b.share(linesOfB)
			t.sync()
			a.fetch(depth.Plus(sliceDepth), at.depthEnd)
			b.fetch(depth.Plus(sliceDepth), at.depthEnd)
			t.If(at.row.Add(warp.Times(warpRows).Convert(codegen.I64)).Lt(at.rowEnd), func() {
				t.multiplySlices(sums, linesOfA.At(half.Times(threadRows)), linesOfB.At(place.Times(stripLanes)), a.line, b.line)
			})
			turn.Set(turn.Get().Xor(t.i32(v.sliceBytes())))
		})

		t.finish(p, v.epilogue, at, v.columns, warp, strips, func(i int, to strip) {
			for r, sum := range sums[i*threadRows:][:threadRows] {
				to.at(half.And(t.i32(1)).Times(threadRows).Plus(r), place.Times(stripLanes)).StoreAligned(sum.Get())
			}
		})
	})
}

// multiplySlices adds one slice's products to the sums, given this thread's places in the first lines.
func (t *thread) multiplySlices(sums []*codegen.Var, a, b codegen.Value, lineOfA, lineOfB int) {
	const unrolled = 4
	t.forRange(t.i32(0), t.i32(sliceDepth), unrolled, func(first codegen.Value) {
		a, b := a.At(first.Times(lineOfA)), b.At(first.Times(lineOfB))
		for k := range unrolled {
			rows := a.Skip(k * lineOfA).LoadAligned(threadRows)
			for i := range len(sums) / threadRows {
				columns := b.Skip(k*lineOfB + i*stripColumns).LoadAligned(stripLanes)
				for r, sum := range sums[i*threadRows:][:threadRows] {
					sum.Set(rows.Lane(r).MulAdd(columns, sum.Get()))
				}
			}
		}
	})
}

// slice is one thread's share of a slice of a factor: some evenly spaced indices at one k. Neighbouring threads
// read neighbouring elements.
type slice struct {
	t        *thread
	value    kernel.Value
	dim, k   int
	body     *codegen.Body // at the first index
	elements []*codegen.Var

	index, depth codegen.Value // i32, within the slice
	spacing      int
	indices      codegen.Value // how many there are, from the first to the factor's end
	line         int           // floats
}

func (t *thread) newSlice(p product, x kernel.Factor, body *codegen.Body, width int, begin, end codegen.Value) *slice {
	s := &slice{t: t, value: x.Value, dim: x.Dim, k: p.K, spacing: tileThreads / sliceDepth, line: width + linePadding}
	if p.contiguousDim(x) == p.K {
		s.index, s.depth = t.index().DivMod(t.i32(sliceDepth))
	} else {
		s.depth, s.index = t.index().DivMod(t.i32(s.spacing))
	}
	first := begin.Add(s.index.Convert(codegen.I64))
	s.body, s.indices = body.Move(x.Dim, first), end.Sub(first).Min(t.Int(width)).Convert(codegen.I32)
	s.elements = t.Vars(width/s.spacing, t.Const(codegen.ElemOf(p.operand(x).DType).Scalar(), 0))
	return s
}

// fetch loads the slice that starts at depth. Elements outside the factor or the group are zeros.
func (s *slice) fetch(depth, end codegen.Value) {
	depth = depth.Add(s.depth.Convert(codegen.I64))
	body, indices := s.body.At(s.k, depth), depth.Lt(end).Select(s.indices, s.t.i32(0))
	for i, x := range s.elements {
		x.Set(x.Get().Const(0))
		s.t.If(s.t.i32(i*s.spacing).Lt(indices), func() { x.Set(body.At(s.dim, s.t.Int(i*s.spacing)).Value(s.value)) })
	}
}

// share writes what was fetched to shared memory.
func (s *slice) share(lines codegen.Value) {
	own := lines.At(s.depth.Times(s.line).Add(s.index))
	for i, x := range s.elements {
		own.Skip(i * s.spacing).Store(codegen.Apply(graph.Cast, codegen.F32, x.Get()))
	}
}
