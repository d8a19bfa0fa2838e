package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/units"
)

const (
	granule = 256 // of every block's address and size

	// Small blocks come and go on every step. They have segments of their own, where they cannot split
	// the room that a large one needs.
	smallBytes = 1 << 20

	smallSegment, largeSegment = 2 << 20, 20 << 20

	minBound = 64 << 20 // the size up to which a heap grows without looking for garbage
)

// Block is memory that kernels can reach. It returns to its heap on Free, or some time after it has
// become unreachable.
type Block struct {
	Address driver.Address
	Bytes   int
	Space   Space

	heap *heap
	span *span
}

// Free returns the block at once, though work that uses it may still be queued: whatever uses the memory
// next is behind that in the stream. It may be called at any time.
func (b *Block) Free() {
	b.heap.mu.Lock()
	defer b.heap.mu.Unlock()
	if b.span != nil {
		b.heap.reclaim(b.span)
		b.span = nil
	}
}

// span is a part of a segment, which is one allocation of the driver's.
type span struct {
	address    driver.Address
	bytes      int
	small      bool
	prev, next *span  // its neighbours in the segment
	pinned     []byte // the whole segment as the host sees it, in the first span of a pinned one

	owner weak.Pointer[Block] // zero while the span is free
}

func (s *span) isFree() bool { return s != nil && s.owner == weak.Pointer[Block]{} }

// heap caches the driver's allocations, each of which may wait for the device, and cuts blocks from them
// by best fit. Go's collector does not see how large blocks are, so a heap that grows past its bound
// starts a collection. It waits for one only when the driver has no more to give.
type heap struct {
	driver driver.Device
	space  Space
	peak   atomic.Int64

	mu              sync.Mutex
	free            []*span // in the order of bySize
	lent            map[*span]struct{}
	reserved, inUse int
	bound           int
	collecting      bool
}

func newHeap(device driver.Device, space Space) *heap {
	return &heap{driver: device, space: space, lent: map[*span]struct{}{}, bound: minBound}
}

// bySize puts the spans of small segments first.
func bySize(a, b *span) int {
	switch {
	case a.small == b.small:
		return cmp.Or(cmp.Compare(a.bytes, b.bytes), cmp.Compare(a.address, b.address))
	case a.small:
		return -1
	}
	return 1
}

func (h *heap) alloc(bytes int) (*Block, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	size := roundUp(max(bytes, 1), granule)
	s, err := h.find(size)
	if err != nil {
		return nil, err
	}
	if s.bytes > size {
		rest := &span{address: s.address + driver.Address(size), bytes: s.bytes - size, small: s.small, prev: s, next: s.next}
		if s.bytes, s.next = size, rest; rest.next != nil {
			rest.next.prev = rest
		}
		h.list(rest)
	}
	b := &Block{Address: s.address, Bytes: bytes, Space: h.space, heap: h, span: s}
	s.owner, h.lent[s] = weak.Make(b), struct{}{}
	h.inUse += size
	h.peak.Store(max(h.peak.Load(), int64(h.inUse)))
	return b, nil
}

// find returns a span of at least some size that is on no list, by the cheapest means that works.
func (h *heap) find(size int) (*span, error) {
	if s := h.takeFree(size); s != nil {
		return s, nil
	}
	h.sweep()
	if s := h.takeFree(size); s != nil {
		return s, nil
	}
	if h.reserved+size > h.bound && !h.collecting {
		h.collecting = true
		go h.collect()
	}
	segment := smallSegment
	if size > smallBytes {
		segment = max(largeSegment, roundUp(size, smallSegment))
	}
	if s, err := h.grow(segment, size); !errors.Is(err, driver.ErrOutOfMemory) {
		return s, err
	}

	runtime.GC()
	h.sweep()
	if s := h.takeFree(size); s != nil {
		return s, nil
	}
	if err := h.shrink(); err != nil {
		return nil, err
	}
	s, err := h.grow(size, size)
	if errors.Is(err, driver.ErrOutOfMemory) {
		return nil, h.exhausted(size)
	}
	return s, err
}

