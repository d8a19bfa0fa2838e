package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
)

// While it multiplies one strip, the microkernel fetches into L2 what the next will need, so that memory
// and arithmetic overlap. The driver lists the addresses, each of which stands for a few lines. They are
// taken in short bursts: one longer than the core's queue of misses would stall like a load.

const (
	prefetchLine  = 64 // bytes
	prefetchChunk = 4 * prefetchLine
	wordSize      = 8
)

// stepsPerBurst returns the steps of K that the microkernel takes between bursts: as much arithmetic
// on every target.
func (g *gemm) stepsPerBurst() int { return 512 / g.Lanes }

// prefetchBurst emits one burst.
func (m microkernel) prefetchBurst() {
	var job tilesJob[value]
	words := job.words()
	loadJob(m.address.Opaque(), words)
	m.If(job.ahead.Lt(job.aheadEnd), func() {
		end := job.ahead.Add(job.burst).Min(job.aheadEnd)
		m.Loop(job.ahead, end, wordSize, func(entry value) {
			chunk := entry.PointerTo(codegen.I64).Load().PointerTo(codegen.I8)
			for line := 0; line < prefetchChunk; line += prefetchLine {
				chunk.Skip(line).Prefetch(codegen.L2)
			}
		})
		m.address.Skip(slices.Index(words, &job.ahead)).Store(end)
	})
}

// wantFactor lists what staging a region of x will read, or the region itself if it is already packed.
func (r *gemmRun) wantFactor(x *stagedFactor, g gemmRegion) {
	switch {
	case x.mode != stageShared:
		r.wantPart(&x.gemmPart, g.batch, g.indices, g.depth)
	case g.indices.size() > 0 && g.depth.size() > 0:
		panelSize := x.panel * f32Size
		r.want(r.shared(x, g).start, r.words(r.steps(g.depth))*panelSize, x.paddedDepth*panelSize, divUp(g.indices.size(), x.panel))
	}
}

// wantPart lists the operands of a part that span a rectangle of it in contiguous runs.
func (r *gemmRun) wantPart(p *gemmPart, batch int, rows, columns interval) {
	if rows.size() <= 0 || columns.size() <= 0 {
		return
	}
	for _, operand := range p.operands {
		size, strides := r.sizes[operand], r.call.Args[operand].Strides
		down, across, runs, length := strides[p.dims[partRows]], strides[p.dims[partColumns]], rows.size(), columns.size()
		if across != 1 {
			down, across, runs, length = across, down, length, runs
		}
		if across == 1 && down != 0 && r.inMemory(operand) {
			r.want(r.address(operand, p, batch, rows.begin, columns.begin), length*size, down*size, runs)
		}
	}
}

// want lists some runs of bytes.
func (r *gemmRun) want(start, length, stride, runs int) {
	if 0 < stride && stride <= max(length, prefetchChunk) {
		length, runs = (runs-1)*stride+length, 1
	}
	chunks, listed := divUp(length, prefetchChunk), len(r.ahead)
	r.ahead = slices.Grow(r.ahead, runs*chunks)[:listed+runs*chunks]
	first, rest := r.ahead[listed:][:chunks], r.ahead[listed+chunks:]
	for i := range first {
		first[i] = start + i*prefetchChunk
	}
	first[chunks-1] = start + max(0, length-prefetchChunk)
	for i, above := range r.ahead[listed:][:len(rest)] {
		rest[i] = above + stride
	}
}

// prefetchDuring hands the list to the microkernel, at a pace that gets through it in some rows of a slice.
func (r *gemmRun) prefetchDuring(rows, columns, steps int) {
	job := &r.tiles
	if job.ahead, job.aheadEnd = 0, 0; len(r.ahead) > 0 {
		bursts := divUp(rows, r.tileRows) * divUp(columns, r.tileColumns) * divUp(steps, r.stepsPerBurst())
		job.ahead, job.burst = addressOf(&r.ahead[0]), divUp(len(r.ahead), max(bursts, 1))*wordSize
		job.aheadEnd, r.ahead = job.ahead+len(r.ahead)*wordSize, r.ahead[:0]
	}
}
