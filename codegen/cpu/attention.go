package cpu

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Attention never stores its scores. It works through them in blocks, each of blockRows rows and two
// vectors of columns. The forward pass has keys down the rows and queries along the lanes; the
// backward pass has them the other way round. So in each, what a task owns lies along the lanes, and
// no lane is idle however small the head is.
//
// Whatever belongs to a column is kept transposed in a panel, [depth][width]. Whatever belongs to a
// row is packed densely, [row][depth]. Rows and columns past the end repeat the last one.
//
// A masked position gets a score of -Inf, and so a weight of 0. That is not enough when it holds a
// NaN or an infinity, whose product with 0 is NaN. So a task whose result has a NaN runs once more,
// carefully: then products leave out the terms whose score is -Inf, and add the rest in the same order.
//
// Heads of bf16 go to the target's instructions for those, if it has any. Factors are then words of pairs, as in a
// GEMM, and weights and their gradients are rounded to bf16. The softmax and all sums stay in f32.

const blockRows = 32

// The own words of the argument block. The last two are AttentionGrad's.
const (
	classTasksWord = iota
	classBytesWord
	splitWord     // 1 if heads are split among tasks
	headWordsWord // the size of a packed head
)

// packCost is roughly the nanoseconds that packing a word takes.
const packCost = 0.25

// blocking is the geometry of an attention kernel.
type blocking struct {
	Target
	*matrixUnit
	rowDim, laneDim int

	headDim  int
	depth    int // headDim, rounded up to rowUnit
	rowWords int // of a packed row
	width    int // the columns of a block
	tileRows int // the rows of a product's tile of vector registers
	rowUnit  int // what the rows of every product are a multiple of
}

func (t Target) blocking(k *kernel.Kernel) blocking {
	g := blocking{Target: t, rowDim: kernel.SourceDim, laneDim: kernel.QueryDim, headDim: k.HeadDim, width: 2 * t.Lanes, tileRows: t.Registers / 4}
	factors := []int{kernel.Q, kernel.K, kernel.V}
	if k.Kind == kernel.AttentionGrad {
		g.rowDim, g.laneDim, factors = g.laneDim, g.rowDim, append(factors, kernel.Out, kernel.DOut)
	}
	g.matrixUnit, g.rowUnit = t.unitFor(graph.F32), g.tileRows
	isWide := func(operand int) bool { return k.Operands[operand].DType != graph.BF16 }
	if t.bf16 != nil && 2*g.headDim > blockRows && !slices.ContainsFunc(factors, isWide) { // a smaller head is mostly padding
		g.matrixUnit, g.rowUnit = t.bf16, blockRows
	}
	g.depth = roundUpTo(g.headDim, g.rowUnit)
	g.rowWords = g.depth / g.stepDepth
	return g
}

// blockCost estimates the nanoseconds that a block takes, on average over a causal mask.
func (g blocking) blockCost(products int) float64 {
	const softmaxCost = 3 // of a vector
	return blockRows * (g.stepCost*float64(products*g.rowWords) + softmaxCost)
}

// attender emits an attention kernel.
type attender struct {
	*frame
	blocking
	registers tileRegisters

	// The scale applies early, to the queries, unless they would be rounded again. One of these is the zero value.
	scale, earlyScale, lateScale value

	rowBlocks value // how many blocks cover the rows
	laneTiles value // and the columns
	padded    value // the rows, rounded up to rowUnit
}

func (t Target) newAttender(f *frame) attender {
	a := attender{frame: f, blocking: t.blocking(f.k), scale: f.operands[kernel.Scale].Start.Load()}
	if a.registers = a.tiles.open(f.Func); a.stepDepth == 1 {
		a.earlyScale = a.scale
	} else {
		a.lateScale = a.scale
	}
	a.rowBlocks, a.laneTiles = f.dims[a.rowDim].CeilDiv(blockRows), f.dims[a.laneDim].CeilDiv(a.width)
	a.padded = f.dims[a.rowDim].CeilDiv(a.rowUnit).Times(a.rowUnit)
	return a
}

