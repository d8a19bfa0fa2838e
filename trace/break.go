package trace

import (
	"fmt"
	goruntime "runtime"

	"github.com/gocompile/gocompile/graph"
)

// Cause says why the host needs a tensor's value, and how a user can do without.
type Cause struct{ Op, Reason, Hint string }

// Break is a place where a compiled call had to run what it had recorded before it could go on.
type Break struct {
	Cause
	graph.Pos
	Stack []string // the user's frames, innermost first
}

// maxOrdinal is how many of a call's breaks each learn their own survivors. Later ones at the same
// place share them, so that a long loop does not cost a collection for each round.
const maxOrdinal = 128

// Host calls use with t's elements in row-major order. If the present compiled call has yet to compute
// them, that is a break.
func (t *Tensor) Host(cause Cause, use func(bytes []byte)) {
	t.settle()
	m := current()
	if r := m.recorder; r != nil {
		if s := r.find(t.storage); s != nil && s.written {
			s.keep = true
			r.interrupt(cause)
		}
	}
	s := t.storage
	if s.state == shapeOnly {
		Failf("%s: the tensor has only a shape", cause.Op)
	}
	if s.owner == nil || s.owner != m.recorder {
		if !s.markRead() {
			Failf("%s: %s", cause.Op, inUse)
		}
		defer s.users.Add(-1)
		if why := s.unusable(); why != "" {
			Failf("%s: %s", cause.Op, why)
		}
	}
	buffer := must(s.memory())
	use(gather(buffer.Bytes, t.layout, s.dtype.Size()))
	goruntime.KeepAlive(buffer)
}

// gather returns the elements that a layout walks, in order.
func gather(bytes []byte, l graph.Layout, size int) []byte {
	switch {
	case l.Len() == 0:
		return nil
	case l.Strides == nil || l.IsContiguous():
		return bytes[l.Offset*size:][:l.Len()*size]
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

// interrupt runs what has been recorded, and resumes recording from a new root.
func (r *Recorder) interrupt(cause Cause) {
	stack := callers(64)
	var hash uint64
	for _, pc := range stack {
		hash = mix(hash ^ uint64(pc))
	}
	if r.observer != nil {
		b := Break{Cause: cause}
		userFrames(stack, func(frame goruntime.Frame) bool {
			if b.Stack == nil {
				b.Pos = graph.Pos{File: frame.File, Line: frame.Line}
			}
			b.Stack = append(b.Stack, fmt.Sprintf("%s (%s:%d)", frame.Function, frame.File, frame.Line))
			return true
		})
		r.observer.Broke(b)
	}
	r.breaks++
	r.flush(site{hash, min(r.breaks, maxOrdinal)})
	r.root = r.function.rootAfter(hash)
	r.at = r.root
}
