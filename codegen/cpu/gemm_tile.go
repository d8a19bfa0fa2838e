package cpu

import (
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
)

// gemmTile is the work of one call of the microkernel: out = a·b, plus addend if adds holds. out and
// addend have room for all the rows of a register tile, whatever rows says.
type gemmTile struct {
	a, b        gemmView
	rows, steps value
	out, addend gemmMatrix
	adds        value

	// These exist only if a simple epilogue needs them. If rounds holds, the sums are rounded to bf16
	// and added to lateAddend, and out has the type of the kernel's output.
	rounds     value
	lateAddend gemmMatrix
}

// newTile returns a tile, as yet without factors, that stores its sums or adds to those that are there.
func (f *gemmFrame) newTile(sums gemmMatrix, adds value) gemmTile {
	tile := gemmTile{out: sums, addend: sums, adds: adds}
	if e := f.simple; e != nil && e.rounds {
		tile.rounds = adds.Const(0)
		if e.addend != noAddend {
			tile.lateAddend = sums
		}
	}
	return tile
}

// multiplyTile calls the smallest microkernel that covers the tile.
func (f *gemmFrame) multiplyTile(tile gemmTile, columns value) {
	var choose func(shapes []tileShape)
	choose = func(shapes []tileShape) {
		shape := shapes[0]
		if len(shapes) == 1 {
			f.callMicrokernel(shape, tile)
			return
		}
		covers := tile.rows.Le(f.Int(shape.rows)).And(columns.CeilDiv(f.Lanes).Eq(f.Int(shape.vectors)))
		f.IfElse(covers, func() { f.callMicrokernel(shape, tile) }, func() { choose(shapes[1:]) })
	}
	choose(f.tileShapes())
}

func (f *gemmFrame) callMicrokernel(shape tileShape, tile gemmTile) {
	streams := f.streams()
	args := slices.DeleteFunc([]*value{
		&tile.a.start, &tile.a.lane, &tile.a.step, &tile.b.start, &tile.b.step, &tile.rows, &tile.steps,
		&tile.out.start, &tile.out.stride, &tile.addend.start, &tile.addend.stride, &tile.adds, &streams.state,
		&tile.rounds, &tile.lateAddend.start, &tile.lateAddend.stride,
	}, func(arg *value) bool { return !arg.Valid() })
	outlineOver(f.Func, fmt.Sprintf("tile_%dx%d", shape.rows, shape.vectors*f.Lanes), args, func(fn *codegen.Func) {
		f.microkernel(fn, shape, tile, streams)
	})
}

// sumsInFlight is the fewest independent sums that keep the multipliers busy.
const sumsInFlight = 8

// tileShape is the size of a microkernel.
type tileShape struct{ rows, vectors int }

// tileShapes returns the microkernels, smallest first. Each costs compile time, so there is one for
// a short last row of tiles only where every group has such a row.
func (g *gemm) tileShapes() []tileShape {
	var shapes []tileShape
	for vectors := 1; vectors < tileVectors; vectors++ {
		shapes = append(shapes, tileShape{g.tileRows, vectors})
	}
	if half := g.tileRows / 2; g.raggedRows() && half*tileVectors >= sumsInFlight {
		shapes = append(shapes, tileShape{half, tileVectors})
	}
	return append(shapes, tileShape{g.tileRows, tileVectors})
}

// microkernel keeps a tile's sums in registers, and at each step adds the outer product of a
// column of A and a row of B. Rows that do not exist repeat the last that does.
func (g *gemm) microkernel(f *codegen.Func, shape tileShape, tile gemmTile, streams gemmStreams) {
	aRows, sums := make([]value, shape.rows), make([][]*codegen.Var, shape.rows)
	for i := range aRows {
		aRows[i] = tile.a.start.At(f.Int(i).Min(tile.rows.Plus(-1)).Mul(tile.a.lane))
		sums[i] = f.Vars(shape.vectors, f.Const(codegen.F32.Vector(g.Lanes), 0))
	}
	aOffset, b := f.Var(f.Int(0)), f.Var(tile.b.start)
	f.For(f.Int(0), tile.steps, g.stepsPerBurst(), func(done value) {
		streams.advance()
		f.Loop(f.Int(0), tile.steps.Sub(done).Min(f.Int(g.stepsPerBurst())), 1, func(value) {
			bRow := make([]value, shape.vectors)
			for j := range bRow {
				bRow[j] = b.Get().Skip(j*g.Lanes).LoadVector(g.Lanes, value{})
			}
			for i, row := range sums {
				a := aRows[i].At(aOffset.Get()).Load().Splat(g.Lanes)
				for j, sum := range row {
					sum.Set(g.multiplyAdd(a, bRow[j], sum.Get()))
				}
			}
			aOffset.Set(aOffset.Get().Add(tile.a.step))
			b.Set(b.Get().At(tile.b.step))
		})
	})

	g.storeTile(f, tile, sums)
}

// storeTile ends the microkernel.
func (g *gemm) storeTile(f *codegen.Func, tile gemmTile, sums [][]*codegen.Var) {
	forSums := func(m gemmMatrix, visit func(sum *codegen.Var, address value)) {
		for _, row := range sums {
			for j, sum := range row {
				visit(sum, m.start.Skip(j*g.Lanes))
			}
			m.start = m.start.At(m.stride)
		}
	}
	add := func(sum *codegen.Var, address value) { sum.Set(sum.Get().Add(address.LoadVector(g.Lanes, value{}))) }
	store := func() { forSums(tile.out, func(sum *codegen.Var, address value) { address.Store(sum.Get()) }) }

	f.If(tile.adds, func() { forSums(tile.addend, add) })
	switch {
	case !tile.rounds.Valid():
		store()
	case g.simple.outType == graph.BF16:
		f.IfElse(tile.rounds, func() {
			out := gemmMatrix{tile.out.start.PointerTo(codegen.BF16), tile.out.stride}
			forSums(out, func(sum *codegen.Var, address value) { address.Store(roundSum(sum.Get())) })
		}, store)
	default:
		f.If(tile.rounds, func() {
			for _, sum := range slices.Concat(sums...) {
				sum.Set(roundSum(sum.Get()).Convert(codegen.F32))
			}
			if tile.lateAddend.start.Valid() {
				forSums(tile.lateAddend, add)
			}
		})
		store()
	}
}