func (h *heap) takeFree(size int) *span {
	wanted := span{bytes: size, small: size <= smallBytes}
	at, _ := slices.BinarySearchFunc(h.free, &wanted, bySize)
	if at == len(h.free) || h.free[at].small != wanted.small {
		return nil
	}
	s := h.free[at]
	h.free = slices.Delete(h.free, at, at+1)
	return s
}

func (h *heap) list(s *span) {
	at, _ := slices.BinarySearchFunc(h.free, s, bySize)
	h.free = slices.Insert(h.free, at, s)
}

func (h *heap) unlist(s *span) {
	at, _ := slices.BinarySearchFunc(h.free, s, bySize)
	h.free = slices.Delete(h.free, at, at+1)
}

// reclaim frees a span, and merges it with the free ones beside it.
func (h *heap) reclaim(s *span) {
	delete(h.lent, s)
	s.owner = weak.Pointer[Block]{}
	h.inUse -= s.bytes
	if s.next.isFree() {
		h.unlist(s.next)
		s.absorbNext()
	}
	if s.prev.isFree() {
		s = s.prev
		h.unlist(s)
		s.absorbNext()
	}
	h.list(s)
}

func (s *span) absorbNext() {
	if s.bytes, s.next = s.bytes+s.next.bytes, s.next.next; s.next != nil {
		s.next.prev = s
	}
}

// sweep takes back the blocks that the collector has found unreachable.
func (h *heap) sweep() {
	for s := range h.lent {
		if s.owner.Value() == nil {
			h.reclaim(s)
		}
	}
}

func (h *heap) collect() {
	runtime.GC()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sweep()
	h.bound, h.collecting = max(minBound, h.inUse*3/2), false
}

// grow returns a new segment, whose first block will be of some size.
func (h *heap) grow(bytes, first int) (s *span, err error) {
	s = &span{bytes: bytes, small: first <= smallBytes}
	if h.space == Pinned {
		s.pinned, s.address, err = h.driver.AllocHost(bytes)
	} else {
		s.address, err = h.driver.Alloc(bytes)
	}
	if err != nil {
		return nil, err
	}
	h.reserved += bytes
	return s, nil
}

// withRoom makes a call for which the driver needs memory of its own, as it does for code and for graphs. The
// heap may have cached all that there is, so if the call runs out, it is made again once the heap has given that
// back, the garbage included. That waits for the device, and so counts as work on its stream.
func (h *heap) withRoom(call func() error) error {
	if err := call(); !errors.Is(err, driver.ErrOutOfMemory) {
		return err
	}
	runtime.GC()
	h.mu.Lock()
	h.sweep()
	err := h.shrink()
	if h.mu.Unlock(); err != nil {
		return err
	}
	return call()
}

// shrink gives the driver back every segment that holds no block.
func (h *heap) shrink() (err error) {
	h.free = slices.DeleteFunc(h.free, func(s *span) bool {
		if s.prev != nil || s.next != nil {
			return false
		}
		if h.reserved -= s.bytes; h.space == Pinned {
			err = errors.Join(err, h.driver.FreeHost(s.pinned))
		} else {
			err = errors.Join(err, h.driver.Free(s.address))
		}
		return true
	})
	return err
}

func (h *heap) exhausted(size int) error {
	if h.space == Pinned {
		return fmt.Errorf("the host is %w that can be pinned: %s more is needed, beside %s in use",
			driver.ErrOutOfMemory, units.Bytes(size), units.Bytes(h.inUse))
	}
	p := h.driver.Properties()
	return fmt.Errorf("%s is %w: %s more is needed, and of its %s this process has %s in use and %s in gaps too small; "+
		"use a smaller batch, checkpoint activations, or shard or offload the model", p.Name, driver.ErrOutOfMemory,
		units.Bytes(size), units.Bytes(p.MemoryBytes), units.Bytes(h.inUse), units.Bytes(h.reserved-h.inUse))
}
