package machine

import (
	"fmt"

	"github.com/gocompile/gocompile/runtime/sim/syntax"
)

const (
	warpgroupWarps = 4
	warpgroupSize  = warpgroupWarps * warpSize
)

// productGroups counts a warp's wgmma instructions of each kind.
type productGroups struct {
	fences    uint32
	committed uint32 // groups
	issued    uint32 // the last group with a product in it
	ended     uint32 // groups, up to that one
}

// meeting is where the warps of a warpgroup wait for each other. It orders no memory accesses.
type meeting struct {
	at      *instruction
	arrived int
	round   int
}

// meet returns a test of whether the whole warpgroup has come to this instruction. The last to come calls then.
func (w *warp) meet(then func(group []warp)) func() bool {
	b, number := w.block, w.index/warpgroupWarps
	if w.needWhole(); (number+1)*warpgroupWarps > len(b.warps) {
		w.fail(0, "divergent: needs a whole warpgroup, and the block has %d warps", len(b.warps))
	}
	m := &b.warpgroups[number]
	if m.arrived > 0 && m.at != w.at {
		w.fail(0, "divergent: another warp of the warpgroup is at line %d", m.at.line)
	}
	round := m.round
	if m.at, m.arrived = w.at, m.arrived+1; m.arrived == warpgroupWarps {
		if m.arrived, m.round = 0, round+1; then != nil {
			then(b.warps[number*warpgroupWarps:][:warpgroupWarps])
		}
	}
	return func() bool { return m.round != round }
}

func (w *warp) checkNotInFlight(mask uint32) {
	for _, r := range w.at.registers {
		if w.registers[r.slot].group > w.ended {
			w.failInFlight(r.slot, mask)
		}
	}
}

func (w *warp) failInFlight(slot int32, mask uint32) {
	w.fail(first(mask), "uses %s while a wgmma has it in flight, before the wgmma.wait_group for it", w.at.nameOf(slot))
}

func fenceProducts(d *decoder) action {
	d.onlyHopper()
	d.syncAligned()
	return func(w *warp, _ uint32) { w.fences++ }
}

func commitProducts(d *decoder) action {
	d.onlyHopper()
	d.syncAligned()
	return func(w *warp, _ uint32) { w.committed++ }
}

func awaitProducts(d *decoder) action {
	d.onlyHopper()
	d.syncAligned()
	latest := uint32(d.immediate())
	return func(w *warp, _ uint32) {
		w.ended = max(w.ended, min(w.committed-min(latest, w.committed), w.issued))
		w.know(w.block.agent(productAgent, w.index/warpgroupWarps), w.ended)
	}
}

// multiplication is a decoded wgmma.mma_async.
type multiplication struct {
	columns   int
	sums      []int32
	a, b      factor
	fragments []operand // of a, if it is in registers
	add       predicate
}

// factor is an operand of a product.
type factor struct {
	dtype
	descriptor operand
	negated    bool
	transposed bool
}

func startProduct(d *decoder) action {
	d.onlyHopper()
	d.syncAligned()
	p := &multiplication{}
	var depth int
	if len(d.modifiers) > 0 {
		if _, err := fmt.Sscanf(d.modifiers[0], "m64n%dk%d", &p.columns, &depth); err == nil {
			d.modifiers = d.modifiers[1:]
		}
	}
	d.need("f32")
	for _, f := range []*factor{&p.a, &p.b} {
		f.dtype = dtypes[d.need("f16", "bf16", "tf32", "e4m3", "e5m2")]
	}
	if p.columns < 8 || p.columns > maxColumns || p.columns%8 != 0 || depth*p.a.bytes() != depthBytes || p.a.dtype != p.b.dtype && p.a.bits+p.b.bits != 16 {
		d.fail("there is no product of this shape and these types")
	}
	for _, o := range d.items(p.columns / 2) {
		p.sums = append(p.sums, d.register(o, f32, exact, false))
	}
	if d.peek().Kind == syntax.Vector {
		for _, o := range d.items(4) {
			p.fragments = append(p.fragments, operand{slot: d.register(o, b32, exact, false)})
		}
	} else {
		p.a.descriptor = d.source(b64)
	}
	p.b.descriptor, p.add = d.source(b64), d.predicate()
	p.a.negated, p.b.negated = d.either(1, -1), d.either(1, -1)
	if p.a.bits == 16 {
		p.a.transposed = p.fragments == nil && d.either(0, 1)
		p.b.transposed = d.either(0, 1)
	}
	d.lenient = true
	run := p.run
	return func(w *warp, _ uint32) {
		p.claim(w)
		w.until = w.meet(run)
	}
}

// either takes a constant that has one of two values, and reports whether it is the second.
func (d *decoder) either(no, yes int) bool {
	n := d.immediate()
	if n != no && n != yes {
		d.fail("an operand is %d, where it must be %d or %d", n, no, yes)
	}
	return n == yes
}

// claim puts a warp's registers in flight.
func (p *multiplication) claim(w *warp) {
	if w.fences == 0 {
		w.fail(0, "no wgmma.fence comes before it")
	}
	w.issued = w.committed + 1
	take := func(slot int32, shape uint32) {
		r := &w.registers[slot]
		if r.group > w.ended && r.shape != shape {
			w.failInFlight(slot, allLanes)
		} else if r.fence > w.fences && (shape == 0 || r.shape != shape) {
			w.fail(0, "uses %s with no wgmma.fence since it was written", w.at.nameOf(slot))
		}
		if r.group, r.shape = w.issued, shape; shape != 0 {
			r.fence = w.fences + 1
		}
	}
	for _, slot := range p.sums {
		take(slot, uint32(p.columns))
	}
	for _, o := range p.fragments {
		take(o.slot, 0)
	}
}

// run does a product for a warpgroup. It may read only what all four warps know to have been written.
func (p *multiplication) run(group []warp) {
	w := &group[0]
	b, knows := w.block, *w.known(allLanes)
	for i := range group[1:] {
		for a, t := range group[1+i].known(allLanes)[:b.agents] {
			knows[a] = min(knows[a], t)
		}
	}
	shared := accessor{warp: w, stamp: w.stampOf(b.agent(productAgent, w.index/warpgroupWarps), w.issued), knows: &knows, async: true}
	t := &b.tiles
	if p.fragments == nil {
		t.a.fetch(&shared, &p.a, agreed(group, p.a.descriptor), productRows)
	} else {
		t.a.collect(group, &p.a, p.fragments)
	}
	t.b.fetch(&shared, &p.b, agreed(group, p.b.descriptor), p.columns)
	for i := range group {
		w := &group[i]
		w.defined(p.add.operand, allLanes)
		add, _ := w.test(p.add)
		if add != 0 && add != allLanes {
			w.fail(first(add), "divergent: scale-d differs among the threads of a warp")
		}
		if add == 0 {
			for _, slot := range p.sums {
				w.registers[slot].poison, w.registers[slot].lanes = 0, lanes{}
			}
		}
		t.accumulate(w, p, i*productRows/warpgroupWarps)
	}
}

// agreed returns a descriptor, which must be the same in all of a warpgroup's threads.
func agreed(group []warp, o operand) uint64 {
	descriptor := group[0].uniform(o, b64, allLanes)
	for i := 1; i < len(group); i++ {
		if group[i].uniform(o, b64, allLanes) != descriptor {
			group[i].fail(0, "a matrix descriptor differs among the warps of a warpgroup")
		}
	}
	return descriptor
}
