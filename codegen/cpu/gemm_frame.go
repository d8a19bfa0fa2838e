package cpu

import "github.com/gocompile/gocompile/codegen"

// gemmFrame is a function of a GEMM kernel, with the call's tiling unpacked.
type gemmFrame struct {
	*frame
	*gemm
	tiling gemmTiling[value]
}

func newGEMMFrame(f *frame, g *gemm) *gemmFrame {
	framed := &gemmFrame{frame: f, gemm: g}
	for i, word := range framed.tiling.words() {
		*word = f.own(i)
	}
	return framed
}

// outlineOver emits body as a function of its own, once, and calls it. Inside body, the variables
// that args point to stand for its parameters; it must use no other value of the caller.
func outlineOver(f *codegen.Func, name string, args []*value, body func(f *codegen.Func)) {
	actual := make([]value, len(args))
	for i, arg := range args {
		actual[i] = *arg
	}
	bind := func(values []value) {
		for i, arg := range args {
			*arg = values[i]
		}
	}
	f.Outline(name, actual, func(inner *codegen.Func) {
		bind(inner.Params)
		body(inner)
		bind(actual)
	})
}

// helper is outlineOver for a body that needs a frame.
func (f *gemmFrame) helper(name string, args []*value, body func(f *gemmFrame)) {
	shared := []*value{&f.block, &f.phase, &f.begin, &f.end, &f.workspace, &f.scratch}
	outlineOver(f.Func, name, append(shared, args...), func(inner *codegen.Func) {
		body(newGEMMFrame(newFrame(inner, f.k), f.gemm))
	})
}

// batchBody returns the kernel's body at one matrix of the batch, or at one group.
func (f *gemmFrame) batchBody(batch value) *codegen.Body { return f.atBatch(f.body(), batch) }

func (f *gemmFrame) atBatch(body *codegen.Body, batch value) *codegen.Body {
	for dim, index := range unravel(batch, f.dims[:f.depthDim-2]...) {
		body = body.At(dim, index)
	}
	return body
}

// whole returns all the indices of a dimension.
func (f *gemmFrame) whole(dim int) interval { return interval{f.Int(0), f.dims[dim]} }

// forPieces runs body for consecutive pieces of all, each of the given size but the last.
func (f *gemmFrame) forPieces(all interval, size value, body func(piece interval)) {
	f.ForBy(all.begin, all.end, size, func(begin value) { body(all.from(begin, size)) })
}

// interval is the indices [begin, end).
type interval struct{ begin, end value }

func (r interval) size() value { return r.end.Sub(r.begin) }

// from returns at most size of r's indices, starting at begin. Past r's end, its size is not positive.
func (r interval) from(begin, size value) interval {
	return interval{begin, begin.Add(size).Min(r.end)}
}

// piece returns piece i of r, cut into pieces of the given size.
func (r interval) piece(i, size value) interval { return r.from(r.begin.Add(i.Mul(size)), size) }

func chooseInterval(cond value, yes, no interval) interval {
	return interval{cond.Select(yes.begin, no.begin), cond.Select(yes.end, no.end)}
}

// gemmRegion is a rectangle of a factor.
type gemmRegion struct {
	batch          value
	indices, depth interval
}

// values lists r's parts, as the arguments of a helper.
func (r *gemmRegion) values() []*value {
	return []*value{&r.batch, &r.indices.begin, &r.indices.end, &r.depth.begin, &r.depth.end}
}

// unlessAt returns r, or an empty region if r starts where other does.
func (r gemmRegion) unlessAt(other gemmRegion) gemmRegion {
	same := r.batch.Eq(other.batch).And(r.indices.begin.Eq(other.indices.begin)).And(r.depth.begin.Eq(other.depth.begin))
	r.indices.end = same.Select(r.indices.begin, r.indices.end)
	return r
}

// gemmMatrix is row-major memory.
type gemmMatrix struct{ start, stride value }

func (m gemmMatrix) at(row, column value) gemmMatrix {
	return gemmMatrix{m.start.At(row.Mul(m.stride).Add(column)), m.stride}
}

// loadRows returns a square of words from m, which has count rows. Those after repeat the last.
func (m gemmMatrix) loadRows(count value, span codegen.Span) []value {
	f, start := count.Func(), m.start.Opaque()
	rows := make([]value, span.Lanes)
	for i := range rows {
		rows[i] = start.At(f.Int(i).Min(count.Plus(-1)).Mul(m.stride)).LoadVector(span.Lanes, span.Mask)
	}
	return rows
}

func chooseMatrix(cond value, yes, no gemmMatrix) gemmMatrix {
	return gemmMatrix{cond.Select(yes.start, no.start), cond.Select(yes.stride, no.stride)}
}

// forSpans covers indices along dim with vectors. Where masks are free, body is emitted only once.
func (f *gemmFrame) forSpans(dim int, indices interval, body func(first value, span codegen.Span)) {
	f.forSpansIn(f.Func, dim, indices, body)
}

// forSpansIn is forSpans for a function with no frame.
func (g *gemm) forSpansIn(f *codegen.Func, dim int, indices interval, body func(first value, span codegen.Span)) {
	masked := func(first, mask value) { body(first, codegen.Span{Dim: dim, Lanes: g.Lanes, Mask: mask}) }
	if !g.MaskRegisters {
		f.ForVectors(indices.begin, indices.end, g.Lanes, masked)
		return
	}
	f.For(indices.begin, indices.end, g.Lanes, func(first value) { masked(first, indices.end.Sub(first).FirstLanes(g.Lanes)) })
}
