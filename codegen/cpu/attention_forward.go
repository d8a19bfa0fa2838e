package cpu

import (
	"math"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// bindAttention schedules two phases. The first classifies blocks, and packs each head's keys and
// then its values into the workspace. In the second, a task is one lane tile of one head's queries.
func (t Target) bindAttention(c kernel.Call) Binding {
	g, keyHeads := t.blocking(c.Kernel), c.Dims[kernel.BatchDim]*c.Dims[kernel.KeyHeadDim]
	prepare, classBytes := g.classification(c)
	packed := 2 * roundUpTo(c.Dims[kernel.SourceDim], g.tileRows) * g.depth
	tiles := keyHeads * c.Dims[kernel.GroupDim] * divUp(c.Dims[kernel.QueryDim], g.width)
	return Binding{
		Block: newBlock(c, prepare.Tasks, classBytes),
		Phases: []Phase{
			{Tasks: prepare.Tasks + keyHeads, Cost: max(prepare.Cost, 0.1*float64(packed))},
			{Tasks: tiles, Cost: g.blockCost(2) * float64(divUp(c.Dims[kernel.SourceDim], blockRows))},
		},
		Workspace: classBytes + 4*keyHeads*packed,
		Scratch:   4 * 2 * (g.depth + blockRows) * g.width,
	}
}

func (t Target) generateAttention(k *kernel.Kernel) Routine {
	return define(k, func(f *frame) { t.runPhases(f, attender.prepare, attender.attend) })
}

// packedKeys returns the packed keys and values of a head, counted across the batch.
func (a attender) packedKeys(keyHead value) (keys, values value) {
	floats := a.padded.Times(a.depth)
	keys = a.workspace.At(a.own(classBytesWord)).PointerTo(codegen.F32).At(keyHead.Mul(floats).Times(2))
	return keys, keys.At(floats)
}

func (a attender) prepare(task value) {
	keyHead := task.Sub(a.own(classTasksWord))
	a.IfElse(keyHead.Lt(a.Int(0)), func() { a.classify(task) }, func() {
		head := a.at(a.body(), unravel(keyHead, a.dims[:kernel.GroupDim]...)...)
		keys, values := a.packedKeys(keyHead)
		a.Loop(a.Int(0), a.padded, 1, func(i value) {
			a.prefetchRows(i.Plus(rowsAhead), a.headRows(head, kernel.K, kernel.SourceDim), a.headRows(head, kernel.V, kernel.SourceDim))
			a.packRow(keys.At(i.Times(a.depth)), a.headRows(head, kernel.K, kernel.SourceDim).row(i), a.depth, value{})
			a.packRow(values.At(i.Times(a.depth)), a.headRows(head, kernel.V, kernel.SourceDim).row(i), a.depth, value{})
		})
	})
}

// attend computes a lane tile of the output by the online softmax: it keeps each query's highest
// score so far, and the sums of weights and of weighted values relative to that.
func (a attender) attend(task value) {
	index := unravel(task, a.dims[kernel.BatchDim], a.dims[kernel.KeyHeadDim], a.dims[kernel.GroupDim], a.laneTiles)
	head, tile := a.at(a.body(), index[:kernel.QueryDim]...), index[kernel.QueryDim]
	first, vectors := tile.Times(a.width), a.width/a.Lanes
	keys, values := a.packedKeys(index[kernel.BatchDim].Mul(a.dims[kernel.KeyHeadDim]).Add(index[kernel.KeyHeadDim]))

	take, panelSize, blockSize := carve(a.scratch), a.Int(a.depth*a.width), a.Int(blockRows*a.width)
	queries, out, scores, weights := take(panelSize), take(panelSize), take(blockSize), take(blockSize)
	a.packPanel(queries, a.headRows(head, kernel.Q, kernel.QueryDim), first, a.scale)
	a.prefetchPanels(first.Plus(a.width), a.headRows(head, kernel.Q, kernel.QueryDim), a.headRows(head, kernel.Out, kernel.QueryDim))

	a.withCare(func(careful value) value {
		highest, total := a.Vars(vectors, a.splat(math.Inf(-1))), a.Vars(vectors, a.splat(0))
		a.clear(out, panelSize)
		a.forBlocks(index, tile, func(block scoreBlock) {
			packedRow := block.firstRow.Times(a.depth)
			a.project(scores, keys.At(packedRow), queries, block.rows)
			a.adjust(head, block, scores, value{})
			decay := a.weigh(weights, scores, block.rows, highest, total)
			sum := a.blend(out, values.At(packedRow), weights, block.rows, careful, scores)
			sum.initial = func(old value, v int) value { return old.Mul(decay[v]) }
			a.multiply(sum)
		})

		inverse := make([]value, vectors)
		for v := range inverse {
			sum, query := total[v].Get(), first.Plus(v*a.Lanes)
			inverse[v] = sum.Eq(a.splat(0)).Select(sum, a.splat(1).Div(sum))
			a.If(query.Lt(a.dims[kernel.QueryDim]), func() {
				span := codegen.Span{Dim: kernel.QueryDim, Lanes: a.Lanes, Mask: a.dims[kernel.QueryDim].Sub(query).FirstLanes(a.Lanes)}
				head.Operands[kernel.LSE].Move(kernel.QueryDim, query).Store(span, highest[v].Get().Add(codegen.Log(sum)))
			})
		}
		a.forBlockVectors(a.Int(a.depth), func(_, at value, v int) { out.At(at).Store(a.vector(out.At(at)).Mul(inverse[v])) })
		return a.hasNaN(out, panelSize)
	})
	a.unpackPanel(a.headRows(head, kernel.Out, kernel.QueryDim), first, out)
}

// weigh turns a block of scores into weights, and brings highest and total up to date. It returns the
// factors by which earlier weights have shrunk.
func (a attender) weigh(weights, scores, rows value, highest, total []*codegen.Var) (decay []value) {
	before, base := make([]value, len(highest)), make([]value, len(highest))
	for v := range before {
		before[v] = highest[v].Get()
	}
	a.forBlockVectors(rows, func(_, at value, v int) { highest[v].Set(a.vector(scores.At(at)).Max(highest[v].Get())) })
	for v := range base {
		base[v] = baseline(highest[v].Get())
		decay = append(decay, a.weight(before[v], base[v]))
	}
	added := a.Vars(len(total), a.splat(0))
	a.forBlockVectors(rows, func(_, at value, v int) {
		weight := a.weight(a.vector(scores.At(at)), base[v])
		weights.At(at).Store(weight)
		added[v].Set(added[v].Get().Add(weight))
	})
	for v, sum := range total {
		sum.Set(sum.Get().MulAdd(decay[v], added[v].Get()))
	}
	return decay
}
