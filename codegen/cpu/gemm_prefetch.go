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
	return slices.DeleteFunc(slices.Clone(x.loads), func(operand int) bool {
		steps := k.Operands[operand].Steps
		return steps[along] != kernel.Unit || steps[across] == kernel.Zero
	})
}

func (g *gemm) streamCount(k *kernel.Kernel) int {
	return len(g.streamed(k, g.a)) + len(g.streamed(k, g.b))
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
	tiles := work.rows.size().CeilDiv(f.tileRows).Mul(work.columns.size().CeilDiv(f.tileColumns))
	bursts := tiles.Mul(work.depth.size().CeilDiv(f.stepsPerBurst() * f.stepDepth)).Max(f.Int(1))
	corner := f.atBatch(f.offsets(), r.batch).At(x.dim, r.indices.begin).At(f.depthDim, r.depth.begin)

	for i, operand := range f.streamed(f.k, x) {
		o := corner.Operands[operand]
		size := f.k.Operands[operand].DType.Size()
		length := run.Max(f.Int(0)).Times(size)
		lines := length.CeilDiv(prefetchLine).Mul(runs).Mul(s.prefetches)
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

// prefetchEpilogue asks for what the epilogue of the tile below here loads and stores. That has a
// whole row of tiles in which to arrive: with a short K, one tile would not be enough.
func (f *gemmFrame) prefetchEpilogue(here *codegen.Body) {
	operands := loadsBehind(f.k, codegen.Stored(f.k.Stores)...)
	for _, store := range f.k.Stores {
		operands = append(operands, store.Operand)
	}
	f.If(f.tiling.prefetchesOutput.Ne(f.Int(0)), func() {
		f.Loop(f.Int(f.tileRows), f.Int(2*f.tileRows), 1, func(i value) {
			for _, operand := range operands {
				o := here.Operands[operand]
				if o.Steps[f.b.dim] != kernel.Unit || o.Steps[f.a.dim] == kernel.Zero {
					continue
				}
				for j := 0; j < f.tileColumns; j += prefetchLine / o.Start.Elem.Size() {
					o.Move(f.a.dim, i).Start.Skip(j).Prefetch(codegen.L2)
				}
			}
		})
	})
}
