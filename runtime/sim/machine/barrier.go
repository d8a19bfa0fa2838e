package machine

import "math/bits"

// barrier is one of a block's sixteen.
type barrier struct {
	arrived       uint32 // warps
	waiting       uint32
	threads       int // that it waits for, or zero for all that have not exited
	clock         clock
	votes, voters int
	round         int
	results       [maxThreads / warpSize]struct{ votes, voters int } // for each warp, of its last round
}

// blockBarrier decodes bar and barrier, with .sync, .arrive or .red.
func blockBarrier(d *decoder) action {
	d.has("cta")
	d.has("aligned")
	d.aligned = true
	mode, reduction := d.need("sync", "arrive", "red"), ""
	var to int32
	if mode == "red" {
		reduction = d.need("popc", "and", "or")
		to = d.destination(dtypes[d.need("u32", "pred")])
	}
	number, count, vote := d.source(u32), d.constant(0), predicate{operand: d.constant(0)}
	counted := mode == "arrive" || len(d.operands) > int(flag(mode == "red"))
	if counted {
		count = d.source(u32)
	}
	if mode == "red" {
		vote = d.predicate()
	}
	return func(w *warp, mask uint32) {
		id, threads := w.uniform(number, u32, mask), int(w.uniform(count, u32, mask))
		if id >= uint64(len(w.block.barriers)) || threads%warpSize != 0 || counted && threads == 0 {
			w.fail(first(mask), "barrier %d for %d threads, where numbers end at 15 and counts are of whole warps", id, threads)
		}
		bar := &w.block.barriers[id]
		w.defined(vote.operand, mask)
		holds, _ := w.test(vote)
		round := bar.round
		bar.arrive(w, threads, holds&mask, mode != "arrive")
		if mode == "arrive" {
			return
		}
		w.until = func() bool {
			if bar.round == round {
				return false
			}
			switch result := bar.results[w.index]; reduction {
			case "popc":
				w.assignAll(to, mask, 0, uint64(result.votes))
			case "and", "or":
				w.decide(to, mask, 0, flag(result.votes == result.voters || reduction == "or" && result.votes > 0)*allLanes)
			}
			return true
		}
	}
}

func (bar *barrier) arrive(w *warp, threads int, votes uint32, wait bool) {
	b, self := w.block, uint32(1)<<w.index
	if bar.arrived == 0 {
		bar.threads, bar.waiting, bar.votes, bar.voters, bar.clock = threads, 0, 0, 0, clock{}
	} else if bar.arrived&self != 0 {
		w.fail(first(w.live), "the warp arrives twice in one round of the barrier")
	} else if all := len(b.warps) * warpSize; threads != bar.threads && (min(threads, bar.threads) != 0 || max(threads, bar.threads) != all) {
		w.fail(first(w.live), "waits for %d threads at a barrier where others wait for %d (0 is all)", threads, bar.threads)
	}
	bar.arrived, bar.waiting = bar.arrived|self, bar.waiting|self*flag(wait)
	bar.votes, bar.voters = bar.votes+bits.OnesCount32(votes), bar.voters+bits.OnesCount32(w.live)
	w.signal(&bar.clock)
	bar.release(b)
}

// release ends the round if all have arrived.
func (bar *barrier) release(b *block) {
	n := bits.OnesCount32(bar.arrived)
	if n == 0 || n*warpSize != bar.threads && (bar.threads != 0 || n < b.running) {
		return
	}
	for i := range each(bar.waiting) {
		b.warps[i].observe(&bar.clock, b.warps[i].live)
		bar.results[i].votes, bar.results[i].voters = bar.votes, bar.voters
	}
	bar.arrived = 0
	bar.round++
}

// setRegisterLimit decodes setmaxnreg. A block starts with as many registers for each thread as its launch
// bounds allow, and a warp that asks for more waits until others have given them up.
func setRegisterLimit(d *decoder) action {
	d.onlyHopper()
	d.syncAligned()
	d.need("u32")
	grow, limit := d.need("inc", "dec") == "inc", d.immediate()
	if limit < 24 || limit > 256 || limit%8 != 0 {
		d.fail("the count must be a multiple of 8 from 24 to 256")
	}
	initial := registerFile / roundUp(d.threadBound(), warpgroupSize) / product(d.directives["minnctapersm"])
	if declared := d.directives["maxnreg"]; declared != nil {
		initial = product(declared)
	} else if d.threadBound() > maxThreads {
		d.fail("needs .maxntid, .reqntid or .maxnreg")
	}
	initial = min(initial, 256) &^ 7
	return func(w *warp, mask uint32) {
		if w.registerLimit == 0 {
			w.registerLimit = initial
		}
		more := limit - w.registerLimit
		if more != 0 && (more > 0) != grow {
			w.fail(first(mask), "goes the wrong way, from %d registers to %d", w.registerLimit, limit)
		}
		met := w.meet(nil)
		w.until = func() bool {
			if !met() {
				return false
			} else if more > w.block.spare {
				if w.block.timeouts > maxTimeouts {
					w.fail(0, "deadlock: the register file is oversubscribed: the warp wants %d more for each thread, and %d are spare", more, w.block.spare)
				}
				return false
			}
			w.block.spare, w.registerLimit = w.block.spare-more, limit
			return true
		}
	}
}
