package machine

import (
	"slices"

	"github.com/gocompile/gocompile/runtime/sim/syntax"
)

// copyGroups tracks a warp's asynchronous copies of one kind, which are numbered from 1 as they start.
// Groups are each thread's own.
type copyGroups struct {
	started uint32
	last    *instruction
	threads *[warpSize]threadGroups // made when first needed
}

// threadGroups holds the number of the first copy in each of a thread's groups, or zero if it has none.
type threadGroups struct {
	committed []uint32
	open      uint32
}

func (g *copyGroups) of(lane int) *threadGroups {
	if g.threads == nil {
		g.threads = new([warpSize]threadGroups)
	}
	return &g.threads[lane]
}

// start returns the stamp of a new copy by some lanes.
func (g *copyGroups) start(w *warp, r role, mask uint32) stamp {
	g.started, g.last = g.started+1, w.at
	for lane := range each(mask) {
		if t := g.of(lane); t.open == 0 {
			t.open = g.started
		}
	}
	return w.stampOf(w.block.agent(r, w.index), g.started)
}

func (g *copyGroups) commit(mask uint32) {
	for lane := range each(mask) {
		t := g.of(lane)
		t.committed, t.open = append(t.committed, t.open), 0
	}
}

// await ends all but the latest groups of some lanes. The warp then knows of the copies before the first
// that any of its threads still has under way.
func (g *copyGroups) await(w *warp, r role, mask uint32, latest int) {
	ended := g.started
	for lane := range warpSize {
		t := g.of(lane)
		if mask>>lane&1 != 0 {
			t.committed = slices.Delete(t.committed, 0, max(len(t.committed)-latest, 0))
		}
		for _, copy := range t.committed {
			ended = min(ended, copy-1)
		}
		ended = min(ended, t.open-1)
	}
	w.know(w.block.agent(r, w.index), ended)
}

// cacheHint takes the modifier, and returns a function that takes its operand.
func (d *decoder) cacheHint() (hinted bool, take func()) {
	if d.has("L2::cache_hint") {
		return true, func() { d.source(b64) }
	}
	return false, func() {}
}

func copyAsync(d *decoder) action {
	level := d.need("ca", "cg")
	d.need("shared", "shared::cta")
	d.need("global")
	d.option("L2::64B", "L2::128B", "L2::256B")
	hinted, takeHint := d.cacheHint()
	to, from, size := d.address(sharedSpace), d.address(globalSpace), d.immediate()
	if size != 16 && (level == "cg" || size != 4 && size != 8) {
		d.fail("cannot copy %d bytes", size)
	}
	filled, ignore := d.constant(uint64(size)), predicate{operand: d.constant(0)}
	if len(d.operands) > int(flag(hinted)) {
		if s := d.scope.lookup(d.peek().Name); d.peek().Kind == syntax.Name && s != nil && s.typ == pred {
			ignore = d.predicate()
		} else {
			filled = d.source(u32)
		}
	}
	takeHint()
	return func(w *warp, mask uint32) {
		shared := accessor{warp: w, stamp: w.copies.start(w, copyAgent, mask)}
		sizes := w.defined(filled, mask)
		w.defined(ignore.operand, mask)
		ignored, _ := w.test(ignore)
		for lane := range each(mask) {
			shared.as(lane)
			data, n := shared.store(w.locateShared(&to, lane), size), int(uint32(sizes[lane]))
			if clear(data); n == 0 || ignored>>lane&1 != 0 {
				continue
			}
			_, at := w.locate(&from, lane)
			if n > size {
				w.fail(lane, "takes %d bytes for a copy of %d", n, size)
			} else if at%uint64(size) != 0 {
				w.fail(lane, "misaligned: %d bytes at address %#x", size, at)
			}
			w.must(lane, w.block.global.Load(data[:n], at))
		}
	}
}

func commitCopies(*decoder) action { return func(w *warp, mask uint32) { w.copies.commit(mask) } }

func awaitCopies(d *decoder) action {
	latest := d.immediate()
	return func(w *warp, mask uint32) { w.copies.await(w, copyAgent, mask, latest) }
}

func awaitAllCopies(*decoder) action {
	return func(w *warp, mask uint32) {
		w.copies.commit(mask)
		w.copies.await(w, copyAgent, mask, 0)
	}
}

// arriveAfterCopies decodes cp.async.mbarrier.arrive, which makes a phase wait for the copies so far.
func arriveAfterCopies(d *decoder) action {
	arrivals := int(flag(d.has("noinc")))
	a := d.address(d.mbarrierSpace())
	return func(w *warp, mask uint32) {
		for lane := range each(mask) {
			m := w.mbarrier(&a, lane)
			m.gathering[w.copier] = w.copies.started
			m.update(w, lane, arrivals, 0)
		}
	}
}

func commitBulk(*decoder) action { return func(w *warp, mask uint32) { w.bulk.commit(mask) } }

func awaitBulk(d *decoder) action {
	d.has("read")
	latest := d.immediate()
	return func(w *warp, mask uint32) { w.bulk.await(w, bulkAgent, mask, latest) }
}

// checkCopiesEnded fails if a bulk copy may outlive the block, whose shared memory goes to another.
func (b *block) checkCopiesEnded() {
	var known clock
	for i := range b.warps {
		b.learn(&known, &b.warps[i].clock)
	}
	for i := range b.warps {
		if w := &b.warps[i]; known[b.agent(bulkAgent, i)] < w.bulk.started {
			w.at = w.bulk.last
			w.fail(0, "the block exits with no wait for this store, which may still be reading its shared memory")
		}
	}
	for _, m := range b.mbarriers {
		if w := &b.warps[0]; known[m.agent] < m.copy.time {
			w.at = &instruction{line: int(m.copy.line), name: "cp.async.bulk"}
			w.fail(0, "the block exits with no wait for this copy, which may still be writing its shared memory")
		}
	}
}
