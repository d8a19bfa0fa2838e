package machine

// This file holds the instructions with which the lanes of a warp work together.

// memberMask takes the operand that names the lanes which take part.
func (d *decoder) memberMask() operand {
	members := d.source(b32)
	d.members = &members
	return members
}

// teams calls f for each set of lanes that name one another in their member masks.
func (w *warp) teams(members operand, mask uint32, f func(team uint32)) {
	for masks := &w.read(members).lanes; mask != 0; {
		team := uint32(masks[first(mask)]) & mask
		f(team)
		mask &^= team
	}
}

func shuffle(d *decoder) action {
	mode := d.need("up", "down", "bfly", "idx")[0]
	d.need("b32")
	to, inRange := d.destinations(b32)
	x, y, z, members := d.source(b32), d.source(b32), d.source(b32), d.memberMask()
	return func(w *warp, mask uint32) {
		a, b, c, masks := w.read(x), w.defined(y, mask), w.defined(z, mask), &w.read(members).lanes
		values := &w.block.scratch
		var valid, poison uint32
		for lane := range each(mask) {
			by, segment := int(b[lane]&31), int(c[lane]>>8&31)
			bound, from := lane&segment|int(c[lane]&31)&^segment, 0
			switch mode {
			case 'u':
				from = lane - by
			case 'd':
				from = lane + by
			case 'b':
				from = lane ^ by
			default:
				from = lane&segment | by&^segment
			}
			if mode == 'u' && from >= bound || mode != 'u' && from <= bound {
				valid |= 1 << lane
			} else {
				from = lane
			}
			values[lane] = a.lanes[from]
			poison |= (a.poison | ^(mask & uint32(masks[lane]))) >> from & 1 << lane
		}
		w.assign(to, mask, poison, values)
		w.decide(inRange, mask, 0, valid)
	}
}

func vote(d *decoder) action {
	mode, t := d.need("all", "any", "uni", "ballot"), d.dtype(untyped|boolean)
	to, p, members := d.destination(t), d.predicate(), d.memberMask()
	if (mode == "ballot") != (t == b32) {
		d.fail("unknown modifier .%s", t.name)
	}
	return func(w *warp, mask uint32) {
		holds, poison := w.test(p)
		w.teams(members, mask, func(team uint32) {
			yes, bad := holds&team, flag(poison&team != 0)*allLanes
			if mode == "ballot" {
				w.assignAll(to, team, bad, uint64(yes))
			} else {
				w.decide(to, team, bad, flag(yes == team || mode == "any" && yes != 0 || mode == "uni" && yes == 0)*allLanes)
			}
		})
	}
}

func reduce(d *decoder) action {
	name, t := d.need("add", "min", "max", "and", "or", "xor"), dtypes[d.need("u32", "s32", "b32")]
	combine := d.combiner(name, t)
	to, x, members := d.destination(t), d.source(t), d.memberMask()
	return func(w *warp, mask uint32) {
		a := w.read(x)
		w.teams(members, mask, func(team uint32) {
			total := a.lanes[first(team)]
			for lane := range each(team & (team - 1)) {
				total = combine(total, a.lanes[lane])
			}
			w.assignAll(to, team, flag(a.poison&team != 0)*allLanes, total)
		})
	}
}

func match(d *decoder) action {
	all, t := d.need("any", "all") == "all", d.dtype(untyped)
	d.need("sync")
	to, agreed := d.destinations(b32)
	x, members := d.source(t), d.memberMask()
	return func(w *warp, mask uint32) {
		a := *w.read(x)
		w.teams(members, mask, func(team uint32) {
			bad := flag(a.poison&team != 0) * allLanes
			for rest := team; rest != 0; {
				var same uint32
				for lane := range each(rest) {
					same |= flag((a.lanes[lane]^a.lanes[first(rest)])&t.ones() == 0) << lane
				}
				w.assignAll(to, same, bad, choose(all && same != team, 0, uint64(same)))
				w.decide(agreed, same, bad, flag(same == team)*allLanes)
				rest &^= same
			}
		})
	}
}

func elect(d *decoder) action {
	leader, elected := d.destinations(b32)
	members := d.memberMask()
	return func(w *warp, mask uint32) {
		w.teams(members, mask, func(team uint32) {
			w.assignAll(leader, team, 0, uint64(first(team)))
			w.decide(elected, team, 0, team&-team)
		})
	}
}

func activeMask(d *decoder) action {
	d.need("b32")
	to := d.destination(b32)
	return func(w *warp, mask uint32) { w.assignAll(to, mask, 0, uint64(mask)) }
}

func syncWarp(d *decoder) action {
	d.memberMask()
	return func(w *warp, _ uint32) {
		w.pool()
		w.tick()
	}
}

func sleep(d *decoder) action {
	d.need("u32")
	d.source(u32)
	return nothing
}
