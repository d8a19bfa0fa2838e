package machine

import (
	"fmt"
	"strings"
)

// mbarrier is the state of 8 bytes of shared memory that have been made one.
type mbarrier struct {
	address           uint64
	agent             agent
	made              stamp // zero once it is invalid
	expected, pending int   // arrivals
	bytes             int   // expected and not yet copied
	phase             uint32
	time              uint32 // the phases that have ended at this address, over all initialisations
	copy              stamp  // of the last bulk copy that it counted
	gathering, ended  clock  // what those who arrived knew, up to now and up to the last phase's end
}

// maxCount bounds an mbarrier's arrivals and bytes.
const maxCount = 1<<20 - 1

func (b *block) findMbarrier(address uint64) *mbarrier {
	for _, m := range b.mbarriers {
		if m.address == address {
			return m
		}
	}
	return nil
}

// mbarrier returns the one at a lane's address.
func (w *warp) mbarrier(a *address, lane int) *mbarrier {
	at := w.locateShared(a, lane)
	m := w.block.findMbarrier(at)
	if m == nil || m.made.time == 0 {
		w.fail(lane, "no mbarrier has been initialised at offset %d of shared memory, or no barrier came between", int64(at-sharedStart))
	}
	if shared := &w.block.shared; shared.grains[at/chunkBytes] > 8 || !shared.holds(at, 8, m.made) {
		w.fail(lane, "the mbarrier at offset %d of shared memory has been overwritten", at-sharedStart)
	} else if m.made.time > w.clock[m.made.agent] {
		w.fail(lane, "race: uses an mbarrier that %s", w.block.describe(m.made, "initialised"))
	}
	return m
}

// update counts arrivals and bytes, and ends the phase once none of either is due.
func (m *mbarrier) update(w *warp, lane, arrivals, bytes int) {
	m.pending, m.bytes, w.block.timeouts = m.pending-arrivals, m.bytes+bytes, 0
	if m.pending < 0 {
		w.fail(lane, "more arrivals in one phase than the mbarrier's count of %d", m.expected)
	} else if max(m.bytes, -m.bytes) > maxCount {
		w.fail(lane, "the mbarrier's count of bytes, %d, is out of range", m.bytes)
	}
	if m.pending == 0 && m.bytes == 0 {
		m.pending, m.phase, m.time = m.expected, m.phase+1, m.time+1
		m.gathering[m.agent] = m.time
		w.block.learn(&m.ended, &m.gathering)
	}
}

func (d *decoder) mbarrierSpace() space {
	d.option("release", "acquire", "relaxed")
	d.option("cta", "cluster")
	d.need("b64")
	return spaces[d.option("shared", "shared::cta", "shared::cluster")]
}

func initMbarrier(d *decoder) action {
	a := d.address(d.mbarrierSpace())
	count := d.source(u32)
	return func(w *warp, mask uint32) {
		b, shared := w.block, w.accessor()
		for lane := range each(mask) {
			at, n := w.locateShared(&a, lane), int(uint32(w.defined(count, mask)[lane]))
			if n < 1 || n > maxCount {
				w.fail(lane, "a count of %d, where it goes from 1 to %d", n, maxCount)
			}
			shared.thread = lane
			shared.store(at, 8)
			m := b.findMbarrier(at)
			if m == nil {
				if b.agents == maxAgents {
					w.fail(lane, "more than %d mbarriers are not simulated", len(b.mbarriers))
				}
				m = &mbarrier{address: at, agent: agent(b.agents)}
				b.mbarriers, b.agents = append(b.mbarriers, m), b.agents+1
			}
			m.made, m.expected, m.pending, m.bytes, m.phase = shared.stamp, n, n, 0, 0
			m.gathering, m.ended = clock{}, clock{}
		}
	}
}

