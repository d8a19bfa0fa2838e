package runtime

import (
	goruntime "runtime"
	"testing"
)

// A step's batch is seldom freed. Far below the pool's bound, it must still not pile up.
func TestPoolReusesWhatAnyCollectionFinds(t *testing.T) {
	const size, rounds = 3 << 12, 50
	before := memory.mapped
	for range rounds {
		if _, err := newOnHost(size); err != nil {
			t.Fatal(err)
		}
		goruntime.GC()
	}
	if grown := memory.mapped - before; grown > 2*sizeClass(size) {
		t.Errorf("%d dropped buffers of %d bytes grew the pool by %d", rounds, size, grown)
	}
}
