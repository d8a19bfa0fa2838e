package trace

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime"
)

// Config says how a function is compiled. The zero value is the usual way.
type Config struct {
	Observer  Observer
	Passes    passes.Options
	Reference bool // run in the reference interpreter, with no optional pass
	FullGraph bool // a break is an error
	// RecompileLimit is how many calls after the first may need new kernels, before the function runs
	// eagerly. Zero means [DefaultRecompileLimit], and less means none.
	RecompileLimit int
	Budget         *int      // if set, the most scratch memory that a plan may take, in bytes
	Explain        bool      // plans keep their Stages
	Inspect        func(Run) // if set, it sees each run before it starts
}

// Observer is told what a compiled function does. It must be safe for concurrent use.
type Observer interface {
	// Ran reports one run of a graph, whose inputs and outputs take the given bytes.
	Ran(plan *runtime.Plan, tensorBytes int)
	Broke(Break)
	GuardFailed(guards.Failure)
	Noted(text string)
	// Called reports the end of a call: whether, not being the first, it needed a kernel that the
	// process had not loaded, and whether any of it fell back to the reference interpreter.
	Called(recompiled, fellBack bool)
}

// Function holds the recordings and plans of one compiled function. It is safe for concurrent use.
type Function struct {
	config     Config
	plans      guards.Cache[plan]
	tree       atomic.Pointer[tree]
	called     atomic.Bool
	recompiles atomic.Int64
	warning    sync.Once
	// together is set once it has recorded a collective. It then has no recompile limit: eager code orders
	// collectives in another way, and the ranks would not reach the limit at once.
	together atomic.Bool

	// An implicit function stands for eager code, which nobody asked to compile.
	implicit bool

	mu sync.Mutex // for growing the tree
}

// DefaultRecompileLimit leaves room for a program's first few shapes and paths.
const DefaultRecompileLimit = 32

const (
	maxPlans      = 128
	maxEagerPlans = 8192
)

// NewFunction returns a function that has recorded nothing.
func NewFunction(config Config) *Function {
	if config.Reference {
		config.Passes.Off = config.Passes.Optional()
	}
	config.RecompileLimit = cmp.Or(config.RecompileLimit, DefaultRecompileLimit)
	f := &Function{config: config}
	f.plans.Limit = maxPlans
	f.tree.Store(&tree{})
	return f
}

func newImplicit() *Function {
	f := NewFunction(Config{})
	f.implicit, f.plans.Limit = true, maxEagerPlans
	return f
}

var (
	eager   = newImplicit() // single operations
	regions = newImplicit() // stretches of eager code that must be one graph
)

// Call records body and runs what it recorded. Before it returns, body must [Tensor.Keep] its results.
// If body panics, or a check fails, nothing recorded since the last break has any effect. A call
// inside another is part of that one.
func (f *Function) Call(body func()) {
	m := current()
	if m.harness != nil && !f.implicit {
		f = m.harness.standIn(f)
	}
	switch {
	case !f.implicit && (m.disabled || disabledEverywhere() && m.harness == nil):
		body()
	case m.recorder != nil:
		m.recorder.include(f, body)
	case f.recompiles.Load() > int64(max(f.config.RecompileLimit, 0)) && !f.together.Load():
		f.fallBack(body)
	default:
		for _, deliver := range f.record(body) {
			deliver()
		}
	}
}

var disabledEverywhere = sync.OnceValue(func() bool {
	set := os.Getenv("GOCOMPILE_DISABLE")
	return set != "" && set != "0"
})

func (f *Function) record(body func()) (observations []func()) {
	m, leave := enter()
	defer leave()
	r := newRecorder(f, m, &f.tree.Load().root)
	m.recorder = r
	defer func() {
		r.undo()
		r.finish()
		r.recycle()
	}()
	r.head.start(r.transcript)
	r.whole(f, body)
	r.flush(site{})
	return r.observations
}

// fallBack runs a function that has passed its recompile limit.
func (f *Function) fallBack(body func()) {
	const cause = "the function has needed new kernels on more than %d calls; its report's guard failures say why"
	if f.config.FullGraph {
		Failf("FullGraph: "+cause, max(f.config.RecompileLimit, 0))
	}
	f.warning.Do(func() {
		slog.Warn("gocompile: running a compiled function eagerly from now on", "cause", errorAt(fmt.Sprintf(cause, max(f.config.RecompileLimit, 0)), nil))
	})
	if f.config.Observer != nil {
		defer f.config.Observer.Called(false, true)
	}
	Disable(Cause{}, body)
}

// Region calls body, and returns its result. In eager mode, its operations form one graph.
func Region(body func() *Tensor) *Tensor {
	if current().recorder != nil {
		return body()
	}
	return region(func() []*Tensor { return []*Tensor{body()} })[0]
}

// region is [Region] for any number of results.
func region(body func() []*Tensor) (results []*Tensor) {
	if current().recorder != nil {
		return body()
	}
	regions.Call(func() {
		results = body()
		for _, t := range results {
			if t != nil {
				t.Keep()
			}
		}
	})
	return results
}

// Once calls body, whose values no backward pass computes again, even within a [Checkpoint].
func Once(body func()) {
	if r := current().recorder; r != nil {
		defer func(region int) { r.region = region }(r.region)
		r.region = 0
	}
	body()
}

// Checkpoint is a Region whose intermediate values the backward pass computes again.
func Checkpoint(body func() *Tensor) *Tensor {
	return Region(func() *Tensor {
		if r := current().recorder; r.region == 0 {
			r.regions++
			r.region = r.regions
			defer func() { r.region = 0 }()
		}
		return body()
	})
}
