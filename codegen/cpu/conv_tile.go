package cpu

import "github.com/gocompile/gocompile/codegen"

// convJob asks for some register tiles of a convolution. Offsets and strides count words.
type convJob[T int | value] struct {
	seen               T // the staged images
	other, otherStride T // the weights, or for filters the staged y: a row of them for each row of the sums
	rows, tiles        T
	terms, termsEnd    T // a list of pairs of words, one for each step of the sums
	taps               T // for filters: a list of offsets into seen, one for each column of the sums
	sums, sumsStride   T
}

func (j *convJob[T]) words() []*T {
	return []*T{&j.seen, &j.other, &j.otherStride, &j.rows, &j.tiles, &j.terms, &j.termsEnd, &j.taps, &j.sums, &j.sumsStride}
}

func loadConvJob(address value) (job convJob[value]) {
	loadJob(address.Opaque(), job.words())
	return job
}

// forTerms runs body for each pair of a job's list.
func forTerms(job convJob[value], body func(first, second value)) {
	job.terms.Func().For(job.terms, job.termsEnd, 2*wordSize, func(entry value) {
		pair := entry.PointerTo(codegen.I64)
		body(pair.Load(), pair.Skip(1).Load())
	})
}

func floatMatrix(start, stride value) gemmMatrix {
	return gemmMatrix{start.PointerTo(codegen.F32), stride}
}

// imageTile returns the channels and the vectors of positions that a microkernel for images makes.
func (t Target) imageTile() tileShape {
	if t.Registers < 32 {
		return tileShape{6, 2}
	}
	return tileShape{8, 3}
}

// thinTile is the microkernel of a depthwise convolution.
var thinTile = tileShape{1, 4}

// addOuterProduct adds one term to a tile of sums: the word at an offset into each row, times the vectors at an address.
func (t Target) addOuterProduct(sums []*codegen.Var, rows []value, offset, address value) {
	vectors := make([]value, len(sums)/len(rows))
	for j := range vectors {
		vectors[j] = address.Skip(j*t.Lanes).LoadVector(t.Lanes, value{})
	}
	for i, row := range rows {
		word := row.At(offset).Load().Splat(t.Lanes)
		for j, vector := range vectors {
			sum := sums[i*len(vectors)+j]
			sum.Set(word.MulAdd(vector, sum.Get()))
		}
	}
}

// defineImageTiles returns the routine that makes one row of tiles of y or x. Each term is a channel and a tap: the
// offset of what that sees, and of its weight. All the rows of a tile are stored, whether they exist or not.
func (t Target) defineImageTiles(shape tileShape) Routine {
	return Routine{shape.symbol("conv_images"), []codegen.Type{wordsType}, func(f *codegen.Func) {
		job, width := loadConvJob(f.Params[0]), shape.vectors*t.Lanes
		weights := floatMatrix(job.other, job.otherStride).rowsFrom(f.Int(0), shape.rows, job.rows)
		f.Loop(f.Int(0), job.tiles.Times(width), width, func(position value) {
			job := loadConvJob(f.Params[0])
			seen := job.seen.PointerTo(codegen.F32).At(position).Opaque()
			sums := f.Vars(shape.rows*shape.vectors, f.Const(codegen.F32.Vector(t.Lanes), 0))
			forTerms(job, func(sees, weight value) {
				t.addOuterProduct(sums, weights, weight, seen.At(sees))
			})
			job = loadConvJob(f.Params[0])
			row := job.sums.PointerTo(codegen.F32).At(position).Opaque()
			for i, sum := range sums {
				if i > 0 && i%shape.vectors == 0 {
					row = row.At(job.sumsStride)
				}
				row.Skip(i % shape.vectors * t.Lanes).Store(sum.Get())
			}
		})
	}}
}

// defineZip returns the routine that interleaves two runs of whole vectors:
//
//	void zip(float *even, float *odd, i64 count, float *both)
func (t Target) defineZip() Routine {
	return Routine{"conv_zip", []codegen.Type{floatsType, floatsType, wordType, floatsType}, func(f *codegen.Func) {
		f.Loop(f.Int(0), f.Params[2], t.Lanes, func(i value) {
			even, odd := f.Params[0].At(i).LoadVector(t.Lanes, value{}), f.Params[1].At(i).LoadVector(t.Lanes, value{})
			f.Params[3].At(i.Times(2)).Store(even.Shuffle(odd, 2*t.Lanes, func(lane int) int { return lane/2 + lane%2*t.Lanes }))
		})
	}}
}

