package machine

// atomicOperation decodes atom and red. Lanes take their turns in order.
func atomicOperation(d *decoder) action {
	d.option("relaxed", "acquire", "release", "acq_rel")
	d.option("cta", "cluster", "gpu", "sys")
	in, name := d.space(), d.need("add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas")
	t := d.dtype(data)
	result := int32(sink)
	if d.opcode == "atom" {
		result = d.destination(t)
	}
	a, x := d.address(in), d.source(t)
	y := x
	if name == "cas" {
		y = d.source(t)
	}
	combine := d.combiner(name, t)
	d.serial = d.serial || a.space != sharedSpace
	size := t.bytes()
	return func(w *warp, mask uint32) {
		b, shared := w.block, w.accessor()
		shared.stamp.lane = atomicLane
		xs, ys, olds := w.defined(x, mask), w.defined(y, mask), &b.scratch
		for lane := range each(mask) {
			in, at := w.locate(&a, lane)
			buffer := b.transfer[:size]
			if shared.thread = lane; at%uint64(size) != 0 {
				w.fail(lane, "misaligned: %d bytes at address %#x", size, at)
			} else if in == sharedSpace {
				shared.load(at, size)
				buffer = shared.store(at, size)
			} else {
				b.global.Synchronize()
				w.must(lane, b.global.Load(buffer, at+in.window()))
			}
			olds[lane] = word(buffer, size)
			value := combine(olds[lane], xs[lane]&t.ones())
			if name == "cas" && olds[lane] == xs[lane]&t.ones() {
				value = ys[lane]
			}
			if pack(buffer, []uint64{value}, 0, size); in != sharedSpace {
				w.must(lane, b.global.Store(buffer, at))
			}
		}
		w.assign(result, mask, 0, olds)
	}
}

// combiner returns the operation of an atomic or a reduction.
func (d *decoder) combiner(name string, t dtype) func(old, x uint64) uint64 {
	if t.is(float) {
		if name != "add" || t != f32 && t != f64 {
			d.fail("unknown modifier .%s", t.name)
		}
		return func(old, x uint64) uint64 { return t.format.encode(t.format.decode(old)+t.format.decode(x), nearest) }
	}
	w := t.width()
	return map[string]func(old, x uint64) uint64{
		"add":  func(old, x uint64) uint64 { return old + x },
		"min":  func(old, x uint64) uint64 { return min(w.key(old), w.key(x)) ^ w.sign },
		"max":  func(old, x uint64) uint64 { return max(w.key(old), w.key(x)) ^ w.sign },
		"and":  func(old, x uint64) uint64 { return old & x },
		"or":   func(old, x uint64) uint64 { return old | x },
		"xor":  func(old, x uint64) uint64 { return old ^ x },
		"inc":  func(old, x uint64) uint64 { return choose(old >= x, 0, old+1) },
		"dec":  func(old, x uint64) uint64 { return choose(old == 0 || old > x, x, old-1) },
		"exch": func(_, x uint64) uint64 { return x },
		"cas":  func(old, _ uint64) uint64 { return old },
	}[name]
}

func choose(condition bool, yes, no uint64) uint64 {
	if condition {
		return yes
	}
	return no
}
