package train

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/gocompile/gocompile/internal/profile"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/units"
)

// RunProfiled is [Run], and writes a trace of it to path unless that is "".
func RunProfiled(o Options, observer Observer, path string) (Summary, error) {
	if path == "" {
		return Run(o, observer)
	}
	if err := o.RefuseOverwriting("profile", path); err != nil {
		return Summary{}, err
	}
	trace, err := profile.CreateTrace(path)
	if err != nil {
		return Summary{}, fmt.Errorf("cannot write the profile: %w", err)
	}
	runtime.SetProfiler(trace)
	summary, err := Run(o, &tracer{Observer: observer, trace: trace})
	runtime.SetProfiler(nil)
	if unwritten := trace.Close(); unwritten != nil && err == nil {
		err = fmt.Errorf("cannot write the profile: %w", unwritten)
	}
	return summary, err
}

// SameFile reports whether two paths lead to one file or folder that exists.
func SameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func (s Step) took() time.Duration { return time.Duration(s.Seconds * float64(time.Second)) }

// A tracer adds each step to a trace.
type tracer struct {
	Observer
	trace  *profile.Trace
	warned bool
}

// Step goes on after a failed write, since the training is worth more than its trace.
func (t *tracer) Step(s Step) error {
	err := t.trace.Step("step "+strconv.Itoa(s.Step), time.Now().Add(-s.took()), s.took(), s)
	switch {
	case t.warned:
	case err != nil:
		t.warned = true
		t.Warn(fmt.Sprintf("the profile ends before step %d: %v", s.Step, err))
	case t.trace.Dropped() > 0:
		t.warned = true
		t.Warn(fmt.Sprintf("the profile reached %s in step %d: it gets no more kernels", units.Bytes(t.trace.Limit), s.Step))
	}
	return t.Observer.Step(s)
}
