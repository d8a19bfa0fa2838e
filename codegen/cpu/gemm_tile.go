package cpu

import (
	"fmt"

	"github.com/gocompile/gocompile/codegen"
)

// gemmTile is the work of one call of the microkernel: out = a·b, plus addend if adds holds. out and
// addend have room for all the rows of a register tile, whatever rows says.
type gemmTile struct {
	a, b        gemmView
	rows, depth value
	out, addend gemmMatrix
	adds        value
}

// multiplyTile calls the narrowest microkernel that covers the columns.
func (f *gemmFrame) multiplyTile(tile gemmTile, columns value) {
	streams := f.streams()
	args := []*value{
		&tile.a.start, &tile.a.lane, &tile.a.step, &tile.b.start, &tile.b.step, &tile.rows, &tile.depth,
		&tile.out.start, &tile.out.stride, &tile.addend.start, &tile.addend.stride, &tile.adds, &streams.state,
	}
	var choose func(vectors int)
	choose = func(vectors int) {
		call := func() {
			outlineOver(f.Func, fmt.Sprintf("tile_%dx%d", f.tileRows, vectors*f.Lanes), args, func(fn *codegen.Func) {
				f.microkernel(fn, tile, vectors, streams)
			})
		}
		if vectors == 1 {
			call()
			return
		}
		f.IfElse(columns.Gt(f.Int((vectors-1)*f.Lanes)), call, func() { choose(vectors - 1) })
	}
	choose(tileVectors)
}

// microkernel keeps a tile's sums in registers, and for each k adds the outer product of a column
// of A and a row of B. Rows that do not exist repeat the last that does.
func (g *gemm) microkernel(f *codegen.Func, tile gemmTile, vectors int, streams gemmStreams) {
	aRows, sums := make([]value, g.tileRows), make([][]*codegen.Var, g.tileRows)
	for i := range aRows {
		aRows[i] = tile.a.start.At(f.Int(i).Min(tile.rows.Plus(-1)).Mul(tile.a.lane))
		sums[i] = f.Vars(vectors, f.Const(codegen.F32.Vector(g.Lanes), 0))
	}
	aOffset, b := f.Var(f.Int(0)), f.Var(tile.b.start)
	f.For(f.Int(0), tile.depth, stepsPerPrefetch, func(done value) {
		streams.advance()
		f.Loop(f.Int(0), tile.depth.Sub(done).Min(f.Int(stepsPerPrefetch)), 1, func(value) {
			bRow := make([]value, vectors)
			for j := range bRow {
				bRow[j] = b.Get().Skip(j*g.Lanes).LoadVector(g.Lanes, value{})
			}
			for i, row := range sums {
				a := aRows[i].At(aOffset.Get()).Load().Splat(g.Lanes)
				for j, sum := range row {
					sum.Set(a.MulAdd(bRow[j], sum.Get()))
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
