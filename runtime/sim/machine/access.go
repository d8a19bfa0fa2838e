package machine

import (
	"bytes"
	"encoding/binary"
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
		d.has("nc")
	}
	var results []int32
	for _, o := range d.items(a.elements) {
		results = append(results, d.destinationOf(o, a.element, orWider))
	}
	a.address = d.address(a.space)
	width, step := a.element.width(), a.element.bytes()
	return func(w *warp, mask uint32) {
		bases, buffer := w.defined(a.base, mask), w.block.transfer[:]
		if (a.space == globalSpace || a.space == paramSpace) && (a.base.constant != nil || alike(bases, mask)) {
			w.gather(a, bases, mask&-mask)
			for i, slot := range results {
				w.assignAll(slot, mask, 0, width.extend(word(buffer[first(mask)*a.size+i*step:], step)))
			}
			return
		}
		poison := w.gather(a, bases, mask)
		for i, slot := range results {
			to := &w.block.scratch[0]
			if mask == w.live {
				to = w.write(slot, mask, poison[i])
			}
			unpack(to[:bits.Len32(mask)], buffer[i*step:], a.size, width)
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
			w.check(lane, b.global.Load(to, at), a, at, n)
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
			w.check(lane, b.global.Store(at, from), a, at, n)
		case sharedSpace:
			if shared.as(lane); a.ordered {
				shared.stamp.lane = atomicLane
			}
			if at == lastAt && bytes.Equal(from, last) { // lanes may store one value together
				b.shared.at(int(at)).write.lane = noLane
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

// check fails if an access of global memory by n lanes did, and blames the first lane that cannot read its part.
func (w *warp) check(lane int, err error, a *access, at uint64, n int) {
	if err == nil {
		return
	}
	for i := range n {
		own := w.block.global.Check(at+uint64(i*a.size), a.size)
		if own == nil && w.at.name[0] == 'l' {
			own = w.block.global.Load(make([]byte, a.size), at+uint64(i*a.size))
		}
		w.must(lane+i, own)
	}
	w.must(lane, err)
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

// localMemory holds each lane's in turn. A read of what was not written gives poison, as with a register.
type localMemory struct {
	data    []byte
	written []bool
}

func (m *localMemory) reset(bytes int) {
	m.data, m.written = resize(m.data, warpSize*bytes), resize(m.written, warpSize*bytes)
	clear(m.written)
}

func (w *warp) localBytes(lane int, at uint64, size int) ([]byte, []bool) {
	each := w.block.localBytes
	if at > uint64(each) || int(at)+size > each {
		w.fail(lane, "out of bounds: %d bytes at offset %d of %d bytes of local memory", size, int64(at), each)
	}
	start := lane*each + int(at)
	return w.local.data[start:][:size], w.local.written[start:][:size]
}

var le = binary.LittleEndian

func word(from []byte, size int) uint64 {
	switch size {
	case 1:
		return uint64(from[0])
	case 2:
		return uint64(le.Uint16(from))
	case 4:
		return uint64(le.Uint32(from))
	}
	return le.Uint64(from)
}

// unpack reads 8 bytes for each value and cuts them, so from must have some to spare.
func unpack(values []uint64, from []byte, stride int, w width) {
	for i := range values {
		values[i] = w.extend(le.Uint64(from[i*stride:]))
	}
}

func pack(to []byte, values []uint64, stride, size int) {
	switch size {
	case 1:
		for i, x := range values {
			to[i*stride] = byte(x)
		}
	case 2:
		for i, x := range values {
			le.PutUint16(to[i*stride:], uint16(x))
		}
	case 4:
		for i, x := range values {
			le.PutUint32(to[i*stride:], uint32(x))
		}
	default:
		for i, x := range values {
			le.PutUint64(to[i*stride:], x)
		}
	}
}
