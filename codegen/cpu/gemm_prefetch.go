package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

const (
	prefetchLine = 64 // bytes

	// A burst of prefetches must be shorter than the core's queue of misses, or it stalls like a load.
	maxPrefetchBurst = 24
)

// stepsPerBurst returns the steps of K that the microkernel takes between bursts: as much arithmetic
// on every target.
func (g *gemm) stepsPerBurst() int { return 2048 / (g.tileRows * g.Lanes) }

// gemmStreams fetches the regions that will be staged next into L2 while the microkernel runs, so
// that memory and arithmetic overlap. A stream walks a rectangle of one operand, run by contiguous
// run. Its state lasts from tile to tile, and is these words at the start of the scratch:
type gemmStreams struct {
	state value
	count int
}

const (
	streamLines  = iota // that are still to be fetched
	streamBurst         // lines to fetch at a time
	streamRun           // the address of the current run
	streamOffset        // the bytes of it that have been fetched
	streamLength        // of a run, in bytes
	streamStride        // from run to run, in bytes
	streamWords
)

// streamed returns the operands of x that have a stream: those that span its region in contiguous runs.
func (g *gemm) streamed(k *kernel.Kernel, x gemmFactor) []int {
	along, across := x.dim, g.depthDim
	if x.alongDepth {
		along, across = across, along
	}
	return inRuns(k, slices.Clone(x.loads), along, across)
}

// streamedByEpilogue is streamed for the loads and stores of the epilogue.
func (g *gemm) streamedByEpilogue(k *kernel.Kernel) []int {
	operands := loadsBehind(k, codegen.Stored(k.Stores)...)
	for _, store := range k.Stores {
		operands = append(operands, store.Operand)
	}
	return inRuns(k, operands, g.b.dim, g.a.dim)
}

func inRuns(k *kernel.Kernel, operands []int, along, across int) []int {
	return slices.DeleteFunc(operands, func(operand int) bool {
		steps := k.Operands[operand].Steps
		return steps[along] != kernel.Unit || steps[across] == kernel.Zero
	})
}

func (g *gemm) streamCount(k *kernel.Kernel) int {
	return len(g.streamed(k, g.a)) + len(g.streamed(k, g.b)) + len(g.streamedByEpilogue(k))
}

func (f *gemmFrame) streams() gemmStreams {
	return gemmStreams{f.scratch.PointerTo(codegen.I64), f.streamCount(f.k)}
}

// prefetchDuring aims x's streams at a region, at a pace that gets through it while work is computed.
func (f *gemmFrame) prefetchDuring(work gemmBlock, x gemmFactor, s gemmStaging[value], r gemmRegion) {
	state := f.streams().state
	if x.dim == f.b.dim {
		state = state.Skip(len(f.streamed(f.k, f.a)) * streamWords)
	}
	run, runs, across := r.indices.size(), r.depth.size(), f.depthDim
	if x.alongDepth {
		run, runs, across = runs, run, x.dim
	}
	corner := f.atBatch(f.offsets(), r.batch).At(x.dim, r.indices.begin).At(f.depthDim, r.depth.begin)
	f.aim(state, f.streamed(f.k, x), corner, across, run, runs.Mul(s.prefetches), work)
}

// prefetchEpilogue has what the epilogue loads and stores in one row of tiles arrive during work,
// which is the row before.
func (f *gemmFrame) prefetchEpilogue(work gemmBlock) {
	state := f.streams().state.Skip((len(f.streamed(f.k, f.a)) + len(f.streamed(f.k, f.b))) * streamWords)
	corner := f.atBatch(f.offsets(), work.batch).At(f.a.dim, work.rows.end).At(f.b.dim, work.columns.begin)
	f.aim(state, f.streamedByEpilogue(f.k), corner, f.a.dim, work.columns.size(), f.Int(f.tileRows), work)
}

// aim sets the streams of some operands, whose words begin at state, to fetch runs of run elements
// from corner on. The runs follow each other along the dimension across.
func (f *gemmFrame) aim(state value, operands []int, corner *codegen.Body, across int, run, runs value, work gemmBlock) {
	tiles := work.rows.size().CeilDiv(f.tileRows).Mul(work.columns.size().CeilDiv(f.tileColumns))
	bursts := tiles.Mul(work.depth.size().CeilDiv(f.stepsPerBurst() * f.stepDepth)).Max(f.Int(1))
	for i, operand := range operands {
		o := corner.Operands[operand]
		size := f.k.Operands[operand].DType.Size()
		length := run.Max(f.Int(0)).Times(size)
		lines := length.CeilDiv(prefetchLine).Mul(runs)
		for word, setting := range [streamWords]value{
			streamLines:  lines,
			streamBurst:  lines.Div(bursts).Plus(1).Min(f.Int(maxPrefetchBurst)),
			streamRun:    f.block.Skip(operand).Load().Add(o.Start.Times(size)),
			streamOffset: f.Int(0),
			streamLength: length,
			streamStride: o.Strides[across].Times(size),
		} {
			state.Skip(i*streamWords + word).Store(setting)
		}
	}
}

// offsets returns a body whose operands walk from 0, rather than through their memory.
func (f *gemmFrame) offsets() *codegen.Body {
	operands := slices.Clone(f.operands)
	for i := range operands {
		operands[i].Start = f.Int(0)
	}
	return codegen.NewBody(f.Func, f.k, operands)
}

// stop leaves every stream with nothing to fetch.
func (s gemmStreams) stop() {
	for i := range s.count {
		s.state.Skip(i*streamWords + streamLines).Store(s.state.Func().Int(0))
	}
}

// advance issues a burst of prefetches for each stream.
func (s gemmStreams) advance() {
	f := s.state.Func()
	f.For(f.Int(0), f.Int(s.count*streamWords), streamWords, func(first value) {
		word := s.state.At(first).Skip
		lines := word(streamLines).Load()
		f.If(lines.Gt(f.Int(0)), func() {
			burst := word(streamBurst).Load()
			run, offset := f.Var(word(streamRun).Load()), f.Var(word(streamOffset).Load())
			f.Loop(f.Int(0), burst, 1, func(value) {
				run.Get().Add(offset.Get()).PointerTo(codegen.I8).Prefetch(codegen.L2)
				next := offset.Get().Plus(prefetchLine)
				within := next.Lt(word(streamLength).Load())
				offset.Set(within.Select(next, f.Int(0)))
				run.Set(within.Select(run.Get(), run.Get().Add(word(streamStride).Load())))
			})
			word(streamLines).Store(lines.Sub(burst))
			word(streamRun).Store(run.Get())
			word(streamOffset).Store(offset.Get())
		})
	})
}
