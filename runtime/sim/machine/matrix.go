package machine

// matrices decodes the shape of ldmatrix or stmatrix. Each register holds an 8x8 matrix of halves, whose
// rows lie at the addresses of eight lanes. place gives the row and the byte of a lane's two halves.
func (d *decoder) matrices() (count int, in space, place func(lane, half int) (row, at int)) {
	d.syncAligned()
	d.need("m8n8")
	d.need("b16")
	count, in = int(d.need("x1", "x2", "x4")[1]-'0'), d.space()
	if d.has("trans") {
		return count, in, func(lane, half int) (int, int) { return lane%4*2 + half, lane / 4 * 2 }
	}
	return count, in, func(lane, half int) (int, int) { return lane / 4, lane%4*4 + 2*half }
}

func (w *warp) needWhole() {
	if w.live != allLanes {
		w.fail(first(w.live), "divergent: needs all 32 threads of the warp, and has lanes %#08x", w.live)
	}
}

func loadMatrices(d *decoder) action {
	count, in, place := d.matrices()
	var results []int32
	for _, o := range d.items(count) {
		results = append(results, d.destinationOf(o, b32, exact))
	}
	from := d.address(in)
	return func(w *warp, mask uint32) {
		w.needWhole()
		var rows [warpSize][]byte
		shared := w.accessor()
		for shared.thread = 0; shared.thread < 8*count; shared.thread++ {
			rows[shared.thread] = shared.load(w.locateShared(&from, shared.thread), chunkBytes)
		}
		for i, slot := range results {
			values := w.write(slot, mask, 0)
			for lane := range values {
				low, lowAt := place(lane, 0)
				high, highAt := place(lane, 1)
				values[lane] = word(rows[8*i+low][lowAt:], 2) | word(rows[8*i+high][highAt:], 2)<<16
			}
		}
	}
}

func storeMatrices(d *decoder) action {
	count, in, place := d.matrices()
	to := d.address(in)
	var sources []operand
	for _, o := range d.items(count) {
		sources = append(sources, d.sourceOf(o, b32, exact))
	}
	return func(w *warp, mask uint32) {
		w.needWhole()
		var rows [warpSize][]byte
		shared := w.accessor()
		for shared.thread = 0; shared.thread < 8*count; shared.thread++ {
			rows[shared.thread] = shared.store(w.locateShared(&to, shared.thread), chunkBytes)
		}
		for i, source := range sources {
			for lane, x := range w.defined(source, mask) {
				for half := range 2 {
					row, at := place(lane, half)
					le.PutUint16(rows[8*i+row][at:], uint16(x>>(16*half)))
				}
			}
		}
	}
}