// filterTile returns the rows of y and the taps that a microkernel for filters multiplies. Each sum is a vector.
func (t Target) filterTile() tileShape {
	if t.Registers < 32 {
		return tileShape{3, 3}
	}
	return tileShape{4, 6}
}

// foldedWidth is the most columns that a microkernel for filters adds to. Those past its tile get zeros.
const foldedWidth = 8

// defineFilterTiles returns the routine that adds to one row of tiles of w. Each term is a vector of positions: its
// offset, and the bits of the lanes that exist. The others would bring in NaNs that their tap never sees.
func (t Target) defineFilterTiles(rows int) Routine {
	shape := tileShape{rows, t.filterTile().vectors}
	return Routine{shape.symbol("conv_filters"), []codegen.Type{wordsType}, func(f *codegen.Func) {
		job := loadConvJob(f.Params[0])
		ys := floatMatrix(job.other, job.otherStride).rowsFrom(f.Int(0), rows, job.rows)
		f.Loop(f.Int(0), job.tiles.Times(shape.vectors), shape.vectors, func(column value) {
			job, taps := loadConvJob(f.Params[0]), make([]value, shape.vectors)
			for j := range taps {
				taps[j] = job.seen.PointerTo(codegen.F32).At(job.taps.PointerTo(codegen.I64).At(column).Skip(j).Load()).Opaque()
			}
			sums := f.Vars(rows*len(taps), f.Const(codegen.F32.Vector(t.Lanes), 0))
			forTerms(job, func(position, bits value) {
				exist, vectors := t.laneMask(bits), make([]value, rows)
				for i, y := range ys {
					vectors[i] = y.At(position).LoadVector(t.Lanes, value{})
				}
				for j, tap := range taps {
					seen := tap.At(position).LoadVector(t.Lanes, value{})
					if !t.MaskRegisters { // with which a masked sum is free, and a masked load is not
						seen = exist.Select(seen, seen.Const(0))
					}
					for i, y := range vectors {
						sum := sums[i*len(taps)+j]
						more := y.MulAdd(seen, sum.Get())
						if t.MaskRegisters {
							more = exist.Select(more, sum.Get())
						}
						sum.Set(more)
					}
				}
			})
			job = loadConvJob(f.Params[0])
			row := job.sums.PointerTo(codegen.F32).At(column).Opaque()
			for i := range rows {
				for first := 0; first < len(taps); first += t.Lanes {
					totals, to := foldEach(sums[i*len(taps):][first:min(first+t.Lanes, len(taps))]), row.Skip(first)
					to.Store(to.LoadVector(totals.Lanes, value{}).Add(totals))
				}
				row = row.At(job.sumsStride)
			}
		})
	}}
}

// laneMask returns the mask whose lane i is bit i of an integer. Without mask registers, LLVM would move the bits
// one by one.
func (t Target) laneMask(bits value) value {
	if t.MaskRegisters {
		return bits.LaneBits(t.Lanes)
	}
	powers := make([]int, t.Lanes)
	for lane := range powers {
		powers[lane] = 1 << lane
	}
	own := bits.Func().Ints(codegen.I32, powers)
	return own.And(bits.Convert(codegen.I32)).Eq(own)
}

// foldEach returns a vector whose lane j is the total of sums[j], with zeros up to a power of two. Each round
// halves the lanes that each sum has.
func foldEach(sums []*codegen.Var) value {
	vectors := make([]value, len(sums))
	for j, sum := range sums {
		vectors[j] = sum.Get()
	}
	halve := func(x, y value, lanes int) value {
		return x.Shuffle(y, lanes, func(i int) int { return 2 * i }).Add(x.Shuffle(y, lanes, func(i int) int { return 2*i + 1 }))
	}
	each := vectors[0].Lanes
	for ; len(vectors) > 1; each /= 2 {
		vectors = append(vectors, vectors[0].Const(0))
		for j := range len(vectors) / 2 {
			vectors[j] = halve(vectors[2*j], vectors[2*j+1], vectors[0].Lanes)
		}
		vectors = vectors[:len(vectors)/2]
	}
	totals := vectors[0]
	for ; each > 1; each /= 2 {
		totals = halve(totals, totals, totals.Lanes/2)
	}
	return totals
}
