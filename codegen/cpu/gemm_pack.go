package cpu

import "github.com/gocompile/gocompile/codegen"

// gemmView is a region of a factor as the microkernel reads it. It is cut into panels of w indices,
// and the word of index i at step k is at
//
//	start + (i - i%w)·stride + (i%w)·lane + k·step
//
// A packed factor is [panel][k][w], so its lane is 1 and its step w. One that is read in place has
// its own strides, and the same for stride and lane.
type gemmView struct{ start, stride, lane, step value }

func packedView(f *codegen.Func, x gemmFactor, start, paddedDepth value) gemmView {
	v := gemmView{start: start, stride: paddedDepth, lane: f.Int(1), step: f.Int(x.panel)}
	if x.panel == 1 {
		v.lane = paddedDepth
	}
	return v
}

// from returns v from index i on. The result holds for the rest of i's panel.
func (v gemmView) from(i value, panel int) gemmView {
	_, within := i.DivMod(i.Const(float64(panel)))
	v = v.fromPanel(i.Sub(within))
	v.start = v.start.At(within.Mul(v.lane))
	return v
}

// fromPanel is from for an index that begins a panel.
func (v gemmView) fromPanel(i value) gemmView {
	v.start = v.start.At(i.Mul(v.stride))
	return v
}

// stage makes a region of x ready for the microkernel. body is at the region's batch.
func (f *gemmFrame) stage(x gemmFactor, s gemmStaging[value], body *codegen.Body, r gemmRegion) gemmView {
	private := packedView(f.Func, x, f.scratch.PointerTo(codegen.F32).At(s.offset), s.paddedDepth)
	isPrivate := s.mode.Eq(f.Int(stagePrivate))
	f.If(isPrivate, func() { f.pack(x, r, private) })

	v := private
	if x.dim == f.b.dim {
		v.start = isPrivate.Select(private.start, f.sharedView(r).start)
	}
	if x.plain {
		o := body.At(x.dim, r.indices.begin).At(f.depthDim, r.depth.begin).Operands[x.loads[0]]
		inPlace := s.mode.Eq(f.Int(stageInPlace))
		stride, _ := f.wordStride(o.Strides[x.dim])
		v.start = inPlace.Select(o.Start.PointerTo(codegen.F32), v.start)
		v.stride = inPlace.Select(stride, v.stride)
		v.lane = inPlace.Select(stride, v.lane)
		v.step = inPlace.Select(o.Strides[f.depthDim], v.step)
	}
	return v
}

// sharedView returns a region of B, when that is packed whole in the workspace. It must begin a panel.
func (f *gemmFrame) sharedView(r gemmRegion) gemmView {
	start := f.workspace.PointerTo(codegen.F32).At(f.tiling.b.offset.Add(f.stepsIn(r.depth.begin).Times(f.b.panel)))
	return packedView(f.Func, f.b, start, f.tiling.b.paddedDepth).fromPanel(r.indices.begin)
}

// packShared performs a task of the first phase.
func (f *gemmFrame) packShared(task value) {
	width, steps := f.sharedPackSize()
	height := steps * f.stepDepth
	columns, depth := task.DivMod(f.dims[f.depthDim].CeilDiv(height))
	r := gemmRegion{f.Int(0), f.whole(f.b.dim).piece(columns, f.Int(width)), f.whole(f.depthDim).piece(depth, f.Int(height))}
	f.pack(f.b, r, f.sharedView(r))
}

// sharedPackSize returns the region of one task of the first phase: long in B's contiguous dimension.
func (g *gemm) sharedPackSize() (columns, steps int) {
	if g.b.alongDepth {
		return g.tileColumns, 16 * lineOfF32
	}
	return 16 * g.tileColumns, lineOfF32
}

