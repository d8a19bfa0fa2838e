// Package ranks is the processes that train together, and their collectives on host memory.
//
// A process is in one world: alone, until [Join] finds that a launcher started it among others. One
// goroutine, on a thread of its own, performs the collectives in the order in which they were started,
// so they go on while kernels run. Before each, the ranks tell one another what they are about to do.
// If that differs, all get an error that says how, where they would otherwise hang or mix up their data.
package ranks

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gocompile/gocompile/internal/mpi"
)

// World is this process's place among the ranks.
type World struct {
	Rank, Size int
	LocalRank  int // among the ranks of this machine
	Sharers    int // the ranks that run on the same cores as this one, itself included

	queue chan *Pending // nil if there is no other process
}

var current atomic.Pointer[World]

func init() { current.Store(&World{Size: 1, Sharers: 1}) }

// Current returns the world, which nobody may change.
func Current() *World { return current.Load() }

// Pretend makes the process rank 0 of a world of some size, until restore is called. Collectives can
// then be planned, and not run.
func Pretend(size int) (restore func()) {
	real := current.Swap(&World{Size: size, Sharers: 1})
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
		if string(other[:8]) == string(own[:8]) && rank < w.Rank {
			w.LocalRank++
		}
		if string(other) == string(own) {
			w.Sharers++
		}
	}
	return &link{job: job}, w, nil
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

// patience is how long a rank that has failed waits for the others to hear of it.
const patience = 3 * time.Second

// ErrElsewhere is in the errors that only report another rank's failure, which that rank explains.
var ErrElsewhere = errors.New("another rank has failed")

// Leave ends this rank's part in the job, with the error that it failed of, if any. It waits for the
// others, each of which either leaves too or gets an error from its next collective. A rank that has
// failed waits only briefly: the launcher ends the others when it exits.
//
// The result is the cause, or else why the job has failed. It is an [ErrElsewhere] on all ranks but one.
func Leave(cause error) error {
	w := Current()
	if w.queue == nil {
		return cause
	}
	p := &Pending{failed: cause != nil, done: make(chan struct{})}
	w.queue <- p
	var timeout <-chan time.Time
	if cause != nil {
		timeout = time.After(patience)
	}
	select {
	case <-p.done:
	case <-timeout:
		return cause
	}
	if cause == nil || errors.Is(p.err, ErrElsewhere) {
		return p.err
	}
	return cause
}
