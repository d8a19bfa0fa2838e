package runtime

import (
	"cmp"
	goruntime "runtime"
	"sync"
	"sync/atomic"

	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/ranks"
)

// share is how many cores are this rank's, or 0 for a process that is alone.
var share atomic.Int64

func cores() int { return cmp.Or(int(share.Load()), goruntime.GOMAXPROCS(0)) }

// Join is [ranks.Join], after which ranks that run on the same cores divide them.
var Join = sync.OnceValue(func() error {
	err := ranks.Join()
	if w := ranks.Current(); err == nil && w.Size > 1 {
		all := goruntime.GOMAXPROCS(0)
		share.Store(int64(max(all/w.Sharers, 1)))
		// Kernels cannot be preempted, and the goroutine that runs the collectives must not wait for them.
		goruntime.GOMAXPROCS(all + 1)
	}
	return err
})

// start begins a collective, and wait ends the oldest.
func (f *frame) start(c *kernel.Collective) {
	memory := func(ids []kernel.BufferID) [][]byte {
		parts := make([][]byte, len(ids))
		for i, id := range ids {
			if id != kernel.NoBuffer {
				parts[i] = f.bytes(f.buffers[id])[:f.buffers[id].Bytes]
			}
		}
		return parts
	}
	f.running = append(f.running, ranks.Start(&c.Exchange, memory(c.In), memory(c.Out)))
}

func (f *frame) wait() error {
	oldest := f.running[0]
	f.running = f.running[1:]
	return oldest.Wait()
}

// abandon waits for the collectives of a run that has failed, since they use its memory.
func (f *frame) abandon() {
	for len(f.running) > 0 {
		_ = f.wait() // the run has its error
	}
}
