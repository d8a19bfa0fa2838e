package machine

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/sim/memory"
)

// The limits of compute capability 9.0.
const (
	maxThreads     = 1024
	maxSharedBytes = 227 << 10
	maxParamBytes  = 32764
	registerFile   = 64 << 10
)

// portableSharedBytes is the limit on the least of the cards that load code for sm_80.
const portableSharedBytes = 99 << 10

var maxBlock, maxGrid = [3]int{1024, 1024, 64}, [3]int{1<<31 - 1, 65535, 65535}

// Grid is a launch that is within the limits.
type Grid struct {
	*Kernel
	blocks, threads [3]int
	sharedBytes     int
	arguments       []byte
}

// CheckShared returns an error unless a block can have so much dynamic shared memory.
func (k *Kernel) CheckShared(bytes int) error {
	most := maxSharedBytes
	if k.Target == "sm_80" {
		most = portableSharedBytes
	}
	if static := k.dynamic - sharedStart; bytes < 0 || static+bytes > most {
		return fmt.Errorf("%d bytes of dynamic shared memory and %d of static, where a block can have %d", bytes, static, most)
	}
	return nil
}

// Grid checks a launch of k, and copies its parameters.
func (k *Kernel) Grid(l driver.Launch) (*Grid, error) {
	for axis := range 3 {
		if l.Grid[axis] < 1 || l.Grid[axis] > maxGrid[axis] || l.Block[axis] < 1 || l.Block[axis] > maxBlock[axis] {
			return nil, fmt.Errorf("a grid of %v blocks of %v threads, where sizes go from 1 to %v and %v", l.Grid, l.Block, maxGrid, maxBlock)
		}
	}
	if threads, most := product(l.Block[:]), min(k.threadBound(), maxThreads); threads > most {
		return nil, fmt.Errorf("a block of %d threads, where maxntid and the device allow %d", threads, most)
	}
	if required := k.directives["reqntid"]; required != nil {
		block := [3]int{1, 1, 1}
		if copy(block[:], required); block != l.Block {
			return nil, fmt.Errorf("a block of %v threads, where reqntid is %v", l.Block, block)
		}
	}
	if len(l.Params) != len(k.params) {
		return nil, fmt.Errorf("launched with %d parameters, and takes %d", len(l.Params), len(k.params))
	} else if k.paramBytes > maxParamBytes {
		return nil, fmt.Errorf("%d bytes of parameters, where a kernel can have %d", k.paramBytes, maxParamBytes)
	}
	g := &Grid{k, l.Grid, l.Block, l.SharedBytes, make([]byte, k.paramBytes)}
	for i, p := range k.params {
		if len(l.Params[i]) != p.bytes {
			return nil, fmt.Errorf("parameter %d has %d bytes, and needs %d", i, len(l.Params[i]), p.bytes)
		}
		copy(g.arguments[p.start:], l.Params[i])
	}
	return g, k.CheckShared(l.SharedBytes)
}

// ParamBytes returns the size of each parameter.
func (k *Kernel) ParamBytes() []int {
	sizes := make([]int, len(k.params))
	for i, p := range k.params {
		sizes[i] = p.bytes
	}
	return sizes
}

// threadBound returns the most threads that the kernel declares, or more than any block has.
func (k *Kernel) threadBound() int {
	for _, name := range []string{"reqntid", "maxntid"} {
		if sizes := k.directives[name]; sizes != nil {
			return product(sizes)
		}
	}
	return maxThreads + 1
}

func nth(i, of int, reverse bool) int {
	if reverse {
		return of - 1 - i
	}
	return i
}

func product(sizes []int) int {
	n := 1
	for _, size := range sizes {
		n *= size
	}
	return n
}

// idle holds blocks that are not running. Their buffers are too large to leave to a sync.Pool, which
// every collection empties.
var idle = make(chan *block, runtime.GOMAXPROCS(0))

// Run executes the grid, and returns the failure of the first block that has one. No other grid may be
// running in the same memory.
//
// Global memory remembers writes and not reads, so a race shows only if the write comes first. Every other
// run of a kernel therefore takes its blocks, and their warps, in reverse.
func (g *Grid) Run(global *memory.Space) error {
	blocks := product(g.blocks[:])
	view, reverse := global.Grid(blocks), g.runs.Add(1)%2 == 0 && !g.serial
	var (
		next    atomic.Int64
		mu      sync.Mutex
		failed  = blocks
		failure error
	)
	work := func() {
		var b *block
		select {
		case b = <-idle:
		default:
			b = new(block)
		}
		for i := int(next.Add(1) - 1); i < blocks; i = int(next.Add(1) - 1) {
			index := nth(i, blocks, reverse)
			if err := b.run(g, index, view(index), reverse); err != nil {
				next.Store(int64(blocks))
				mu.Lock()
				if i < failed {
					failed, failure = i, err
				}
				mu.Unlock()
			}
		}
		b.Grid, b.global = nil, memory.View{}
		select {
		case idle <- b:
		default:
		}
	}
	var others sync.WaitGroup
	for i := 1; i < min(blocks, runtime.GOMAXPROCS(0)) && !g.serial; i++ {
		others.Go(work)
	}
	work()
	others.Wait()
	return failure
}
