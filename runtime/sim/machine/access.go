package machine

import (
	"bytes"
	"math/bits"
)

// Loads and stores pass through the block's transfer buffer, which holds each lane's bytes in turn.

// maxAccess is the most bytes that a thread moves at once.
const maxAccess = 16

// access is the shape of a load or a store.
type access struct {
	address
	element  dtype
	elements int
	size     int
	ordered  bool // it is volatile, or has memory semantics, so it may race
	constant bool // it promises that the grid does not write what it reads
}

func (d *decoder) access() *access {
	a := &access{elements: 1}
	if a.ordered = d.option("volatile", "relaxed", "acquire", "release") != ""; a.ordered {
		d.option("cta", "cluster", "gpu", "sys")
	}
	a.space = d.space()
	d.serial = d.serial || a.ordered && a.space <= globalSpace
	d.option("weak")
	d.option("ca", "cg", "cs", "lu", "cv", "wb", "wt")
	d.option("L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate")
	d.option("L2::64B", "L2::128B", "L2::256B")
	if v := d.option("v2", "v4"); v != "" {
		a.elements = int(v[1] - '0')
	}
	a.element = d.dtype(data)
	if a.size = a.elements * a.element.bytes(); a.size > maxAccess {
		d.fail("a vector has at most %d bytes", maxAccess)
	}
	return a
}

func load(d *decoder) action {
	a := d.access()
	if a.space == globalSpace {
		a.constant = d.has("nc")
	}
	var results []int32
	for _, o := range d.items(a.elements) {
		results = append(results, d.destinationOf(o, a.element, orWider))
	}
	a.address = d.address(a.space)
	width, step := a.element.width(), a.element.bytes()
	packed := new(offsets)
	for lane := range packed {
		packed[lane] = uint32(lane * a.size)
	}
	return func(w *warp, mask uint32) {
		bases, buffer := w.defined(a.base, mask), w.block.transfer[:]
		if (a.space == globalSpace || a.space == paramSpace) && (a.base.constant != nil || alike(bases, mask)) {
			w.gather(a, bases, mask&-mask)
			for i, slot := range results {
				w.assignAll(slot, mask, 0, width.extend(word(buffer[first(mask)*a.size+i*step:], step)))
			}
			return
		}
		var poison [4]uint32
		offsets := packed
		if a.space == sharedSpace && !a.ordered {
			buffer, offsets = w.readShared(a, bases, mask)
		} else {
			poison = w.gather(a, bases, mask)
		}
		for i, slot := range results {
			to := &w.block.scratch
			if mask == w.live {
				to = w.write(slot, mask, poison[i])
			}
			unpack(to, buffer[i*step:], offsets, bits.Len32(mask), width)
			if mask != w.live {
				w.assign(slot, mask, poison[i], to)
			}
		}
	}
}

func store(d *decoder) action {
	a := d.access()
	if a.address = d.address(a.space); a.space == paramSpace {
		d.fail("a kernel's parameters are read-only")
	}
	var values []operand
	for _, o := range d.items(a.elements) {
		values = append(values, d.sourceOf(o, a.element, orWider))
	}
	step := a.element.bytes()
	return func(w *warp, mask uint32) {
		var poison [4]uint32
		for i, value := range values {
			r := w.read(value)
			if poison[i] = r.poison & mask; poison[i] != 0 && a.space != localSpace {
				w.failPoison(value, poison[i])
			}
			pack(w.block.transfer[i*step:], r.lanes[:bits.Len32(mask)], a.size, step)
		}
		w.scatter(a, w.defined(a.base, mask), mask, poison)
	}
}

func alike(values *lanes, mask uint32) bool {
	x := values[first(mask)]
	for lane := range each(mask) {
		if values[lane] != x {
			return false
		}
	}
	return true
}

// gather reads into the transfer buffer, and returns the lanes in which each element is poison.
func (w *warp) gather(a *access, bases *lanes, mask uint32) (poison [4]uint32) {
	b, shared := w.block, w.accessor()
	for mask != 0 {
		lane := first(mask)
		in, at, n := w.span(a, bases, mask)
		to := b.transfer[lane*a.size:][:n*a.size]
		switch in {
		case globalSpace:
			if b.global.Load(to, at) != nil {
				w.blame(lane, at, to, a.size, b.global.Load)
			} else if a.constant {
				w.must(lane, b.global.CheckConstant(at, len(to)))
			}
		case sharedSpace:
			if shared.as(lane); a.ordered {
				shared.stamp.lane = atomicLane
			}
			copy(to, shared.load(at, a.size))
		case paramSpace:
			copy(to, w.argument(lane, at, a.size))
		case localSpace:
			data, written := w.localBytes(lane, at, a.size)
			copy(to, data)
			for i, ok := range written {
				poison[i/a.element.bytes()] |= flag(!ok) << lane
			}
		}
		mask &^= 1<<(lane+n) - 1
	}
	return poison
}

