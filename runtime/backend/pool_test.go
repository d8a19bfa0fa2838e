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
