package machine

import "github.com/gocompile/gocompile/runtime/sim/syntax"

// swizzle returns where the chunk at an address of shared memory is kept: its number within the span is
// xored with the number of its 128-byte line.
func swizzle(address uint64, span int) uint64 {
	return address ^ address>>3&uint64(max(span-chunkBytes, 0))
}

// bulkCopy is what cp.async.bulk and its tensor form have in common.
type bulkCopy struct {
	loads  bool // from global memory to shared
	shared address
	done   address // the mbarrier of a load
}

// bulkCopy decodes one. The functions take its operand in global memory, and its size if it has one.
func (d *decoder) bulkCopy(global, size func()) *bulkCopy {
	c := &bulkCopy{loads: d.need("shared::cluster", "shared::cta", "global") != "global"}
	_, takeHint := d.cacheHint()
	if c.loads {
		d.need("global")
		d.need("mbarrier::complete_tx::bytes")
		c.shared = d.address(sharedSpace)
		global()
		size()
		c.done = d.address(sharedSpace)
	} else {
		d.need("shared::cta")
		d.need("bulk_group")
		global()
		c.shared = d.address(sharedSpace)
		size()
	}
	takeHint()
	return c
}

// run has move copy so many bytes for a lane.
func (c *bulkCopy) run(w *warp, lane, bytes int, move func(shared *accessor, start uint64)) {
	shared := accessor{warp: w, thread: lane, knows: w.known(1 << lane), async: true}
	if !c.loads {
		shared.stamp = w.bulk.start(w, bulkAgent, 1<<lane)
		move(&shared, w.locateShared(&c.shared, lane))
		return
	}
	m := w.mbarrier(&c.done, lane)
	m.copy = w.stampOf(m.agent, m.time+1)
	shared.stamp = m.copy
	move(&shared, w.locateShared(&c.shared, lane))
	m.update(w, lane, 0, -bytes)
}

// moveRow copies a row of shared memory, of which only the part from byte low to high is in global
// memory, starting at the given address. The rest is read as zeros, and is not written.
func (c *bulkCopy) moveRow(shared *accessor, start uint64, span int, row []byte, global uint64, low, high int) {
	w := shared.warp
	if c.loads {
		if clear(row); low < high {
			w.must(shared.thread, w.block.global.Load(row[low:high], global))
		}
		for at := 0; at < len(row); at += chunkBytes {
			*(*[chunkBytes]byte)(shared.store(swizzle(start+uint64(at), span), chunkBytes)) = [chunkBytes]byte(row[at:])
		}
	} else if low < high {
		for at := low; at < high; at += chunkBytes {
			copy(row[at:], shared.load(swizzle(start+uint64(at), span), chunkBytes))
		}
		w.must(shared.thread, w.block.global.Store(row[low:high], global))
	}
}

func copyBulk(d *decoder) action {
	var global address
	var size operand
	c := d.bulkCopy(func() { global = d.address(globalSpace) }, func() { size = d.source(u32) })
	return func(w *warp, mask uint32) {
		for lane := range each(mask) {
			_, at := w.locate(&global, lane)
			bytes := int(uint32(w.defined(size, mask)[lane]))
			if at%chunkBytes != 0 || bytes%chunkBytes != 0 {
				w.fail(lane, "misaligned: %d bytes at address %#x, where both must be multiples of 16", bytes, at)
			}
			w.must(lane, w.block.global.Check(at, bytes))
			c.run(w, lane, bytes, func(shared *accessor, start uint64) { c.moveRow(shared, start, 0, make([]byte, bytes), at, 0, bytes) })
		}
	}
}

func copyTensor(d *decoder) action {
	rank := int(d.need("1d", "2d", "3d", "4d", "5d")[0] - '0')
	d.has("tile")
	var descriptor address
	var coordinates []operand
	c := d.bulkCopy(func() {
		o := d.next()
		if o.Kind != syntax.Address || len(o.Items) != 2 || len(o.Items[1].Items) != rank {
			d.fail("needs [map, {%d coordinates}]", rank)
		}
		descriptor = d.addressOf(o.Items[0], genericSpace)
		for _, item := range o.Items[1].Items {
			coordinates = append(coordinates, d.sourceOf(item, b32, exact))
		}
	}, func() {})
	return func(w *warp, mask uint32) {
		for lane := range each(mask) {
			m := w.tensorMap(&descriptor, lane)
			if int(m.Rank) != rank {
				w.fail(lane, "the tensor map has %d dimensions", m.Rank)
			}
			var corner [maxRank]int64
			bytes := int(m.ElementBytes)
			for i, o := range coordinates {
				if corner[i] = int64(int32(w.defined(o, mask)[lane])); corner[i] < 0 && !c.loads {
					w.fail(lane, "a store's coordinates must not be negative, and one is %d", corner[i])
				}
				bytes *= int(m.Box[i])
			}
			c.run(w, lane, bytes, func(shared *accessor, start uint64) { c.moveBox(shared, start, bytes, &m, corner) })
		}
	}
}

func (c *bulkCopy) moveBox(shared *accessor, start uint64, bytes int, m *tensorMap, corner [maxRank]int64) {
	element := int64(m.ElementBytes)
	var buffer [256 * 8]byte
	row := buffer[:int64(m.Box[0])*element]
	switch {
	case start%128 != 0:
		shared.fail(shared.thread, "misaligned: a box at shared address %#x, which is no multiple of 128", start)
	case corner[0]*element%chunkBytes != 0:
		shared.fail(shared.thread, "misaligned: the box starts %d bytes into a row, which is no multiple of 16", corner[0]*element)
	case m.Swizzle != 0 && len(row) != int(m.Swizzle):
		shared.fail(shared.thread, "rows of %d bytes under a swizzle of %d are not simulated", len(row), m.Swizzle)
	}
	low, high := max(-corner[0], 0)*element, min(m.Dims[0]-corner[0], int64(m.Box[0]))*element
	var index [maxRank]int64 // within the box
	for at := 0; at < bytes; at += len(row) {
		offset, end := corner[0]*element+low, high
		for i := 1; i < int(m.Rank); i++ {
			x := corner[i] + index[i]
			if offset += x * m.Strides[i]; x < 0 || x >= m.Dims[i] {
				end = low
			}
		}
		c.moveRow(shared, start+uint64(at), int(m.Swizzle), row, m.Base+uint64(offset), int(low), int(end))
		for i := 1; i < int(m.Rank); i++ {
			if index[i]++; index[i] < int64(m.Box[i]) {
				break
			}
			index[i] = 0
		}
	}
}
