package cpu

import "github.com/gocompile/gocompile/codegen"

// blockProduct is a small matrix product with constant strides:
//
//	into[row, column] = initial + Σ left[row, step] · right[step, column]
//
// Elements of left are broadcast, and vectors run along the columns, in which into and right are dense.
type blockProduct struct {
	into, left, right value
	rows, steps       value // rows is a multiple of tileRows
	columns           int   // one vector, or a multiple of two
	leftRow, leftStep int   // left's strides
	paired            bool  // each step broadcasts two neighbours of left, to the even and the odd lanes

	// initial is nil for zero. It gets what into holds, and which vector of the tile's row that is.
	initial func(old value, vector int) value

	// One factor may be a block with an element for each score. Then its scores are given, and careful
	// says at run time whether to leave out the terms of those that are excluded.
	leftScores, rightScores, careful value
}

// keepSum is the initial value of a product that adds to what is there.
func keepSum(old value, _ int) value { return old }

// project sets block[row, column] to the dot product of a packed row with a column of a panel.
func (a attender) project(block, packed, panel, rows value) {
	a.multiply(blockProduct{
		into: block, rows: rows, columns: a.width, steps: a.Int(a.headDim),
		left: packed, leftRow: a.depth, leftStep: 1,
		right: panel,
	})
}

// blend returns the product that adds to each column of a panel the packed rows, each by its weight.
func (a attender) blend(panel, packed, weights, rows, careful, scores value) blockProduct {
	return blockProduct{
		into: panel, rows: a.Int(a.depth), columns: a.width, steps: rows, initial: keepSum,
		left: packed, leftRow: 1, leftStep: a.depth,
		right: weights, rightScores: scores, careful: careful,
	}
}

func (a attender) multiply(p blockProduct) {
	if !p.careful.Valid() {
		a.multiplyInTiles(p, a.tileRows, false)
		return
	}
	a.IfElse(p.careful, func() { a.multiplyInTiles(p, 1, true) }, func() { a.multiplyInTiles(p, a.tileRows, false) })
}

func (a attender) multiplyInTiles(p blockProduct, tileRows int, careful bool) {
	p.into, p.left, p.right = p.into.Opaque(), p.left.Opaque(), p.right.Opaque()
	vectors := min(p.columns, a.width) / a.Lanes
	a.Loop(a.Int(0), a.Int(p.columns), a.width, func(column value) {
		a.Loop(a.Int(0), p.rows, tileRows, func(row value) {
			corner := p.into.At(row.Times(p.columns).Add(column))
			place := func(i int) value { return corner.Skip(i/vectors*p.columns + i%vectors*a.Lanes) }
			sums := a.Vars(tileRows*vectors, a.splat(0))
			if p.initial != nil {
				for i, sum := range sums {
					sum.Set(p.initial(a.vector(place(i)), i%vectors))
				}
			}
			a.forSteps(p.steps, !careful, func(step value) {
				leftAt, rightAt := row.Times(p.leftRow).Add(step.Times(p.leftStep)), step.Times(p.columns).Add(column)
				left, right := p.left.At(leftAt), make([]value, vectors)
				for v := range right {
					right[v] = a.vector(p.right.At(rightAt).Skip(v * a.Lanes))
				}
				for r := range tileRows {
					x := a.broadcast(left.Skip(r*p.leftRow), p.paired)
					for v, sum := range sums[r*vectors:][:vectors] {
						next := x.MulAdd(right[v], sum.Get())
						switch {
						case careful && p.leftScores.Valid():
							next = isExcluded(a.broadcast(p.leftScores.At(leftAt), p.paired)).Select(sum.Get(), next)
						case careful:
							next = isExcluded(a.vector(p.rightScores.At(rightAt).Skip(v*a.Lanes))).Select(sum.Get(), next)
						}
						sum.Set(next)
					}
				}
			})
			for i, sum := range sums {
				place(i).Store(sum.Get())
			}
		})
	})
}

// forSteps is the loop over a product's steps, which are a constant or whole tiles of rows. If it is to be
// fast, it takes two at a time.
func (a attender) forSteps(steps value, fast bool, body func(step value)) {
	unrolled := 2
	if n, known := steps.Known(); !fast || known && n%2 != 0 {
		unrolled = 1
	}
	a.Loop(a.Int(0), steps, unrolled, func(first value) {
		for i := range unrolled {
			body(first.Plus(i))
		}
	})
}

// broadcast fills a vector with one float, or with two in turn.
func (a attender) broadcast(at value, paired bool) value {
	if paired {
		return at.PointerTo(codegen.F64).Load().Splat(a.Lanes / 2).Bitcast(codegen.F32)
	}
	return at.Load().Splat(a.Lanes)
}
