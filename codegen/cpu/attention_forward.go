package cpu

import (
	"math"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// bindAttention schedules two phases. The first classifies blocks, and packs each head's keys and then its values
// into the workspace, a row block to a task. In the second, a task is one lane tile of one head's queries.
func (t Target) bindAttention(c kernel.Call) Binding {
	g, keyHeads := t.blocking(c.Kernel), c.Dims[kernel.BatchDim]*c.Dims[kernel.KeyHeadDim]
	classify, classBytes := g.classification(c)
	packed, rowBlocks := 2*roundUpTo(c.Dims[kernel.SourceDim], g.rowUnit)*g.rowWords, divUp(c.Dims[kernel.SourceDim], blockRows)
	tiles := keyHeads * c.Dims[kernel.GroupDim] * divUp(c.Dims[kernel.QueryDim], g.width)
	return Binding{
		Block: newBlock(c, classify.Tasks, classBytes),
		Phases: []Phase{
			classify.And(Phase{Tasks: keyHeads * rowBlocks, Cost: packCost * float64(packed/rowBlocks)}),
			{Tasks: tiles, Cost: g.blockCost(2)*float64(rowBlocks) + packCost*float64(2*g.depth*g.width)},
		},
		Workspace: classBytes + f32Size*keyHeads*packed,
		Scratch:   f32Size * (2*g.depth + 3*blockRows) * g.width,
	}
}

func (t Target) generateAttention(k *kernel.Kernel) Routine {
	return define(k, func(f *frame) { t.runPhases(f, attender.prepare, attender.attend) })
}

// packedKeys returns the packed keys and values of a head, counted across the batch.
func (a attender) packedKeys(keyHead value) (keys, values value) {
	words := a.padded.Times(a.rowWords)
	keys = a.packedHeads().At(keyHead.Mul(words).Times(2))
	return keys, keys.At(words)
}

func (a attender) prepare(task value) {
	a.classifyOr(task, func(task value) {
		keyHead, rowBlock := task.DivMod(a.rowBlocks)
		head, block := a.at(a.body(), unravel(keyHead, a.dims[:kernel.GroupDim]...)...), a.blockAt(rowBlock, a.Int(0))
		k, v := a.headRows(head, kernel.K, kernel.SourceDim), a.headRows(head, kernel.V, kernel.SourceDim)
		keys, values := a.packedKeys(keyHead)
		a.Loop(block.firstRow, block.firstRow.Add(block.rows), 1, func(i value) {
			a.prefetchRows(i.Plus(rowsAhead), k, v)
			a.packRow(keys.At(i.Times(a.rowWords)), k.row(i), a.depth, value{})
			if a.stepDepth == 1 {
				a.packRow(values.At(i.Times(a.rowWords)), v.row(i), a.depth, value{})
			}
		})
		if a.stepDepth > 1 {
			a.packPairedColumns(values.At(block.firstRow.Times(a.rowWords)), v, block.firstRow)
		}
	})
}

// attend computes a lane tile of the output by the online softmax: it keeps each query's highest
// score so far, and the sums of weights and of weighted values relative to that.
func (a attender) attend(task value) {
	index := unravel(task, a.dims[kernel.BatchDim], a.dims[kernel.KeyHeadDim], a.dims[kernel.GroupDim], a.laneTiles)
	head, tile := a.at(a.body(), index[:kernel.QueryDim]...), fromBothEnds(index[kernel.QueryDim], a.laneTiles)
	first, vectors := tile.Times(a.width), a.width/a.Lanes
	keys, values := a.packedKeys(index[kernel.BatchDim].Mul(a.dims[kernel.KeyHeadDim]).Add(index[kernel.KeyHeadDim]))

	take, panelSize, blockSize := carve(a.scratch), a.Int(a.depth*a.width), a.Int(blockRows*a.width)
	queries, out, scores, weights, factors := take(panelSize), take(panelSize), take(blockSize), take(blockSize), take(blockSize)
	a.packPanel(queries, a.headRows(head, kernel.Q, kernel.QueryDim), first, a.earlyScale)
	next := fromBothEnds(index[kernel.QueryDim].Plus(1), a.laneTiles).Times(a.width)
	a.prefetchPanels(next, a.headRows(head, kernel.Q, kernel.QueryDim), a.headRows(head, kernel.Out, kernel.QueryDim))

	a.withCare(func(careful value) value {
		highest, total := a.Vars(vectors, a.splat(math.Inf(-1))), a.Vars(vectors, a.splat(0))
		a.clear(out, panelSize)
		a.forBlocks(index, tile, span{a.Int(0), a.rowBlocks}, func(block scoreBlock) {
			packedRow := block.firstRow.Times(a.rowWords)
			a.project(scores, keys.At(packedRow), queries, block.rows, a.lateScale)
			a.adjust(head, block, scores, value{}, factors)
			decay := a.weigh(weights, scores, factors, block.rows, highest, total)
			sum := a.blend(out, values.At(packedRow), weights, block.rows, careful, scores)
			sum.decay = decay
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
	a.unpackPanel(a.headRows(head, kernel.Out, kernel.QueryDim), first, out, value{})
}

// weigh turns a block of scores into weights, and brings highest and total up to date. It returns the
// factors by which earlier weights have shrunk.
func (a attender) weigh(weights, scores, factors, rows value, highest, total []*codegen.Var) (decay []value) {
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
	a.fillSteps(rows, []value{weights}, func(row value) [][]value {
		vectors := make([]value, len(added))
		for v, sum := range added {
			vectors[v] = a.weight(a.vector(scores.At(row.Times(a.width)).Skip(v*a.Lanes)), base[v])
			sum.Set(sum.Get().Add(vectors[v]))
			vectors[v] = a.timesFactor(vectors[v], factors, row.Times(a.width).Plus(v*a.Lanes))
		}
		return [][]value{vectors}
	})
	for v, sum := range total {
		sum.Set(sum.Get().MulAdd(decay[v], added[v].Get()))
	}
	return decay
}
