package cpu

import (
	"slices"
	"sync/atomic"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/runtime/cpu/threads"
)

// Recording a small step takes about as long as running it, and its kernels are too small to share well.
// So while a call is being recorded, a spare thread starts on the plan that it is expected to end in, as far
// as the operands are known. It writes only scratch memory and new outputs, so a wrong guess changes nothing.

// Costs in nanoseconds.
const (
	minHeadCost   = 20e3  // repays the hand-over
	maxHeadLaunch = 200e3 // the longest that a recorded call may wait for one thread
)

// Arrival is an operand of a plan: an input, or a run-time number.
type Arrival struct {
	IsScalar bool
	Index    int
}

// Head is the first launches of a plan, which can run before all its operands are known.
type Head struct {
	Arrivals []Arrival // those that it needs, in their order

	executable      *executable
	needs           []int32 // by launch: how many must have arrived
	inputs, scalars int
}

// NewHead returns p's head, if its operands become known in the given order, or nil if it is too short to matter.
func NewHead(p *backend.Plan, order []Arrival) *Head {
	x, onCPU := p.Executable.(*executable)
	if !onCPU {
		return nil
	}
	h, places := &Head{executable: x}, map[Arrival]int{}
	for i, a := range order {
		places[a] = i
	}
	needed, cost, total := 0, 0.0, 0.0
	for i := range x.launches {
		l := &x.launches[i]
		total += l.cost()
		if len(h.needs) < i || l.changesInput || l.Start != nil || l.Wait != nil || l.cost() > maxHeadLaunch {
			continue
		}
		if need, ok := x.need(l, places); ok {
			needed, cost = max(needed, need), cost+l.cost()
			h.needs = append(h.needs, int32(needed))
		}
	}
	if cost < max(minHeadCost, total/10) {
		return nil
	}
	h.Arrivals = order[:needed]
	for _, a := range h.Arrivals {
		if a.IsScalar {
			h.scalars = max(h.scalars, a.Index+1)
		} else {
			h.inputs = max(h.inputs, a.Index+1)
		}
	}
	return h
}

// need returns how many operands must have arrived for a launch, if all of its own ever do.
func (x *executable) need(l *launch, places map[Arrival]int) (need int, ok bool) {
	touched := l.addresses
	if c := l.Check; c != nil {
		touched = []address{
			{offset: c.OK.Offset, end: c.OK.Offset + 1, buffer: x.buffers[c.OK.Buffer]},
			{offset: 8 * c.Culprit.Offset, end: 8*c.Culprit.Offset + 8, buffer: x.buffers[c.Culprit.Buffer]},
		}
	}
	var own []Arrival
	for _, a := range touched {
		switch a.buffer.Place {
		case kernel.Input:
			own = append(own, Arrival{Index: a.buffer.At})
		case kernel.Scalars:
			for at := a.offset / scalarSize; at*scalarSize < a.end; at++ {
				own = append(own, Arrival{IsScalar: true, Index: at})
			}
		}
	}
	for _, a := range own {
		place, arrives := places[a]
		if !arrives {
			return 0, false
		}
		need = max(need, place+1)
	}
	return need, true
}

// HeadStart is a head as it runs. It ends with [HeadStart.Abandon], or in a run that has it among its [backend.Operands].
type HeadStart struct {
	*Head
	frame      *frame // nil once it has ended
	background *threads.Background
	windows    []backend.Window // by Index
	outputs    []*backend.Buffer
	given      int
	stalled    bool

	_       [128]byte
	arrived atomic.Int32
	_       [128]byte
}

// Start starts h, given the types of its plan's outputs. It returns nil if no thread or memory is to be had.
func (h *Head) Start(outputs []graph.Type) *HeadStart {
	pool := threads.Shared()
	if !pool.HasSpare() || backend.CurrentProfiler() != nil {
		return nil
	}
	f, err := h.executable.newFrame(pool)
	if err != nil {
		return nil
	}
	s := &HeadStart{Head: h, frame: f, windows: make([]backend.Window, h.inputs)}
	f.inputs, f.scalars = make([][]byte, h.inputs), slices.Grow(f.scalars[:0], h.scalars)[:h.scalars]
	for _, t := range outputs {
		b, err := h.executable.NewOutput(t.Bytes())
		if err != nil {
			s.release()
			return nil
		}
		s.outputs, f.outputs = append(s.outputs, b), append(f.outputs, b.Bytes())
	}
	backend.HostUsers.Add(1)
	s.background = pool.Submit(s.run)
	return s
}

func (s *HeadStart) run(b *threads.Background) {
	f, arrived := s.frame, int32(0)
	for ; f.next < len(s.needs); f.next++ {
		need := s.needs[f.next]
		if !b.Await(func() bool {
			if arrived < need {
				arrived = s.arrived.Load()
			}
			return arrived >= need
		}) || !f.performAlone(threads.BackgroundWorker) {
			return
		}
	}
}

// Next returns the operand that is to be given next, if there is one.
func (s *HeadStart) Next() (position int, ok bool) {
	return s.given, s.given < len(s.Arrivals) && !s.stalled
}

// GiveInput gives the next operand, which must stay as it is until s ends. One that the host does not have
// yet ends the arrivals.
func (s *HeadStart) GiveInput(w backend.Window) {
	if w.Buffer == nil || w.Buffer.Remote() != nil {
		s.stalled = true
		return
	}
	at := s.Arrivals[s.given].Index
	s.windows[at], s.frame.inputs[at] = w, w.Buffer.Bytes()[w.Offset:]
	s.given++
}

// GiveScalar gives the next operand.
func (s *HeadStart) GiveScalar(value graph.Bits) {
	s.frame.scalars[s.Arrivals[s.given].Index] = value
	s.given++
}

// Publish lets the launches go on with what has been given.
func (s *HeadStart) Publish() { s.arrived.Store(int32(s.given)) }

// Outputs returns the buffers that a run of p must write if it is to go on from s, each with a new holder.
// If s is of another plan, it is abandoned, and has none.
func (s *HeadStart) Outputs(p *backend.Plan) []*backend.Buffer {
	if p.Executable != s.executable {
		s.Abandon()
	}
	for _, b := range s.outputs {
		b.Hold()
	}
	return s.outputs
}

// Abandon ends s, if nothing else has.
func (s *HeadStart) Abandon() {
	if s.frame != nil {
		s.cancel()
		s.release()
	}
}

func (s *HeadStart) cancel() {
	s.background.Cancel()
	backend.HostUsers.Add(-1)
}

func (s *HeadStart) release() {
	if s.frame != nil {
		s.frame.release()
	}
	for _, b := range s.outputs {
		b.Release()
	}
	s.frame, s.outputs = nil, nil
}

// takeOver ends s. If what it has done is the beginning of a run of x on these operands, it returns the frame to go on in.
func (s *HeadStart) takeOver(x *executable, o *backend.Operands, scalars []graph.Bits) *frame {
	if s == nil || s.frame == nil {
		return nil
	}
	defer s.release()
	same := s.executable == x && slices.Equal(s.outputs, o.Outputs) && !slices.ContainsFunc(s.Arrivals[:s.arrived.Load()], func(a Arrival) bool {
		if a.IsScalar {
			return s.frame.scalars[a.Index] != scalars[a.Index]
		}
		return s.windows[a.Index] != o.Inputs[a.Index]
	})
	if s.cancel(); !same {
		return nil
	}
	f := s.frame
	s.frame = nil
	backend.Counters.Early.Add(int64(f.next))
	return f
}
