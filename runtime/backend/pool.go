package backend

import (
	"math/bits"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"weak"
)

// minBound is the size up to which the pool grows without looking for garbage.
const minBound = 64 << 20

// Pool holds all tensor memory outside Go's heap. Go's collector does not see how large buffers
// are, so the pool starts a collection itself before it grows past a bound.
var Pool = memoryPool{free: map[int][]*block{}, bound: minBound}

type memoryPool struct {
	peak   atomic.Int64
	mu     sync.Mutex
	free   map[int][]*block // by size
	lent   []*block
	arenas []Mapping // idle
	// Bytes in blocks, in lent blocks and in arenas.
	mapped, inUse, inArenas int
	bound                   int
	survived                int                 // the bytes in use after the pool's last collection
	canary                  weak.Pointer[block] // dies in the first collection after a sweep
}

type block struct {
	Mapping
	owner weak.Pointer[Buffer]
	at    int // in lent
}

// sizeClass rounds a size up by at most an eighth.
func sizeClass(size int) int {
	return roundUp(size, max(pageSize, 1<<max(0, bits.Len(uint(size))-4)))
}

func roundUp(size, step int) int { return (size + step - 1) / step * step }

func (p *memoryPool) attach(b *Buffer) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	class := sizeClass(b.size)
	if len(p.free[class]) == 0 && p.canary.Value() == nil {
		p.sweep()
	}
	if len(p.free[class]) == 0 && p.mapped+class > p.bound && p.mapped+class > p.survived+collectionWorth() {
		p.collect(class)
	}
	var blk *block
	if free := p.free[class]; len(free) > 0 {
		blk, p.free[class] = free[len(free)-1], free[:len(free)-1]
	} else {
		m, err := NewMapping(class)
		if err != nil {
			return err
		}
		spare(m[roundUp(b.size, pageSize):])
		blk = &block{Mapping: m}
		p.mapped += class
		p.notePeak()
	}
	blk.owner, blk.at = weak.Make(b), len(p.lent)
	p.lent = append(p.lent, blk)
	p.inUse += class
	b.host, b.block = &blk.Mapping[0], blk
	return nil
}

func (p *memoryPool) detach(blk *block) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reclaim(blk)
}

// keptBytes is the size up to which a block is kept whatever it held, since it may serve the next step's batch.
const keptBytes = 1 << 20

// discard is detach for a block whose like may never be needed again, such as a weight's.
func (p *memoryPool) discard(blk *block) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reclaim(blk)
	if size := len(blk.Mapping); size > keptBytes {
		p.free[size], p.mapped = p.free[size][:len(p.free[size])-1], p.mapped-size
		blk.Unmap()
	}
}

// Trim gives the large free blocks back to the system, after work whose like may never come again.
func (p *memoryPool) Trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for size, free := range p.free {
		if size > keptBytes {
			for _, blk := range free {
				blk.Unmap()
			}
			p.free[size], p.mapped = nil, p.mapped-size*len(free)
		}
	}
}

func (p *memoryPool) reclaim(blk *block) {
	last := p.lent[len(p.lent)-1]
	p.lent[blk.at], last.at = last, blk.at
	p.lent = p.lent[:len(p.lent)-1]
	p.inUse -= len(blk.Mapping)
	p.free[len(blk.Mapping)] = append(p.free[len(blk.Mapping)], blk)
}

// sweep takes back the blocks of the buffers that the collector has found unreachable.
func (p *memoryPool) sweep() {
	for i := len(p.lent) - 1; i >= 0; i-- {
		if p.lent[i].owner.Value() == nil {
			p.reclaim(p.lent[i])
		}
	}
	p.canary = weak.Make(&block{})
}

// collectionWorth returns how much garbage it takes to pay for a collection, whose time goes with the pointers
// in Go's heap. Go's collector paces itself in the same way.
func collectionWorth() int {
	scanned := []metrics.Sample{{Name: "/gc/scan/heap:bytes"}}
	metrics.Read(scanned)
	return 2 * int(scanned[0].Value.Uint64())
}

// collect takes back the blocks of unreachable buffers, and makes room for one more of a class. The
// bound follows the memory in use: at once upwards, and slowly downwards, since within one step that
// rises and falls.
func (p *memoryPool) collect(class int) {
	runtime.GC()
	p.sweep()
	p.survived = p.inUse
	p.bound = max(minBound, (p.inUse+class)*3/2, p.inUse+collectionWorth(), p.bound-p.bound/64)
	if len(p.free[class]) > 0 {
		return
	}
	// Leave some room, or blocks of the wrong sizes would cost a collection for each new one.
	room := max(class, (p.bound-p.inUse)/2)
	for size, free := range p.free {
		for len(free) > 0 && p.mapped+room > p.bound {
			free[len(free)-1].Unmap()
			free, p.mapped = free[:len(free)-1], p.mapped-size
		}
		p.free[size] = free
	}
}

// Lease returns scratch memory for one run, which Return ends. Runs that do not overlap in time all
// share one arena, as large as the largest has needed.
func (p *memoryPool) Lease(size int) (Mapping, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.arenas) > 0 {
		at := max(0, slices.IndexFunc(p.arenas, func(m Mapping) bool { return len(m) >= size }))
		arena := p.arenas[at]
		p.arenas = slices.Delete(p.arenas, at, at+1)
		if len(arena) >= size {
			poison(arena[:size])
			return arena, nil
		}
		arena.Unmap()
		p.inArenas -= len(arena)
	}
	arena, err := NewMapping(sizeClass(max(size, 1)))
	p.inArenas += len(arena)
	p.notePeak()
	poison(arena)
	return arena, err
}

// Return ends a lease.
func (p *memoryPool) Return(arena Mapping) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.arenas = append(p.arenas, arena)
}

func (p *memoryPool) notePeak() { p.peak.Store(max(p.peak.Load(), int64(p.mapped+p.inArenas))) }
