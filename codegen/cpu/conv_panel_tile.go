package cpu

import "github.com/gocompile/gocompile/codegen"

// panelJob asks for some steps of a panel of sums, each the sum over all terms of a staged word times a step of another panel.
// Offsets count words.
type panelJob[T int | value] struct {
	seen             T
	rows, rowCount   T // a list of pairs of offsets: into seen, and into the sums
	terms, termCount T // a list of offsets into seen
	panel, sums      T
	adds             T // 1 if the sums have earlier terms
}

func (j *panelJob[T]) words() []*T {
	return []*T{&j.seen, &j.rows, &j.rowCount, &j.terms, &j.termCount, &j.panel, &j.sums, &j.adds}
}

// panelTile is the microkernel of panels. Each of its rows takes a general register, so it is no taller on any target.
var panelTile = tileShape{6, 2}

func (t Target) panelWidth() int { return panelTile.vectors * t.Lanes }

// definePanelTiles returns the routine that performs a panelJob. A last tile repeats the last row.
func (t Target) definePanelTiles() Routine {
	return Routine{panelTile.symbol("conv_panels"), []codegen.Type{wordsType}, func(f *codegen.Func) {
		load := func() (job panelJob[value]) {
			loadJob(f.Params[0].Opaque(), job.words())
			return job
		}
		f.For(f.Int(0), load().rowCount, panelTile.rows, func(first value) {
			rowsIn := func(job panelJob[value], memory value, word int) []value {
				rows := gemmMatrix{job.rows.PointerTo(codegen.I64), f.Int(2)}.rowsFrom(first, panelTile.rows, job.rowCount)
				for i, pair := range rows {
					rows[i] = memory.PointerTo(codegen.F32).At(pair.Skip(word).Load()).Opaque()
				}
				return rows
			}
			job := load()
			seen, sums := rowsIn(job, job.seen, 0), f.Vars(panelTile.rows*panelTile.vectors, f.Const(codegen.F32.Vector(t.Lanes), 0))
			steps := func(term value, count int) {
				offsets, panel := job.terms.PointerTo(codegen.I64).At(term), job.panel.PointerTo(codegen.F32).At(term.Times(t.panelWidth()))
				for step := range count {
					t.addOuterProduct(sums, seen, offsets.Skip(step).Load(), panel.Skip(step*t.panelWidth()))
				}
			}
			const unrolled = 2 // which measured faster than 1 or 4
			whole := job.termCount.And(f.Int(-unrolled))
			f.For(f.Int(0), whole, unrolled, func(term value) { steps(term, unrolled) })
			f.For(whole, job.termCount, 1, func(term value) { steps(term, 1) })

			job = load()
			rows := rowsIn(job, job.sums, 1)
			place := func(sum int) value { return rows[sum/panelTile.vectors].Skip(sum % panelTile.vectors * t.Lanes) }
			f.If(job.adds.Ne(f.Int(0)), func() {
				for i, sum := range sums {
					sum.Set(sum.Get().Add(place(i).LoadVector(t.Lanes, value{})))
				}
			})
			for i, sum := range sums {
				place(i).Store(sum.Get())
			}
		})
	}}
}

// definePanelPack returns the routine that packs some rows of weights into a panel, which it fills up with the last:
//
//	void pack(float *weights, i64 stride, i64 rows, i64 *terms, i64 termCount, float *panel)
func (t Target) definePanelPack() Routine {
	return Routine{"conv_pack_weights", []codegen.Type{floatsType, wordType, wordType, wordsType, wordType, floatsType}, func(f *codegen.Func) {
		const side = 4 // so many rows' addresses stay in registers
		weights, rows, terms, count, panel := gemmMatrix{f.Params[0], f.Params[1]}, f.Params[2], f.Params[3], f.Params[4], f.Params[5]
		f.Loop(f.Int(0), f.Int(t.panelWidth()), side, func(first value) {
			from := weights.rowsFrom(first, side, rows)
			f.For(f.Int(0), count, 1, func(term value) {
				offset, words := terms.At(term).Load(), make([]value, side)
				for i, row := range from {
					words[i] = row.At(offset).Load()
				}
				panel.At(term.Times(t.panelWidth()).Add(first)).Store(codegen.Join(words))
			})
		})
	}}
}
