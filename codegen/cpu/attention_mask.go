package cpu

import (
	"math"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// The classes of blocks. They open the workspace, a byte each, as [mask][lane tile][row block], with
// one mask for each point of those batch and head dimensions that the mask varies along. A block
// that reaches past the last row or column is never full.
const (
	emptyBlock = iota
	partialBlock
	fullBlock
)

// classification returns the tasks that classify the blocks of c, and the bytes that they fill.
func (g blocking) classification(c kernel.Call) (p Phase, bytes int) {
	p = Phase{Tasks: divUp(c.Dims[g.laneDim], g.width), Cost: 3 * float64(c.Dims[g.rowDim])}
	for _, d := range c.Kernel.MaskDims() {
		p.Tasks *= c.Dims[d]
	}
	return p, roundUpTo(p.Tasks*divUp(c.Dims[g.rowDim], blockRows), 64)
}

// classifyOr performs a task of the first phase. Those that do not classify are numbered anew from 0.
func (a attender) classifyOr(task value, other func(task value)) {
	rest := task.Sub(a.own(classTasksWord))
	a.IfElse(rest.Lt(a.Int(0)), func() { a.classify(task) }, func() { other(rest) })
}

// classify finds the class of each block of one lane tile of one mask.
func (a attender) classify(task value) {
	dims, b := a.k.MaskDims(), a.body()
	var sizes []value
	for _, d := range dims {
		sizes = append(sizes, a.dims[d])
	}
	indices := unravel(task, append(sizes, a.laneTiles)...)
	for i, d := range dims {
		b = b.At(d, indices[i])
	}
	a.Loop(a.Int(0), a.rowBlocks, 1, func(block value) {
		lanes := codegen.Bool.Vector(a.Lanes)
		some, all := a.Var(a.Const(lanes, 0)), a.Var(a.Const(lanes, 1))
		a.forPositions(b, a.blockAt(block, indices[len(dims)]), []valueID{a.k.Mask}, func(b *codegen.Body, _, exists value) {
			included := exists.And(b.Value(a.k.Mask))
			some.Set(some.Get().Or(included))
			all.Set(all.Get().And(included))
		})
		class := some.Get().Any().Convert(codegen.I8).Add(all.Get().All().Convert(codegen.I8))
		a.workspace.At(task.Mul(a.rowBlocks).Add(block)).Store(class)
	})
}

// scoreBlock is a block's place in the matrix of scores.
type scoreBlock struct {
	firstRow, firstColumn value
	rows                  value // those that exist, rounded up to rowUnit
	partial               value
}

func (a attender) blockAt(rowBlock, laneTile value) scoreBlock {
	first := rowBlock.Times(blockRows).Opaque()
	return scoreBlock{firstRow: first, firstColumn: laneTile.Times(a.width).Opaque(), rows: a.padded.Sub(first).Min(a.Int(blockRows))}
}

// forBlocks visits those of some row blocks of a lane tile that are not empty. head holds the three leading indices.
func (a attender) forBlocks(head []value, laneTile value, rowBlocks span, visit func(block scoreBlock)) {
	mask := a.Int(0)
	for _, d := range a.k.MaskDims() {
		mask = mask.Mul(a.dims[d]).Add(head[d])
	}
	classes := a.workspace.At(mask.Mul(a.laneTiles).Add(laneTile).Mul(a.rowBlocks))
	a.Loop(rowBlocks.begin, rowBlocks.end, 1, func(rowBlock value) {
		class := classes.At(rowBlock).Load()
		a.If(class.Ne(class.Const(emptyBlock)), func() {
			block := a.blockAt(rowBlock, laneTile)
			block.partial = class.Eq(class.Const(partialBlock))
			visit(block)
		})
	})
}

// forPositions visits each vector of a block, with its offset there and the lanes that exist.
func (a attender) forPositions(b *codegen.Body, block scoreBlock, wanted []valueID, visit func(b *codegen.Body, at, exists value)) {
	lastRow := a.dims[a.rowDim].Plus(-1)
	a.Loop(a.Int(0), a.Int(a.width), a.Lanes, func(offset value) {
		column := block.firstColumn.Add(offset)
		inside := a.dims[a.laneDim].Sub(column).FirstLanes(a.Lanes)
		across := b.Across(column, codegen.Span{Dim: a.laneDim, Lanes: a.Lanes, Mask: inside})
		across.Hoist(wanted...)
		a.Loop(a.Int(0), block.rows, 1, func(i value) {
			row := block.firstRow.Add(i)
			visit(across.At(a.rowDim, row.Min(lastRow)), i.Times(a.width).Add(offset), row.Le(lastRow).Select(inside, inside.Const(0)))
		})
	})
}

// hasSlope reports whether k's gradient has a factor for the change that it makes to scores.
func hasSlope(k *kernel.Kernel) bool {
	slope := k.Body[k.Slope]
	return k.Kind == kernel.AttentionGrad && (slope.Op != graph.Const || slope.Bits.Float(slope.DType) != 1)
}

// adjust turns a block of scaled products into scores, in place, and fills slopes and factors if there are any.
// It does nothing in a full block of a kernel that leaves its scores as they are.
func (a attender) adjust(head *codegen.Body, block scoreBlock, scores, slopes, factors value) {
	pass := func(masked bool) {
		wanted := append([]valueID{a.k.Score}, a.k.Factors...)
		if masked {
			wanted = append(wanted, a.k.Mask)
		}
		if hasSlope(a.k) {
			wanted = append(wanted, a.k.Slope)
		}
		a.forPositions(head, block, wanted, func(b *codegen.Body, at, exists value) {
			for v, in := range a.k.Body {
				if in.Op == graph.Score {
					b.Supply(valueID(v), a.vector(scores.At(at)))
				}
			}
			score := b.Vector(a.k.Score)
			if masked {
				score = exists.And(b.Value(a.k.Mask)).Select(score, a.splat(math.Inf(-1)))
			}
			if hasSlope(a.k) {
				slopes.At(at).Store(b.Vector(a.k.Slope))
			}
			for _, factor := range a.k.Factors {
				factors.At(at).Store(b.Vector(factor))
			}
			scores.At(at).Store(score)
		})
	}
	a.IfElse(block.partial, func() { pass(true) }, func() {
		if a.k.Body[a.k.Score].Op != graph.Score || hasSlope(a.k) || len(a.k.Factors) > 0 {
			pass(false)
		}
	})
}

// timesFactor multiplies x by the factors at an offset into their block, if the kernel has any.
func (a attender) timesFactor(x, factors, at value) value {
	if len(a.k.Factors) == 0 {
		return x
	}
	return x.Mul(a.vector(factors.At(at)))
}
