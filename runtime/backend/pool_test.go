package backend

import (
	"runtime"
	"testing"
)

// A step's batch is seldom freed. Far below the pool's bound, it must still not pile up.
func TestPoolReusesWhatAnyCollectionFinds(t *testing.T) {
	const size, rounds = 3 << 12, 50
	before := Pool.Mapped()
	for range rounds {
		if _, err := newOnHost(size); err != nil {
			t.Fatal(err)
		}
		runtime.GC()
	}
	if grown := Pool.Mapped() - before; grown > 2*sizeClass(size) {
		t.Errorf("%d dropped buffers of %d bytes grew the pool by %d", rounds, size, grown)
	}
}

func TestPoolCollectsLessOftenBesideALargeGoHeap(t *testing.T) {
	const size, garbage = 1 << 20, 10 * minBound
	forced := func() uint32 {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		p := memoryPool{free: map[int][]*block{}, bound: minBound}
		for range garbage / size {
			if err := p.attach(&Buffer{size: size}); err != nil {
				t.Fatal(err)
			}
		}
		runtime.ReadMemStats(&after)
		return after.NumForcedGC - before.NumForcedGC
	}
	alone := forced()
	pointers := make([]*int, 2*minBound/8)
	if beside := forced(); alone < 8 || beside > 2 {
		t.Errorf("the pool forced %d collections alone, and %d beside a large heap", alone, beside)
	}
	runtime.KeepAlive(pointers)
}

func TestTrimGivesBackOnlyLargeFreeBlocks(t *testing.T) {
	p := memoryPool{free: map[int][]*block{}, bound: minBound}
	small, large, used := &Buffer{size: keptBytes}, &Buffer{size: 9*keptBytes - 1}, &Buffer{size: 2 * keptBytes}
	for _, b := range []*Buffer{small, large, used} {
		if err := p.attach(b); err != nil {
			t.Fatal(err)
		}
	}
	p.detach(small.block)
	p.detach(large.block)
	if p.Trim(); p.mapped != small.size+used.size {
		t.Errorf("%d bytes are mapped, want %d", p.mapped, small.size+used.size)
	}
	runtime.KeepAlive(used)
}
