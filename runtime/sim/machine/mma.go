package machine

import "fmt"

// warpProduct decodes mma.sync for 16 rows by 8 columns, over 32 bytes of depth, with sums in f32. A and the
// sums lie as in one warp of a wgmma. A lane's two registers of B hold 4 bytes of depth each, 16 bytes apart, of
// one column.
func warpProduct(d *decoder) action {
	d.syncAligned()
	p, shape := &multiplication{columns: 8}, d.need("m16n8k16", "m16n8k8")
	for _, modifier := range []string{"row", "col", "f32", "f32"} {
		d.need(modifier)
	}
	p.a.dtype = dtypes[d.need("f16", "bf16", "tf32")]
	if p.b.dtype = dtypes[d.need(p.a.name)]; shape != fmt.Sprint("m16n8k", depthBytes/p.a.bytes()) {
		d.fail("a product of this shape and these types is not simulated")
	}
	for _, o := range d.items(4) {
		p.sums = append(p.sums, d.destinationOf(o, f32, exact))
	}
	sources := func(count int, t dtype) (all []operand) {
		for _, o := range d.items(count) {
			all = append(all, d.sourceOf(o, t, exact))
		}
		return all
	}
	a, b, c := sources(4, b32), sources(2, b32), sources(4, f32)
	return func(w *warp, mask uint32) {
		w.needWhole()
		t := &w.block.tiles
		for i, o := range a {
			t.a.take(w, &p.a, o, i%2*8, i/2)
		}
		for i, o := range b {
			t.b.take(w, &p.b, o, 0, i)
		}
		t.a.survey(&p.a, 16)
		t.b.survey(&p.b, p.columns)
		var addends [4]register
		for i, o := range c {
			addends[i] = *w.read(o)
		}
		for i, slot := range p.sums {
			w.assign(slot, mask, addends[i].poison, &addends[i].lanes)
		}
		t.accumulate(w, p, 0)
	}
}
