package threads

import (
	"runtime"
	"sync/atomic"
)

// BackgroundWorker is the worker that runs background work.
const BackgroundWorker = 1

// Background is optional work that an idle worker does while its submitter does something else. Jobs do not wait
// for that worker, since the others take its share.
type Background struct {
	work      func(*Background)
	taken     atomic.Bool // by the worker, or by Cancel if that came first
	done      atomic.Bool
	cancelled atomic.Bool
	submitter waiter
}

// HasSpare reports whether a worker can run beside the caller.
func (p *Pool) HasSpare() bool {
	return min(p.Size(), runtime.GOMAXPROCS(0), runtime.NumCPU()) > BackgroundWorker
}

// Submit offers work to a spare worker, which may never begin it. The submitter must call [Background.Cancel].
func (p *Pool) Submit(work func(*Background)) *Background {
	b := &Background{work: work, submitter: waiter{wakeup: make(chan struct{}, 1)}}
	if p.Size() > BackgroundWorker {
		p.background.Store(b)
		p.waiters[BackgroundWorker].wake()
	}
	return b
}

func (b *Background) run() {
	if !b.taken.Swap(true) {
		b.work(b)
		b.done.Store(true)
		b.submitter.wake()
	}
}

// Await is for the work itself. It waits a moment for ready, and reports whether the work should go on.
func (b *Background) Await(ready func() bool) bool {
	over := func() bool { return b.cancelled.Load() || ready() }
	return (over() || spinUntil(maxSpin, true, over)) && !b.cancelled.Load()
}

// Cancel returns once the work has ended, or will never begin.
func (b *Background) Cancel() {
	b.cancelled.Store(true)
	if b.taken.Swap(true) {
		b.submitter.await(maxSpin, b.done.Load)
	} else {
		b.done.Store(true)
	}
	b.work = nil // the pool may still point to b
}
