package backend

import (
	"runtime"
	"sync/atomic"
	"unsafe"
)

// heapLimit is the size up to which a buffer lives on Go's heap, where it costs less than a block.
const heapLimit = 512

// Buffer is the memory of a tensor. Its bytes are in one place, the last that a plan needed them in.
//
// It has a count of holders: the tensor's storage, and each record of the tape that saved it. When the
// last lets go, or the collector finds it unreachable, the memory returns to its pool.
type Buffer struct {
	size      int
	holders   atomic.Int32
	offloaded atomic.Bool

	remote atomic.Pointer[Remote] // nil while the bytes are the host's
	host   *byte
	block  *block
}

// Window is a buffer from some byte on.
type Window struct {
	Buffer *Buffer
	Offset int
}

// NewBuffer returns a buffer with one holder, whose contents write gives.
func NewBuffer(size int, write func(bytes []byte)) (*Buffer, error) {
	b, err := newOnHost(size)
	if err == nil {
		touch(b.Bytes())
		write(b.Bytes())
	}
	return b, err
}

func newOnHost(size int) (*Buffer, error) {
	b := &Buffer{size: size}
	b.holders.Store(1)
	if err := b.allocateHost(); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Buffer) allocateHost() error {
	if b.size <= heapLimit {
		words := make([]uint64, b.size/8+1)
		b.host = (*byte)(unsafe.Pointer(&words[0]))
	} else if err := Pool.attach(b); err != nil {
		return err
	}
	poison(b.Bytes())
	return nil
}

// Bytes returns the host's memory. Whoever uses it must keep the buffer alive meanwhile.
func (b *Buffer) Bytes() []byte { return unsafe.Slice(b.host, b.size) }

// Size returns the number of bytes.
func (b *Buffer) Size() int { return b.size }

// Hold adds a holder.
func (b *Buffer) Hold() { b.holders.Add(1) }

// Shared reports whether b has several holders. Its contents must then stay as they are.
func (b *Buffer) Shared() bool { return b.holders.Load() > 1 }

// Release removes a holder.
func (b *Buffer) Release() {
	if b.holders.Add(-1) != 0 {
		return
	}
	if remote := b.Remote(); remote != nil {
		remote.Free()
	}
	if b.block != nil {
		Pool.detach(b.block)
		b.host, b.block = nil, nil
	}
}

// Repeat fills bytes with copies of an element.
func Repeat(bytes, element []byte) {
	for done := copy(bytes, element); done < len(bytes); done *= 2 {
		copy(bytes[done:], bytes[:done])
	}
}

func poison(bytes []byte) {
	if Checking.Load() {
		Repeat(bytes, []byte{0xff})
	}
}

// Host is the part of a [Backend], and of its [Executable], that keeps buffers in the host's memory.
type Host struct{}

// NewOutput implements [Executable].
func (Host) NewOutput(size int) (*Buffer, error) { return newOnHost(size) }

// NewFilled implements [Backend].
func (Host) NewFilled(size int, element []byte) (*Buffer, error) {
	return NewBuffer(size, func(bytes []byte) { Repeat(bytes, element) })
}

// PeakBytes implements [Backend].
func (Host) PeakBytes() int { return int(Pool.peak.Load()) }

// OnHost brings the operands to the host, and calls compute with their bytes.
func (o *Operands) OnHost(compute func(inputs, outputs [][]byte) error) error {
	HostUsers.Add(1)
	defer HostUsers.Add(-1)
	o.bytes = o.bytes[:0]
	for _, w := range o.Inputs {
		var bytes []byte
		if b := w.Buffer; b != nil {
			if b.Remote() != nil {
				Transfers.Lock()
				err := b.MoveToHost()
				if Transfers.Unlock(); err != nil {
					return err
				}
			}
			bytes = b.Bytes()[w.Offset:]
		}
		o.bytes = append(o.bytes, bytes)
	}
	for _, b := range o.Outputs {
		o.bytes = append(o.bytes, b.Bytes())
	}
	defer runtime.KeepAlive(o)
	return compute(o.bytes[:len(o.Inputs)], o.bytes[len(o.Inputs):])
}
