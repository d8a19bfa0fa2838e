package cpu

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// This file generates the routines that pack factors. They write whole vectors along K, and whole
// panels or vectors across it, so a packed factor is padded to those. What the padding holds reaches no output.

// definePack returns the routine that evaluates a region of x. If x lies along K or has no panels, that makes a
// row of words for each index, and otherwise the panels of a gemmView. For triples it makes rows of singles, whichever way x lies.
func (g *gemm) definePack(k *kernel.Kernel, x gemmFactor) Routine {
	if g.packing == triples {
		x.gemmPart, x.alongDepth = x.inRuns(), true
	}
	part := x.extract(k)
	hash := strings.TrimPrefix(part.Name(), part.Kind.String())
	if x.alongDepth {
		return g.definePart("pack_rows"+g.suffix+hash, part, partFrame.packRows)
	}
	if x.panel == 1 {
		return g.definePart("pack_turned"+g.suffix+hash, part, partFrame.packTurned)
	}
	return g.definePart(fmt.Sprint("pack_panels_", x.panel, g.suffix, hash), part, func(f partFrame) { f.packPanels(x.panel) })
}

func (f partFrame) factor() kernel.Value { return kernel.Value(len(f.k.Body) - 1) }

// isBrief reports whether the factor is at most a cast of a load. Making a mask would take as long as
// that, so it is emitted twice: first without one.
func (f partFrame) isBrief() bool {
	in := f.k.Body[f.factor()]
	return in.Op == graph.Input || in.Op == graph.Cast && f.k.Body[in.Args[0]].Op == graph.Input
}

// packRows copies vectors along K.
func (f partFrame) packRows() {
	lanes := f.Lanes * f.stepDepth
	f.Loop(f.Int(0), f.rows, 1, func(i value) {
		row, out := f.corner.At(partRows, i), f.matrix.row(i).Opaque()
		row.Anchor()
		row.Hoist(f.factor())
		pack := func(k, exists value) { out.At(f.stepsIn(k)).Store(f.wordsAlong(f, row, k, exists)) }
		if f.isBrief() {
			f.ForVectors(f.Int(0), f.columns, lanes, pack)
		} else {
			f.forSpans(f.columns, lanes, pack)
		}
	})
}

// packPanels copies vectors of indices. A panel is either whole vectors, or the first lanes of one.
func (f partFrame) packPanels(panel int) {
	lanes, width := f.Lanes, f.Lanes
	if panel%lanes != 0 {
		lanes, width = 1<<bits.Len(uint(panel-1)), panel
	}
	unmasked := f.Int(0)
	if f.isBrief() {
		unmasked = f.rows.Plus(width - lanes).Max(f.Int(0)).Div(f.Int(panel)).Times(panel)
	}
	f.Loop(f.Int(0), f.columns, f.stepDepth, func(k value) {
		step := f.matrix.start.At(f.stepsIn(k).Times(panel)).Opaque()
		pack := func(first value, within, mask value) {
			words := f.wordsAcross(f, k, first.Add(within), codegen.Span{Dim: partRows, Lanes: lanes, Mask: mask})
			step.At(first.Mul(f.matrix.stride).Add(within)).Store(words.Slice(0, width))
		}
		f.For(f.Int(0), unmasked, panel, func(first value) {
			for within := 0; within < panel; within += width {
				pack(first, f.Int(within), value{})
			}
		})
		f.For(unmasked, f.rows, width, func(i value) {
			_, within := i.DivMod(f.Int(panel))
			pack(i.Sub(within), within, f.rows.Sub(i).FirstLanes(lanes))
		})
	})
	if f.stepUnit > 1 {
		steps := f.stepsIn(f.columns)
		f.For(steps, steps.CeilDiv(f.stepUnit).Times(f.stepUnit), 1, func(step value) {
			f.Loop(f.Int(0), f.rows, panel, func(first value) {
				f.matrix.row(first).At(step.Times(panel)).Store(f.Const(codegen.F32.Vector(panel), 0))
			})
		})
	}
}

// packTurned makes rows of a factor that lies across K, a square of words at a time. Steps past the end are zeros.
func (f partFrame) packTurned() {
	f.Loop(f.Int(0), f.columns, f.Lanes*f.stepDepth, func(corner value) {
		f.Loop(f.Int(0), f.rows, f.Lanes, func(first value) {
			span := codegen.Span{Dim: partRows, Lanes: f.Lanes, Mask: f.rows.Sub(first).FirstLanes(f.Lanes)}
			f.storeColumns(gemmMatrix{f.matrix.row(first).At(f.stepsIn(corner)), f.matrix.stride}, func(step value) value {
				k, words := corner.Add(step.Times(f.stepDepth)), f.Var(f.Const(codegen.F32.Vector(f.Lanes), 0))
				f.If(k.Lt(f.columns), func() { words.Set(f.wordsAcross(f, k, first, span)) })
				return words.Get()
			})
		})
	})
}

// storeColumns stores a square of words, given each of its columns as a vector.
func (t Target) storeColumns(to gemmMatrix, column func(j value) value) {
	f := to.start.Func()
	square := f.Stack(codegen.F32, t.Lanes*t.Lanes)
	f.Loop(f.Int(0), f.Int(t.Lanes), 1, func(j value) { square.At(j.Times(t.Lanes)).Store(column(j)) })
	f.Outline("transpose", []value{square, to.start, to.stride}, func(f *codegen.Func) {
		columns, out := make([]value, t.Lanes), f.Params[1]
		for j := range columns {
			columns[j] = f.Params[0].Skip(j*t.Lanes).LoadVector(t.Lanes, value{})
		}
		for _, row := range codegen.Transpose(columns) {
			out.Store(row)
			out = out.At(f.Params[2])
		}
	})
}

// transposeJob asks for a matrix of words to be transposed, into panels as wide as a register tile. Whole
// squares are written. Row i and column j go to
//
//	to + (i - i%w)·toStride + i%w + j·toStep
type transposeJob[T int | value] struct {
	from, fromStride, rows, columns, to, toStride, toStep T
}

func (j *transposeJob[T]) words() []*T {
	return []*T{&j.from, &j.fromStride, &j.rows, &j.columns, &j.to, &j.toStride, &j.toStep}
}

// loadJob loads the words of a job, given in the order of its fields, from the address of its Go form.
func loadJob(address value, words []*value) {
	for i, word := range words {
		*word = address.Skip(i).Load()
	}
}

// defineTranspose returns the routine that performs a transposeJob.
func (g *gemm) defineTranspose() Routine {
	return Routine{fmt.Sprint("product_transpose_", g.tileColumns), []codegen.Type{wordsType}, func(f *codegen.Func) {
		var job transposeJob[value]
		loadJob(f.Params[0], job.words())
		from := gemmMatrix{job.from.PointerTo(codegen.F32), job.fromStride}
		f.Loop(f.Int(0), job.rows, g.Lanes, func(i value) {
			_, within := i.DivMod(f.Int(g.tileColumns))
			rows := from.rowsFrom(i, g.Lanes, job.rows)
			to := gemmMatrix{job.to.PointerTo(codegen.F32).At(i.Sub(within).Mul(job.toStride).Add(within)), job.toStep}
			g.forSpans(job.columns, g.Lanes, func(j, mask value) {
				j = j.Opaque()
				square, out := make([]value, len(rows)), to.row(j).Opaque()
				for r, row := range rows {
					square[r] = row.At(j).LoadVector(g.Lanes, mask)
				}
				for _, column := range codegen.Transpose(square) {
					out.Store(column)
					out = out.At(to.stride)
				}
			})
		})
	}}
}
