package cpu

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Rows much shorter than a vector, such as the pairs of a rotary embedding, would leave most lanes
// idle. So a pointwise kernel has a second loop nest, whose vectors hold a bundle of several rows.
// The binder works out which element of each operand each lane has. If those lie within two windows,
// each a vector long, then masked loads and a permutation fetch them, whatever the strides are. A
// store must lie within one. If an operand does not fit, the call runs row by row.
//
// After the extent of a tile, the own words say whether the call is bundled. If it is, there follow
// the Rank-1 sizes of the space of bundles, and then for each operand:
//
//	Rank-1 strides | each window's offset and mask bits | each lane's place, as i32 | the inverse
const (
	bundledWord     = 2
	bundleSizeWords = 3
	windowWords     = 4
)

// mayBundle reports whether the code of the pointwise kernel k has the second loop nest. That
// doubles its compile time.
func (t Target) mayBundle(k *kernel.Kernel) bool {
	if !k.ShortRows || t.permute == nil || k.Gathers() {
		return false
	}
	movesOtherType := func(o kernel.Operand) bool { return graph.Wide(o.DType) != graph.F32 && o.Moves() != 0 }
	staysPut := func(s kernel.Store) bool { return k.Operands[s.Operand].Moves() == 0 }
	return !slices.ContainsFunc(k.Operands, movesOtherType) && !slices.ContainsFunc(k.Stores, staysPut)
}

// bundle is the points that share a vector: some steps along one dimension, and all of the later ones.
type bundle struct{ dim, steps, points int }

// largestBundle returns the most points that fit in a vector and tile the space exactly.
func (t Target) largestBundle(dims []int) bundle {
	b := bundle{dim: len(dims) - 1, points: 1}
	for ; b.dim > 0 && b.points*dims[b.dim] <= t.Lanes; b.dim-- {
		b.points *= dims[b.dim]
	}
	for b.steps = t.Lanes / b.points; dims[b.dim]%b.steps != 0; {
		b.steps--
	}
	b.points *= b.steps
	return b
}

// offsets appends the offset of each of the bundle's points.
func (b bundle) offsets(offsets, dims, strides []int) []int {
	offsets = append(offsets, 0)
	for d := len(dims) - 1; d >= b.dim; d-- {
		inner, size := len(offsets), dims[d]
		if d == b.dim {
			size = b.steps
		}
		for i := range inner * (size - 1) {
			offsets = append(offsets, offsets[i]+strides[d])
		}
	}
	return offsets
}

// bindBundles returns the schedule of c in bundles, if there is one and it beats that in rows.
func (t Target) bindBundles(c kernel.Call) (Binding, bool) {
	b, rank := t.largestBundle(c.Dims), len(c.Dims)-1
	if b.points <= c.Dims[rank] || b.dim == rank {
		return Binding{}, false
	}
	// The space of bundles keeps its dimensions last, so that its innermost loop is never a single step.
	outer := b.dim + 1
	if b.steps == c.Dims[b.dim] {
		outer--
	}
	own := make([]int, bundleSizeWords, bundleSizeWords+rank+len(c.Args)*t.bundleOperandWords(c.Kernel))
	appendSpace := func(padding int, words []int, last int) {
		for range rank - outer {
			own = append(own, padding)
		}
		if own = append(own, words[:outer]...); outer > b.dim {
			own[len(own)-1] = last
		}
	}
	appendSpace(1, c.Dims, c.Dims[b.dim]/b.steps)
	offsets := make([]int, 0, t.Lanes)
	for i, arg := range c.Args {
		appendSpace(0, arg.Strides, arg.Strides[b.dim]*b.steps)
		var fits bool
		if own, fits = t.appendWindows(own, b.offsets(offsets, c.Dims, arg.Strides), c.Kernel.Writes(i)); !fits {
			return Binding{}, false
		}
	}

	all := extent{spaceOf(0, len(c.Dims), noLanes).extent(c.Dims).rows / b.points, 1}
	tile := all.cut(taskElements / t.Lanes)
	own[0], own[1], own[bundledWord] = tile.rows, tile.columns, 1
	return Binding{
		Block:  newBlock(c, own...),
		Phases: []Phase{{Tasks: all.tiles(tile), Cost: t.vectors(tile) * vectorCost(c.Kernel)}},
	}, true
}

