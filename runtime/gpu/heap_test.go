package gpu

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// addresses is a device that has only an address space, with no room between its allocations.
type addresses struct {
	driver.Device
	limit, used, allocations int
	next                     driver.Address
	sizes                    map[driver.Address]int
}

func newAddresses(limit int) *addresses {
	return &addresses{limit: limit, next: granule, sizes: map[driver.Address]int{}}
}

func (a *addresses) Properties() driver.Properties {
	return driver.Properties{Name: "the GPU", MemoryBytes: a.limit}
}

func (a *addresses) Alloc(bytes int) (driver.Address, error) {
	if a.used+bytes > a.limit {
		return 0, driver.ErrOutOfMemory
	}
	at := a.next
	a.sizes[at], a.next, a.used, a.allocations = bytes, at+driver.Address(bytes), a.used+bytes, a.allocations+1
	return at, nil
}

func (a *addresses) Free(at driver.Address) error {
	if a.sizes[at] == 0 {
		return errors.New("not an allocation")
	}
	a.used -= a.sizes[at]
	delete(a.sizes, at)
	return nil
}

func (a *addresses) holds(b *Block) bool {
	for at, size := range a.sizes {
		if at <= b.Address && b.Address+driver.Address(b.Bytes) <= at+driver.Address(size) {
			return true
		}
	}
	return false
}

func take(t *testing.T, h *heap, bytes int) *Block {
	t.Helper()
	b, err := h.alloc(bytes)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestBlocksNeverOverlapAndMergeAgain(t *testing.T) {
	device, random := newAddresses(1<<40), rand.New(rand.NewPCG(1, 2))
	h := newHeap(device, OnDevice)
	var live []*Block
	for range 3000 {
		if at := random.IntN(100); at < len(live) {
			live[at].Free()
			live = slices.Delete(live, at, at+1)
			continue
		}
		b := take(t, h, random.IntN(1<<random.IntN(26)))
		if b.Address%granule != 0 || !device.holds(b) {
			t.Fatalf("%+v is misaligned, or not within one allocation", b)
		}
		live = append(live, b)
		slices.SortFunc(live, func(a, b *Block) int { return cmp.Compare(a.Address, b.Address) })
		for i, next := range live[1:] {
			if live[i].Address+driver.Address(max(live[i].Bytes, 1)) > next.Address {
				t.Fatalf("%+v overlaps %+v", live[i], next)
			}
		}
	}
	for _, b := range live {
		b.Free()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.shrink(); err != nil || device.used != 0 || h.inUse != 0 || h.reserved != 0 {
		t.Errorf("%d bytes are left of the device's, and %d in use: %v", device.used, h.inUse, err)
	}
}

func TestAFreedBlockServesSmallerOnes(t *testing.T) {
	device := newAddresses(1 << 30)
	h := newHeap(device, OnDevice)
	take(t, h, 40<<20).Free()
	parts := []*Block{take(t, h, 10<<20), take(t, h, 25<<20), take(t, h, 5<<20)}
	if device.allocations != 1 || h.peak.Load() != 40<<20 {
		t.Errorf("%d allocations, and a peak of %d", device.allocations, h.peak.Load())
	}
	runtime.KeepAlive(parts)
}

func TestGarbageAndTheCacheGiveWayBeforeMemoryRunsOut(t *testing.T) {
	h := newHeap(newAddresses(100<<20), OnDevice)
	for size := 30 << 20; size <= 100<<20; size += 10 << 20 {
		take(t, h, size) // and forget it
	}
	kept := take(t, h, 60<<20)
	_, err := h.alloc(50 << 20)
	const want = "the GPU is out of memory: 50.0 MiB more is needed, and of its 100.0 MiB this process has 60.0 MiB in use"
	if !errors.Is(err, driver.ErrOutOfMemory) || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got %v", err)
	}
	kept.Free()
	take(t, h, 50<<20)
}