// readShared checks a load of shared memory, and returns that in place of the transfer buffer. Lanes often
// read the same bytes, and those are checked once.
func (w *warp) readShared(a *access, bases *lanes, mask uint32) ([]byte, *offsets) {
	at, shift := &w.block.offsets, bits.TrailingZeros(uint(a.size))%8
	var leaders uint32
	var teams [warpSize]uint32 // of each leader
	var recent [64]uint8       // a leader, by a hash of its address
	*at = offsets{}
	for lane := range each(mask) {
		at[lane] = uint32(a.of(bases[lane]))
		leader := &recent[at[lane]>>shift%64]
		if teams[*leader%warpSize] == 0 || at[*leader%warpSize] != at[lane] {
			*leader, leaders = uint8(lane), leaders|1<<lane
		}
		teams[*leader%warpSize] |= 1 << lane
	}
	shared := w.accessor()
	for leader := range each(leaders) {
		if shared.as(leader); teams[leader] != 1<<leader {
			shared.thread, shared.stamp.lane, shared.knows = first(teams[leader]&^(1<<leader)), severalLanes, w.known(teams[leader])
		}
		shared.load(uint64(at[leader]), a.size)
	}
	data := w.block.shared.data
	return data[:len(data)+slack], at
}

// scatter writes from the transfer buffer.
func (w *warp) scatter(a *access, bases *lanes, mask uint32, poison [4]uint32) {
	b, shared := w.block, w.accessor()
	var last []byte
	for lastAt := uint64(0); mask != 0; {
		lane := first(mask)
		in, at, n := w.span(a, bases, mask)
		from := b.transfer[lane*a.size:][:n*a.size]
		switch in {
		case globalSpace:
			if b.global.Store(from, at) != nil {
				w.blame(lane, at, from, a.size, b.global.Store)
			}
		case sharedSpace:
			if shared.as(lane); a.ordered {
				shared.stamp.lane = atomicLane
			}
			if at == lastAt && bytes.Equal(from, last) { // lanes may store one value together
				b.shared.at(at).write.lane = noLane
			} else {
				copy(shared.store(at, a.size), from)
			}
			lastAt, last = at, from
		case localSpace:
			data, written := w.localBytes(lane, at, a.size)
			copy(data, from)
			for i := range written {
				written[i] = poison[i/a.element.bytes()]>>lane&1 == 0
			}
		default:
			w.fail(lane, "a kernel's parameters are read-only")
		}
		mask &^= 1<<(lane+n) - 1
	}
}

// span returns the first lane's address, and how many lanes from it on are contiguous in global memory.
func (w *warp) span(a *access, bases *lanes, mask uint32) (in space, at uint64, n int) {
	lane := first(mask)
	if in, at, n = a.space, a.of(bases[lane]), 1; in == genericSpace {
		in, at = resolve(at)
	}
	if at&uint64(a.size-1) != 0 {
		w.fail(lane, "misaligned: %d bytes at address %#x", a.size, at)
	}
	if in == globalSpace {
		next := bases[lane]
		for _, base := range bases[lane+1 : lane+bits.TrailingZeros32(^(mask>>lane))] {
			if next += uint64(a.size); base != next {
				break
			}
			n++
		}
		if a.ordered {
			w.block.global.Synchronize()
		}
	}
	return in, at, n
}

// blame repeats a failed access of contiguous lanes one lane at a time, and fails at the culprit.
func (w *warp) blame(lane int, at uint64, data []byte, size int, try func([]byte, uint64) error) {
	for i := 0; i < len(data); i += size {
		w.must(lane+i/size, try(data[i:][:size], at+uint64(i)))
	}
}

func (w *warp) must(lane int, err error) {
	if err != nil {
		w.fail(lane, "%v", err)
	}
}

func (w *warp) argument(lane int, at uint64, size int) []byte {
	all := w.block.arguments
	if at > uint64(len(all)) || int(at)+size > len(all) {
		w.fail(lane, "out of bounds: %d bytes at offset %d of %d bytes of parameters", size, int64(at), len(all))
	}
	return all[at:][:size]
}