func invalidateMbarrier(d *decoder) action {
	a := d.address(d.mbarrierSpace())
	return func(w *warp, mask uint32) {
		for lane := range each(mask) {
			w.mbarrier(&a, lane).made = stamp{}
		}
	}
}

// arrive decodes mbarrier.arrive and arrive_drop. The state that they return is the phase.
func arrive(d *decoder) action {
	expect, incomplete, drop := d.has("expect_tx"), d.has("noComplete"), d.opcode == "mbarrier.arrive_drop"
	in := d.mbarrierSpace()
	state, a := d.destination(b64), d.address(in)
	count, bytes := d.constant(1), d.constant(0)
	if expect {
		bytes = d.source(u32)
	} else if d.more() {
		count = d.source(u32)
	}
	return func(w *warp, mask uint32) {
		counts, sizes, phases := w.defined(count, mask), w.defined(bytes, mask), &w.block.scratch
		var last *mbarrier
		for lane := range each(mask) {
			m, n := w.mbarrier(&a, lane), int(uint32(counts[lane]))
			if m != last {
				w.block.learn(&m.gathering, &w.clock)
			}
			if last, phases[lane] = m, uint64(m.phase); drop {
				m.expected -= n
			}
			if m.update(w, lane, n, int(uint32(sizes[lane]))); incomplete && uint64(m.phase) != phases[lane] {
				w.fail(lane, "the arrival ends the phase")
			}
		}
		w.tick()
		w.assign(state, mask, 0, phases)
	}
}

// countBytes decodes mbarrier.expect_tx and complete_tx.
func countBytes(d *decoder) action {
	a := d.address(d.mbarrierSpace())
	bytes, sign := d.source(u32), 1
	if d.opcode == "mbarrier.complete_tx" {
		sign = -1
	}
	return func(w *warp, mask uint32) {
		for lane := range each(mask) {
			w.mbarrier(&a, lane).update(w, lane, 0, sign*int(uint32(w.defined(bytes, mask)[lane])))
		}
	}
}

// awaitPhase decodes mbarrier.test_wait and try_wait. Both wait for as long as any other warp can move.
func awaitPhase(d *decoder) action {
	t := b64
	if d.has("parity") {
		t = u32
	}
	in := d.mbarrierSpace()
	to, a, phase := d.destination(pred), d.address(in), d.source(t)
	if d.opcode == "mbarrier.try_wait" && d.more() {
		d.source(u32) // a hint of how long
	}
	poll := func(w *warp, mask uint32) bool {
		bases, phases := w.defined(a.base, mask), w.defined(phase, mask)
		var over uint32
		for rest := mask; rest != 0; {
			lane, same := first(rest), uint32(0)
			for other := range each(rest) {
				same |= flag(bases[other] == bases[lane] && phases[other] == phases[lane]) << other
			}
			if t == u32 && uint32(phases[lane]) > 1 {
				w.fail(lane, "a parity of %d, where it is 0 or 1", uint32(phases[lane]))
			}
			if m := w.mbarrier(&a, lane); (m.phase^uint32(phases[lane]))&1 != 0 {
				w.observe(&m.ended, same)
				over |= same
			}
			rest &^= same
		}
		if over == 0 && (!w.block.timingOut || w.block.timeouts > maxTimeouts) {
			return false
		}
		w.decide(to, mask, 0, over)
		if over != mask {
			w.turns += turnsPerSlice - 1 - w.turns%turnsPerSlice // so that it gives way before it asks again
		}
		return true
	}
	return func(w *warp, mask uint32) {
		if !poll(w, mask) {
			w.until = func() bool { return poll(w, mask) }
		}
	}
}

func (b *block) describeMbarriers() string {
	var text strings.Builder
	for _, m := range b.mbarriers {
		fmt.Fprintf(&text, "; the mbarrier at offset %d is in phase %d, and lacks %d of %d arrivals and %d bytes",
			m.address-sharedStart, m.phase, m.pending, m.expected, m.bytes)
	}
	return text.String()
}
