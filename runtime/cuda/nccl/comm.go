package nccl

import (
	"cmp"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
)

// DataType is ncclDataType_t.
type DataType uintptr

// The types in use.
const (
	Uint8   DataType = 1
	Int32   DataType = 2
	Int64   DataType = 4
	Float32 DataType = 7
	Float64 DataType = 8
)

// Reduction is ncclRedOp_t.
type Reduction uintptr

// The reductions in use.
const (
	Sum Reduction = 0
	Max Reduction = 2
)

// Comm is one rank's communicator. Calls on it must not overlap in time.
type Comm struct {
	library *Library
	handle  uintptr
	ranks   int
}

// Join returns a communicator on the calling thread's current GPU, once all ranks have asked for theirs.
func (l *Library) Join(id *ID, rank, ranks int) (*Comm, error) {
	type byValue struct{ ID }
	var initRank func(comm *uintptr, ranks int32, id byValue, rank int32) int32
	purego.RegisterFunc(&initRank, l.initRank)
	c := &Comm{library: l, ranks: ranks}
	if err := l.errorOf(initRank(&c.handle, int32(ranks), byValue{*id}, int32(rank))); err != nil {
		return nil, err
	}
	return c, nil
}

// Operands are what every collective takes. Count is in elements, of one rank's share.
type Operands struct {
	Send, Receive uintptr
	Count         int
	Type          DataType
	Stream        uintptr
}

// Group makes one launch of the collectives that add calls. It is in their stream once Group returns.
func (c *Comm) Group(add func() error) error {
	runtime.LockOSThread() // a group belongs to a thread
	defer runtime.UnlockOSThread()
	if err := c.library.call(c.library.groupStart); err != nil {
		return err
	}
	err := add()
	return cmp.Or(err, c.library.call(c.library.groupEnd))
}

// AllGather joins the ranks' shares, in their order.
func (c *Comm) AllGather(o Operands) error {
	return c.library.call(c.library.allGather, o.Send, o.Receive, uintptr(o.Count), uintptr(o.Type), c.handle, o.Stream)
}

// ReduceScatter gives each rank its share of the reduction.
func (c *Comm) ReduceScatter(o Operands, r Reduction) error {
	return c.library.call(c.library.reduceScatter, o.Send, o.Receive, uintptr(o.Count), uintptr(o.Type), uintptr(r), c.handle, o.Stream)
}

// AllReduce gives each rank all of the reduction.
func (c *Comm) AllReduce(o Operands, r Reduction) error {
	return c.library.call(c.library.allReduce, o.Send, o.Receive, uintptr(o.Count), uintptr(o.Type), uintptr(r), c.handle, o.Stream)
}

// Broadcast gives each rank what the root sends.
func (c *Comm) Broadcast(o Operands, root int) error {
	return c.library.call(c.library.broadcast, o.Send, o.Receive, uintptr(o.Count), uintptr(o.Type), uintptr(root), c.handle, o.Stream)
}

// AllToAll sends each rank its share of bytes, and receives one from each. It must be within a [Comm.Group].
func (c *Comm) AllToAll(o Operands) (err error) {
	for peer := 0; peer < c.ranks && err == nil; peer++ {
		at := uintptr(peer * o.Count)
		err = cmp.Or(
			c.library.call(c.library.send, o.Send+at, uintptr(o.Count), uintptr(Uint8), uintptr(peer), c.handle, o.Stream),
			c.library.call(c.library.receive, o.Receive+at, uintptr(o.Count), uintptr(Uint8), uintptr(peer), c.handle, o.Stream))
	}
	return err
}

// AsyncError returns the error of a collective that was launched. Its kernel then runs until [Comm.Abort].
func (c *Comm) AsyncError() error {
	var result int32
	if err := c.library.call(c.library.asyncError, c.handle, uintptr(unsafe.Pointer(&result))); err != nil {
		return err
	}
	return c.library.errorOf(result)
}

// Abort ends the communicator, and its collectives with results that mean nothing. It may not return
// while a graph that captured one exists.
func (c *Comm) Abort() error { return c.library.call(c.library.abort, c.handle) }
