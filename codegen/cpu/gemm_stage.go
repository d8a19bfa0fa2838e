package cpu

// gemmView is a region of a factor as the microkernel reads it, or a matrix of sums. It is cut into
// panels of w indices, and the word of index i at step k is at
//
//	start + (i - i%w)·stride + i%w + k·step
//
// A packed factor is [panel][k][w], so its step is w. A row-major matrix has a w and a step of 1.
type gemmView struct{ start, stride, step, panel int }

// packed returns the view of a packed factor, some words into a memory.
func packed(memory, offset, paddedDepth, panel int) gemmView {
	return gemmView{memory + offset*f32Size, paddedDepth, panel, panel}
}

// packedFactor returns the view of x's packed form in a memory.
func (p *packing) packedFactor(memory int, x *stagedFactor) gemmView {
	v := packed(memory, x.offset, x.paddedDepth, x.panel)
	v.step = p.words(v.step)
	return v
}

func rowMajor(memory, offset, stride int) gemmView { return packed(memory, offset, stride, 1) }

// at returns v from an index and a step on. Unless i begins a panel, the result holds for the rest of that.
func (v gemmView) at(i, k int) gemmView {
	within := 0
	if v.panel > 1 {
		within = i % v.panel
	}
	v.start += ((i-within)*v.stride + within + k*v.step) * f32Size
	return v
}

// gemmRegion is a rectangle of a factor.
type gemmRegion struct {
	batch          int
	indices, depth interval
}

// stage makes a region of a factor ready for the microkernel.
func (r *gemmRun) stage(x *stagedFactor, g gemmRegion) gemmView {
	switch x.mode {
	case stageInPlace:
		return r.inPlace(x, g)
	case stageShared:
		return r.shared(x, g)
	}
	return r.packPrivately(x, g)
}

func (r *gemmRun) inPlace(x *stagedFactor, g gemmRegion) gemmView {
	strides := r.call.Args[x.operands[0]].Strides
	start := r.address(x.operands[0], &x.gemmPart, g.batch, g.indices.begin, g.depth.begin)
	return gemmView{start, strides[x.dim] / r.stepDepth, strides[r.depthDim], 1}
}

func (r *gemmRun) shared(x *stagedFactor, g gemmRegion) gemmView {
	return r.packedFactor(r.workspace, x).at(g.indices.begin, g.depth.begin/r.stepDepth)
}

func (r *gemmRun) packPrivately(x *stagedFactor, g gemmRegion) gemmView {
	to := r.packedFactor(r.scratch, x)
	r.pack(x, g, to)
	return to
}

// packShared performs a task of the first phase.
func (r *gemmRun) packShared(task int) {
	x := &r.a
	if task >= x.packTasks {
		x, task = &r.b, task-x.packTasks
	}
	indices, steps := r.sharedPackSize(x)
	pieces := divUp(r.k, steps)
	g := gemmRegion{0, r.whole(x.dim).piece(task/pieces, indices), r.whole(r.depthDim).piece(task%pieces, steps*r.stepDepth)}
	r.pack(x, g, r.shared(x, g))
}

// sharedPackSize returns the region of one task of the first phase: long in x's contiguous dimension.
func (g *gemm) sharedPackSize(x *stagedFactor) (indices, steps int) {
	if x.alongDepth {
		return roundUpTo(lineOfF32, x.panel), 32 * lineOfF32
	}
	return roundUpTo(32*lineOfF32, x.panel), g.depthUnit()
}

// transposedSteps is how much of each row is evaluated at a time for transposing, so that the rows stay in L1.
const transposedSteps = 17 * lineOfF32

// pack evaluates a region of x into a packed view.
func (r *gemmRun) pack(x *stagedFactor, g gemmRegion, to gemmView) {
	switch {
	case g.depth.size() == 0:
	case r.packing == triples:
		r.packTriples(x, g, to)
	case !x.alongDepth || x.panel == 1:
		r.evaluate(x.routine, &x.gemmPart, g.batch, g.indices, g.depth, to)
	case x.hasRows:
		r.transposeTo(to, r.inPlace(x, g), g.indices.size(), r.steps(g.depth))
	default:
		spare := rowMajor(r.scratch, r.spareOffset, transposedSteps)
		for indices := range g.indices.pieces(r.Lanes) {
			for depth := range g.depth.pieces(transposedSteps * r.stepDepth) {
				r.evaluate(x.routine, &x.gemmPart, g.batch, indices, depth, spare)
				corner := to.at(indices.begin-g.indices.begin, (depth.begin-g.depth.begin)/r.stepDepth)
				r.transposeTo(corner, spare, indices.size(), r.steps(depth))
			}
		}
	}
}

// The most rows and columns of a factor that become triples at a time, if they must first be evaluated or transposed.
const tripledRows, tripledColumns = triplesBlock, 8 * lineOfF32

// tripledSpare is the room for those, both ways round.
const tripledSpare = 2 * tripledRows * tripledColumns

// packTriples takes a region of x in the order in which it lies. A needs its steps side by side, and B its indices.
func (r *gemmRun) packTriples(x *stagedFactor, g gemmRegion, to gemmView) {
	ofA, routine, part := x == &r.a, triplesOfBRoutine, x.inRuns()
	if ofA {
		routine = triplesOfARoutine
	}
	piece := g
	all, rows, columns := [2]interval{g.indices, g.depth}, &piece.indices, &piece.depth
	if !x.alongDepth {
		all, rows, columns = [2]interval{g.depth, g.indices}, columns, rows
	}
	strides := []int(nil)
	if x.plain {
		strides = r.call.Args[x.operands[0]].Strides
	}
	lies, turns := x.plain && strides[part.dims[partColumns]] == 1, ofA != x.alongDepth
	width := tripledColumns
	if lies && !turns {
		width = columns.size()
	}
	for *rows = range all[partRows].pieces(tripledRows) {
		for *columns = range all[partColumns].pieces(width) {
			from := rowMajor(r.scratch, r.spareOffset, tripledColumns)
			if lies {
				from.start, from.stride = r.address(x.operands[0], &part, g.batch, rows.begin, columns.begin), strides[part.dims[partRows]]
			} else {
				r.evaluate(x.routine, &part, g.batch, *rows, *columns, from)
			}
			if turns {
				turned := packed(r.scratch, r.spareOffset+tripledSpare/2, 0, tripledRows)
				r.transposeTo(turned, from, rows.size(), columns.size())
				from.start, from.stride = turned.start, turned.step
			}
			corner := to.at(piece.indices.begin-g.indices.begin, piece.depth.begin-g.depth.begin)
			r.invoke(routine, from.start, from.stride, piece.indices.size(), piece.depth.size(), corner.start, corner.stride)
		}
	}
}

// transposeTo gives each row of from an index of to, and each column a step.
func (r *gemmRun) transposeTo(to, from gemmView, rows, columns int) {
	r.transpose = transposeJob[int]{from.start, from.stride, rows, columns, to.start, to.stride, to.step}
	r.invoke(transposeRoutine, addressOf(&r.transpose))
}

// steps returns how many steps cover some indices of K.
func (r *gemmRun) steps(depth interval) int {
	return (depth.size() + r.stepDepth - 1) >> (r.stepDepth - 1)
}
