package trace

import (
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
}

// Observer is told what a compiled function does. It must be safe for concurrent use.
type Observer interface {
	// Ran reports one run of a graph, whose inputs and outputs take the given bytes.
	Ran(plan *runtime.Plan, tensorBytes int)
	Broke(Break)
	GuardFailed(guards.Failure)
	// Called reports the end of a call: whether, not being the first, it needed a kernel that the
	// process had not loaded, and whether any of it fell back to the reference interpreter.
	Called(recompiled, fellBack bool)
}

// Function holds the recordings and plans of one compiled function. It is safe for concurrent use.
type Function struct {
	config Config
	plans  guards.Cache[plan]
	tree   atomic.Pointer[tree]
	called atomic.Bool

	// An implicit function stands for eager code, which nobody asked to compile.
	implicit bool

	mu sync.Mutex // for growing the tree
}

const (
	maxPlans      = 128
	maxEagerPlans = 8192
)

// NewFunction returns a function that has recorded nothing.
func NewFunction(config Config) *Function {
	if config.Reference {
		config.Passes.Off = passes.Optional()
	}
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
	if outer := current().recorder; outer != nil {
		if outer.observer == nil {
			outer.observer = f.config.Observer
		}
		body()
		return
	}
	m, leave := enter()
	defer leave()
	r := newRecorder(f, m)
	m.recorder = r
	defer func() {
		r.undo()
		if r.observer != nil {
			r.observer.Called(f.called.Swap(true) && r.newKernels > 0, r.fellBack)
		}
		r.recycle()
	}()
	body()
	r.flush(site{})
}

// Region calls body, and returns its result. In eager mode, its operations form one graph.
func Region(body func() *Tensor) (result *Tensor) {
	if current().recorder != nil {
		return body()
	}
	regions.Call(func() {
		if result = body(); result != nil {
			result.Keep()
		}
	})
	return result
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
