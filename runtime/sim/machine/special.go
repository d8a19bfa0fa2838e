package machine

// special is a read-only register that a kernel uses, which is set when a block starts.
type special struct {
	name  string
	slot  int32
	value func(w *warp, lane int) int
}

var specials = func() map[string]func(w *warp, lane int) int {
	all := map[string]func(w *warp, lane int) int{
		"%laneid":            func(_ *warp, lane int) int { return lane },
		"%warpid":            func(w *warp, _ int) int { return w.index },
		"%lanemask_eq":       func(_ *warp, lane int) int { return 1 << lane },
		"%lanemask_lt":       func(_ *warp, lane int) int { return 1<<lane - 1 },
		"%lanemask_le":       func(_ *warp, lane int) int { return 2<<lane - 1 },
		"%lanemask_gt":       func(_ *warp, lane int) int { return -2 << lane },
		"%lanemask_ge":       func(_ *warp, lane int) int { return -1 << lane },
		"%dynamic_smem_size": func(w *warp, _ int) int { return w.block.sharedBytes },
		"WARP_SZ":            func(*warp, int) int { return warpSize },
	}
	for axis, name := range []string{".x", ".y", ".z"} {
		all["%tid"+name] = func(w *warp, lane int) int { return coordinate(w.index*warpSize+lane, &w.block.threads, axis) }
		all["%ntid"+name] = func(w *warp, _ int) int { return w.block.threads[axis] }
		all["%ctaid"+name] = func(w *warp, _ int) int { return coordinate(w.block.index, &w.block.blocks, axis) }
		all["%nctaid"+name] = func(w *warp, _ int) int { return w.block.blocks[axis] }
	}
	return all
}()

func coordinate(index int, sizes *[3]int, axis int) int {
	for _, size := range sizes[:axis] {
		index /= size
	}
	if index < sizes[axis] {
		return index
	}
	return index % sizes[axis]
}

func (l *linker) special(name string) int32 {
	for _, s := range l.specials {
		if s.name == name {
			return s.slot
		}
	}
	slot := l.newSlot()
	l.specials = append(l.specials, special{name, slot, specials[name]})
	return slot
}
