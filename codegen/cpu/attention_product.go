package cpu

import "github.com/gocompile/gocompile/codegen"

// blockProduct is a small matrix product of words, with constant strides:
//
//	into[row, column] = (into[row, column] · decay + Σ left[row, step] · right[step, column]) · factor
//
// Words of left are broadcast, and vectors run along the columns, in which into and right are dense.
type blockProduct struct {
	into, left, right value
	rows, steps       value // rows is a multiple of rowUnit
	columns           int   // one vector, or a multiple of two
	leftRow, leftStep int   // left's strides
	interleaved       bool  // each step broadcasts two neighbours of left, to the even and the odd lanes

	adds   bool    // whether it has the first term at all
	decay  []value // by vector of a block's row, or nil for 1
	factor value   // or the zero value for 1

	// One factor may be a block with an element for each score. Then its scores are given, and careful
	// says at run time whether to leave out the terms of those that are excluded.
	leftScores, rightScores, careful value
}

// project sets block[row, column] to the dot product of a packed row with a column of a panel, times factor.
func (a attender) project(block, packed, panel, rows, factor value) {
	a.multiply(blockProduct{
		into: block, rows: rows, columns: a.width, steps: a.Int(divUp(a.headDim, a.stepDepth)), factor: factor,
		left: packed, leftRow: a.rowWords, leftStep: 1,
		right: panel,
	})
}

// blend returns the product that adds to each column of a panel the rows of a block, each by its weight. They are
// packed as for project, or if words are pairs, by packPairedColumns.
func (a attender) blend(panel, packed, weights, rows, careful, scores value) blockProduct {
	p := blockProduct{
		into: panel, rows: a.Int(a.depth), columns: a.width, steps: rows, adds: true,
		left: packed, leftRow: 1, leftStep: a.depth,
		right: weights, rightScores: scores, careful: careful,
	}
	if a.stepDepth > 1 {
		p.steps, p.leftRow, p.leftStep = a.Int(blockRows/a.stepDepth), blockRows/a.stepDepth, 1
	}
	return p
}

// fillSteps fills some blocks as right factors, with a row of words for each step. vectors gives each block's
// vectors for a row, and may read that row of any of them.
func (a attender) fillSteps(rows value, blocks []value, vectors func(row value) [][]value) {
	a.Loop(a.Int(0), rows, a.stepDepth, func(row value) {
		words := vectors(row)
		if a.stepDepth > 1 {
			for i, odd := range vectors(row.Plus(1)) {
				for v := range odd {
					words[i][v] = pairUp(words[i][v], odd[v])
				}
			}
		}
		for i, block := range blocks {
			for v, x := range words[i] {
				block.At(row.Times(a.width / a.stepDepth)).Skip(v * a.Lanes).Store(x)
			}
		}
	})
}

func (a attender) multiply(p blockProduct) {
	p.into, p.left, p.right = p.into.Opaque(), p.left.Opaque(), p.right.Opaque()
	fast := func() {
		if a.tiles != nil {
			a.multiplyOnAMX(p)
		} else {
			a.multiplyInVectors(p, a.tileRows, false)
		}
	}
	if p.careful.Valid() {
		a.IfElse(p.careful, func() { a.multiplyInVectors(p, 1, true) }, fast)
	} else {
		fast()
	}
}

// multiplyOnAMX leaves the decay and the factor to passes of their own. Most blocks have no new highest score, and
// so no decay.
func (a attender) multiplyOnAMX(p blockProduct) {
	scale := func(by func(v int) value) {
		a.forBlockVectors(p.rows, func(_, at value, v int) { p.into.At(at).Store(a.vector(p.into.At(at)).Mul(by(v))) })
	}
	if p.decay != nil {
		shrunk := p.decay[0].Ne(a.splat(1)).Or(p.decay[1].Ne(a.splat(1)))
		a.If(shrunk.Any(), func() { scale(func(v int) value { return p.decay[v] }) })
	}
	a.Loop(a.Int(0), a.Int(p.columns), a.width, func(column value) {
		a.Loop(a.Int(0), p.rows, a.matrixUnit.tile.rows, func(row value) {
			sums := gemmMatrix{p.into.At(row.Times(p.columns).Add(column)), a.Int(p.columns)}
			left, right := gemmMatrix{p.left.At(row.Times(p.leftRow)), a.Int(p.leftRow)}, gemmMatrix{p.right.At(column), a.Int(p.columns)}
			if p.adds {
				a.registers.loadSums(a.matrixUnit.tile, sums)
			} else {
				a.registers.clearSums(a.matrixUnit.tile)
			}
			a.Loop(a.Int(0), p.steps, amxSide, func(step value) { a.registers.multiply(a.matrixUnit.tile, left, right, step, loadTile) })
			a.registers.storeSums(a.matrixUnit.tile, sums)
		})
	})
	if p.factor.Valid() {
		scale(func(int) value { return p.factor })
	}
}

