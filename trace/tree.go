package trace

import (
	"slices"
	"sync/atomic"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/guards"
)

// maxSteps bounds a tree. One that outgrows it is forgotten, and grows again from its roots.
const maxSteps = 1 << 19

// tree holds a function's recordings, which share their common beginnings. Following it takes no
// lock; its maps, and all growth, are under the function's.
type tree struct {
	root    root
	single  root             // of eager operations, such as the backward pass of a call that has returned
	resumed map[uint64]*root // roots after a break, by a hash of its stack
	size    int
}

// step is one operation of some recordings.
type step struct {
	guards.Structure
	pos   *graph.Pos
	stack []uintptr // within the call, if the operation can fail when it runs
	// The steps that can come next are a list, from next through each one's other.
	next  atomic.Pointer[step]
	other *step

	// branch is set once a recording has ended here.
	branch atomic.Pointer[branch]
}

// root is the step before a recording's first operation.
type root struct {
	step
	// history holds recordings from this root that needed a new plan.
	history guards.History
	latest  atomic.Pointer[transcript] // nil while a recorder has it
}

// branch is what is known about the recordings that have one structure.
type branch struct {
	id       int
	liveness map[site]*liveness
	// floating marks, by node, the views of inputs whose offsets were seen to vary.
	floating atomic.Pointer[[]bool]
	// offsets holds those of the last plan, by node.
	offsets map[int]int
}

// site is where a recording ended: at a break, or for the zero site at the end of the call.
type site struct {
	stack   uint64
	ordinal int // among the breaks of its call
}

var branches atomic.Int64

// follow returns the step after s for n, which starts a new branch if no recording had it.
func (s *step) follow(n *graph.Node, f *Function) *step {
	if next := s.find(n); next != nil {
		return next
	}
	next := &step{Structure: guards.StructureOf(n)}
	if f != eager {
		stack := callers()
		if next.pos = posOf(stack); n.Op.IsEffect() {
			inside, _ := cutAtCall(stack)
			next.stack = slices.Clone(inside)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if raced := s.find(n); raced != nil {
		return raced
	}
	next.other = s.next.Load()
	s.next.Store(next)
	t := f.tree.Load()
	if t.size++; t.size > maxSteps {
		f.tree.Store(&tree{})
	}
	return next
}

func (s *step) find(n *graph.Node) *step {
	next := s.next.Load()
	for next != nil && !next.Matches(n) {
		next = next.other
	}
	return next
}

// end returns the branch of the recordings that end at s.
func (s *step) end() *branch {
	if s.branch.Load() == nil {
		s.branch.CompareAndSwap(nil, &branch{id: int(branches.Add(1))})
	}
	return s.branch.Load()
}

// rootAfter returns the root from which recording resumes after a break.
func (f *Function) rootAfter(stack uint64) *root {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.tree.Load()
	if t.resumed == nil {
		t.resumed = map[uint64]*root{}
	}
	if t.resumed[stack] == nil {
		t.resumed[stack] = &root{}
	}
	return t.resumed[stack]
}

func (f *Function) livenessAt(b *branch, at site, nodes int) *liveness {
	f.mu.Lock()
	defer f.mu.Unlock()
	if b.liveness == nil {
		b.liveness = map[site]*liveness{}
	}
	if b.liveness[at] == nil {
		b.liveness[at] = &liveness{slots: make([]atomic.Uint32, nodes)}
	}
	return b.liveness[at]
}
