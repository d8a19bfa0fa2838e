package machine

import (
	"strconv"

	"github.com/gocompile/gocompile/runtime/sim/syntax"
)

func move(d *decoder) action {
	t := d.dtype(data | boolean)
	switch {
	case t == pred:
		return d.movePredicate(0)
	case d.peek().Kind == syntax.Vector:
		return d.split(t)
	}
	to := d.destination(t)
	if d.peek().Kind == syntax.Vector {
		return d.join(to, t)
	}
	// LLVM copies registers between the statements of inline assembly, and ptxas renames such copies away.
	// So a copy is no use of a register: it only hands on what products ask of it.
	from := d.source(t)
	d.lenient = true
	return func(w *warp, mask uint32) {
		source, r := w.read(from), &w.registers[to]
		if r.group > w.ended && source.group <= w.ended {
			w.failInFlight(to, mask)
		}
		poison := r.poison&^mask | source.poison&mask
		r.state = source.state
		r.poison = poison
		w.merge(&r.lanes, &source.lanes, mask)
	}
}

func (d *decoder) movePredicate(flip uint32) action {
	to, from := d.destination(pred), d.predicate()
	return func(w *warp, mask uint32) {
		holds, poison := w.test(from)
		w.decide(to, mask, poison, holds^flip)
	}
}

// parts takes a vector whose elements make up a t, lowest first, and returns their type too.
func (d *decoder) parts(t dtype) ([]syntax.Operand, dtype) {
	items := d.next().Items
	if n := len(items); !t.is(untyped) || n != 2 && n != 4 || t.bits/n < 8 {
		d.fail("a .%s cannot be made of %d parts", t.name, n)
	}
	return items, dtypes["b"+strconv.Itoa(t.bits/len(items))]
}

func (d *decoder) split(t dtype) action {
	items, part := d.parts(t)
	from := d.source(t)
	var steps []action
	for i, o := range items {
		by := uint(i*part.bits) % 64
		steps = append(steps, apply(unary(func(a uint64) uint64 { return a >> by }), d.destinationOf(o, part, exact), from))
	}
	return func(w *warp, mask uint32) {
		for _, step := range steps {
			step(w, mask)
		}
	}
}

func (d *decoder) join(to int32, t dtype) action {
	items, part := d.parts(t)
	var sources []operand
	for _, o := range items {
		sources = append(sources, d.sourceOf(o, part, exact))
	}
	ones := part.ones()
	return func(w *warp, mask uint32) {
		whole, poison := &w.block.scratch, uint32(0)
		clear(whole[:])
		for i, source := range sources {
			r, by := w.read(source), uint(i*part.bits)%64
			poison |= r.poison
			for lane := range whole {
				whole[lane] |= r.lanes[lane] & ones << by
			}
		}
		w.assign(to, mask, poison, whole)
	}
}
