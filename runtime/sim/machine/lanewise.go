package machine

import "math/bits"

// operation computes the first n lanes of d from those of a, b and c. It must take any bits, since some
// lanes may be idle, and d may be one of the others.
type operation func(d, a, b, c *lanes, n int)

// These make an operation of a function on one lane.

func unary(f func(a uint64) uint64) operation {
	return func(d, a, _, _ *lanes, n int) {
		for i := range d[:n] {
			d[i] = f(a[i])
		}
	}
}

func dyadic(f func(a, b uint64) uint64) operation {
	return func(d, a, b, _ *lanes, n int) {
		for i := range d[:n] {
			d[i] = f(a[i], b[i])
		}
	}
}

func ternary(f func(a, b, c uint64) uint64) operation {
	return func(d, a, b, c *lanes, n int) {
		for i := range d[:n] {
			d[i] = f(a[i], b[i], c[i])
		}
	}
}

// lanewise takes a result and up to three sources of the given types, and applies an operation to them.
func (d *decoder) lanewise(op operation, result dtype, sources ...dtype) action {
	to := d.destination(result)
	operands := make([]operand, len(sources))
	for i, t := range sources {
		operands[i] = d.source(t)
	}
	return apply(op, to, operands...)
}

func apply(op operation, to int32, sources ...operand) action {
	x, y, z := sources[0], sources[min(1, len(sources)-1)], sources[len(sources)-1]
	return func(w *warp, mask uint32) {
		a, b, c := w.read(x), w.read(y), w.read(z)
		d, n := w.write(to, mask, a.poison|b.poison|c.poison), bits.Len32(mask)
		if mask&(mask+1) == 0 || mask == w.live {
			op(d, &a.lanes, &b.lanes, &c.lanes, n)
			return
		}
		op(&w.block.scratch, &a.lanes, &b.lanes, &c.lanes, n)
		w.merge(d, &w.block.scratch, mask)
	}
}
