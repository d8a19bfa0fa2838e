package cpu

import (
	"fmt"

	"github.com/gocompile/gocompile/codegen"
)

// gemmTile is the work of one call of the microkernel: out = a·b, plus addend if adds holds. out and
// addend have room for all the rows of a register tile, whatever rows says.
type gemmTile struct {
	a, b        gemmView
	rows, steps value
	out, addend gemmMatrix
	adds        value
}

// multiplyTile calls the smallest microkernel that covers the tile.
func (f *gemmFrame) multiplyTile(tile gemmTile, columns value) {
	streams := f.streams()
	args := []*value{
		&tile.a.start, &tile.a.lane, &tile.a.step, &tile.b.start, &tile.b.step, &tile.rows, &tile.steps,
		&tile.out.start, &tile.out.stride, &tile.addend.start, &tile.addend.stride, &tile.adds, &streams.state,
	}
	var choose func(shapes []tileShape)
	choose = func(shapes []tileShape) {
		shape := shapes[0]
		call := func() {
			outlineOver(f.Func, fmt.Sprintf("tile_%dx%d", shape.rows, shape.vectors*f.Lanes), args, func(fn *codegen.Func) {
				f.microkernel(fn, shape, tile, streams)
			})
		}
		if len(shapes) == 1 {
			call()
			return
		}
		covers := tile.rows.Le(f.Int(shape.rows)).And(columns.CeilDiv(f.Lanes).Eq(f.Int(shape.vectors)))
		f.IfElse(covers, call, func() { choose(shapes[1:]) })
	}
	choose(f.tileShapes())
}

// tileShape is the size of a microkernel.
type tileShape struct{ rows, vectors int }

// tileShapes returns the microkernels, smallest first. Each costs compile time, so there is one for
// a short last row of tiles only where every group has such a row.
func (g *gemm) tileShapes() []tileShape {
	var shapes []tileShape
	for vectors := 1; vectors < tileVectors; vectors++ {
		shapes = append(shapes, tileShape{g.tileRows, vectors})
	}
	const sumsInFlight = 8 // fewer leave the multipliers waiting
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

	forSums := func(m gemmMatrix, visit func(sum *codegen.Var, address value)) {
		for _, row := range sums {
			for j, sum := range row {
				visit(sum, m.start.Skip(j*g.Lanes))
			}
			m.start = m.start.At(m.stride)
		}
	}
	f.If(tile.adds, func() {
		forSums(tile.addend, func(sum *codegen.Var, address value) { sum.Set(sum.Get().Add(address.LoadVector(g.Lanes, value{}))) })
	})
	forSums(tile.out, func(sum *codegen.Var, address value) { address.Store(sum.Get()) })
}
