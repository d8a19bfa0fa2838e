package cuda

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	ir "github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/cuda/nccl"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/ranks"
)

// This file makes a device the transport of its own collectives, through NCCL.

// watchPeriod is how often NCCL is asked whether a collective has failed.
const watchPeriod = 100 * time.Millisecond

// communicator has one of NCCL's for each group of ranks, made by the group's first collective, which is never a
// captured one. Unless one fails, they last until the process ends: NCCL would wait for every graph that has used
// them to be destroyed first. All share one stream, so no two ranks run them in different orders.
type communicator struct {
	mu     sync.Mutex // held for each call of NCCL's
	comms  map[ir.RankGroup]*nccl.Comm
	failed atomic.Pointer[error]
}

// reduced has the types that a plan for a GPU reduces. All else is moved as bytes.
var reduced = map[ir.DType]nccl.DataType{ir.I32: nccl.Int32, ir.I64: nccl.Int64, ir.F32: nccl.Float32, ir.F64: nccl.Float64}

// Exchange adds a collective to a stream, with all its parts in one launch.
func (d *device) Exchange(s driver.Stream, e *kernel.Exchange, in, out []driver.Address) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err = d.Err(); err == nil && d.comms[e.Among] == nil {
		err = d.connect(e.Among)
	}
	if err != nil {
		return err
	}
	comm := d.comms[e.Among]
	return d.do(e.String(), func() error {
		return comm.Group(func() (err error) {
			for i, part := range e.Parts {
				if err == nil && part.Len > 0 {
					err = addPart(comm, e, part, nccl.Operands{Send: uintptr(in[i]), Receive: uintptr(out[i]), Stream: s.Handle()})
				}
			}
			return err
		})
	})
}

func addPart(comm *nccl.Comm, e *kernel.Exchange, part kernel.Part, o nccl.Operands) error {
	o.Count, o.Type = part.Bytes(), nccl.Uint8
	switch e.Op {
	case ir.AllGather:
		return comm.AllGather(o)
	case ir.AllToAll:
		return comm.AllToAll(o)
	case ir.Broadcast:
		return comm.Broadcast(o, e.Root)
	}
	dataType, known := reduced[part.DType]
	if !known {
		return fmt.Errorf("internal error: %s was not widened", part.DType)
	}
	o.Count, o.Type = part.Len, dataType
	switch e.Op {
	case ir.ReduceScatter:
		return comm.ReduceScatter(o, nccl.Sum)
	case ir.AllMax:
		return comm.AllReduce(o, nccl.Max)
	}
	return comm.AllReduce(o, nccl.Sum)
}

// connect joins the others of this rank's group. NCCL would wait for ever for one that cannot, so they first tell each
// other whether they are ready, along with the id from each group's first.
func (d *device) connect(among ir.RankGroup) error {
	world, id := ranks.Current(), new(nccl.ID)
	first := among.First(world.Rank)
	library, err := nccl.Load()
	if err == nil && world.Rank == first {
		err = d.do("starting NCCL", func() (err error) {
			id, err = library.NewID()
			return err
		})
	}
	own := append(id[:], 0)
	if err != nil {
		own[len(id)] = 1
	}
	all := make([]byte, len(own)*world.Size)
	sharing := &kernel.Exchange{Op: ir.AllGather, Label: "NCCL's id", Parts: []kernel.Part{{DType: ir.Bool, Len: len(own)}}}
	if err = cmp.Or(err, ranks.Carry(sharing, [][]byte{own}, [][]byte{all})); err != nil {
		return err
	}
	for rank, said := range slices.Collect(slices.Chunk(all, len(own))) {
		if said[len(id)] != 0 {
			return fmt.Errorf("%w: rank %d cannot start NCCL", ranks.ErrElsewhere, rank)
		}
	}
	return d.do("joining the other ranks, each of which needs a GPU of its own", func() error {
		comm, err := library.Join((*nccl.ID)(all[first*len(own):]), among.Index(world.Rank), among.Len(world.Size))
		if err != nil {
			return err
		}
		if d.comms == nil {
			d.comms = map[ir.RankGroup]*nccl.Comm{}
		}
		d.comms[among] = comm
		go d.watch(comm)
		return nil
	})
}

// watch aborts after a collective has failed. Nothing else would end its kernel, or the host's wait for it.
func (c *communicator) watch(comm *nccl.Comm) {
	for c.Err() == nil {
		time.Sleep(watchPeriod)
		var err error
		if c.mu.Lock(); c.Err() == nil {
			err = comm.AsyncError()
		}
		if c.mu.Unlock(); err != nil {
			c.Abort(fmt.Errorf("a collective has failed on rank %d: %w", ranks.Current().Rank, err))
		}
	}
}

// Abort makes the cause known before it lets the GPU go on, so that nobody takes what follows for a result.
func (c *communicator) Abort(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failed.CompareAndSwap(nil, &cause) {
		for _, comm := range c.comms {
			go func() { _ = comm.Abort() }() // the cause says more
		}
	}
}

// Err returns the cause of the first Abort.
func (c *communicator) Err() error {
	if cause := c.failed.Load(); cause != nil {
		return *cause
	}
	return nil
}
