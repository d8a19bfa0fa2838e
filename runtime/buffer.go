package runtime

import (
	"slices"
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

	away  atomic.Pointer[residence] // nil while the bytes are the host's
	host  *byte
	block *block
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
		touch(b.bytes())
		write(b.bytes())
	}
	return b, err
}

// NewFilled returns a buffer with one holder that repeats an element. With a GPU it is written where it
// is first needed.
func NewFilled(size int, element []byte) (*Buffer, error) {
	if CurrentDevice().gpu != nil {
		return newUnplaced(size, slices.Clone(element)), nil
	}
	return NewBuffer(size, func(bytes []byte) { repeat(bytes, element) })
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
	} else if err := memory.attach(b); err != nil {
		return err
	}
	poison(b.bytes())
	return nil
}

// bytes returns the host's memory. Whoever uses it must keep the buffer alive meanwhile.
func (b *Buffer) bytes() []byte { return unsafe.Slice(b.host, b.size) }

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
	if away := b.away.Load(); away != nil {
		away.vacate()
	}
	if b.block != nil {
		memory.detach(b.block)
		b.host, b.block = nil, nil
	}
}

// repeat fills bytes with copies of an element.
func repeat(bytes, element []byte) {
	for done := copy(bytes, element); done < len(bytes); done *= 2 {
		copy(bytes[done:], bytes[:done])
	}
}

func poison(bytes []byte) {
	if Checking.Load() {
		repeat(bytes, []byte{0xff})
	}
}
