package runtime

import (
	"sync/atomic"
	"unsafe"
)

// heapLimit is the size up to which a buffer lives on Go's heap, where it costs less than a block.
const heapLimit = 512

// Buffer is the memory of a tensor. It has a count of holders: the tensor's storage, and each record
// of the tape that saved it. When the last lets go, or the collector finds it unreachable, the memory
// returns to the pool. So whoever uses Bytes must keep the Buffer alive meanwhile.
type Buffer struct {
	Bytes   []byte
	holders atomic.Int32
	block   *block
}

// NewBuffer returns a buffer with one holder, whose contents are arbitrary.
func NewBuffer(size int) (*Buffer, error) {
	b := &Buffer{}
	b.holders.Store(1)
	if size <= heapLimit {
		words := make([]uint64, size/8+1)
		b.Bytes = unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), size)
	} else if err := memory.attach(b, size); err != nil {
		return nil, err
	}
	poison(b.Bytes)
	return b, nil
}

// Hold adds a holder.
func (b *Buffer) Hold() { b.holders.Add(1) }

// Shared reports whether b has several holders. Its contents must then stay as they are.
func (b *Buffer) Shared() bool { return b.holders.Load() > 1 }

// Release removes a holder.
func (b *Buffer) Release() {
	if b.holders.Add(-1) == 0 && b.block != nil {
		memory.detach(b.block)
		b.Bytes, b.block = nil, nil
	}
}

// Repeat fills bytes with copies of their first few.
func Repeat(bytes []byte, first int) {
	for done := first; done < len(bytes); done *= 2 {
		copy(bytes[done:], bytes[:done])
	}
}

func poison(bytes []byte) {
	if Checking.Load() && len(bytes) > 0 {
		bytes[0] = 0xff
		Repeat(bytes, 1)
	}
}
