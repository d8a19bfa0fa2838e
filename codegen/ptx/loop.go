package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// loopThreads is the size of a block of every kernel but the products. It leaves a thread all 255 registers.
const loopThreads = 256

// loops appends the grids for calls of a Loop.
func (b *binder) loops(calls []kernel.Call) {
	k := calls[0].Kernel
	if k.Reduced > 0 {
		b.reductions(calls)
		return
	}
	m, roots := newMapping(k, k.Rank), codegen.Stored(k.Stores)
	b.launchMapping("loop", m, calls, func(outer *site, patches []*site) func(int) {
		for _, s := range patches {
			s.fetch(roots, m.order.dims())
		}
		outer.hoist(roots, m.order.dims())
		return func(i int) { patches[i].perform(k.Stores) }
	})
}

// mapping deals the points of a space out to threads, each to one. Consecutive threads take consecutive
// patches, and a thread takes several, a block's width apart.
//
// The code depends on the kernel alone. It holds a path for patches and one for single points, and the
// binder picks one for each piece.
type mapping struct {
	order numbering
	wide  patch
	// If some operand is contiguous along order[1] instead of order[0], the loop transposes. Patches are
	// then square, and threads go down a band of order[1] before they step along order[0], so that a warp
	// uses whole sectors of memory on both sides.
	transposes bool
	single     bool // a thread takes one patch only
}

func (m mapping) unrolled(k *kernel.Kernel, p patch) int {
	if m.single {
		return 1
	}
	return p.unrolled(k)
}

// bandPatches is the height of a band.
const bandPatches = 8

// newMapping returns the mapping of k's first dimensions.
func newMapping(k *kernel.Kernel, rank int) (m mapping) {
	for d := rank - 1; d >= 0; d-- {
		m.order = append(m.order, d)
	}
	if rank == 0 {
		return m
	}
	if len(k.Stores) > 0 {
		m.order.promote(0, k.Operands[k.Stores[0].Operand])
	}
	for i, o := range k.Operands {
		if k.InMemory(i) && o.Steps[m.order[0]] == kernel.Any && m.order.promote(1, o) {
			m.wide, m.transposes = patch{{m.order[0], 4}, {m.order[1], 4}}.shrunk(k), true
			return m
		}
	}
	m.wide = patchAlong(k, m.order[0], 8)
	return m
}

// promote moves up to the given place a dimension along which o is contiguous, if one is there or after.
func (n numbering) promote(place int, o kernel.Operand) bool {
	for i := place; i < len(n); i++ {
		if d := n[i]; o.Steps[d] == kernel.Unit {
			copy(n[place+1:], n[place:i])
			n[place] = d
			return true
		}
	}
	return false
}

// mapper emits a thread's work on some patches, which derive from outer. It emits the loads of them all,
// and returns what emits the rest for one. Those that do not exist are stood in for by the first.
type mapper func(outer *site, patches []*site) (finish func(i int))

// launchMapping appends the grid that does work at every point of the calls. A piece's record is its count
// of patches, whether they are wide, log2 of its band, its radices, and its call.
func (b *binder) launchMapping(role string, m mapping, calls []kernel.Call, work mapper) {
	k := calls[0].Kernel
	perBlock := [...]int{loopThreads * m.unrolled(k, nil), loopThreads * m.unrolled(k, m.wide)}
	var pieces []piece
	add := func(c kernel.Call, band int) {
		vectorise(c, m.wide, func(c kernel.Call, wide bool) {
			p := m.wide[:flag(wide)*len(m.wide)]
			count := m.order.count(c, p)
			pieces = append(pieces, piece{ceilDiv(count, perBlock[flag(wide)]), func(t *Table) {
				bands := c
				if band > 1 {
					bands, _ = cut(c, m.order[1], c.Dims[m.order[1]]/band)
				}
				t.putInts(count, flag(wide), ceilLog2(band))
				t.putRadices(m.order, bands, p)
				t.putCall(c)
			}})
		})
	}
	for _, whole := range calls {
		for _, c := range m.order.countable(whole) {
			if m.transposes {
				var bands kernel.Call
				bands, c = trim(c, m.order[1], bandPatches*m.wide.lanes(m.order[1]))
				add(bands, bandPatches)
			}
			add(c, 1)
		}
	}
	b.launchPieces(Code{Symbol: symbol(role, k, 0), Threads: loopThreads, body: func(t *thread) { m.generate(t, k, work) }}, pieces, calls)
}

func (m mapping) generate(t *thread, k *kernel.Kernel, work mapper) {
	record, block := t.piece()
	count, wide := record.int32(), record.bool()
	path := func(p patch) {
		unrolled := m.unrolled(k, p)
		first := block.Times(unrolled * loopThreads).Add(t.index())
		t.If(first.Lt(count), func() {
			args := *record
			bandBits, radices := args.int32(), args.radices(m.order)
			outer := args.site(k).fork(p)
			t.unroll(first, t.i32(loopThreads), count, unrolled, func(numbers []codegen.Value) func(int) {
				patches := make([]*site, len(numbers))
				for i, number := range numbers {
					patches[i] = m.order.place(outer, m.indices(radices, number, bandBits))
				}
				return work(outer, patches)
			})
		})
	}
	if len(m.wide) == 0 {
		path(nil)
		return
	}
	t.IfElse(wide, func() { path(m.wide) }, func() { path(nil) })
}

// indices returns where the patch with the given number is.
func (m mapping) indices(r radices, number, bandBits codegen.Value) []codegen.Value {
	if !m.transposes {
		return r.indices(number)
	}
	band := number.Shr(bandBits)
	indices := r.indices(band)
	indices[1] = indices[1].Sub(band).Shl(bandBits).Add(number)
	return indices
}

// unroll does up to n steps of a loop, of which the first is before end. start sees the numbers of them
// all, with the first in place of those that are not, so that it can load for each without a branch. What
// it returns is then run for those that are.
func (t *thread) unroll(first, step, end codegen.Value, n int, start func(numbers []codegen.Value) func(i int)) {
	numbers, exists := slices.Repeat([]codegen.Value{first}, n), make([]codegen.Value, n)
	for i := 1; i < n; i++ {
		number := first.Add(step.Times(i))
		exists[i] = number.Lt(end)
		numbers[i] = exists[i].Select(number, first)
	}
	finish := start(numbers)
	finish(0)
	for i := 1; i < n; i++ {
		t.If(exists[i], func() { finish(i) })
	}
}
