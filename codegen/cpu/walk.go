package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// taskElements is about how many points a task of a simple kernel covers: enough to hide the
// divisions that find its start.
const taskElements = 8192

// noLanes is the lane dimension of a space that is walked one point at a time.
const noLanes = -1

// space is some of a kernel's dimensions, seen as a matrix. Its rows are the points of the outer
// dimensions in row-major order, and vectors run along its columns.
type space struct {
	outer []int
	lane  int
}

// spaceOf returns the space of the dimensions [first, end), which may include lane.
func spaceOf(first, end, lane int) space {
	s := space{outer: make([]int, 0, end-first), lane: noLanes}
	for d := first; d < end; d++ {
		if d == lane {
			s.lane = d
		} else {
			s.outer = append(s.outer, d)
		}
	}
	return s
}

// extent is the size of a space, or of the tiles that it is cut into.
type extent struct{ rows, columns int }

func (s space) extent(dims []int) extent {
	e := extent{1, 1}
	for _, d := range s.outer {
		e.rows *= dims[d]
	}
	if s.lane != noLanes {
		e.columns = dims[s.lane]
	}
	return e
}

func (e extent) points() int { return e.rows * e.columns }

// cut returns a tile of about the given number of points: whole rows if they are short, and
// otherwise an even share of one row, in whole cache lines.
func (e extent) cut(points int) extent {
	const line = 64
	if e.columns <= max(points, line) {
		return extent{min(e.rows, max(1, points/e.columns)), e.columns}
	}
	shares := divUp(e.columns, max(points, line))
	return extent{1, divUp(e.columns, shares*line) * line}
}

// tiles returns how many tiles cover e.
func (e extent) tiles(tile extent) int {
	return divUp(e.rows, tile.rows) * divUp(e.columns, tile.columns)
}

func divUp(n, d int) int { return (n + d - 1) / d }

// region is a rectangle of a space, never empty, in generated code.
type region struct {
	space
	firstRow, endRow, firstColumn, endColumn value
}

// whole returns all of s.
func (f *frame) whole(s space) region {
	r := region{s, f.Int(0), f.Int(1), f.Int(0), f.Int(1)}
	for _, d := range s.outer {
		r.endRow = r.endRow.Mul(f.dims[d])
	}
	if s.lane != noLanes {
		r.endColumn = f.dims[s.lane]
	}
	return r
}

// tile returns one of the tiles of s, counted row-major. Their extent is in the own words at and at+1.
func (f *frame) tile(s space, at int, index value) region {
	r, rows, columns := f.whole(s), f.own(at), f.own(at+1)
	down, across := index, index
	if len(s.outer) > 0 && s.lane != noLanes {
		down, across = index.DivMod(r.endColumn.Add(columns).Plus(-1).Div(columns))
	}
	if len(s.outer) > 0 {
		r.firstRow = down.Mul(rows)
		r.endRow = r.endRow.Min(r.firstRow.Add(rows))
	}
	if s.lane != noLanes {
		r.firstColumn = across.Mul(columns)
		r.endColumn = r.endColumn.Min(r.firstColumn.Add(columns))
	}
	return r
}

// walker emits the loops over a region. It hoists each part of the values that are wanted inside
// out of every loop that it does not depend on.
type walker struct {
	*frame
	target Target
	wanted []valueID
}

// walk visits every vector of r, or every point if r has no lanes.
func (w walker) walk(b *codegen.Body, r region, visit func(b *codegen.Body, row, column value)) {
	distances := w.lookAhead(r)
	w.rows(b, r, func(b *codegen.Body, row value) {
		w.columns(b, r, func(b *codegen.Body, column value) {
			for i, distance := range distances {
				if distance.Valid() {
					b.Operands[i].Start.At(distance).Prefetch(codegen.L1)
				}
			}
			visit(b, row, column)
		})
	})
}

