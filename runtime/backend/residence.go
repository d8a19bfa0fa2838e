package backend

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Remote is a buffer's bytes while the host does not have them. Its methods but Free are called with [Transfers] held.
type Remote interface {
	// Download gives the bytes from an offset, which is that of an element, on.
	Download(to []byte, offset int) error
	// Offload moves the bytes of its buffer to where an offloaded one has them.
	Offload(b *Buffer) error
	Free()
}

var (
	// Transfers is held to add work to a GPU's stream, and to move a buffer. A run holds it from when it
	// learns its buffers' addresses until all its work is queued.
	Transfers sync.Mutex

	// HostUsers counts the runs and reads that may hold host bytes. One count for all buffers keeps the
	// cost on the CPU to a load for each. A user counts itself before it looks where a buffer is, and a move
	// looks at the count after it has said so: either the user sees the move, or the move sees the user.
	HostUsers atomic.Int32
)

// NewRemote returns a buffer with one holder, and no memory on the host.
func NewRemote(size int, remote Remote) *Buffer {
	b := &Buffer{size: size}
	b.holders.Store(1)
	b.remote.Store(&remote)
	return b
}

// Remote returns where the bytes are, or nil if the host has them.
func (b *Buffer) Remote() Remote {
	if remote := b.remote.Load(); remote != nil {
		return *remote
	}
	return nil
}

// Read calls use with some of the window's bytes, which it must not keep or change. Those on a GPU are
// copied from there, and stay.
func (w Window) Read(size int, use func(bytes []byte)) error {
	HostUsers.Add(1)
	defer HostUsers.Add(-1)
	if w.Buffer.Remote() != nil {
		copied, err := w.snapshot(size)
		if err != nil {
			return err
		}
		defer copied.Release()
		w = Window{Buffer: copied}
	}
	use(w.Buffer.Bytes()[w.Offset:][:size])
	runtime.KeepAlive(w.Buffer)
	return nil
}

func (w Window) snapshot(size int) (*Buffer, error) {
	copied, err := newOnHost(size)
	if err != nil {
		return nil, err
	}
	Transfers.Lock()
	defer Transfers.Unlock()
	defer runtime.KeepAlive(w.Buffer)
	if remote := w.Buffer.Remote(); remote != nil {
		return copied, remote.Download(copied.Bytes(), w.Offset)
	}
	copy(copied.Bytes(), w.Buffer.Bytes()[w.Offset:])
	return copied, nil
}

// Offload keeps the buffer in pinned host memory whenever a GPU has it. Kernels reach it there.
func (b *Buffer) Offload() error {
	if b.offloaded.Swap(true) || b.Remote() == nil {
		return nil
	}
	Transfers.Lock()
	defer Transfers.Unlock()
	if remote := b.Remote(); remote != nil {
		return remote.Offload(b)
	}
	return nil
}

// Offloaded reports whether Offload has been called.
func (b *Buffer) Offloaded() bool { return b.offloaded.Load() }

// MoveToHost brings the bytes to the host. The caller holds [Transfers].
func (b *Buffer) MoveToHost() error {
	remote := b.Remote()
	if remote == nil {
		return nil
	}
	if b.host == nil {
		if err := b.allocateHost(); err != nil {
			return err
		}
	}
	if err := remote.Download(b.Bytes(), 0); err != nil {
		return err
	}
	b.remote.Store(nil)
	remote.Free()
	return nil
}

// MovedTo frees the bytes' old place, once they have been copied to a new one. The caller holds [Transfers].
func (b *Buffer) MovedTo(remote Remote) {
	if old := b.remote.Swap(&remote); old != nil {
		(*old).Free()
	}
	if b.block != nil && HostUsers.Load() == 0 {
		Pool.discard(b.block)
		b.host, b.block = nil, nil
	}
}
