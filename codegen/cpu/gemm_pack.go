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
		stride := f.stepsIn(o.Strides[x.dim])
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
	if x.panel == 1 {
		f.packRows(x, r, gemmMatrix{to.start, to.stride})
		return
	}
	f.helper("pack_"+x.name, append(r.values(), &to.start, &to.stride), func(f *gemmFrame) {
		if to := packedView(f.Func, x, to.start, to.stride); x.alongDepth {
			f.packTransposed(x, r, to)
		} else {
			f.packPanels(x, r, to)
		}
	})
}

// cornerOf returns the kernel's body moved to where a region of x begins.
func (f *gemmFrame) cornerOf(x gemmFactor, r gemmRegion) *codegen.Body {
	return f.batchBody(r.batch).Move(x.dim, r.indices.begin).Move(f.depthDim, r.depth.begin)
}

// forVectorsOf covers [0, n) with vectors in which to evaluate x. Making a mask takes as long as a
// brief factor does, so that has a loop without one.
func (f *gemmFrame) forVectorsOf(x gemmFactor, n value, lanes int, body func(first, mask value)) {
	if x.brief || !f.MaskRegisters {
		f.ForVectors(f.Int(0), n, lanes, body)
		return
	}
	f.For(f.Int(0), n, lanes, func(first value) { body(first, n.Sub(first).FirstLanes(lanes)) })
}

// packPanels copies vectors of indices.
func (f *gemmFrame) packPanels(x gemmFactor, r gemmRegion, to gemmView) {
	body, depth := f.cornerOf(x, r), r.depth.size()
	f.For(f.Int(0), depth, f.stepDepth, func(k value) {
		f.forVectorsOf(x, r.indices.size(), f.Lanes, func(i, mask value) {
			span := codegen.Span{Dim: x.dim, Lanes: f.Lanes, Mask: mask}
			to.from(i, x.panel).start.At(f.stepsIn(k).Mul(to.step)).Store(f.wordsAcross(x, body, k, depth, i, span))
		})
	})
}

// packRows copies vectors along K, to a row for each index.
func (f *gemmFrame) packRows(x gemmFactor, r gemmRegion, to gemmMatrix) {
	f.helper("pack_rows_"+x.name, append(r.values(), &to.start, &to.stride), func(f *gemmFrame) {
		body := f.cornerOf(x, r)
		f.Loop(f.Int(0), r.indices.size(), 1, func(i value) {
			row, out := body.At(x.dim, i), to.at(i, f.Int(0)).start
			f.forVectorsOf(x, r.depth.size(), f.Lanes*f.stepDepth, func(k, exists value) {
				out.At(f.stepsIn(k)).Store(f.wordsAlong(x, row, k, exists))
			})
		})
	})
}

// asRows returns a region of x with a row of words for each index: where it lies, or else packed into spare.
func (f *gemmFrame) asRows(x gemmFactor, r gemmRegion, spare gemmMatrix) gemmMatrix {
	rows, inPlace := spare, f.Const(codegen.Bool.Scalar(), 0)
	if x.plain {
		o := f.cornerOf(x, r).Operands[x.loads[0]]
		inPlace = o.Strides[f.depthDim].Eq(f.Int(1)).And(f.isWholeWords(o.Strides[x.dim])).And(f.isWholeWords(r.depth.size()))
		rows = chooseMatrix(inPlace, gemmMatrix{o.Start.PointerTo(codegen.F32), f.stepsIn(o.Strides[x.dim])}, spare)
	}
	f.If(inPlace.Not(), func() { f.packRows(x, r, spare) })
	return rows
}

// transposedSteps is how much of each row packTransposed takes at a time, so that the rows stay in L1.
const transposedSteps = 9 * lineOfF32

// packTransposed reads rows with vectors along K, and transposes them.
func (f *gemmFrame) packTransposed(x gemmFactor, r gemmRegion, to gemmView) {
	spare := gemmMatrix{f.scratch.PointerTo(codegen.F32).At(f.tiling.spareOffset), f.Int(transposedSteps)}
	f.forPieces(r.indices, f.Int(f.Lanes), func(indices interval) {
		panel := gemmMatrix{to.from(indices.begin.Sub(r.indices.begin), x.panel).start, to.step}
		f.forPieces(r.depth, f.Int(transposedSteps*f.stepDepth), func(depth interval) {
			rows := f.asRows(x, gemmRegion{r.batch, indices, depth}, spare)
			f.transpose(rows, indices.size(), f.stepsIn(depth.size()), panel.at(f.stepsIn(depth.begin.Sub(r.depth.begin)), f.Int(0)))
		})
	})
}

// transpose makes a vector in to of each column of from, which has at most a vector of rows. It
// writes whole squares.
func (f *gemmFrame) transpose(from gemmMatrix, rows, columns value, to gemmMatrix) {
	outlineOver(f.Func, "transpose", []*value{&from.start, &from.stride, &rows, &columns, &to.start, &to.stride}, func(fn *codegen.Func) {
		f.forSpansIn(fn, f.depthDim, interval{fn.Int(0), columns}, func(j value, span codegen.Span) {
			out := to.at(j, fn.Int(0)).start.Opaque()
			for _, column := range codegen.Transpose(from.at(fn.Int(0), j).loadRows(rows, span)) {
				out.Store(column)
				out = out.At(to.stride)
			}
		})
	})
}
