package ranks

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// exitTimeout is how long a rank that has failed waits for the others. The launcher ends them when it exits.
const exitTimeout = 3 * time.Second

// ErrElsewhere is in the errors that only report another rank's failure, which that rank explains.
var ErrElsewhere = errors.New("another rank has failed")

var (
	hasFailed  atomic.Bool
	disconnect sync.Once
)

// Leave tells the other ranks that this one has ended, with the error that it failed of, if any. Each
// of them either leaves too, or gets an error from its next collective.
//
// The result is the cause, or else why the job has failed. It is an [ErrElsewhere] on all ranks but the
// first of those that failed.
func Leave(cause error) error {
	if Current().queue == nil {
		return cause
	}
	p := &Pending{kind: succeeded}
	if cause != nil {
		p.kind = failed
		hasFailed.Store(true)
	}
	if !p.await() || cause != nil && !errors.Is(p.err, ErrElsewhere) {
		return cause
	}
	return p.err
}

// Disconnect follows [Leave], without which MPI takes an exit for a crash. It waits for the other ranks
// to call it, so what one prints before is not lost when another's exit ends the job.
func Disconnect() {
	if Current().queue != nil {
		disconnect.Do(func() { (&Pending{kind: disconnecting}).await() })
	}
}

// await queues p, and reports whether it has ended. A rank that has failed does not wait long for that.
func (p *Pending) await() bool {
	p.done = make(chan struct{})
	Current().queue <- p
	var timeout <-chan time.Time
	if hasFailed.Load() {
		timeout = time.After(exitTimeout)
	} else if p.kind == disconnecting && Timeout() > 0 { // the one wait that MPI cannot be asked after
		timeout = time.After(Timeout())
	}
	select {
	case <-p.done:
		return true
	case <-timeout:
		return false
	}
}
