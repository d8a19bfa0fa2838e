package cpu

import (
	"math"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
)

// AMX multiplies only bf16, but sixteen times as fast as vectors do f32. An f32 is exactly the sum of three bf16: its high,
// middle and low terms. Six of the nine products of two such triples give a·b to within about 2⁻²⁴ of its size, and since the
// tiles round a sum once for 32 steps, the whole is closer than a chain of multiply-adds. See Henry, Tang and Heinecke,
// "Leveraging the bfloat16 Artificial Intelligence Datatype For Higher-Precision Computations", 2019.
//
// The tiles flush denormals, so both factors are scaled until every term is normal. That overflows for factors
// from 2¹⁰⁵ and sums from 2⁸², and an infinity has no terms. All of those leave a sum that is not finite, and such a sum
// is computed again by multiply-adds. For that, a factor without terms is kept as a NaN and the two halves of its bits.
//
// A packed factor is [panel][block of K][term][half of the panel] of tiles. A word pairs steps that are a tile's side apart.

const (
	highTerm = iota
	middleTerm
	lowTerm
	terms

	triplesScale = 0x1p23
	triplesBlock = 2 * amxSide // steps of K, and indices of a panel
	tileWords    = amxSide * amxSide
)

// TripleProducts is how many products of bf16 make one of f32.
const TripleProducts = 6

// tripleProducts are the terms of A and B that are multiplied. Each shares one with the last, which stays in its tiles.
// The high terms come last, or a product with 1 would round on the way.
var tripleProducts = [TripleProducts][2]int{
	{lowTerm, highTerm}, {middleTerm, highTerm}, {middleTerm, middleTerm}, {highTerm, middleTerm}, {highTerm, lowTerm}, {highTerm, highTerm},
}

// triples are made of rows of singles.
var triples = &packing{dtype: graph.F32, stepDepth: 1, stepUnit: triplesBlock, privatePackings: 8, wordsAlong: singles.wordsAlong}

// inTriples returns the unit that multiplies f32 on the tiles of u.
func (u *matrixUnit) inTriples() *matrixUnit {
	unit := *u
	unit.packing, unit.stepCost = triples, u.stepCost*TripleProducts/2
	return &unit
}

// words returns the room that some steps of a packed factor take.
func (p *packing) words(steps int) int {
	if p == triples {
		return steps * terms / 2
	}
	return steps
}

// termTile returns one tile of a block.
func termTile(block value, term, half int) gemmMatrix {
	return gemmMatrix{block.Skip((2*term + half) * tileWords), block.Func().Int(amxSide)}
}

// defineTriples returns the routine that packs an f32 matrix as A, which has a row for each index, or as B, which has one for each step:
//
//	void triples(float *from, i64 stride, i64 indices, i64 steps, float *to, i64 toStride)
func (g *gemm) defineTriples(ofA bool) Routine {
	symbol := "product_triples_of_b"
	if ofA {
		symbol = "product_triples_of_a"
	}
	return Routine{symbol, []codegen.Type{floatsType, wordType, wordType, wordType, floatsType, wordType}, func(f *codegen.Func) {
		from, indices, steps, to := gemmMatrix{f.Params[0], f.Params[1]}, f.Params[2], f.Params[3], gemmMatrix{f.Params[4], f.Params[5]}
		// tileOf returns the first tile for an index, in the block that begins at a step.
		tileOf := func(i, k value) value {
			panel := i.And(f.Int(-triplesBlock))
			return to.row(panel).At(i.And(f.Int(amxSide)).Times(amxSide).Add(k.Times(g.words(triplesBlock))))
		}
		if ofA { // the last row is repeated, since the sums of a few are checked together
			f.Loop(f.Int(0), indices.CeilDiv(amxRowsAtOnce).Times(amxRowsAtOnce), 1, func(i value) {
				row := from.row(i.Min(indices.Plus(-1)))
				f.ForVectors(f.Int(0), steps, triplesBlock, func(k, exists value) {
					half := func(first int) (x value) {
						if exists.Valid() {
							x = exists.Slice(first, amxSide)
						}
						return row.At(k).Skip(first).LoadVector(amxSide, x)
					}
					storeTerms(tileOf(i, k).At(i.And(f.Int(amxSide-1)).Times(amxSide)), half(0), half(amxSide))
				})
			})
			return
		}
		f.Loop(f.Int(0), steps, triplesBlock, func(block value) {
			f.Loop(f.Int(0), f.Int(amxSide), 1, func(pair value) {
				k := block.Add(pair)
				early, late := k.Lt(steps).Select(indices, f.Int(0)), k.Plus(amxSide).Lt(steps).Select(indices, f.Int(0))
				whole := late.And(f.Int(-amxSide))
				pack := func(i, earlyMask, lateMask value) {
					storeTerms(tileOf(i, block).At(pair.Times(amxSide)),
						from.row(k).At(i).LoadVector(amxSide, earlyMask), from.row(k.Plus(amxSide)).At(i).LoadVector(amxSide, lateMask))
				}
				f.For(f.Int(0), whole, amxSide, func(i value) { pack(i, value{}, value{}) })
				f.For(whole, indices, amxSide, func(i value) { pack(i, early.Sub(i).FirstLanes(amxSide), late.Sub(i).FirstLanes(amxSide)) })
			})
		})
	}}
}

