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
