package threads

import (
	"runtime"
	"sync/atomic"
)

// ErrandWorker is the worker that runs errands.
const ErrandWorker = 1

// Errand is optional work that an idle worker does while its sender does something else. Jobs do not wait
// for that worker, since the others take its share.
type Errand struct {
	work     func(*Errand)
	taken    atomic.Bool // by the worker, or by Recall if that came first
	done     atomic.Bool
	recalled atomic.Bool
	sender   waiter
}

// HasSpare reports whether a worker can run beside the caller.
func (p *Pool) HasSpare() bool {
	return min(p.Size(), runtime.GOMAXPROCS(0), runtime.NumCPU()) > ErrandWorker
}

// Send offers work to a spare worker, which may never begin it. The sender must call [Errand.Recall].
func (p *Pool) Send(work func(*Errand)) *Errand {
	e := &Errand{work: work, sender: waiter{wakeup: make(chan struct{}, 1)}}
	if p.Size() > ErrandWorker {
		p.errand.Store(e)
		p.waiters[ErrandWorker].wake()
	}
	return e
}

func (e *Errand) run() {
	if !e.taken.Swap(true) {
		e.work(e)
		e.done.Store(true)
		e.sender.wake()
	}
}

// Await is for the errand's work. It waits a moment for ready, and reports whether the work should go on.
func (e *Errand) Await(ready func() bool) bool {
	over := func() bool { return e.recalled.Load() || ready() }
	return (over() || spinUntil(maxSpin, over)) && !e.recalled.Load()
}

// Recall returns once the work has ended, or will never begin.
func (e *Errand) Recall() {
	e.recalled.Store(true)
	if e.taken.Swap(true) {
		e.sender.await(maxSpin, e.done.Load)
	} else {
		e.done.Store(true)
	}
	e.work = nil // the pool may still point to e
}
