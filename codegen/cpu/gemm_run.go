package cpu

import (
	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/graph/kernel"
)

// gemmRun is a thread's state while it performs tasks of a GEMM. Addresses are plain integers.
type gemmRun struct {
	*gemmPlan
	caller             *llvm.Caller
	code               []llvm.Function
	block              []int64
	workspace, scratch int

	groups []gemmGroup
	slices []gemmSlice // of the present tasks

	// What the routines read.
	tiles     tilesJob[int]
	transpose transposeJob[int]
	operands  []int
	ahead     []int
}

func (p *gemmPlan) perform(w *Worker, t Tasks) {
	if w.product == nil {
		w.product = &gemmRun{caller: &w.caller}
	}
	r := w.product
	r.gemmPlan, r.code, r.block, r.workspace, r.scratch = p, t.Code, t.Block, int(t.Workspace), int(t.Scratch)
	if p.mayUseTriples() {
		r.code = r.code[routinesOfTriples:]
	}
	if t.Phase == gemmMultiply && r.method == byTiles {
		r.multiplyTasks(t.Begin, t.End)
		return
	}
	for task := t.Begin; task < t.End; task++ {
		switch t.Phase {
		case gemmPackShared:
			r.packShared(task)
		case gemmMultiply:
			r.multiplyFewRows(task)
		case gemmAddSplits:
			if r.scattersLater {
				r.scatterSums(task)
			} else {
				r.addSplits(task)
			}
		}
	}
}

func (r *gemmRun) invoke(routine int, args ...int) { r.caller.Call(r.code[routine], args...) }

// evaluate calls the routine of a part, for a rectangle that is not empty.
func (r *gemmRun) evaluate(routine int, p *gemmPart, batch int, rows, columns interval, m gemmView) {
	r.operands = r.operands[:0]
	for _, operand := range p.operands {
		strides := r.call.Args[operand].Strides
		r.operands = append(r.operands, r.address(operand, p, batch, rows.begin, columns.begin), strides[p.dims[partRows]], strides[p.dims[partColumns]])
	}
	r.operands = append(r.operands, 0) // a constant has none
	r.invoke(routine, addressOf(&r.operands[0]), rows.size(), columns.size(), m.start, m.stride)
}

// address returns where an operand is at a point of a part.
func (r *gemmRun) address(operand int, p *gemmPart, batch, row, column int) int {
	strides := r.call.Args[operand].Strides
	offset := row*strides[p.dims[partRows]] + column*strides[p.dims[partColumns]]
	if r.call.Args[operand].Parts != nil {
		return int(r.block[r.parts[operand]+batch]) + offset*r.sizes[operand]
	}
	for d := r.depthDim - 3; d > 0; d-- {
		offset, batch = offset+batch%r.call.Dims[d]*strides[d], batch/r.call.Dims[d]
	}
	return int(r.block[operand]) + (offset+batch*strides[0])*r.sizes[operand]
}

func (r *gemmRun) inMemory(operand int) bool {
	arg := &r.call.Args[operand]
	return arg.Buffer != kernel.NoBuffer || arg.Parts != nil
}

// whole returns all the indices of a dimension.
func (r *gemmRun) whole(dim int) interval { return interval{0, r.call.Dims[dim]} }

// interval is the indices [begin, end).
type interval struct{ begin, end int }

func (r interval) size() int { return r.end - r.begin }

// from returns at most size of r's indices, starting at begin. Past r's end, its size is not positive.
func (r interval) from(begin, size int) interval { return interval{begin, min(begin+size, r.end)} }

// piece returns piece i of r, cut into pieces of the given size.
func (r interval) piece(i, size int) interval { return r.from(r.begin+i*size, size) }

// pieces yields consecutive pieces of r, each of the given size but the last.
func (r interval) pieces(size int) func(yield func(interval) bool) {
	return func(yield func(interval) bool) {
		for begin := r.begin; begin < r.end && yield(r.from(begin, size)); begin += size {
		}
	}
}

// share returns the same fraction of r that part is of all.
func (r interval) share(part, all interval) interval {
	at := func(i int) int { return r.begin + r.size()*(i-all.begin)/all.size() }
	return interval{at(part.begin), at(part.end)}
}
