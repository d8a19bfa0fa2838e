package runtime

import (
	goruntime "runtime"
	"sync"
	"sync/atomic"

	"github.com/gocompile/gocompile/runtime/gpu"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// This file moves a buffer's bytes between the host and a GPU.

// residence says where the bytes are that the host does not have. It never changes.
type residence struct {
	device *gpu.Device
	block  *gpu.Block // nil if they are nowhere yet
	fill   []byte     // the element that they will then repeat, or nil if they are to be written
}

var (
	// streams is held to add work to a GPU's stream, and to move a buffer. A run holds it from when it
	// learns its buffers' addresses until all its work is queued.
	streams sync.Mutex

	// hostUsers counts the runs and reads that may hold host bytes. One count for all buffers keeps the
	// cost on the CPU to a load for each. A user counts itself before it looks where a buffer is, and a move
	// looks at the count after it has said so: either the user sees the move, or the move sees the user.
	hostUsers atomic.Int32
)

func newUnplaced(size int, fill []byte) *Buffer {
	b := &Buffer{size: size}
	b.holders.Store(1)
	b.away.Store(&residence{fill: fill})
	return b
}

func (r *residence) vacate() {
	if r.block != nil {
		r.block.Free()
	}
}

// copyOut gives the bytes from an offset, which is that of an element, on.
func (r *residence) copyOut(to []byte, offset int) error {
	if r.block != nil {
		return r.device.Download(to, r.block.Address+driver.Address(offset))
	}
	if r.fill != nil {
		repeat(to, r.fill)
	}
	return nil
}

// Read calls use with some of the window's bytes, which it must not keep or change. Those on a GPU are
// copied from there, and stay.
func (w Window) Read(size int, use func(bytes []byte)) error {
	hostUsers.Add(1)
	defer hostUsers.Add(-1)
	if w.Buffer.away.Load() != nil {
		copied, err := w.snapshot(size)
		if err != nil {
			return err
		}
		defer copied.Release()
		w = Window{Buffer: copied}
	}
	use(w.Buffer.bytes()[w.Offset:][:size])
	goruntime.KeepAlive(w.Buffer)
	return nil
}

func (w Window) snapshot(size int) (*Buffer, error) {
	copied, err := newOnHost(size)
	if err != nil {
		return nil, err
	}
	streams.Lock()
	defer streams.Unlock()
	defer goruntime.KeepAlive(w.Buffer)
	if away := w.Buffer.away.Load(); away != nil {
		return copied, away.copyOut(copied.bytes(), w.Offset)
	}
	copy(copied.bytes(), w.Buffer.bytes()[w.Offset:])
	return copied, nil
}

// Offload keeps the buffer in pinned host memory whenever a GPU has it. Kernels reach it there.
func (b *Buffer) Offload() error {
	if b.offloaded.Swap(true) || b.away.Load() == nil {
		return nil
	}
	streams.Lock()
	defer streams.Unlock()
	if away := b.away.Load(); away != nil && away.block != nil {
		_, err := b.moveTo(away.device)
		return err
	}
	return nil
}

// fetch moves the bytes to the host.
func (b *Buffer) fetch() error {
	streams.Lock()
	defer streams.Unlock()
	return b.moveToHost()
}

func (b *Buffer) moveToHost() error {
	away := b.away.Load()
	if away == nil {
		return nil
	}
	if b.host == nil {
		if err := b.allocateHost(); err != nil {
			return err
		}
	}
	if err := away.copyOut(b.bytes(), 0); err != nil {
		return err
	}
	b.away.Store(nil)
	away.vacate()
	return nil
}

// moveTo returns the address at which a device's kernels find the bytes.
func (b *Buffer) moveTo(device *gpu.Device) (driver.Address, error) {
	space := gpu.OnDevice
	if b.offloaded.Load() {
		space = gpu.Pinned
	}
	from := b.away.Load()
	if from != nil && from.block != nil {
		if from.device != device {
			if err := b.moveToHost(); err != nil {
				return 0, err
			}
			from = nil
		} else if from.block.Space == space {
			return from.block.Address, nil
		}
	}

	block, err := device.Alloc(space, b.size)
	switch {
	case err != nil:
		return 0, err
	case from == nil:
		err = device.Upload(block.Address, b.bytes())
	case from.block != nil:
		err = device.Copy(block.Address, from.block.Address, b.size)
	case from.fill != nil:
		err = device.Fill(block.Address, b.size, from.fill)
	case Checking.Load():
		err = device.Poison(space, block.Address, b.size)
	}
	if err != nil {
		block.Free()
		return 0, err
	}
	b.away.Store(&residence{device: device, block: block})
	if from != nil {
		from.vacate()
	}
	if b.block != nil && hostUsers.Load() == 0 {
		memory.discard(b.block)
		b.host, b.block = nil, nil
	}
	return block.Address, nil
}
