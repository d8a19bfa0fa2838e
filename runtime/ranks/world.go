// Package ranks is the processes that train together, and their collectives on host memory. It is the compiler's own.
//
// A process is in one world: alone, until [Join] finds that a launcher started it among others. One
// goroutine, on a thread of its own, performs the collectives in the order in which they were started,
// so they go on while kernels run. Before each, the ranks tell one another what they are about to do.
// If that differs, all get an error that says how, where they would otherwise hang or mix up their data.
package ranks

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime/ranks/mpi"
	"github.com/gocompile/gocompile/runtime/units"
)

// World is this process's place among the ranks.
type World struct {
	Rank, Size int
	LocalRank  int // among the ranks of this machine
	LocalSize  int // how many those are
	Sharers    int // the ranks that run on the same cores as this one, itself included
	// Shards is the ranks among which a weight is divided from now on. Each such group is a replica of the others.
	Shards graph.RankGroup

	queue chan *Pending // nil if there is no other process
}

var current atomic.Pointer[World]

func init() { current.Store(&World{Size: 1, LocalSize: 1, Sharers: 1}) }

// Current returns the world, which nobody may change.
func Current() *World { return current.Load() }

// Group returns groups of some size, whose ranks are stride apart.
func (w *World) Group(size, stride int) graph.RankGroup {
	return graph.NewRankGroup(size, stride, w.Size)
}

// SetReplicas cuts the ranks into so many runs, which become [World.Shards].
func SetReplicas(n int) error {
	w := *Current()
	if n < 1 || w.Size%n != 0 || w.Size > graph.MaxRanks {
		return fmt.Errorf("%s cannot form %d replicas of equal size", units.Count(w.Size, "rank"), n)
	}
	w.Shards = w.Group(w.Size/n, 1)
	current.Store(&w)
	return nil
}

// Pretend makes the process rank 0 of a world of some size, until restore is called. Collectives can
// then be planned, and not run.
func Pretend(size int) (restore func()) {
	real := current.Swap(&World{Size: size, LocalSize: 1, Sharers: 1})
	return func() { current.Store(real) }
}

// Join meets the other ranks, if a launcher started any. Later calls return the first's result.
func Join() error { return join() }

var join = sync.OnceValue(func() error {
	if mpi.Launched() <= 1 {
		return nil
	}
	joined := make(chan error)
	go func() {
		runtime.LockOSThread()
		l, w, err := connect()
		if err != nil {
			joined <- err
			return
		}
		current.Store(w)
		close(joined)
		l.serve(w.queue)
	}()
	return <-joined
})

func connect() (*link, *World, error) {
	job, err := mpi.Init()
	if err != nil {
		return nil, nil, err
	}
	if job.Size != mpi.Launched() {
		return nil, nil, fmt.Errorf("%d ranks were started, but MPI sees %d: use Open MPI's mpirun, or srun --mpi=pmix", mpi.Launched(), job.Size)
	}
	w := &World{Rank: job.Rank, Size: job.Size, queue: make(chan *Pending, 64)}

	host, _ := os.Hostname() // ranks that cannot tell are taken to be on one machine
	own := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, hashOf(host)), hashOf(allowedCores()))
	all := make([]byte, len(own)*w.Size)
	if err := job.Meet(own, all); err != nil {
		return nil, nil, err
	}
	for rank := range w.Size {
		other := all[rank*len(own):][:len(own)]
		if rank == w.Rank {
			w.LocalRank = w.LocalSize
		}
		if string(other[:8]) == string(own[:8]) {
			w.LocalSize++
		}
		if string(other) == string(own) {
			w.Sharers++
		}
	}
	return &link{job: job, groups: map[graph.RankGroup]*mpi.Comm{{}: job}}, w, nil
}

// allowedCores returns Linux's list of the cores that the process may run on, or else "".
func allowedCores() string {
	status, _ := os.ReadFile("/proc/self/status")
	_, list, _ := strings.Cut(string(status), "Cpus_allowed_list:")
	list, _, _ = strings.Cut(list, "\n")
	return list
}

func hashOf(text string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return hash.Sum64()
}
