// Package threads is the persistent pool of workers that runs a kernel's tasks. It is the compiler's own.
package threads

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Job is a set of independent tasks.
type Job interface {
	// Run performs the tasks [begin, end), of which there is at least one. It must not panic. Within
	// one [Pool.Run], calls that overlap in time have different workers, each below [Pool.Size].
	Run(worker, begin, end int)
}

// A Yielder is a [Job] that may keep its own calls of generated code short. Its ranges are then not cut up, which
// would make it repeat whatever their tasks have in common.
type Yielder interface{ Yields() bool }

// Costs in nanoseconds.
const (
	minShareCost = 2500 // of the least work that repays handing it, and its data, to another core
	minSliceCost = 1000 // of the least work that repays a claim and a call into generated code

	// Generated code cannot be preempted, so a range of tasks is as long as it holds up a collection.
	maxRangeCost = 20e6
)

// Pool is a set of workers, of which the caller of Run is the first. The others spin for a moment
// after each job, so that a step's next kernel finds them awake, and then sleep.
type Pool struct {
	shares  []share  // one for each worker
	waiters []waiter // likewise
	exited  sync.WaitGroup

	_    cacheLine
	busy atomic.Bool // held for the whole of a job

	// What the workers spin on, and what they need next. The plain fields may be read only while
	// holding a claim, which keeps the job from ending.
	_          cacheLine
	current    atomic.Uint64 // a round
	slices     atomic.Int32  // in each share
	closed     atomic.Bool
	background atomic.Pointer[Background] // not yet begun
	job        Job
	tasks      int
	cost       float64

	_       cacheLine
	pending atomic.Int64 // slices not yet finished
	_       cacheLine
}

// cacheLine keeps fields apart. Some cores have lines of 128 bytes, and others fetch lines in pairs.
type cacheLine [128]byte

// round announces a job in one word: its serial number, and how many workers it is shared among.
type round uint64

const (
	workerBits = 16
	maxWorkers = 1<<workerBits - 1
)

func (r round) serial() uint64 { return uint64(r) >> workerBits }
func (r round) workers() int   { return int(r & maxWorkers) }

func (r round) next(workers int) round { return round((r.serial()+1)<<workerBits) | round(workers) }

// New returns a pool of n workers, or of one if n is less.
func New(n int) *Pool { return newOn(Nodes(), n) }

func newOn(nodes []Node, n int) *Pool {
	n = max(1, min(n, maxWorkers))
	p := &Pool{shares: make([]share, n), waiters: make([]waiter, n)}
	for worker := range n {
		p.waiters[worker].wakeup = make(chan struct{}, 1)
		if worker > 0 {
			p.exited.Go(func() {
				p.waiters[worker].pinned = len(nodes) > 1 && nodeOf(nodes, worker, n).pin()
				p.serve(worker)
			})
		}
	}
	return p
}

// Size returns the number of workers, the caller of Run included.
func (p *Pool) Size() int { return len(p.shares) }

// Run performs the tasks [0, tasks) of job, and returns when all are done. Each takes roughly cost
// nanoseconds.
//
// A job that is small, or that finds the pool busy or closed, runs in the caller as worker 0. So
// concurrent calls each have a worker 0, and must not share per-worker state.
func (p *Pool) Run(tasks int, cost float64, job Job) {
	if tasks <= 0 {
		return
	}
	total := float64(tasks) * cost
	workers := sharers(p.Size(), tasks, cost)
	if workers > 1 {
		workers = min(workers, runtime.GOMAXPROCS(0))
	}
	if workers == 1 || p.closed.Load() || !p.busy.CompareAndSwap(false, true) {
		runRange(job, cost, 0, 0, tasks)
		return
	}

	slices := pieces(total/float64(workers), minSliceCost, min(maxSlices, (tasks+workers-1)/workers))
	r := round(p.current.Load()).next(workers)
	p.pending.Store(int64(workers * slices))
	p.job, p.tasks, p.cost = job, tasks, cost
	p.slices.Store(int32(slices))
	p.current.Store(uint64(r))

	p.work(0, r)
	p.waiters[0].await(r.spinTime(), func() bool { return p.pending.Load() == 0 })
	p.job = nil
	p.busy.Store(false)
}

