package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

type valueID = kernel.Value

func (t Target) generateLoop(k *kernel.Kernel) Routine {
	switch {
	case k.Reduced > 0:
		return t.generateReduction(k)
	case isScalar(k):
		return t.defineLoop(k, func(f *frame) {
			f.If(f.begin.Lt(f.end), func() { f.body().Store(k.Stores...) })
		})
	}
	return t.defineLoop(k, func(f *frame) {
		if t.mayBundle(k) {
			f.IfElse(f.own(bundledWord).Ne(f.Int(0)), func() { t.runBundles(f) }, func() { t.runRows(f) })
		} else {
			t.runRows(f)
		}
	})
}

// defineLoop is define for a Loop, whose speed may hang on its conversions of f16.
func (t Target) defineLoop(k *kernel.Kernel, body func(f *frame)) Routine {
	return define(k, func(f *frame) {
		if t.F16C {
			f.Module.ConvertF16 = convertF16
		}
		body(f)
	})
}

// runRows emits the loop nest of a pointwise kernel, with vectors along its last dimension.
func (t Target) runRows(f *frame) {
	w, body := walker{f, t, codegen.Stored(f.k.Stores)}, f.body()
	body.Hoist(w.wanted...)
	f.forTasks(func(task value) {
		w.walk(body, f.tile(pointwiseSpace(f.k), 0, task), func(b *codegen.Body, _, _ value) {
			if decays(f.k) {
				f.storeDecaying(b)
			} else {
				b.Store(f.k.Stores...)
			}
		})
	})
}

func (t Target) bindLoop(c kernel.Call) Binding {
	switch k := c.Kernel; {
	case k.Reduced > 0:
		return t.bindReduction(c)
	case isScalar(k):
		return Binding{Block: newBlock(c), Phases: []Phase{{Tasks: 1, Cost: float64(len(k.Body))}}}
	case t.mayBundle(k):
		if b, ok := t.bindBundles(c); ok {
			return b
		}
	}
	return t.bindTiles(c, pointwiseSpace(c.Kernel))
}

// bindTiles makes a task of each tile of s. The own words are the extent of a tile, and 0 for bundledWord.
func (t Target) bindTiles(c kernel.Call, s space) Binding {
	all := s.extent(c.Dims)
	tile := all.cut(taskElements)
	return Binding{
		Block:  newBlock(c, tile.rows, tile.columns, 0),
		Phases: []Phase{{Tasks: all.tiles(tile), Cost: t.vectors(tile) * vectorCost(c.Kernel)}},
	}
}

func pointwiseSpace(k *kernel.Kernel) space { return spaceOf(0, k.Rank, k.Rank-1) }

// isScalar reports whether no operand of k moves.
func isScalar(k *kernel.Kernel) bool {
	return !slices.ContainsFunc(k.Operands, func(o kernel.Operand) bool { return o.Moves() != 0 })
}

// vectors returns how many vectors cover e.
func (t Target) vectors(e extent) float64 { return float64(e.rows * divUp(e.columns, t.Lanes)) }

// prices has the nanoseconds that a vector of each class of operation takes, in f32 and in f64. The
// C library, which goes lane by lane, takes 100.
var prices = [...]struct{ single, double float64 }{
	graph.Simple: {0.2, 0.2}, graph.Division: {1.5, 1.5}, graph.Polynomial: {4, 100}, graph.Extended: {16, 100}, graph.Iterative: {100, 100},
}

// vectorCost estimates the nanoseconds that k takes for one vector of points whose operands are in
// the second or third level of cache.
func vectorCost(k *kernel.Kernel) float64 {
	cost := 0.6 * float64(len(k.Operands))
	for _, in := range k.Body {
		switch price := prices[in.Op.Cost()]; {
		case in.Op == graph.Input || in.Op == graph.Const:
		case in.DType == graph.F64:
			cost += price.double
		default:
			cost += price.single
		}
	}
	return cost
}
