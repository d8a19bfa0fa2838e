package ptx

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/graph/kernel"
)

// A masked position has a weight of 0, but tensor cores cannot leave out its term, and 0 times a NaN or an
// infinity is NaN. So they read the operands that weights multiply from copies in which such elements
// are 0. The rows that held one are flagged. A result that meets no flagged row is then what it would
// be whatever that row held, bit for bit, and the plain sweeps compute the others again.

// weighted returns the operands that k multiplies by weights or by their gradients.
func weighted(k *kernel.Kernel) []int {
	if k.Kind == kernel.Attention {
		return []int{kernel.V}
	}
	return []int{kernel.Q, kernel.K, kernel.DOut}
}

// tmaHalves is the halves that each of TMA's addresses and strides must be a multiple of.
const tmaHalves = Alignment / 2

// headArray is an operand as TMA reads it: [batch][key head][member][row][feature], with no box yet.
type headArray struct {
	Location
	tma.Map
}

// array describes an operand to TMA, in place if it can, and otherwise by way of a packed copy.
func (a *attentionBinder) array(operand int) headArray {
	size, pitch := a.Kernel.HeadDim, ceilDiv(a.Kernel.HeadDim, tmaHalves)*tmaHalves
	array := headArray{locationOf(a.Call, operand), tma.Map{ElementBytes: 2, Dims: []int{size}}}
	inPlace := rowsStartOn(a.Call, operand, tmaHalves) && !slices.Contains(weighted(a.Kernel), operand)
	var dense []int
	for _, d := range []int{rowDim(operand), kernel.GroupDim, kernel.KeyHeadDim, kernel.BatchDim} {
		length, stride := a.Dims[d], a.Args[operand].Strides[d]
		if length == 1 || d == kernel.GroupDim && rowDim(operand) == kernel.SourceDim {
			length, stride = 1, pitch
		}
		inPlace = inPlace && stride >= size
		array.Dims, array.Strides, dense = append(array.Dims, length), append(array.Strides, 2*stride), append(dense, 2*pitch)
		pitch *= length
	}
	if !inPlace {
		array.Location, array.Strides = a.reserve(2*pitch), dense
		a.pack(operand, array.Location)
	}
	return array
}

// pack appends the grid that copies an operand densely, and cleans it if it is weighted.
func (a *attentionBinder) pack(operand int, to Location) {
	dim, clean := rowDim(operand), slices.Contains(weighted(a.Kernel), operand)
	if clean {
		a.parts[flagsPart+operand] = a.reserve(a.count(headDims(dim)) * a.Dims[dim])
	}
	table := a.table()
	table.putPointer(to)
	type variant struct {
		rowLayout
		operand int
	}
	a.launch(a.rows.holding(symbol("attention_pack", a.Kernel, variant{a.rows, operand}), a.Kernel, func(h rowHolder) {
		_, row := h.enterTile(h.block(), dim)
		features := h.load(operand, row)
		if clean {
			h.clean(operand, row, features)
		}
		h.If(row.Lt(h.size(dim)), func() {
			start := h.rowNumber(dim, row).Times(ceilDiv(h.k.HeadDim, tmaHalves) * tmaHalves)
			h.store(h.extra.pointer(codegen.ElemOf(h.k.Operands[operand].DType)).At(start), features, codegen.Value{})
		})
	}), a.tileCount(dim, a.rows.tileRows()), table, a.Call)
}

// rowNumber counts a row across all heads.
func (a attender) rowNumber(dim int, row codegen.Value) codegen.Value {
	return a.place(a.number(headDims(dim)), a.size(dim), row.Min(a.size(dim).Plus(-1)))
}

// flag returns a pointer to that of a weighted operand's row.
func (a attender) flag(operand int, row codegen.Value) codegen.Value {
	return a.part(flagsPart+operand, codegen.Bool).At(a.rowNumber(rowDim(operand), row))
}

// clean replaces the features that are not finite, and sets the row's flag.
func (h rowHolder) clean(operand int, row codegen.Value, features []codegen.Value) {
	var allFinite codegen.Value
	for i, x := range features {
		finite := x.Abs().Lt(h.float(math.Inf(1)))
		features[i], allFinite = finite.Select(x, h.float(0)), allFinite.And(finite)
	}
	flagged := h.across(h.lanes, allFinite.Not().Convert(codegen.I32), codegen.Value.Or).Ne(h.i32(0))
	h.If(h.leads(rowDim(operand), row), func() {
		h.flag(operand, row).Store(flagged)
		h.If(flagged, func() { do(h.Func, "red.global.or.b32 [$0], 1;", (&reader{start: h.table, word: spoiltPart}).int()) })
	})
}

// repair is a sweep that stores only the rows with a position at which a query or a key is flagged.
func (h rowHolder) repair(s *sweep) {
	h.If(h.part(spoiltPart, codegen.I32).Load().Ne(h.i32(0)), func() {
		tiles := h.size(s.own).CeilDiv(h.tileRows())
		for _, d := range headDims(s.own) {
			tiles = tiles.Mul(h.size(d))
		}
		h.ForBy(h.block(), tiles, h.blocks(), func(number codegen.Value) {
			tile, row := h.enterTile(number, s.own)
			p, wrong := plainSweep{h, s, tile, row}, h.Var(h.Const(codegen.Bool.Scalar(), 0))
			p.forMeetings(func(attender, codegen.Value) {}, func(m meeting) {
				rows := map[int]codegen.Value{s.own: row, s.other: m.other}
				for _, operand := range weighted(h.k) {
					wrong.Set(wrong.Get().Or(m.included.And(m.flag(operand, rows[rowDim(operand)]).Load())))
				}
			})
			wanted := wrong.Get().And(row.Lt(h.size(s.own)))
			anyWanted := h.Asm(codegen.Asm{Text: "bar.red.or.pred $0, 0, $1;", Results: []codegen.Elem{codegen.Bool}, Args: []codegen.Value{wanted}})[0]
			h.If(anyWanted, func() { p.run(wanted) })
		})
	})
}
