package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
)

// Probe is code that keeps one resource of the machine as busy as it can be. Its function is
//
//	void probe(float *data, i64 begin, i64 end)
//
// and performs the tasks [begin, end), each on its own TaskBytes of data. Those must be zeros.
type Probe struct {
	IR, Symbol string
	TaskBytes  int
	TaskWork   int // operations or bytes, as [Work] counts them
}

// MultiplierProbe returns a loop of nothing but m's instructions, on sums that stay in registers.
func (t Target) MultiplierProbe(m Multiplier) Probe {
	const steps = 4096
	g, chains := t.unitFor(graph.F32), t.Registers*3/4
	if m == BF16Dot {
		g = t.bf16
	}
	if g.tiles != nil {
		return tilesProbe(g)
	}
	floats := roundUpTo((chains+2)*t.Lanes, 2*lineOfF32)
	return newProbe("probe_multiplier", floats, 2*g.stepDepth*t.Lanes*chains*steps, func(f *codegen.Func, data value) {
		vector := func(i int) value { return data.Skip(i*t.Lanes).LoadVector(t.Lanes, value{}) }
		a, b, sums := vector(chains), vector(chains+1), make([]*codegen.Var, chains)
		for i := range sums {
			sums[i] = f.Var(vector(i))
		}
		f.Loop(f.Int(0), f.Int(steps), 1, func(value) {
			for _, sum := range sums {
				if m == BF16Dot {
					sum.Set(g.multiplyAdd(a, b, sum.Get()))
				} else { // without a fused instruction, a·b would be hoisted out of the loop
					sum.Set(sum.Get().MulAdd(a, b))
				}
			}
		})
		for i, sum := range sums {
			data.Skip(i * t.Lanes).Store(sum.Get())
		}
	})
}

func tilesProbe(unit *matrixUnit) Probe {
	const products, side = 1024, 2 * amxSide
	return newProbe("probe_multiplier", side*side, 2*side*side*unit.stepDepth*amxSide*products, func(f *codegen.Func, data value) {
		tiles, zeros := unit.tiles.open(f), gemmMatrix{data, f.Int(side)}
		tiles.clearSums(unit.tile)
		tiles.multiply(unit.tile, zeros, zeros, f.Int(0), loadTile)
		f.Loop(f.Int(1), f.Int(products), 1, func(value) { forSumTiles(unit.tile, tiles.multiplyLoaded) })
		tiles.storeSums(unit.tile, zeros)
	})
}

// MemoryProbes returns two walks over memory: one reads it, and one updates it in place. Which moves
// more depends on whether the machine's reads and writes share a path.
func (t Target) MemoryProbes() []Probe {
	// One stream would not keep enough of a core's requests in flight.
	const streams, streamFloats = 4, 64<<10 + 5*lineOfF32
	const floats = streams * streamFloats
	walk := func(f *codegen.Func, data value, visit func(stream int, at value)) {
		f.Loop(f.Int(0), f.Int(streamFloats), t.Lanes, func(i value) {
			for stream := range streams {
				visit(stream, data.At(i).Skip(stream*streamFloats))
			}
		})
	}
	read := newProbe("probe_read", floats, floats*f32Size, func(f *codegen.Func, data value) {
		sums := f.Vars(streams, f.Const(codegen.F32.Vector(t.Lanes), 0))
		walk(f, data, func(stream int, at value) { sums[stream].Set(sums[stream].Get().Add(at.LoadVector(t.Lanes, value{}))) })
		for stream, sum := range sums {
			data.Skip(stream * t.Lanes).Store(sum.Get())
		}
	})
	update := newProbe("probe_update", floats, 2*floats*f32Size, func(f *codegen.Func, data value) {
		walk(f, data, func(_ int, at value) { at.Store(at.LoadVector(t.Lanes, value{}).Neg()) })
	})
	return []Probe{read, update}
}

func newProbe(symbol string, floats, work int, task func(f *codegen.Func, data value)) Probe {
	m, word := codegen.NewModule(), codegen.I64.Scalar()
	m.Export(symbol, []codegen.Type{codegen.F32.Pointer(), word, word}, func(f *codegen.Func) {
		f.For(f.Params[1], f.Params[2], 1, func(i value) { task(f, f.Params[0].At(i.Times(floats))) })
	})
	return Probe{IR: m.String(), Symbol: symbol, TaskBytes: floats * f32Size, TaskWork: work}
}
