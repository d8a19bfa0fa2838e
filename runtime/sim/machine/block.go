package machine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/runtime/sim/memory"
)

// block is the state of a running block. Its buffers are used again by later blocks, of any kernel.
type block struct {
	*Grid
	index   int
	global  memory.View
	warps   []warp
	running int // warps

	shared     sharedMemory
	agents     int
	barriers   [16]barrier
	mbarriers  []*mbarrier
	acquired   []acquisition
	warpgroups [maxThreads / warpgroupSize]meeting
	spare      int // registers for each lane, which setmaxnreg has given up

	// When no warp can move, waits on mbarriers time out, since a kernel may do something else then.
	timingOut bool
	timeouts  int // since an mbarrier last changed

	scratch  lanes
	offsets  offsets
	transfer [warpSize*maxAccess + slack]byte
	tiles    tiles
}

const maxTimeouts = 100

func (b *block) run(g *Grid, index int, global memory.View, reverse bool) (err error) {
	defer catch(&err)
	b.start(g, index, global)
	for b.running > 0 {
		moved := false
		for i := range b.warps {
			moved = b.warps[nth(i, len(b.warps), reverse)].run() || moved
		}
		if !moved && b.timeouts > maxTimeouts {
			b.failStuck()
		}
		if b.timingOut = !moved; b.timingOut {
			b.timeouts++
		}
	}
	b.checkCopiesEnded()
	return nil
}

func (b *block) start(g *Grid, index int, global memory.View) {
	threads := g.threads[0] * g.threads[1] * g.threads[2]
	n := (threads + warpSize - 1) / warpSize
	b.Grid, b.index, b.global, b.running = g, index, global, n
	b.warps = resize(b.warps, n)
	b.shared.reset(g.dynamic + g.sharedBytes)
	b.agents = int(b.agent(mbarrierAgent, 0))
	for i := range b.barriers {
		b.barriers[i].arrived = 0
	}
	b.mbarriers, b.acquired = b.mbarriers[:0], b.acquired[:0]
	clear(b.warpgroups[:])
	b.spare, b.timingOut, b.timeouts = 0, false, 0

	for i := range b.warps {
		w := &b.warps[i]
		live := allLanes >> max((i+1)*warpSize-threads, 0)
		*w = warp{
			block: b, index: i, live: live, strands: append(w.strands[:0], strand{mask: live}),
			registers: resize(w.registers, g.slots), local: w.local, copier: b.agent(copyAgent, i),
		}
		w.clock[i] = 1
		w.local.reset(g.localBytes)
		for r := range w.registers {
			w.registers[r].state = state{poison: allLanes}
		}
		for _, s := range g.specials {
			values := w.write(s.slot, allLanes, 0)
			for lane := range values {
				values[lane] = uint64(s.value(w, lane))
			}
		}
	}
}

// resize returns n elements, which hold anything.
func resize[T any](s []T, n int) []T { return slices.Grow(s[:cap(s)], max(n-cap(s), 0))[:n] }

// retire notes that a warp has exited, which barriers for the whole block then do without.
func (b *block) retire() {
	b.running--
	for i := range b.barriers {
		b.barriers[i].release(b)
	}
}

// failStuck reports where each warp waits.
func (b *block) failStuck() {
	var places []string
	var culprit *warp
	for i := range b.warps {
		w := &b.warps[i]
		for _, s := range w.strands {
			if s.lonely {
				if !slices.ContainsFunc(w.strands, func(s strand) bool { return s.until != nil }) {
					w.at = &b.code[s.pc]
					w.fail(first(s.mask), "divergent: only lanes %#08x of the warp's %#08x come here", s.mask, w.live)
				}
				continue
			}
			if w.at = &b.code[max(s.pc-1, 0)]; culprit == nil {
				culprit = w
			}
			places = append(places, fmt.Sprintf("warp %d at line %d (%s)", i, w.at.line, w.at.name))
		}
	}
	culprit.fail(first(culprit.live), "deadlock: %s%s", strings.Join(places, ", "), b.describeMbarriers())
}
