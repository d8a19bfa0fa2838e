package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/graph/kernel"
)

// On the tensor cores, a block is a producer warpgroup and two consumers, each of which owns 64 of the
// tile's rows. One thread of the producer has TMA bring in the held operands, and then each step of the
// streamed ones, into a ring of stages. A stage's full barrier ends a phase when its bytes have come, and
// its empty barrier when the consumers are done with them. While one consumer turns scores into weights,
// the other's products keep the tensor cores busy.
//
// An operand's rows lie in shared memory as panels of at most 64 features, [panel][row][feature], swizzled
// over the bytes of a row. TMA fills in zeros past the last row and the last feature.

const (
	sweepConsumers = 2
	sweepTileRows  = sweepConsumers * mmaRows
	widestHead     = 128 // with more, the keys' sweep has no registers for its sums
	halvesDepth    = mmaDepthBytes / 2

	// The registers of each thread at first, and once they have been dealt out again.
	sweepStartRegisters    = 168
	sweepProducerRegisters = 40
	sweepConsumerRegisters = 232
)

func suitsTensorCores(k *kernel.Kernel) bool {
	return k.Operands[kernel.Q].DType.Size() == 2 && k.HeadDim <= widestHead
}

// sweepShape is the geometry of a sweep on the tensor cores. It depends on the kernel alone.
type sweepShape struct {
	*sweep
	width  int // the head's size, rounded up to a power of two
	panel  int // the features of a panel
	step   int // the rows of a step
	stages int
}

func (s *sweep) shape(k *kernel.Kernel) sweepShape {
	const mostStages, mostBytes = 4, 227 << 10
	g := sweepShape{sweep: s, width: halvesDepth, step: 2 * cellSize, stages: mostStages}
	for g.width < k.HeadDim {
		g.width *= 2
	}
	g.panel = min(g.width, 64)
	if s != forwardSweep || g.width < 64 || changesScores(k) {
		g.step = cellSize
	}
	if s == keySweep && g.width == widestHead && changesScores(k) {
		g.step /= 2 // which leaves registers for the change
	}
	for g.sharedBytes() > mostBytes {
		g.stages--
	}
	return g
}

// Shared memory holds the tile of each held operand, the stages' steps of each streamed one, the stages'
// statistics in the keys' sweep, and the barriers. These are the sizes of each, and their offsets.

func (g sweepShape) heldBytes() int { return 2 * sweepTileRows * g.width }
func (g sweepShape) stepBytes() int { return 2 * g.step * g.width }

func (g sweepShape) statisticsBytes() int {
	if g.sweep == keySweep {
		return 8 * g.step
	}
	return 0
}

func (g sweepShape) streamOffset(stream int) int {
	return len(g.held)*g.heldBytes() + stream*g.stages*g.stepBytes()
}

func (g sweepShape) statisticsOffset() int { return g.streamOffset(len(g.streamed)) }
func (g sweepShape) barrierOffset() int    { return g.statisticsOffset() + g.stages*g.statisticsBytes() }
func (g sweepShape) sharedBytes() int      { return tileAlignment + g.barrierOffset() + 8*(2*g.stages+1) }

// sweepOnTensorCores appends the sweeps, and the grids that prepare for them.
func (a *attentionBinder) sweepOnTensorCores(sweeps []*sweep) {
	arrays := map[int]headArray{}
	for _, operand := range slices.Concat(sweeps[0].held, sweeps[0].streamed) {
		arrays[operand] = a.array(operand)
	}
	for _, s := range sweeps {
		a.order(s, sweepTileRows)
		if a.Generation == Ampere {
			a.ampereSweep(s, arrays)
			continue
		}
		g, table, aligned := s.shape(a.Kernel), a.table(), a.rows.aligned
		putMaps := func(operands []int, rows int) {
			for _, operand := range operands {
				m := arrays[operand].Map
				m.Box, m.Swizzle = []int{g.panel, rows, 1, 1, 1}, 2*g.panel
				table.putMap(arrays[operand].Location, m)
			}
		}
		putMaps(s.held, sweepTileRows)
		putMaps(s.streamed, g.step)
		if queries := a.Dims[kernel.QueryDim]; s == keySweep {
			table.putMap(a.parts[statisticsPart], tma.Map{
				ElementBytes: 4, Dims: []int{2 * queries, a.count(headDims(kernel.QueryDim))}, Box: []int{2 * g.step, 1},
				Strides: []int{8 * ceilDiv(queries, statisticsPitch) * statisticsPitch},
			})
		}
		a.launch(Code{
			Symbol: symbol(s.name, a.Kernel, aligned), Threads: (1 + sweepConsumers) * warpgroupSize, SharedBytes: g.sharedBytes(),
			Products: s.products(),
			body:     attending(a.Kernel, func(a attender) { mmaSweep{attender: a, sweepShape: g, aligned: aligned}.run() }),
		}, a.tileCount(s.own, sweepTileRows), table, a.Call)
	}
}

