package mpi

import (
	"errors"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"
)

// Timeout is how many nanoseconds a collective may take, or 0 for any number.
var Timeout atomic.Int64

// ErrTimeout ends a collective that is still under way. No other call may follow, not even [Comm.Finalize].
var ErrTimeout = errors.New("MPI: timed out")

// Comm is some ranks that exchange bytes.
type Comm struct {
	Rank, Size int

	*library
	handle    uintptr
	abandoned *request // timed out, and kept since a network card may yet write to its memory
}

func (l *library) newComm(handle uintptr) (*Comm, error) {
	var rank, size int32
	err := errors.Join(
		l.call(l.setHandler, handle, l.errorsReturn),
		l.call(l.rank, handle, uintptr(unsafe.Pointer(&rank))),
		l.call(l.size, handle, uintptr(unsafe.Pointer(&size))))
	return &Comm{Rank: int(rank), Size: int(size), library: l, handle: handle}, err
}

// Split returns the ranks that give the same colour, in their order. All must call it.
func (c *Comm) Split(colour int) (*Comm, error) {
	var handle uintptr
	if err := c.call(c.split, c.handle, uintptr(colour), uintptr(c.Rank), uintptr(unsafe.Pointer(&handle))); err != nil {
		return nil, err
	}
	return c.newComm(handle)
}

// Finalize leaves the job, once every rank does.
func (c *Comm) Finalize() error { return c.call(c.finalize) }

// Data moves only while MPI is asked after it. But between ranks that arrive far apart, asking all the time
// would take a core from the kernels that the others are waiting for.
const spinForData, spinForRanks = time.Second, 50 * time.Microsecond

// AllGather fills all with each rank's own bytes, in the order of the ranks.
func (c *Comm) AllGather(own, all []byte) error {
	return c.exchange(c.allGather, own, all, len(own), spinForData)
}

// Meet is [Comm.AllGather] for ranks that may arrive far apart.
func (c *Comm) Meet(own, all []byte) error {
	return c.exchange(c.allGather, own, all, len(own), spinForRanks)
}

// AllToAll cuts send into a piece for each rank, and fills receive with each rank's piece for this one.
func (c *Comm) AllToAll(send, receive []byte) error {
	return c.exchange(c.allToAll, send, receive, len(send)/c.Size, spinForData)
}

func (c *Comm) exchange(function uintptr, send, receive []byte, piece int, spin time.Duration) error {
	r := newRequest(send, receive)
	return c.wait(r, spin, c.call(function, uintptr(first(send)), uintptr(piece), c.byteType,
		uintptr(first(receive)), uintptr(piece), c.byteType, c.handle, uintptr(unsafe.Pointer(&r.handle))))
}

// Broadcast fills data with the root's.
func (c *Comm) Broadcast(data []byte, root int) error {
	r := newRequest(data)
	return c.wait(r, spinForData, c.call(c.broadcast, uintptr(first(data)), uintptr(len(data)), c.byteType,
		uintptr(root), c.handle, uintptr(unsafe.Pointer(&r.handle))))
}

// request is a collective under way. None of the blocking kind is used, since those cannot time out.
type request struct {
	handle  uintptr
	done    int32
	buffers runtime.Pinner
}

func newRequest(buffers ...[]byte) *request {
	r := &request{}
	for _, b := range buffers {
		r.buffers.Pin(first(b))
	}
	return r
}

// wait ends a request, given the error of starting it.
func (c *Comm) wait(r *request, spin time.Duration, err error) error {
	const longestNap = 2 * time.Millisecond
	for began, limit := time.Now(), time.Duration(Timeout.Load()); err == nil && r.done == 0; {
		if waited := time.Since(began); limit > 0 && waited > limit {
			c.abandoned = r
			return ErrTimeout
		} else if waited > spin {
			time.Sleep(min(waited/8, longestNap))
		}
		err = c.call(c.test, uintptr(unsafe.Pointer(&r.handle)), uintptr(unsafe.Pointer(&r.done)), 0)
	}
	r.buffers.Unpin()
	return err
}
