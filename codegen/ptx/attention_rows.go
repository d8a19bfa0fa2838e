package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// rowPiece is the consecutive features that a lane loads at once.
const rowPiece = 4

// rowLayout is how the kernels that do without tensor cores hold rows of a head in registers, as f32.
// Neighbouring lanes share a row, whose pieces are dealt out to them in turn. Features past its end are 0.
type rowLayout struct {
	lanes, features int  // of a row, and of a lane
	aligned         bool // all rows are whole pieces, at multiples of a piece
}

func rowLayoutOf(c kernel.Call) rowLayout {
	const enoughFeatures = 16
	size := c.Kernel.HeadDim
	l := rowLayout{lanes: 1, aligned: size%rowPiece == 0}
	for l.lanes < warpSize && l.lanes*enoughFeatures < size {
		l.lanes *= 2
	}
	l.features = ceilDiv(size, l.lanes*rowPiece) * rowPiece

	operands := []int{kernel.Q, kernel.K, kernel.V, kernel.Out}
	if c.Kernel.Kind == kernel.AttentionGrad {
		operands = append(operands, kernel.DOut, kernel.DQ, kernel.DK, kernel.DV)
	}
	for _, operand := range operands {
		l.aligned = l.aligned && rowsStartOn(c, operand, rowPiece)
	}
	return l
}

// rowsStartOn reports whether each row of an operand starts on a multiple of some elements.
func rowsStartOn(c kernel.Call, operand, elements int) bool {
	arg := c.Args[operand]
	return arg.Offset%elements == 0 && !slices.ContainsFunc(append(headDims(rowDim(operand)), rowDim(operand)), func(d int) bool {
		return c.Dims[d] > 1 && arg.Strides[d]%elements != 0
	})
}

// threads and tileRows are the threads of a block, and the rows that they hold.
func (l rowLayout) threads() int  { return min(cellSize*l.lanes, 256) }
func (l rowLayout) tileRows() int { return l.threads() / l.lanes }

// rowHolder emits a kernel whose threads hold rows.
type rowHolder struct {
	attender
	rowLayout
}

// holding returns an entry with l's threads.
func (l rowLayout) holding(symbol string, k *kernel.Kernel, body func(h rowHolder)) Code {
	return Code{Symbol: symbol, Threads: l.threads(), body: attending(k, func(a attender) { body(rowHolder{a, l}) })}
}

// enterTile moves h to the head of one of all the tiles along a dimension. It returns the tile, and the
// thread's row, which may be past the end.
func (h *rowHolder) enterTile(number codegen.Value, dim int) (tile stretch, row codegen.Value) {
	head, index := number.DivMod(h.size(dim).CeilDiv(h.tileRows()))
	h.enter(head, headDims(dim))
	tile = stretch{index.Times(h.tileRows()), h.tileRows()}
	return tile, tile.first.Add(h.rowInTile())
}

func (h rowHolder) rowInTile() codegen.Value { return h.index().Div(h.i32(h.lanes)) }

// firstFeature returns where the lane's first piece lies in its row.
func (h rowHolder) firstFeature() codegen.Value {
	return h.index().And(h.i32(h.lanes - 1)).Times(rowPiece)
}

// leads reports whether this is the one thread that writes what belongs to a row as a whole.
func (h rowHolder) leads(dim int, row codegen.Value) codegen.Value {
	return h.firstFeature().Eq(h.i32(0)).And(row.Lt(h.size(dim)))
}

// rowStart returns a pointer to an operand's row in a's head.
func (a attender) rowStart(operand int, row codegen.Value) codegen.Value {
	return a.at(a.body(), rowDim(operand), row).Operands[operand].Start
}

// forAccesses visits the runs of the lane's features, from the i-th on, that one access to a row takes.
func (h rowHolder) forAccesses(row codegen.Value, visit func(i, count int, at codegen.Value)) {
	count, first := 1, h.firstFeature()
	if h.aligned {
		count = rowPiece
	}
	row = row.At(first.Convert(codegen.I64))
	for i := 0; i < h.features; i += count {
		switch offset := i/rowPiece*rowPiece*h.lanes + i%rowPiece; {
		case offset+(h.lanes-1)*rowPiece < h.k.HeadDim:
			visit(i, count, row.Skip(offset))
		case offset < h.k.HeadDim:
			h.If(first.Lt(h.i32(h.k.HeadDim-offset)), func() { visit(i, count, row.Skip(offset)) })
		}
	}
}