// pack evaluates a region of x into a packed view. It writes whole vectors, so the view is padded to
// those along K, and to whole panels. What the padding holds reaches no output.
func (f *gemmFrame) pack(x gemmFactor, r gemmRegion, to gemmView) {
	args := []*value{&r.batch, &r.indices.begin, &r.indices.end, &r.depth.begin, &r.depth.end, &to.start, &to.stride}
	f.helper("pack_"+x.name, args, func(f *gemmFrame) {
		body := f.batchBody(r.batch).Move(x.dim, r.indices.begin).Move(f.depthDim, r.depth.begin)
		indices, depth := interval{f.Int(0), r.indices.size()}, interval{f.Int(0), r.depth.size()}
		switch to := packedView(f.Func, x, to.start, to.stride); {
		case !x.alongDepth:
			f.packPanels(x, body, indices, depth, to)
		case x.panel == 1:
			f.packRows(x, body, indices, depth, gemmMatrix{to.start, to.stride})
		default:
			f.packTransposed(x, body, indices, depth, to)
		}
	})
}

// packPanels copies vectors of indices.
func (f *gemmFrame) packPanels(x gemmFactor, body *codegen.Body, indices, depth interval, to gemmView) {
	f.For(depth.begin, depth.end, f.stepDepth, func(k value) {
		f.forSpans(x.dim, indices, func(i value, span codegen.Span) {
			to.from(i, x.panel).start.At(f.stepsIn(k).Mul(to.step)).Store(f.wordsAcross(x, body, k, depth.end, i, span))
		})
	})
}

// packRows copies vectors along K, to a row for each index.
func (f *gemmFrame) packRows(x gemmFactor, body *codegen.Body, indices, depth interval, to gemmMatrix) {
	f.Loop(indices.begin, indices.end, 1, func(i value) {
		f.forWordsAlong(x, body.At(x.dim, i), depth, func(k, words value) {
			to.at(i.Sub(indices.begin), f.stepsIn(k.Sub(depth.begin))).start.Store(words)
		})
	})
}

// packTransposed reads squares with vectors along K, and transposes them in registers. A square
// that is cut off or has a prologue goes by way of the stack, so that the prologue is emitted once.
func (f *gemmFrame) packTransposed(x gemmFactor, body *codegen.Body, indices, depth interval, to gemmView) {
	side := f.Int(f.Lanes)
	spare := gemmMatrix{f.Stack(codegen.F32, f.Lanes*f.Lanes), side}
	f.Loop(f.Int(0), side, 1, func(i value) { // stack litter is often denormal, which is slow to multiply
		spare.at(i, f.Int(0)).start.Store(f.Const(codegen.F32.Vector(f.Lanes), 0))
	})
	f.forPieces(indices, side, func(indices interval) {
		panel := to.from(indices.begin, x.panel).start
		f.forPieces(depth, side.Times(f.stepDepth), func(depth interval) {
			square, inPlace := spare, f.Const(codegen.Bool.Scalar(), 0)
			if x.plain {
				o := body.At(x.dim, indices.begin).At(f.depthDim, depth.begin).Operands[x.loads[0]]
				stride, exact := f.wordStride(o.Strides[x.dim])
				whole := indices.size().Eq(side).And(depth.size().Eq(side.Times(f.stepDepth)))
				inPlace = whole.And(exact).And(o.Strides[f.depthDim].Eq(f.Int(1)))
				square = chooseMatrix(inPlace, gemmMatrix{o.Start.PointerTo(codegen.F32), stride}, spare)
			}
			f.If(inPlace.Not(), func() { f.packRows(x, body, indices, depth, spare) })

			rows := make([]value, f.Lanes)
			for i := range rows {
				rows[i] = square.start.LoadVector(f.Lanes, value{})
				square.start = square.start.At(square.stride)
			}
			out := panel.At(f.stepsIn(depth.begin).Mul(to.step))
			for k, column := range codegen.Transpose(rows) {
				out.Skip(k * x.panel).Store(column)
			}
		})
	})
}
