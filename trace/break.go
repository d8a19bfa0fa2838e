package trace

import (
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime"
)

// Cause says why the host needs a tensor's value, and how a user can do without.
type Cause struct{ Op, Reason, Hint string }

// Break is a place where a compiled call had to run what it had recorded before it could go on.
type Break struct {
	Cause
	Stack []Frame // the user's, innermost first
	// Cost is the time until recording resumed, less that for compiling and for the graph's kernels,
	// which would have run anyway.
	Cost time.Duration
}

// maxOrdinal is how many of a call's breaks each learn their own liveness. Later ones at the same
// place share one, so that a long loop does not cost a collection for each round.
const maxOrdinal = 128

// Host calls use with t's elements in row-major order. If the present compiled call has yet to compute
// them, that is a break.
func (t *Tensor) Host(cause Cause, use func(bytes []byte)) {
	if t.settle(); t.IsQuantized() {
		t = t.widened()
		defer t.Free()
	}
	if r := current().recorder; t.IsPending() {
		r.find(t.storage).keep = true
		r.interrupt(cause, func() { t.read(cause, use) })
	} else {
		t.read(cause, use)
	}
}

func (t *Tensor) read(cause Cause, use func(bytes []byte)) {
	s := t.storage
	if r := current().recorder; r == nil || !r.made(s) {
		if !s.markRead() {
			Failf("%s: %s", cause.Op, inUse)
		}
		defer s.users.Add(-1)
		if why := s.unusable(); why != "" {
			Failf("%s: %s", cause.Op, why)
		}
	}
	if s.state == shapeOnly {
		Failf("%s: the tensor has only a shape", cause.Op)
	}
	l, size := t.layout, s.dtype.Size()
	if l.Len() == 0 {
		use(nil)
		return
	}
	low, high := 0, l.Len()-1
	if l.Strides != nil {
		low, high = l.Span()
	}
	l.Offset -= low
	span := runtime.Window{Buffer: must(s.memory()), Offset: low * size}
	check(span.Read((high-low+1)*size, func(bytes []byte) { use(gather(bytes, l, size)) }))
}

// gather returns the elements that a layout walks, in order, given the bytes that it spans.
func gather(bytes []byte, l graph.Layout, size int) []byte {
	if l.Strides == nil || l.IsContiguous() {
		return bytes
	}
	out := make([]byte, 0, l.Len()*size)
	var walk func(d, at int)
	walk = func(d, at int) {
		if d == len(l.Shape) {
			out = append(out, bytes[at*size:][:size]...)
			return
		}
		for i := range l.Shape[d] {
			walk(d+1, at+i*l.Strides[d])
		}
	}
	walk(0, l.Offset)
	return out
}

// Disable calls body eagerly, with every compiled function in it. Inside a compiled call it is a break.
func Disable(cause Cause, body func()) {
	eagerly := func() {
		m, leave := enter()
		defer leave()
		m.recorder, m.disabled = nil, true
		body()
	}
	if r := current().recorder; r != nil {
		r.interrupt(cause, eagerly)
	} else {
		eagerly()
	}
}

// interrupt runs what has been recorded, then calls host, and resumes recording from a new root.
func (r *Recorder) interrupt(cause Cause, host func()) {
	began := time.Now()
	stack := callers()
	inside, _ := cutAtCall(stack)
	var hash uint64
	for _, pc := range inside {
		hash = mix(hash ^ uint64(pc))
	}
	r.breaks++
	r.interrupted, r.discounted = true, 0
	defer func() { r.interrupted = false }()
	r.flushAtBreak(cause, site{hash, min(r.breaks, maxOrdinal)})
	r.startAt(r.function.rootAfter(hash))
	r.regions = r.region
	host()
	r.head.start(r.transcript)

	if r.observer != nil {
		cost := time.Since(began) - r.discounted
		r.observer.Broke(Break{cause, userFrames(stack, maxDepth), cost})
	}
}

func (r *Recorder) flushAtBreak(cause Cause, at site) {
	defer func() {
		if fault := recover(); fault != nil {
			r.failure = fault
			panic(fault)
		}
	}()
	if r.failure != nil {
		panic(r.failure)
	}
	if len(r.maps) > 0 {
		Failf("VMap: a break in the mapped function, which runs once for all samples: %s", cause.Reason)
	}
	if r.fullGraph {
		Failf("FullGraph: graph break: %s; %s", cause.Reason, cause.Hint)
	}
	r.flush(at)
}