// storeTerms stores the words that pair the terms of two vectors, in a row of each term's tile.
func storeTerms(row, early, late value) {
	store := func(early, late [terms]value) {
		for term := range terms {
			a, b := early[term].Bitcast(codegen.I32), late[term].Bitcast(codegen.I32)
			termTile(row, term, 0).start.Store(a.Shr(a.Const(16)).Or(b).Bitcast(codegen.F32))
		}
	}
	a, b := termsOf(early), termsOf(late)
	row.Func().IfElse(a[lowTerm].IsNaN().Or(b[lowTerm].IsNaN()).Any(),
		func() { store(orBits(a, early), orBits(b, late)) },
		func() { store(a, b) })
}

// termsOf returns the terms of x, scaled. The lower half of each is zero. If x has none, the low term is NaN.
func termsOf(x value) (t [terms]value) {
	t[lowTerm] = x.Mul(x.Const(triplesScale))
	for term := range lowTerm {
		bits := t[lowTerm].Bitcast(codegen.I32)
		t[term] = bits.Add(bits.Const(1 << 15)).And(bits.Const(-1 << 16)).Bitcast(codegen.F32)
		t[lowTerm] = t[lowTerm].Sub(t[term])
	}
	return t
}

// orBits returns t, but for the lanes of x that have no terms.
func orBits(t [terms]value, x value) [terms]value {
	lacks, halves := t[lowTerm].IsNaN(), halvesOf(x)
	nan := halvesOf(x.Const(math.NaN()))[1]
	return [terms]value{lacks.Select(nan, t[highTerm]), lacks.Select(halves[0], t[middleTerm]), lacks.Select(halves[1], t[lowTerm])}
}

// loadSingles is the inverse of storeTerms.
func loadSingles(row value) (pair [2]value) {
	var t [terms][2]value
	for term := range terms {
		t[term] = halvesOf(termTile(row, term, 0).start.LoadVector(amxSide, value{}))
	}
	for i := range pair {
		high, middle, low := t[highTerm][i], t[middleTerm][i], t[lowTerm][i]
		lower := middle.Bitcast(codegen.I32)
		bits := lower.Shr(lower.Const(16)).Or(low.Bitcast(codegen.I32))
		pair[i] = high.IsNaN().Select(bits.Bitcast(codegen.F32), high.Add(middle).Add(low).Mul(high.Const(1/triplesScale)))
	}
	return pair
}

// multiplyTriples adds to the sums the product of a block of A and one of B.
func (t tileRegisters) multiplyTriples(shape tileShape, a, b value) {
	last := [2]int{terms, terms}
	for _, p := range tripleProducts {
		multiply := func(tile, i, j int) {
			if j == 0 && p[0] != last[0] {
				t.move(streamTile, firstTileOfA+i, termTile(a, p[0], i), 0, 0)
			}
			if i == 0 && p[1] != last[1] {
				t.move(streamTile, firstTileOfB+j, termTile(b, p[1], j), 0, 0)
			}
			t.multiplyLoaded(tile, i, j)
		}
		forSumTiles(shape, multiply)
		last = p
	}
}

// unscale makes true sums of those from the tiles, which lie at an address. a and b are the panels that they came of.
func (m microkernel) unscale(sums, a, b value) {
	probe := m.Const(codegen.F32.Vector(amxSide), 0)
	for _, row := range m.sums {
		for _, sum := range row {
			probe = sum.Get().MulAdd(probe.Const(0), probe)
			sum.Set(sum.Get().Mul(probe.Const(1 / triplesScale / triplesScale)))
		}
	}
	m.If(probe.IsNaN().Any(), func() {
		job := m.job()
		within := m.row.And(m.Int(triplesBlock - 1))
		a = a.At(within.And(m.Int(amxSide)).Add(within.And(m.Int(amxSide - 1))).Times(amxSide))
		for j := range m.sums[0] {
			m.Outline("multiply_singles", []value{sums.Skip(j * amxSide), a, termTile(b, 0, j).start, job.steps}, m.multiplySingles)
			for i, row := range m.sums {
				sum, again := row[j].Get(), sums.Skip(i*m.tileColumns+j*amxSide).LoadVector(amxSide, value{})
				row[j].Set(sum.Abs().Lt(sum.Const(math.Inf(1))).Select(sum, again))
			}
		}
	})
}

// multiplySingles stores a few rows of one vector of sums, from multiply-adds in the order of K.
func (g *gemm) multiplySingles(f *codegen.Func) {
	out, a, b, steps := f.Params[0], f.Params[1], f.Params[2], f.Params[3]
	sums, rows := f.Vars(amxRowsAtOnce, f.Const(codegen.F32.Vector(amxSide), 0)), f.Stack(codegen.F32, amxRowsAtOnce*triplesBlock)
	columns := f.Stack(codegen.F32, triplesBlock*amxSide)
	f.For(f.Int(0), steps, triplesBlock, func(k value) {
		unpack := func(to, block value, count, stride, apart int) {
			f.Loop(f.Int(0), f.Int(count), 1, func(i value) {
				for half, x := range loadSingles(block.At(k.Times(g.words(triplesBlock)).Add(i.Times(amxSide)))) {
					to.At(i.Times(stride)).Skip(half * apart).Store(x)
				}
			})
		}
		unpack(rows, a, amxRowsAtOnce, triplesBlock, amxSide)
		unpack(columns, b, amxSide, amxSide, tileWords)
		f.Loop(f.Int(0), f.Int(triplesBlock), 1, func(step value) {
			for i, sum := range sums {
				x := rows.At(step).Skip(i * triplesBlock).Load().Splat(amxSide)
				sum.Set(x.MulAdd(columns.At(step.Times(amxSide)).LoadVector(amxSide, value{}), sum.Get()))
			}
		})
	})
	for i, sum := range sums {
		out.Skip(i * g.tileColumns).Store(sum.Get())
	}
}