func (t Target) bundleOperandWords(k *kernel.Kernel) int { return k.Rank - 1 + windowWords + t.Lanes }

// appendWindows appends the words that fetch the elements at offsets, or put them there.
func (t Target) appendWindows(words, offsets []int, stored bool) (_ []int, fits bool) {
	low, high := slices.Min(offsets), math.MaxInt
	for _, offset := range offsets {
		if offset >= low+t.Lanes {
			high = min(high, offset)
		}
	}
	if high != math.MaxInt && (stored || slices.Max(offsets) >= high+t.Lanes) {
		return words, false
	}
	var bits [2]int
	var places, lanes [avx512Lanes]int
	for lane, offset := range offsets {
		window, place := 0, offset-low
		if offset >= high {
			window, place = 1, offset-high
		}
		bits[window] |= 1 << place
		places[lane], lanes[place] = window*t.Lanes+place, lane
	}
	words = append(words, low, bits[0], high, bits[1])
	for _, table := range [][]int{places[:], lanes[:]} {
		for i := 0; i < t.Lanes; i += 2 {
			words = append(words, table[i]|table[i+1]<<32)
		}
	}
	return words, true
}

// windows points to the words that appendWindows made for one operand. The loop reads them each time,
// which is cheaper than the spills of keeping every operand's in registers.
type windows struct {
	Target
	words value
}

func (w windows) offset(i int) value { return w.words.Skip(2 * i).Load() }
func (w windows) bits(i int) value   { return w.words.Skip(2*i + 1).PointerTo(codegen.I16).Load() }

// mask returns the lanes of window i.
func (w windows) mask(i int) value {
	return w.laneMask(w.words.Skip(2*i + 1).PointerTo(codegen.I32).Load())
}

func (w windows) permutation(i int) value {
	return w.words.Skip(windowWords).PointerTo(codegen.I32).Skip(i*w.Lanes).LoadVector(w.Lanes, value{})
}

func (w windows) load(start value) value {
	f, places := start.Func(), w.permutation(0)
	window := func(i int) value {
		return w.permute(start.At(w.offset(i)).LoadVector(w.Lanes, w.mask(i)), places)
	}
	x := f.Var(window(0))
	f.If(w.bits(1).Convert(codegen.Bool), func() {
		x.Set(places.Lt(places.Const(float64(w.Lanes))).Select(x.Get(), window(1)))
	})
	return x.Get()
}

func (w windows) store(start, x value) {
	to, bits := start.At(w.offset(0)), w.bits(0)
	x = w.permute(x.Splat(w.Lanes), w.permutation(1))
	// Some processors take a dozen cycles over any masked store.
	whole := bits.Eq(start.Func().FromBits(bits.Type, 1<<w.Lanes-1))
	start.Func().IfElse(whole, func() { to.Store(x) }, func() { to.StoreMasked(x, w.mask(0)) })
}

// runBundles emits the loop nest over bundles.
func (t Target) runBundles(f *frame) {
	k, rank := f.k, f.k.Rank-1
	words := func(first int) []value {
		values := make([]value, rank)
		for d := range values {
			values[d] = f.own(first + d)
		}
		return values
	}
	bundles, reach := *f, make([]windows, len(k.Operands))
	bundles.dims, bundles.operands = words(bundleSizeWords), slices.Clone(f.operands)
	for i, o := range k.Operands {
		if at := bundleSizeWords + rank + i*t.bundleOperandWords(k); o.Moves() != 0 {
			bundles.operands[i].Strides, reach[i] = words(at), windows{t, f.block.Skip(f.firstOwn + at + rank)}
		}
	}
	body := bundles.body()
	body.Hoist(codegen.Stored(k.Stores)...)
	f.forTasks(func(task value) {
		walker{frame: &bundles, target: t}.rows(body, bundles.tile(spaceOf(0, rank, noLanes), 0, task), func(b *codegen.Body, _ value) {
			for v, in := range k.Body {
				if in.Op == graph.Input && k.Operands[in.Operand].Moves() != 0 {
					b.Supply(valueID(v), reach[in.Operand].load(b.Operands[in.Operand].Start))
				}
			}
			for _, s := range k.Stores {
				reach[s.Operand].store(b.Operands[s.Operand].Start, b.Value(s.Value))
			}
		})
	})
}
