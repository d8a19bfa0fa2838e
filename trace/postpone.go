package trace

import (
	goruntime "runtime"
	"runtime/metrics"
	"slices"
	"weak"

	"github.com/gocompile/gocompile/graph"
)

// Learning what escapes a break takes a collection, whose time is that of scanning the user's heap. If that is
// large, a small graph stores all its tensors instead, until it has so spent about what the collection would cost.

const (
	cheapHeap     = 32 << 20 // to scan
	maxOverstored = 64 << 20 // by one graph
	tensorCost    = 4 << 10  // the bytes that storing a tensor costs as much as, however small it is
)

// watched is a storage whose slot escapes if it is still reachable when its call ends.
type watched struct {
	storage  weak.Pointer[storage]
	liveness *liveness
	slot     int
}

// postpone reports whether the recording should store all that may escape, and leave the collection for later.
// A call makes at most one that has been put off.
func (p *planner) postpone(l *liveness) bool {
	if !p.interrupted || slices.ContainsFunc(p.nodes, sumsByWhatIsStored) {
		return false
	}
	heap, bytes, first := scannedHeap(), 0, l.overstored.Load() == 0
	var open []int
	for i := range p.slots {
		if s := &p.slots[i]; s.made && !s.keep && l.slots[i].Load() == unknown {
			open, bytes = append(open, i), bytes+s.value.Bytes()
		}
	}
	if first && heap < cheapHeap || bytes > maxOverstored {
		return false
	}
	if l.overstored.Add(int64(bytes+len(open)*tensorCost)) > heap/2 && !first && !p.learnedLate {
		p.learnedLate = true
		return false
	}
	if first {
		for _, i := range open {
			p.watched = append(p.watched, watched{weak.Make(p.slots[i].storage), l, i})
		}
	}
	return true
}

// sumsByWhatIsStored reports whether a pass would order n's sums in another way if its operands were stored.
// Results must not depend on the heap's size.
func sumsByWhatIsStored(n *graph.Node) bool {
	return n.Op == graph.CrossEntropy || n.Op == graph.Softmax || n.Op == graph.Piece
}

func scannedHeap() int64 {
	sample := []metrics.Sample{{Name: "/gc/scan/heap:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// collectWatched finds, with one collection for all of a call's breaks, what the first call along a path has
// put somewhere. A later call that learns the rest may put it nowhere.
func (c *call) collectWatched() {
	if len(c.watched) > 0 {
		goruntime.GC()
	}
	for _, w := range c.watched {
		if w.storage.Value() != nil {
			w.liveness.keep(w.slot)
		}
	}
}