// lookAhead returns how many elements ahead to prefetch each operand that r streams through. The processor's own
// prefetching starts anew with each row and each page.
func (w walker) lookAhead(r region) []value {
	const ahead, longRow = 512, 2048
	if r.lane == noLanes {
		return nil
	}
	streams := make([]bool, len(w.k.Operands))
	for v, needed := range w.k.Behind(w.wanted...) {
		if in := w.k.Body[v]; needed && isPlainLoad(in) {
			streams[in.Operand] = true
		}
	}
	for _, s := range w.k.Stores {
		streams[s.Operand] = streams[s.Operand] || len(s.Args) == 0 && slices.Contains(w.wanted, s.Value)
	}
	distances, columns := make([]value, len(streams)), r.endColumn.Sub(r.firstColumn)
	for i, o := range w.operands {
		switch last := len(r.outer) - 1; {
		case !streams[i] || o.Steps[r.lane] != kernel.Unit:
		case last < 0:
			distances[i] = w.Int(ahead)
		case o.Steps[r.outer[last]] != kernel.Zero:
			rows := columns.Plus(ahead - 1).Div(columns)
			distances[i] = columns.Gt(w.Int(longRow)).Select(w.Int(ahead), rows.Mul(o.Strides[r.outer[last]])).Opaque()
		}
	}
	return distances
}

// rows visits each row of r. Only the first row's indices take divisions: the innermost dimension is
// a plain loop, and the others step like an odometer each time that it ends.
func (w walker) rows(b *codegen.Body, r region, visit func(b *codegen.Body, row value)) {
	b.Hoist(w.wanted...)
	if len(r.outer) == 0 {
		visit(b.Fork(), w.Int(0))
		return
	}
	last := len(r.outer) - 1
	run := func(b *codegen.Body, first, end, firstRow value) {
		b = b.Fork()
		b.Anchor()
		w.Loop(first.Opaque(), end.Opaque(), 1, func(i value) {
			inner := b.At(r.outer[last], i)
			inner.Hoist(w.wanted...)
			visit(inner, firstRow.Sub(first).Add(i))
		})
	}
	if last == 0 {
		run(b, r.firstRow, r.endRow, r.firstRow)
		return
	}

	sizes, indices := make([]value, len(r.outer)), make([]*codegen.Var, len(r.outer))
	for i, d := range r.outer {
		sizes[i] = w.dims[d]
	}
	for i, index := range unravel(r.firstRow, sizes...) {
		indices[i] = w.Var(index)
	}
	row := w.Var(r.firstRow)
	w.Do(func() value {
		inner := b
		for i, d := range r.outer[:last] {
			inner = inner.At(d, indices[i].Get())
		}
		inner.Hoist(w.wanted...)
		first := indices[last].Get()
		count := sizes[last].Sub(first).Min(r.endRow.Sub(row.Get()))
		run(inner, first, first.Add(count), row.Get())

		indices[last].Set(w.Int(0))
		carry := w.Int(1)
		for i := last - 1; i >= 0; i-- {
			next := indices[i].Get().Add(carry)
			wraps := next.Eq(sizes[i])
			indices[i].Set(wraps.Select(w.Int(0), next))
			carry = wraps.Convert(codegen.I64)
		}
		row.Set(row.Get().Add(count))
		return row.Get().Lt(r.endRow)
	})
}

// columns visits each vector of one row of r.
func (w walker) columns(b *codegen.Body, r region, visit func(b *codegen.Body, column value)) {
	if r.lane == noLanes {
		visit(b, w.Int(0))
		return
	}
	lanes := w.target.Lanes
	b = b.Fork()
	b.Anchor()
	b.Broadcast(lanes)
	across := func(column, mask value) {
		visit(b.Across(column, codegen.Span{Dim: r.lane, Lanes: lanes, Mask: mask}), column)
	}
	if !w.target.MaskRegisters {
		w.ForVectors(r.firstColumn, r.endColumn, lanes, across)
		return
	}
	// Masking every vector costs next to nothing here, and halves the code to compile.
	rest, all := r.endColumn.Sub(r.firstColumn).And(w.Int(lanes-1)), w.Int(-1)
	tail, tailBits := r.endColumn.Sub(rest), all.Shl(rest).Xor(all)
	w.Loop(r.firstColumn, r.endColumn, lanes, func(column value) {
		across(column, column.Eq(tail).Select(tailBits, all).LaneBits(lanes))
	})
}
