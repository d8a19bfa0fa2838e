package ranks

import (
	"errors"
	"fmt"
	"time"

	"github.com/gocompile/gocompile/runtime/ranks/mpi"
)

// DefaultTimeout leaves time for a rank that is slow to load its weights, or to write a checkpoint.
const DefaultTimeout = 30 * time.Minute

// ErrTimeout is in the errors of a rank that has given up waiting for the others.
var ErrTimeout = errors.New("a rank has stopped, or a link is cut")

func init() { SetTimeout(DefaultTimeout) }

// SetTimeout says how long a rank waits for the others at any one point. With 0 it never gives up.
func SetTimeout(limit time.Duration) { mpi.Timeout.Store(int64(limit)) }

// Timeout returns what [SetTimeout] set.
func Timeout() time.Duration { return time.Duration(mpi.Timeout.Load()) }

// TimedOut returns the error for a wait at some point that has lasted too long.
func TimedOut(at string) error {
	return fmt.Errorf("rank %d has waited for the others at %s for its timeout of %v: %w", Current().Rank, at, Timeout(), ErrTimeout)
}
