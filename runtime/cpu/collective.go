package cpu

import (
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/ranks"
)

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
