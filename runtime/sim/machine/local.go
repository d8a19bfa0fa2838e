package machine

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