func (a attender) multiplyInVectors(p blockProduct, tileRows int, careful bool) {
	vectors := min(p.columns, a.width) / a.Lanes
	a.Loop(a.Int(0), a.Int(p.columns), a.width, func(column value) {
		a.Loop(a.Int(0), p.rows, tileRows, func(row value) {
			corner := p.into.At(row.Times(p.columns).Add(column))
			place := func(i int) value { return corner.Skip(i/vectors*p.columns + i%vectors*a.Lanes) }
			sums := a.Vars(tileRows*vectors, a.splat(0))
			for i, sum := range sums {
				if p.adds {
					sum.Set(a.vector(place(i)))
				}
				if p.decay != nil {
					sum.Set(sum.Get().Mul(p.decay[i%vectors]))
				}
			}
			if careful {
				for v, sum := range sums {
					a.addCarefully(p, sum, row, column.Plus(v*a.Lanes))
				}
			} else {
				a.addTerms(p, sums, vectors, row, column)
			}
			for i, sum := range sums {
				place(i).Store(scaled(sum.Get(), p.factor))
			}
		})
	})
}

// addTerms adds all steps to a register tile, two at a time if it can. Unless they are a constant, they are whole
// tiles of rows.
func (a attender) addTerms(p blockProduct, sums []*codegen.Var, vectors int, row, column value) {
	unrolled := 2
	if n, known := p.steps.Known(); known && n%2 != 0 {
		unrolled = 1
	}
	a.Loop(a.Int(0), p.steps, unrolled, func(first value) {
		for i := range unrolled {
			step, right := first.Plus(i), make([]value, vectors)
			for v := range right {
				right[v] = a.vector(p.right.At(step.Times(p.columns).Add(column)).Skip(v * a.Lanes))
			}
			left := p.left.At(row.Times(p.leftRow).Add(step.Times(p.leftStep)))
			for r := range len(sums) / vectors {
				x := a.broadcast(left.Skip(r*p.leftRow), p.interleaved)
				for v, sum := range sums[r*vectors:][:vectors] {
					sum.Set(a.multiplyAdd(x, right[v], sum.Get()))
				}
			}
		}
	})
}

// addCarefully adds to one vector of sums the terms that are not excluded, in the order that the fast way has.
// Both factors of the others become zeros. For AMX, the steps are those of one instruction: see modelProduct.
func (a attender) addCarefully(p blockProduct, sum *codegen.Var, row, column value) {
	bits := func(pattern uint64) value { return a.FromBits(codegen.I32.Vector(a.Lanes), pattern) }
	members := []value{bits(0xffffffff)} // of a word
	if a.stepDepth > 1 {
		members = []value{bits(0xffff), bits(0xffff0000)}
	}
	chains := a.Vars(len(members), a.splat(0))
	a.Loop(a.Int(0), p.steps, 1, func(step value) {
		left := a.broadcast(p.left.At(row.Times(p.leftRow).Add(step.Times(p.leftStep))), p.interleaved)
		right := a.vector(p.right.At(step.Times(p.columns).Add(column)))
		add := func(sum *codegen.Var, kept value) {
			only := func(x value) value { return x.Bitcast(codegen.I32).And(kept).Bitcast(codegen.F32) }
			sum.Set(a.multiplyAdd(only(left), only(right), sum.Get()))
		}
		all := bits(0)
		for i, member := range members {
			var score value
			if index := step.Times(a.stepDepth).Plus(i); p.leftScores.Valid() {
				score = a.broadcast(p.leftScores.At(row.Times(a.width).Add(index.Times(p.leftStep))), p.interleaved)
			} else {
				score = a.vector(p.rightScores.At(index.Times(a.width).Add(column)))
			}
			kept := isExcluded(score).Select(bits(0), member)
			if all = all.Or(kept); a.tiles != nil {
				add(chains[i], kept)
			}
		}
		if a.tiles == nil {
			add(sum, all)
		}
	})
	if a.tiles != nil {
		sum.Set(sum.Get().Add(chains[0].Get().Add(chains[1].Get())))
	}
}

// broadcast fills a vector with one word, or with two in turn.
func (a attender) broadcast(at value, two bool) value {
	if two {
		return at.PointerTo(codegen.F64).Load().Splat(a.Lanes / 2).Bitcast(codegen.F32)
	}
	return at.Load().Splat(a.Lanes)
}