// runPhases emits the first phase, and those after it. Each part has a function of its own, which keeps the values
// of one out of the registers of the other.
func (t Target) runPhases(f *frame, first, later func(a attender, task value)) {
	run := func(name string, perform func(a attender, task value)) {
		f.outline(name, func(f *frame) {
			a := t.newAttender(f)
			f.forTasks(func(task value) { perform(a, task) })
		})
	}
	f.IfElse(f.phase.Eq(f.Int(0)), func() { run("prepare", first) }, func() { run("multiply", later) })
}

// fromBothEnds orders count indices as first, last, second, and so on. Under a causal mask, any even number of
// consecutive tasks then costs the same.
func fromBothEnds(i, count value) value {
	half := i.Sar(i.Const(1))
	return i.And(i.Const(1)).Eq(i.Const(0)).Select(half, count.Sub(half).Plus(-1))
}

// packedHeads returns the part of the workspace that follows the classes.
func (a attender) packedHeads() value {
	return a.workspace.At(a.own(classBytesWord)).PointerTo(codegen.F32)
}

// at returns b with its leading indices fixed.
func (a attender) at(b *codegen.Body, indices ...value) *codegen.Body {
	for d, index := range indices {
		b = b.At(d, index)
	}
	b.Anchor()
	return b
}

// carve returns a function that hands out consecutive runs of floats, from start on.
func carve(start value) func(floats value) value {
	next := start.PointerTo(codegen.F32)
	return func(floats value) value {
		taken := next
		next = next.At(floats)
		return taken
	}
}

func (a attender) splat(x float64) value { return a.Const(codegen.F32.Vector(a.Lanes), x) }

func (a attender) vector(at value) value { return at.LoadVector(a.Lanes, value{}) }

// forBlockVectors visits the first rows of a block. at is an offset into it, in vector v of its row.
func (a attender) forBlockVectors(rows value, visit func(row, at value, v int)) {
	a.Loop(a.Int(0), rows, 1, func(row value) {
		for v := range a.width / a.Lanes {
			visit(row, row.Times(a.width).Plus(v*a.Lanes), v)
		}
	})
}

// withCare runs attempt, and runs it again carefully if it reports a NaN in its result.
func (a attender) withCare(attempt func(careful value) (spoilt value)) {
	careful := a.Var(a.Const(codegen.Bool.Scalar(), 0))
	a.Do(func() value {
		careful.Set(attempt(careful.Get()).And(careful.Get().Not()))
		return careful.Get()
	})
}

// clear zeroes whole vectors of floats.
func (a attender) clear(start, floats value) {
	a.Loop(a.Int(0), floats, a.Lanes, func(i value) { start.At(i).Store(a.splat(0)) })
}

// hasNaN reports whether whole vectors of floats hold a NaN.
func (a attender) hasNaN(start, floats value) value {
	found := a.Var(a.Const(codegen.Bool.Vector(a.Lanes), 0))
	a.Loop(a.Int(0), floats, a.Lanes, func(i value) { found.Set(found.Get().Or(a.vector(start.At(i)).IsNaN())) })
	return found.Get().Any()
}

// isExcluded reports whether a score is -Inf.
func isExcluded(score value) value { return score.Eq(score.Const(math.Inf(-1))) }

// baseline returns what to subtract from a row's scores, given the highest or their LSE. It is
// finite even if every score is excluded.
func baseline(highest value) value { return isExcluded(highest).Select(highest.Const(0), highest) }

var weightSeries = codegen.Exp2Series(6, 0, 1)

// leastOctave is the logarithm of the least weight that is not taken as 0. Such weights vanish beside the greatest,
// which is 1, and their products would be denormal, which some processors take a hundred cycles over.
const leastOctave = -64

// weight returns e^(score - baseline), for a difference that is hardly more than 0. Its error is
// below 4e-7 of the greatest weight.
func (a attender) weight(score, baseline value) value {
	x := score.Sub(baseline).Mul(score.Const(math.Log2E))
	vanishes := x.Lt(x.Const(leastOctave))
	if a.aboveFloor != nil {
		return vanishes.Select(x.Const(0), a.extensions.scale(weightSeries.At(a.aboveFloor(x)), x))
	}
	return vanishes.Select(x.Const(0), codegen.Exp2(x.Const(leastOctave).Max(x)))
}