func (h rowHolder) load(operand int, row codegen.Value) []codegen.Value {
	features := h.Vars(h.features, h.float(0))
	h.forAccesses(h.rowStart(operand, row), func(i, count int, at codegen.Value) {
		for j, x := range h.loadRun(at, count) {
			features[i+j].Set(x)
		}
	})
	return valuesOf(features)
}

// store writes the lane's features, times a factor unless that is the zero Value, to a row.
func (h rowHolder) store(row codegen.Value, features []codegen.Value, factor codegen.Value) {
	h.forAccesses(row, func(i, count int, at codegen.Value) { h.storeRun(at, features[i:i+count], factor) })
}

// loadRun returns, as f32, a run of elements that is aligned to its size.
func (a attender) loadRun(at codegen.Value, count int) []codegen.Value {
	run, wide := at.LoadAligned(count), make([]codegen.Value, count)
	for i := range wide {
		wide[i] = run.Lane(i).Convert(codegen.F32)
	}
	return wide
}

// storeRun is the inverse of loadRun, with store's factor.
func (t *thread) storeRun(at codegen.Value, run []codegen.Value, factor codegen.Value) {
	run = slices.Clone(run)
	for i, x := range run {
		if factor.Valid() {
			run[i] = x.Mul(factor)
		}
	}
	if len(run) == 1 || !at.Elem.IsHalf() {
		at.StoreAligned(codegen.Join(run).Convert(at.Elem))
		return
	}
	at.PointerTo(codegen.I32).StoreAligned(codegen.Join(t.pairs(at.Elem, run)))
}

// pairs rounds f32 to halves, two to an i32.
func (*thread) pairs(half codegen.Elem, values []codegen.Value) []codegen.Value {
	text := map[codegen.Elem]string{codegen.BF16: "cvt.rn.bf16x2.f32 $0, $1, $2;", codegen.F16: "cvt.rn.f16x2.f32 $0, $1, $2;"}[half]
	words := make([]codegen.Value, len(values)/2)
	for i := range words {
		words[i] = compute(codegen.I32, text, values[2*i+1], values[2*i])
	}
	return words
}

// dot returns the product of two rows, in all of their lanes. The whole warp must take part.
func (h rowHolder) dot(x, y []codegen.Value) codegen.Value {
	sum := x[0].Mul(y[0])
	for i := 1; i < len(x); i++ {
		sum = x[i].MulAdd(y[i], sum)
	}
	return h.across(h.lanes, sum, codegen.Value.Add)
}

// statisticsPitch is the multiple of queries that each head's statistics take, so that TMA can read them.
const statisticsPitch = 2

// statistics returns a pointer to those of a query of a's head. One past the end repeats the last.
func (a attender) statistics(query codegen.Value) codegen.Value {
	queries := a.size(kernel.QueryDim)
	at := a.place(a.number(headDims(kernel.QueryDim)), queries.CeilDiv(statisticsPitch).Times(statisticsPitch), query.Min(queries.Plus(-1)))
	return a.part(statisticsPart, codegen.F32).At(at.Times(2))
}

// gatherStatistics appends the grid that finds each query's baseline and delta. Summed by dot, delta
// cancels the plain kernels' dOut·v exactly where one key has all the weight.
func (a *attentionBinder) gatherStatistics() {
	a.parts[statisticsPart] = a.reserve(8 * a.count(headDims(kernel.QueryDim)) * ceilDiv(a.Dims[kernel.QueryDim], statisticsPitch) * statisticsPitch)
	a.launch(a.rows.holding(symbol("attention_delta", a.Kernel, a.rows), a.Kernel, func(h rowHolder) {
		_, query := h.enterTile(h.block(), kernel.QueryDim)
		delta := h.dot(h.load(kernel.DOut, query), h.load(kernel.Out, query))
		h.If(h.leads(kernel.QueryDim, query), func() {
			h.storeRun(h.statistics(query), []codegen.Value{h.baseline(h.rowStart(kernel.LSE, query).Load()), delta}, codegen.Value{})
		})
	}), a.tileCount(kernel.QueryDim, a.rows.tileRows()), a.table(), a.Call)
}
