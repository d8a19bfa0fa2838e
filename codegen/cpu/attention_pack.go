package cpu

import "github.com/gocompile/gocompile/codegen"

// headRows is one head of an operand: a row of headDim floats for each query or key.
type headRows struct {
	codegen.Operand
	dim   int
	count value
}

func (a attender) headRows(head *codegen.Body, operand, dim int) headRows {
	o := head.Operands[operand]
	o.Start = o.Start.Opaque()
	return headRows{o, dim, a.dims[dim]}
}

// row returns the start of row i, or of the last one if i is past it.
func (h headRows) row(i value) value { return h.Move(h.dim, i.Min(h.count.Plus(-1))).Start }

// rowsAhead is how early a row is prefetched. A head's rows lie too far apart for the processor to do that.
const rowsAhead = 8

// prefetchRows asks for row i of each head.
func (a attender) prefetchRows(i value, heads ...headRows) {
	for _, h := range heads {
		row := h.row(i)
		for d := 0; d < a.headDim; d += prefetchLine / row.Elem.Size() {
			row.Skip(d).Prefetch(codegen.L2)
		}
	}
}

// prefetchPanels asks for the rows that make a panel of each head, from first on.
func (a attender) prefetchPanels(first value, heads ...headRows) {
	a.Loop(a.Int(0), a.Int(a.width), 1, func(i value) { a.prefetchRows(first.Add(i), heads...) })
}

// loadWide returns elements of a head, which may be halves, as f32.
func loadWide(from value, lanes int, mask value) value {
	return from.LoadVector(lanes, mask).Convert(codegen.F32)
}

// storeRounded is the inverse of loadWide.
func (a attender) storeRounded(into, x, mask value) {
	if a.roundSum != nil && into.Elem == codegen.BF16 {
		x = a.roundSum(x)
	}
	into.StoreMasked(x.Convert(into.Elem), mask)
}

// forPieces covers the first floats of a row with vectors. The mask leaves out what is past headDim.
func (a attender) forPieces(floats, lanes int, visit func(d, mask value)) {
	a.Loop(a.Int(0), a.Int(floats), lanes, func(d value) {
		if floats == a.headDim {
			visit(d, value{})
		} else {
			visit(d, a.Int(a.headDim).Sub(d).FirstLanes(lanes))
		}
	})
}

// pieceLanes returns the widest vector that divides a packed row.
func (a attender) pieceLanes() int { return min(a.Lanes, a.depth&-a.depth) }

// packRow copies a row, times factor, and pads it with zeros to the given number of elements.
func (a attender) packRow(into, from value, elements int, factor value) {
	a.forPieces(elements, a.pieceLanes()*a.stepDepth, func(d, mask value) {
		into.At(a.stepsIn(d)).Store(scaled(a.loadWords(from.At(d), a.pieceLanes(), mask), factor))
	})
}

// loadWords returns words along a row. The mask has a lane for each element.
func (a attender) loadWords(from value, lanes int, mask value) value {
	if a.stepDepth == 1 {
		return loadWide(from, lanes, mask)
	}
	return from.LoadVector(a.stepDepth*lanes, mask).Bitcast(codegen.F32)
}

// pairRows returns the words that pair a vector of row i, from d on, with that of the next row.
func (a attender) pairRows(h headRows, i, d, mask value) value {
	return pairUp(h.row(i).At(d).LoadVector(a.Lanes, mask), h.row(i.Plus(1)).At(d).LoadVector(a.Lanes, mask))
}

// packPairedColumns packs a block's rows, from first on, as [depth][pair of rows].
func (a attender) packPairedColumns(into value, from headRows, first value) {
	const steps = blockRows / 2
	a.forPieces(a.depth, a.Lanes, func(d, mask value) {
		a.storeColumns(gemmMatrix{into.At(d.Times(steps)), a.Int(steps)}, func(step value) value {
			return a.pairRows(from, first.Add(step.Times(2)), d, mask)
		})
	})
}

// scaled returns x times factor, for which the zero value stands for 1.
func scaled(x, factor value) value {
	if !factor.Valid() {
		return x
	}
	return x.Mul(factor)
}

// squareSide is the side of the squares in which panels are transposed, where products are of f32. Beside those,
// larger ones gain nothing, and their shuffles take LLVM longer than the rest of the kernel.
const squareSide = 4

// packPanel fills the columns of a panel with the rows from first on, times factor.
func (a attender) packPanel(panel value, from headRows, first, factor value) {
	if a.stepDepth > 1 {
		a.Loop(a.Int(0), a.Int(a.width), a.Lanes, func(column value) {
			a.forPieces(a.depth, a.stepDepth*a.Lanes, func(d, mask value) {
				a.storeColumns(gemmMatrix{panel.At(a.stepsIn(d).Times(a.width).Add(column)), a.Int(a.width)}, func(i value) value {
					return a.loadWords(from.row(first.Add(column).Add(i)).At(d), a.Lanes, mask)
				})
			})
		})
		return
	}
	a.Loop(a.Int(0), a.Int(a.width), squareSide, func(column value) {
		a.forPieces(a.depth, squareSide, func(d, mask value) {
			square := make([]value, squareSide)
			for i := range square {
				square[i] = scaled(loadWide(from.row(first.Add(column).Plus(i)).At(d), squareSide, mask), factor)
			}
			for i, x := range codegen.Transpose(square) {
				panel.At(d.Times(a.width).Add(column)).Skip(i * a.width).Store(x)
			}
		})
	})
}

// unpackPanel writes the columns of a panel of f32, times factor, to those rows from first on that exist.
func (a attender) unpackPanel(into headRows, first, panel, factor value) {
	exist := into.count.Sub(first).Min(a.Int(a.width))
	if a.stepDepth > 1 {
		square := gemmMatrix{a.Stack(codegen.F32, a.Lanes*a.Lanes), a.Int(a.Lanes)}
		a.Loop(a.Int(0), exist, a.Lanes, func(column value) {
			a.forPieces(a.depth, a.Lanes, func(d, mask value) {
				a.storeColumns(square, func(i value) value { return scaled(a.vector(panel.At(d.Add(i).Times(a.width).Add(column))), factor) })
				a.Loop(a.Int(0), exist.Sub(column).Min(a.Int(a.Lanes)), 1, func(i value) {
					a.storeRounded(into.row(first.Add(column).Add(i)).At(d), a.vector(square.row(i)), mask)
				})
			})
		})
		return
	}
	a.Loop(a.Int(0), exist, squareSide, func(column value) {
		a.forPieces(a.depth, squareSide, func(d, mask value) {
			square := make([]value, squareSide)
			for i := range square {
				square[i] = panel.At(d.Times(a.width).Add(column)).Skip(i*a.width).LoadVector(squareSide, value{})
			}
			// Columns past the end land on the last row, so the real one is written after them.
			square = codegen.Transpose(square)
			for i := squareSide - 1; i >= 0; i-- {
				a.storeRounded(into.row(first.Add(column).Plus(i)).At(d), scaled(square[i], factor), mask)
			}
		})
	})
}