// mmaSweep emits a sweep on the tensor cores.
type mmaSweep struct {
	attender
	sweepShape
	aligned bool // as in rowLayout
	tile    stretch
}

func (m mmaSweep) barrier(i int) mbarrier {
	return mbarrier{m.tiles().Plus(m.barrierOffset() + 8*i)}
}

func (m mmaSweep) full(stage codegen.Value) mbarrier  { return m.barrier(0).at(stage) }
func (m mmaSweep) empty(stage codegen.Value) mbarrier { return m.barrier(m.stages).at(stage) }
func (m mmaSweep) heldFull() mbarrier                 { return m.barrier(2 * m.stages) }

func (m mmaSweep) heldAt(i int) codegen.Value { return m.tiles().Plus(i * m.heldBytes()) }

func (m mmaSweep) streamAt(stream int, stage codegen.Value) codegen.Value {
	return m.tiles().Plus(m.streamOffset(stream)).Add(stage.Times(m.stepBytes()))
}

func (m mmaSweep) statisticsAt(stage codegen.Value) codegen.Value {
	return m.tiles().Plus(m.statisticsOffset()).Add(stage.Times(m.statisticsBytes()))
}

func (m mmaSweep) run() {
	m.If(m.index().Eq(m.i32(0)), func() {
		for stage := range m.stages {
			m.full(m.i32(stage)).init(1)
			m.empty(m.i32(stage)).init(sweepConsumers * warpgroupSize)
		}
		m.heldFull().init(1)
		m.publish()
	})
	m.tile = m.enterInOrder(m.sweep, sweepTileRows)
	m.sync()
	warp := m.warp()
	m.IfElse(warp.Lt(m.i32(warpgroupSize/warpSize)), func() {
		m.setRegisters(sweepStartRegisters, sweepProducerRegisters)
		m.If(warp.Eq(m.i32(0)), m.produce)
	}, func() {
		m.setRegisters(sweepStartRegisters, sweepConsumerRegisters)
		c := sweepConsumer{m, warp.Div(m.i32(warpgroupSize / warpSize)).Plus(-1).Times(mmaRows)}
		m.heldFull().wait(m.i32(0))
		c.compute(c)
	})
}

// sweepStep is a step with its place in the ring.
type sweepStep struct {
	attender
	first, class  codegen.Value
	stage, parity codegen.Value
}

// forStages visits the tile's steps. The producer and the consumers each count them alike.
func (m mmaSweep) forStages(share stretch, visit func(s sweepStep)) {
	stage, parity := m.Var(m.i32(0)), m.Var(m.i32(0))
	m.forSteps(m.sweep, m.tile, share, m.step, func(a attender, first, class codegen.Value) {
		visit(sweepStep{a, first, class, stage.Get(), parity.Get()})
		wraps := stage.Get().Eq(m.i32(m.stages - 1))
		stage.Set(wraps.Select(m.i32(0), stage.Get().Plus(1)))
		parity.Set(parity.Get().Xor(wraps.Convert(codegen.I32)))
	})
}

func (m mmaSweep) produce() {
	maps := make([]tensorMap, len(m.held)+len(m.streamed)+min(m.statisticsBytes(), 1))
	for i := range maps {
		maps[i] = m.extra.tensorMap()
	}
	load := func(a attender, from tensorMap, dim int, rows stretch, to codegen.Value, done mbarrier) {
		member := a.head[kernel.GroupDim]
		if dim == kernel.SourceDim {
			member = a.i32(0)
		}
		for feature := 0; feature < m.width; feature += m.panel {
			from.load(to.Plus(2*feature*rows.rows), done, a.i32(feature), rows.first, member, a.head[kernel.KeyHeadDim], a.head[kernel.BatchDim])
		}
	}
	leads := m.lane().Eq(m.i32(0))
	m.If(leads, func() {
		for _, each := range maps {
			each.acquire()
		}
		m.heldFull().expect(len(m.held) * m.heldBytes())
		for i := range m.held {
			load(m.attender, maps[i], m.own, m.tile, m.heldAt(i), m.heldFull())
		}
	})
	m.forStages(m.tile, func(s sweepStep) {
		m.If(leads, func() {
			m.empty(s.stage).wait(s.parity.Xor(m.i32(1)))
			full := m.full(s.stage)
			full.expect(len(m.streamed)*m.stepBytes() + m.statisticsBytes())
			for i := range m.streamed {
				load(s.attender, maps[len(m.held)+i], m.other, stretch{s.first, m.step}, m.streamAt(i, s.stage), full)
			}
			if m.sweep == keySweep {
				maps[len(maps)-1].load(m.statisticsAt(s.stage), full, s.first.Times(2), s.number(headDims(kernel.QueryDim)))
			}
		})
	})
}
