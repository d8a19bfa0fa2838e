// Package memory is a simulated GPU's global memory. It knows the bounds of each allocation, and who wrote
// each byte last. It is the compiler's own.
package memory

import (
	"fmt"
	"sync"
	"unsafe"
)

// Each allocation has a region of addresses to itself, for ever. So an address names its allocation,
// and no overrun or stale pointer reaches another.
const (
	regionBits  = 36
	firstRegion = 16

	// Alignment is all that an allocation's address is a multiple of.
	Alignment = 256
	// Start is the lowest global address. Those below are left for windows on other state spaces.
	Start = firstRegion << regionBits
	// MaxBytes is the size of the largest allocation.
	MaxBytes = 1<<regionBits - Alignment
)

// A tag says who wrote a byte last. Blocks take rising tags, so that those of earlier grids are lower.
type tag uint16

const (
	unwritten tag = iota
	settled       // by the host, or a block of long ago
	firstBlock
	tags = 1 << 16
)

type allocation struct {
	data    []byte // nil once freed
	writers []tag
}

// Space is an address space. Its zero value is empty. Alloc may be called at any time; the caller must
// keep Free and Grid apart from accesses.
type Space struct {
	mu          sync.Mutex
	allocations []*allocation
	usedTags    int
}

// Alloc returns the address of some unwritten bytes.
func (s *Space) Alloc(bytes int) uint64 {
	return s.add(&allocation{make([]byte, bytes), make([]tag, bytes)})
}

// Map returns an address for the host's bytes. They count as written, since the host's writes are not seen.
func (s *Space) Map(data []byte) uint64 {
	a := &allocation{data, make([]tag, len(data))}
	fill(a.writers, settled)
	return s.add(a)
}

func (s *Space) add(a *allocation) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allocations = append(s.allocations, a)
	return uint64(firstRegion+len(s.allocations)-1)<<regionBits + Alignment
}

// Free ends the allocation that starts at an address.
func (s *Space) Free(address uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*s.allocations[address>>regionBits-firstRegion] = allocation{}
}

// Host returns the view of work that is not a kernel.
func (s *Space) Host() View {
	s.mu.Lock()
	defer s.mu.Unlock()
	return View{allocations: s.allocations, self: settled, grid: tags}
}

// Grid returns the views of a new grid's blocks.
func (s *Space) Grid(blocks int) func(block int) View {
	s.mu.Lock()
	defer s.mu.Unlock()
	blocks = min(blocks, tags/2) // beyond which blocks share tags
	if int(firstBlock)+s.usedTags+blocks > tags {
		s.settle()
	}
	first, allocations := int(firstBlock)+s.usedTags, s.allocations
	s.usedTags += blocks
	return func(block int) View { return View{allocations, tag(first + block%blocks), first, first} }
}

// settle frees all the blocks' tags.
func (s *Space) settle() {
	for _, a := range s.allocations {
		for i, t := range a.writers {
			if t > settled {
				a.writers[i] = settled
			}
		}
	}
	s.usedTags = 0
}

// View is memory as one block, or the host, may use it.
type View struct {
	allocations []*allocation
	self        tag
	grid        int // tags from here up are those of blocks that run at the same time
	first       int // the tag of block 0
}

// Synchronize lets the block use what others of its grid wrote, which it may after an atomic or an acquire.
func (v *View) Synchronize() { v.grid = tags }

func (v *View) find(address uint64, bytes int) ([]byte, []tag, error) {
	region := address>>regionBits - firstRegion
	if region >= uint64(len(v.allocations)) {
		return nil, nil, fmt.Errorf("out of bounds: address %#x is in no allocation", address)
	}
	a, at := v.allocations[region], int(address&(1<<regionBits-1))-Alignment
	if a.data == nil {
		return nil, nil, fmt.Errorf("out of bounds: address %#x is in a freed allocation", address)
	} else if at < 0 || bytes < 0 || bytes > len(a.data)-at {
		return nil, nil, fmt.Errorf("out of bounds: %d bytes at offset %d of an allocation of %d (address %#x)", bytes, at, len(a.data), address)
	}
	return a.data[at : at+bytes], a.writers[at : at+bytes], nil
}

// Check returns an error unless the bytes lie within one allocation.
func (v *View) Check(address uint64, bytes int) error {
	_, _, err := v.find(address, bytes)
	return err
}

// Load reads bytes, all of which must have been written.
func (v *View) Load(to []byte, address uint64) error {
	data, writers, err := v.find(address, len(to))
	if err != nil {
		return err
	}
	for i, t := range distinct(writers) {
		if t == unwritten {
			return fmt.Errorf("read of unwritten global memory at %s", describe(address+uint64(i)))
		} else if v.races(t) {
			return fmt.Errorf("race: reads global memory that block %d of this grid wrote, at %s", int(t)-v.first, describe(address+uint64(i)))
		}
	}
	copy(to, data)
	return nil
}

// CheckConstant returns an error if the grid has written any of the bytes.
func (v *View) CheckConstant(address uint64, bytes int) error {
	_, writers, err := v.find(address, bytes)
	for i, t := range distinct(writers) {
		if int(t) >= v.first {
			return fmt.Errorf("reads through the read-only cache what this grid wrote, at %s", describe(address+uint64(i)))
		}
	}
	return err
}

// Store writes bytes.
func (v *View) Store(from []byte, address uint64) error {
	data, writers, err := v.find(address, len(from))
	if err != nil {
		return err
	}
	for i, t := range distinct(writers) {
		if v.races(t) {
			return fmt.Errorf("race: writes global memory that block %d of this grid wrote, at %s", int(t)-v.first, describe(address+uint64(i)))
		}
	}
	copy(data, from)
	fill(writers, v.self)
	return nil
}

// Copy moves bytes, written or not, between ranges that must not overlap.
func (v *View) Copy(to, from uint64, bytes int) error {
	source, sourceWriters, err := v.find(from, bytes)
	if err != nil {
		return err
	}
	data, writers, err := v.find(to, bytes)
	if err != nil {
		return err
	}
	copy(data, source)
	copy(writers, sourceWriters)
	return nil
}

// Fill sets bytes to one value.
func (v *View) Fill(address uint64, value byte, bytes int) error {
	data, writers, err := v.find(address, bytes)
	fill(data, value)
	fill(writers, v.self)
	return err
}

// Forget makes bytes unwritten.
func (v *View) Forget(address uint64, bytes int) error {
	_, writers, err := v.find(address, bytes)
	clear(writers)
	return err
}

func (v *View) races(t tag) bool { return int(t) >= v.grid && t != v.self }

// distinct returns the first tag alone if all are alike, as they mostly are.
func distinct(writers []tag) []tag {
	if len(writers) > 4 {
		raw := unsafe.String((*byte)(unsafe.Pointer(&writers[0])), 2*len(writers))
		if raw[2:] == raw[:len(raw)-2] {
			return writers[:1]
		}
	}
	return writers
}

func fill[T tag | byte](s []T, value T) {
	n := min(len(s), 16)
	for i := range s[:n] {
		s[i] = value
	}
	for n < len(s) {
		n += copy(s[n:], s[:n])
	}
}

func describe(address uint64) string {
	return fmt.Sprintf("offset %d of its allocation (address %#x)", address&(1<<regionBits-1)-Alignment, address)
}
