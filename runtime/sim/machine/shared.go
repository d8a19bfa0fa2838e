package machine

// sharedStart is the address of a block's shared memory. The system keeps the first KiB.
const sharedStart = 1024

// sharedMemory is a block's, with a history of each byte. Bytes that have been used alike share one:
// a chunk is cut into grains as fine as the narrowest access since it was last written whole.
type sharedMemory struct {
	data    []byte
	grains  []uint8                    // the bytes in each chunk's, or zero if it is untouched
	history []history                  // of each chunk's first grain
	finer   []*[chunkBytes - 1]history // of its others; made when first needed
}

const chunkBytes = 16

// finerPlace orders the offsets in a chunk by their alignment, so that coarse grains' histories lie together.
var finerPlace = [chunkBytes]uint8{8: 0, 4: 1, 12: 2, 2: 3, 6: 4, 10: 5, 14: 6, 1: 7, 3: 8, 5: 9, 7: 10, 9: 11, 11: 12, 13: 13, 15: 14}

// history is the last write of some bytes, and reads since. Agents whose numbers differ by a multiple
// of four displace each other's reads.
type history struct {
	write stamp
	reads [4]stamp
}

func (m *sharedMemory) reset(bytes int) {
	chunks := (bytes + chunkBytes - 1) / chunkBytes
	m.data, m.grains, m.history, m.finer = resize(m.data, bytes+slack)[:bytes], resize(m.grains, chunks), resize(m.history, chunks), resize(m.finer, chunks)
	clear(m.grains)
}

func (m *sharedMemory) at(address uint64) *history {
	if address%chunkBytes == 0 {
		return &m.history[address/chunkBytes]
	}
	return &m.finer[address/chunkBytes][finerPlace[address%chunkBytes]]
}

// holds reports whether some whole grains were all last written by one access.
func (m *sharedMemory) holds(address, bytes uint64, write stamp) bool {
	for at := address; at < address+bytes; at += uint64(m.grains[address/chunkBytes]) {
		if m.at(at).write != write {
			return false
		}
	}
	return true
}

// refine makes the grains of an address's chunk no larger than bytes, and returns their size.
func (m *sharedMemory) refine(address, bytes uint64) uint64 {
	chunk := address / chunkBytes
	if m.grains[chunk] == 0 {
		m.grains[chunk], m.history[chunk] = chunkBytes, history{}
	}
	grain := uint64(m.grains[chunk])
	if grain <= bytes {
		return grain
	}
	if m.finer[chunk] == nil {
		m.finer[chunk] = new([chunkBytes - 1]history)
	}
	for at := chunk * chunkBytes; at < (chunk+1)*chunkBytes; at += bytes {
		*m.at(at) = *m.at(at &^ (grain - 1))
	}
	m.grains[chunk] = uint8(bytes)
	return bytes
}

// accessor is someone who uses shared memory.
type accessor struct {
	*warp
	thread int // the lane to blame
	stamp  stamp
	knows  *clock
	async  bool // it goes through the async proxy
}

// accessor returns the warp as one, for ordinary accesses.
func (w *warp) accessor() accessor { return accessor{warp: w, stamp: w.now(), knows: w.known(w.live)} }

// as makes the accesses that follow those of a lane.
func (a *accessor) as(lane int) {
	a.thread, a.stamp.lane, a.knows = lane, uint8(lane), a.known(1<<lane)
}

// follows reports whether an earlier access is ordered before this one.
func (a *accessor) follows(s stamp) bool {
	if s.time > a.knows[s.agent] {
		return s.lane == atomicLane && a.stamp.lane == atomicLane
	}
	// What another lane did since the warp last synchronised is not ordered either.
	recent := int(s.agent) == a.index && s.time == a.clock[s.agent] || s.agent == a.copier && s.time > a.copied
	return !recent || s.lane == a.stamp.lane && s.lane != severalLanes || s.lane == noLane || a.stamp.lane == noLane
}

// bytes returns a range that must be within bounds, and aligned to its size: a power of two up to a chunk.
func (a *accessor) bytes(address uint64, size int) []byte {
	m := &a.block.shared
	if address < sharedStart || address > uint64(len(m.data)-size) {
		a.fail(a.thread, "out of bounds: %d bytes at offset %d of %d bytes of shared memory", size, int64(address-sharedStart), len(m.data)-sharedStart)
	} else if address&uint64(size-1) != 0 {
		a.fail(a.thread, "misaligned: %d bytes at shared address %#x", size, address)
	}
	return m.data[address:][:size]
}

// load returns some bytes for reading.
func (a *accessor) load(address uint64, size int) []byte {
	data, m := a.bytes(address, size), &a.block.shared
	grain := m.refine(address, uint64(size))
	for at := address; at < address+uint64(size); at += grain {
		h := m.at(at)
		if h.write.time == 0 || !a.follows(h.write) || a.async && !a.fenced(h.write) {
			a.failLoad(at, h.write)
		}
		last := &h.reads[a.stamp.agent%4]
		if last.time == a.stamp.time && last.agent == a.stamp.agent && last.lane != a.stamp.lane {
			last.lane = severalLanes
		} else {
			*last = a.stamp
		}
	}
	return data
}

// fenced reports whether a write is visible to the async proxy. As in Triton's code, cp.async needs no fence.
func (a *accessor) fenced(write stamp) bool {
	n := len(a.block.warps)
	return int(write.agent) >= n || write.time <= a.knows[a.block.agent(fencedAgent, int(write.agent))]
}

func (a *accessor) failLoad(address uint64, write stamp) {
	switch offset := address - sharedStart; {
	case write.time == 0:
		a.fail(a.thread, "read of unwritten shared memory at offset %d", offset)
	case !a.follows(write):
		a.fail(a.thread, "race: reads shared memory at offset %d that %s", offset, a.block.describe(write, "wrote"))
	default:
		a.fail(a.thread, "reads shared memory at offset %d that warp %d wrote at line %d, with no fence.proxy.async between", offset, write.agent, write.line)
	}
}

// store returns some bytes for writing.
func (a *accessor) store(address uint64, size int) []byte {
	data, m := a.bytes(address, size), &a.block.shared
	grain := m.refine(address, uint64(size))
	for at := address; at < address+uint64(size); at += grain {
		h := m.at(at)
		if h.write.time != 0 && !a.follows(h.write) {
			a.fail(a.thread, "race: writes shared memory at offset %d that %s", at-sharedStart, a.block.describe(h.write, "wrote"))
		}
		for _, read := range &h.reads {
			if read.time != 0 && !a.follows(read) {
				a.fail(a.thread, "race: writes shared memory at offset %d that %s", at-sharedStart, a.block.describe(read, "read"))
			}
		}
		*h = history{write: a.stamp}
	}
	if size == chunkBytes {
		m.grains[address/chunkBytes] = chunkBytes
	}
	return data
}
