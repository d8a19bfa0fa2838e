// Package fsdp trains one model on several processes, called ranks, each with its own data.
//
// [Shard] gives each rank a slice of a module's weights along dimension 0. Their gradients, and the
// state of an optimizer that is made afterwards, are then slices too. A [Unit] gathers the weights
// just for the time that they are used, and sums their gradients over the ranks. [Replicate] is plain
// data parallelism. The collectives are operations like any other: they work in eager mode, and in a
// compiled function they are no break and overlap with its kernels.
//
// The ranks are those that mpirun or srun started. Any other process is the only rank, and needs no MPI.
// All ranks must run the same units and collectives in the same order, from one goroutine. If they do
// not, each gets an error that says how they differ, and so does every later collective.
package fsdp

import (
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/trace"
)

// Join meets the other ranks. The rest of this package does so when it is first used, and panics
// where Join returns an error.
func Join() error { return runtime.Join() }

// Leave ends this rank's part in the job, and must be called before the process exits. Its argument is
// the error that the rank has failed of, or nil. After a failure, the other ranks get an error from
// their next collective or from their own Leave. It returns the error that the process should exit with.
// Print a failure first: the launcher ends all ranks as soon as one exits with it.
func Leave(failure error) error {
	defer ranks.Disconnect()
	return ranks.Leave(failure)
}

// Rank returns this process's number among the ranks, from 0.
func Rank() int { return world().Rank }

// Size returns the number of ranks.
func Size() int { return world().Size }

// SetReplicas has weights that are sharded from now on divided within each of n runs of ranks, and not among all. With
// a replica on each machine, weights are gathered over its own links, and only the shards' gradients pass between machines.
func SetReplicas(n int) error {
	if err := Join(); err != nil {
		return err
	}
	return ranks.SetReplicas(n)
}

// SetTimeout says how long this rank waits for the others at any one point: 30 minutes unless it is called, and
// with 0 for ever. After that, it takes a rank to have stopped or a link to be cut, and all its collectives fail.
func SetTimeout(limit time.Duration) { ranks.SetTimeout(limit) }

func world() *ranks.World {
	if err := Join(); err != nil {
		trace.Failf("fsdp: %v", err)
	}
	return ranks.Current()
}

// Traffic is the work of one kind of collective.
type Traffic struct {
	Count int
	Bytes int // that this rank sends, and receives, if the ranks form a ring
}

// Stats counts the collectives that the process has run.
type Stats struct{ AllGather, ReduceScatter, AllReduce, AllMax, Broadcast, AllToAll Traffic }

// ReadStats returns the counts so far.
func ReadStats() Stats {
	by := ranks.ReadTraffic()
	return Stats{
		AllGather: Traffic(by[graph.AllGather]), ReduceScatter: Traffic(by[graph.ReduceScatter]),
		AllReduce: Traffic(by[graph.AllReduce]), AllMax: Traffic(by[graph.AllMax]), Broadcast: Traffic(by[graph.Broadcast]),
		AllToAll: Traffic(by[graph.AllToAll]),
	}
}