// sharers returns how many workers of a pool a job is worth.
func sharers(size, tasks int, cost float64) int {
	return pieces(float64(tasks)*cost, minShareCost, min(tasks, size))
}

// Estimate returns the nanoseconds that the busiest worker of a pool of some size has of a job.
func Estimate(size, tasks int, cost float64) float64 {
	workers := max(1, sharers(size, tasks, cost))
	return float64((tasks+workers-1)/workers) * cost
}

// runRange performs the tasks [begin, end), if there are any, in ranges of bounded cost.
func runRange(job Job, cost float64, worker, begin, end int) {
	tasks := end - begin
	ranges := min(tasks, pieces(float64(tasks)*cost+maxRangeCost, maxRangeCost, tasks))
	if ranges > 1 {
		if y, ok := job.(Yielder); ok && y.Yields() {
			ranges = 1
		}
	}
	for i := range ranges {
		job.Run(worker, begin+i*tasks/ranges, begin+(i+1)*tasks/ranges)
	}
}

// pieces returns how many pieces of at least minCost the total makes, from 1 to limit.
func pieces(total, minCost float64, limit int) int {
	if n := total / minCost; n >= 1 {
		return int(min(n, float64(limit)))
	}
	return 1
}

// Close ends the workers and waits for them. Jobs that are running or come later still complete.
func (p *Pool) Close() {
	p.closed.Store(true)
	for worker := 1; worker < p.Size(); worker++ {
		p.waiters[worker].wake()
	}
	p.exited.Wait()
}

// serve is the life of every worker but the first.
func (p *Pool) serve(worker int) {
	var last round
	var spin time.Duration
	for {
		r := last
		hasBackground := func() bool { return worker == BackgroundWorker && p.background.Load() != nil }
		p.waiters[worker].await(spin, func() bool {
			r = round(p.current.Load())
			return r != last && worker < r.workers() || hasBackground() || p.closed.Load()
		})
		switch {
		case p.closed.Load():
			return
		case hasBackground():
			p.background.Swap(nil).run()
			spin = maxSpin
		default:
			p.work(worker, r)
			last, spin = r, r.spinTime()
		}
	}
}

// wakeFanOut is how many others each worker wakes, so that no one pays for a whole machine's wake-ups.
const wakeFanOut = 4

// work performs the worker's own share of r from the front, and then what is left of others' from the back.
// Nobody waits for a worker that has claimed nothing, so r may be long over, and the caller of Run must be ready to
// take any share. The rest try only those at distances that are powers of two, since each look is a cache miss.
func (p *Pool) work(worker int, r round) {
	for child := worker*wakeFanOut + 1; child <= (worker+1)*wakeFanOut && child < r.workers(); child++ {
		p.waiters[child].wake()
	}
	further := func(distance int) int {
		if worker == 0 || distance == 0 {
			return distance + 1
		}
		return 2 * distance
	}
	slices := int(p.slices.Load())
	for distance := 0; distance < r.workers(); distance = further(distance) {
		if distance > 1 && p.pending.Load() == 0 {
			return
		}
		owner := (worker + distance) % r.workers()
		finished := 0
		for {
			first, last := p.shares[owner].claim(r.serial(), slices, owner == worker)
			if first == last {
				break
			}
			begin := (owner*slices + first) * p.tasks / (r.workers() * slices)
			end := (owner*slices + last) * p.tasks / (r.workers() * slices)
			runRange(p.job, p.cost, worker, begin, end)
			finished += last - first
		}
		if finished > 0 && p.pending.Add(int64(-finished)) == 0 {
			p.waiters[0].wake()
			return
		}
	}
}
