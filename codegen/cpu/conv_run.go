package cpu

import (
	"unsafe"

	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// convRun is a thread's state while it performs tasks of a convolution. Addresses are plain integers.
type convRun struct {
	*convPlan
	Tasks
	caller *llvm.Caller
	zeroed convFrame // the frame of the last tile, whose padding the scratch still has

	// What the routines read.
	job     convJob[int]
	block   []int
	vectors []int // the terms of filters

	panelJob     panelJob[int]
	transposeJob transposeJob[int]
	productBlock [productOperands]int64
}

// convFrame settles which of the staged words are padding.
type convFrame struct{ first, extent convIndex }

// convBox is some points of a part: along each of its dimensions, so many indices from a first on, at a pace.
type convBox [2 + convAxes]struct{ first, count, pace, scratchStride int }

// boxDims holds the dimension of an image's part that each axis is. The groups and the channels are 1 and 2.
var boxDims = convIndex{0, 3, 4, 5}

func (b *convBox) set(d int, indices interval, pace, scratchStride int) {
	b[d].first, b[d].count, b[d].pace, b[d].scratchStride = indices.begin, indices.size(), pace, scratchStride
}

// blockBox returns the box of a block of positions, in some groups and rows. The strides and the pitches are the scratch's.
func blockBox(groups, rows interval, first, extent convIndex, groupStride, rowStride int, pitches convIndex) (box convBox) {
	box.set(1, groups, 1, groupStride)
	box.set(2, rows, 1, rowStride)
	for d, at := range boxDims {
		box.set(at, interval{first[d], first[d] + extent[d]}, 1, pitches[d])
	}
	return box
}

// convolving returns w's state, ready for some tasks.
func (w *Worker) convolving(p *convPlan, t Tasks) *convRun {
	if w.convolution == nil {
		w.convolution = &convRun{caller: &w.caller}
	}
	r := w.convolution
	r.convPlan, r.Tasks, r.zeroed = p, t, convFrame{}
	return r
}

func (p *convPlan) perform(w *Worker, t Tasks) {
	r := w.convolving(p, t)
	for task := t.Begin; task < t.End; task++ {
		switch {
		case p.made != graph.ConvW:
			r.makeImages(task)
		case t.Phase == 0:
			r.sumFilters(task)
		default:
			r.finishFilters(task)
		}
	}
}

func (r *convRun) invoke(routine int, args ...int) { r.caller.Call(r.Code[routine], args...) }

// address returns where an operand is, some elements from its first.
func (r *convRun) address(operand, offset int) int {
	if r.call.Args[operand].Buffer != kernel.NoBuffer {
		offset *= r.call.Kernel.Operands[operand].DType.Size()
	}
	return int(r.Block[operand]) + offset
}

// evaluate calls the routine of a part, as a Loop with a single task: see newBlock and bindTiles.
func (r *convRun) evaluate(routine int, p *convPart, box *convBox, scratch int) {
	r.block = r.block[:0]
	for _, operand := range p.operands {
		offset := 0
		for d, dim := range p.dims {
			offset += box[d].first * r.call.Args[operand].Strides[dim]
		}
		r.block = append(r.block, r.address(operand, offset))
	}
	r.block = append(r.block, scratch)
	last, points := len(p.dims)-1, 1
	for d := range p.dims {
		if r.block, points = append(r.block, box[d].count), points*box[d].count; points <= 0 {
			return
		}
	}
	for i, operand := range p.operands {
		for d, step := range p.Operands[i].Steps {
			if step == kernel.Any {
				r.block = append(r.block, box[d].pace*r.call.Args[operand].Strides[p.dims[d]])
			}
		}
	}
	for d := range last {
		r.block = append(r.block, box[d].scratchStride)
	}
	r.block = append(r.block, points/box[last].count, box[last].count)
	r.invoke(routine, addressOf(&r.block[0]), 0, 0, 1)
}

// zero clears some words of the scratch or the workspace.
//
//go:nocheckptr
func zero(address, words int) { clear(unsafe.Slice((*float32)(unsafe.Add(nil, address)), words)) }

// stage fills the scratch with what the taps see of a tile, and reports whether its frame is a new one.
func (r *convRun) stage(first, extent convIndex, groups, channels interval) (changed bool) {
	frame := convFrame{first, extent}
	frame.first[0] = 0 // images have no padding between them
	if changed = frame != r.zeroed; changed {
		zero(int(r.Scratch), r.stagedWords+r.yWords)
		r.zeroed = frame
	}
	r.stageAt(int(r.Scratch), first, extent, groups, channels)
	return changed
}

// stageAt writes what the taps see of a tile, and leaves its padding as it is.
func (r *convRun) stageAt(to int, first, extent convIndex, groups, channels interval) {
	var box convBox
	box.set(1, groups, 1, r.channels.size*r.channel)
	box.set(2, channels, 1, r.channel)
	for c := range r.copies.product() {
		offset := c * r.copyPitch
		for d, i := range r.copies.unravel(c) {
			a, at := &r.axes[d], boxDims[d]
			origin, size := first[d]*a.pace+a.origins[i], r.call.Dims[r.seen.dims[at]]
			begin, end := divUp(max(0, -origin), a.pace), min(extent[d]+a.halo, divUp(max(0, size-origin), a.pace))
			box.set(at, interval{begin, end}, a.pace, r.pitches[d])
			box[at].first, offset = origin+begin*a.pace, offset+begin*r.pitches[d]
		}
		r.evaluate(convStage, &r.seen, &box, to+offset*f32Size)
	}
}

// stageY writes the y of filters over a tile.
func (r *convRun) stageY(to int, first, extent convIndex, groups, rows interval) {
	box := blockBox(groups, rows, first, extent, r.rows.size*r.yStride, r.yStride, r.pitches)
	r.evaluate(convStageY, &r.y, &box, to)
}

// stagedGroup returns where the i-th of a task's groups is staged.
func (r *convRun) stagedGroup(i int) int { return int(r.Scratch) + i*r.channels.size*r.channel*f32Size }

// makeImages performs a task of y or x. The sums of a strip of rows stay in L1 for the epilogue.
func (r *convRun) makeImages(task int) {
	rows, task := r.rows.take(task)
	groups, tile := r.groups.take(task)
	first, extent := r.place(tile)
	r.stage(first, extent, groups, interval{0, r.channels.total})

	sums, vectors := int(r.Scratch)+r.stagedWords*f32Size, divUp(r.run(extent), r.Lanes)
	strides, groupSums := r.call.Args[r.weights].Strides, r.shape.rows*r.sumsStride
	phaseSums := r.groups.size * groupSums * f32Size
	for strip := range rows.pieces(r.shape.rows) {
		for phase, terms := range r.terms {
			own := sums + phase%r.zipped*phaseSums
			for g := range groups.size() {
				r.job = convJob[int]{
					seen: r.stagedGroup(g), rows: strip.size(), sums: own + g*groupSums*f32Size, sumsStride: r.sumsStride,
					other:       r.address(r.weights, (groups.begin+g)*strides[kernel.ConvGroupDim]+strip.begin*strides[r.rowsDim]),
					otherStride: strides[r.rowsDim],
				}
				r.setTerms(terms)
				r.multiplyImages(vectors)
			}
			switch both := sums + 2*phaseSums; {
			case r.zipped == 1:
				r.finishImages(sums, first, extent, phase, groups, strip)
			case phase%2 == 1:
				r.invoke(convZip, sums, own, ((groups.size()-1)*r.shape.rows+strip.size())*r.sumsStride, both)
				r.finishImages(both, first, extent, phase-1, groups, strip)
			}
		}
	}
}

// finishImages applies the epilogue to the sums of one phase of a tile, or to those that are zipped from it on.
func (r *convRun) finishImages(sums int, first, extent convIndex, phase int, groups, rows interval) {
	var box convBox
	box.set(1, groups, 1, r.zipped*r.shape.rows*r.sumsStride)
	box.set(2, rows, 1, r.zipped*r.sumsStride)
	for d, remainder := range r.phases.unravel(phase) {
		at, pace := boxDims[d], r.phases[d]
		start := first[d]*pace + remainder
		if d == convAxes-1 {
			pace, extent[d] = pace/r.zipped, extent[d]*r.zipped
		}
		box.set(at, interval{0, min(extent[d], divUp(r.call.Dims[r.epilogue.dims[at]]-start, pace))}, pace, r.zipped*r.pitches[d])
		box[at].first = start
	}
	if r.zipped > 1 {
		r.evaluate(convFinishRows, &r.interleaved, &box, sums)
	} else {
		r.evaluate(convFinish, &r.epilogue, &box, sums)
	}
}

func (r *convRun) setTerms(terms []int) {
	r.job.terms = addressOf(unsafe.SliceData(terms))
	r.job.termsEnd = r.job.terms + len(terms)*wordSize
}

// multiplyImages covers some vectors with the microkernels. It avoids the narrowest, which waits for its sums.
func (r *convRun) multiplyImages(vectors int) {
	cover := func(routine, width, tiles int) {
		if r.job.tiles = tiles; tiles > 0 {
			r.invoke(routine, addressOf(&r.job))
			done := tiles * width * r.Lanes * f32Size
			r.job.seen, r.job.sums = r.job.seen+done, r.job.sums+done
		}
	}
	widest := r.shape.vectors
	tiles := divUp(vectors, widest)
	if r.thin {
		cover(convThin, widest, tiles)
		return
	}
	width, wider := vectors/tiles, vectors%tiles
	cover(convImageTiles+width, width+1, wider)
	cover(convImageTiles+width-1, width, tiles-wider)
}

// filterBlock returns the block of w that a number stands for, and where the sums of one of its splits lie.
func (r *convRun) filterBlock(block, split int) (groups, rows, channels interval, sums int) {
	channels, rest := r.channels.take(block)
	rows, rest = r.rows.take(rest)
	groups, _ = r.groups.take(rest)
	return groups, rows, channels, int(r.Workspace) + (block*r.splits+split)*r.splitWords*f32Size
}

// sumFilters sums a block of w over one split of the tiles.
func (r *convRun) sumFilters(task int) {
	groups, rows, channels, sums := r.filterBlock(task/r.splits, task%r.splits)
	zero(sums, r.splitWords)
	routine, y := convFilterTiles, int(r.Scratch)+r.stagedWords*f32Size
	if r.thin {
		routine = convThin
	}
	tiles := r.tilesOf(task % r.splits)
	for tile := tiles.begin; tile < tiles.end; tile++ {
		first, extent := r.place(tile)
		if r.stage(first, extent, groups, channels) {
			r.listVectors(extent)
		}
		r.stageY(y, first, extent, groups, rows)

		r.job = convJob[int]{
			otherStride: r.yStride, taps: addressOf(&r.taps[0]), sumsStride: r.sumsStride,
			tiles: divUp(channels.size()*r.window.product(), r.shape.vectors),
		}
		r.setTerms(r.vectors)
		for g := range groups.size() {
			for strip := range (interval{0, rows.size()}).pieces(r.shape.rows) {
				r.job.seen, r.job.rows = r.stagedGroup(g), strip.size()
				r.job.other = y + (g*r.rows.size+strip.begin)*r.yStride*f32Size
				r.job.sums = sums + (g*r.sumsRows+strip.begin)*r.sumsStride*f32Size
				r.invoke(routine, addressOf(&r.job))
			}
		}
	}
}

// listVectors lists those that hold any of a tile's positions, each with the bits of those lanes.
func (r *convRun) listVectors(extent convIndex) {
	r.vectors = r.vectors[:0]
	width := extent[convAxes-1]
	for row := 0; row < extent.product(); row += width {
		begin := extent.asStaged().unravel(row).dot(r.pitches.asStaged())
		for vector := begin - begin%r.Lanes; vector < begin+width; vector += r.Lanes {
			if n := len(r.vectors); n == 0 || r.vectors[n-2] != vector {
				r.vectors = append(r.vectors, vector, 0)
			}
			r.vectors[len(r.vectors)-1] |= 1<<min(begin+width-vector, r.Lanes) - 1<<max(begin-vector, 0)
		}
	}
}

// addSplits adds up the splits of a block of w, in order, and returns the block and its sums.
func (r *convRun) addSplits(block int) (groups, rows, channels interval, sums int) {
	if groups, rows, channels, sums = r.filterBlock(block, 0); r.splits > 1 {
		r.invoke(convAddSums, sums, r.splitWords, r.splits, r.splitWords)
	}
	return groups, rows, channels, sums
}

func (r *convRun) finishFilters(block int) {
	groups, rows, channels, sums := r.addSplits(block)
	r.finishFilterSums(sums, groups, rows, channels)
}

func (r *convRun) finishFilterSums(sums int, groups, rows, channels interval) {
	var box convBox
	box.set(0, groups, 1, r.sumsRows*r.sumsStride)
	box.set(1, rows, 1, r.sumsStride)
	box.set(2, channels, 1, r.window.product())
	box.set(3, interval{0, r.window.product()}, 1, 1)
	r.evaluate(convFinish, &r.epilogue, &box, sums)
}
