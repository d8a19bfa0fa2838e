package threads

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// maxSpin outlasts the small kernels that run inline between two shared ones.
	maxSpin = 300 * time.Microsecond

	// yieldInterval is the longest that a spinning worker keeps a runnable goroutine waiting.
	yieldInterval = 50 * time.Microsecond

	pollsPerClockRead = 32
)

// spinTime returns how long the workers of r spin before they sleep. If they outnumber the cores, one
// that spins may hold up the one that it waits for.
func (r round) spinTime() time.Duration {
	if r.workers() > runtime.NumCPU() {
		return 0
	}
	return maxSpin
}

// waiter is where one goroutine waits for a condition that others make true and then call wake.
type waiter struct {
	asleep atomic.Bool // whoever clears it for the sleeper owes it one wakeup
	wakeup chan struct{}
	pinned bool // to a thread, which would make yielding a matter of two system calls
	_      cacheLine
}

// await returns once ready has returned true. It spins for the given time, and then sleeps.
func (w *waiter) await(spin time.Duration, ready func() bool) {
	for !ready() && !spinUntil(spin, !w.pinned, ready) {
		w.asleep.Store(true)
		if ready() && w.asleep.CompareAndSwap(true, false) {
			return
		}
		<-w.wakeup
	}
}

func (w *waiter) wake() {
	if w.asleep.Load() && w.asleep.CompareAndSwap(true, false) {
		w.wakeup <- struct{}{}
	}
}

// spinUntil polls ready for at most the given time, and reports whether it returned true.
func spinUntil(limit time.Duration, yields bool, ready func() bool) bool {
	start, nextYield := time.Now(), yieldInterval
	for elapsed := time.Duration(0); elapsed < limit; elapsed = time.Since(start) {
		if yields && elapsed >= nextYield {
			runtime.Gosched()
			nextYield += yieldInterval
		}
		for range pollsPerClockRead {
			if ready() {
				return true
			}
			pause()
		}
	}
	return false
}
