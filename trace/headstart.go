package trace

import (
	"cmp"
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime"
)

// This file starts a plan while a recording that is expected to end in it is still being made. It gives up
// at the first node that differs from the last recording's.

// minHeadNodes is the length from which a recording takes long enough for that.
const minHeadNodes = 200

// head is a plan's [runtime.Head], with the node at which each of its operands is recorded.
type head struct {
	*runtime.Head
	nodes []int
}

// newHead returns the head of the recording's new plan, or nil.
func (r *Recorder) newHead(p *plan) *head {
	if r.single || len(r.nodes) < minHeadNodes {
		return nil
	}
	type arrival struct {
		node int
		runtime.Arrival
	}
	var all []arrival
	for id, n := range r.nodes {
		if n.Op == graph.Scalar {
			all = append(all, arrival{id, runtime.Arrival{IsScalar: true, Index: n.Index}})
		}
	}
	for i, at := range r.inputs {
		if s := &r.slots[at]; !s.isConstant() {
			all = append(all, arrival{int(s.id), runtime.Arrival{Index: i}})
		} else if s.number >= 0 {
			all = append(all, arrival{int(s.id), runtime.Arrival{IsScalar: true, Index: int(s.number)}})
		}
	}
	for i, view := range r.flushing.windows {
		all = append(all, arrival{view.ID, runtime.Arrival{Index: len(r.inputs) + i}})
	}
	slices.SortFunc(all, func(a, b arrival) int { return cmp.Compare(a.node, b.node) })

	h, order := &head{}, make([]runtime.Arrival, len(all))
	for i, a := range all {
		h.nodes, order[i] = append(h.nodes, a.node), a.Arrival
	}
	if h.Head = p.Head(order); h.Head == nil {
		return nil
	}
	return h
}

// expect notes the plan that a recording has ended in.
func (t *transcript) expect(p *plan) { t.plan, t.steady = p, t.plan == p }

// startHead starts the plan that the last two recordings from the root have ended in.
func (r *Recorder) startHead() {
	r.abandonHead()
	if r.steady && r.plan.head != nil {
		if r.head = r.plan.head.Start(r.plan.outputs); r.head != nil {
			r.feedFrom = 0
		}
	}
}

// feedHead gives the head the operands that have been recorded since it was last fed.
func (r *Recorder) feedHead() {
	h := r.head
	defer h.Publish()
	for at, ok := h.Next(); ok; at, ok = h.Next() {
		if r.feedFrom = r.plan.head.nodes[at]; r.feedFrom >= len(r.nodes) {
			return
		}
		switch n := r.nodes[r.feedFrom]; {
		case n.Op == graph.Scalar:
			h.GiveScalar(r.scalars[n.Index])
		case n.Op == graph.View:
			h.GiveInput(windowOf(n, r.slots[r.inputs[n.Args[0].Index]].storage.buffer.Load()))
		case h.Arrivals[at].IsScalar:
			h.GiveScalar(r.slots[r.inputs[n.Index]].fill)
		default:
			h.GiveInput(runtime.Window{Buffer: r.slots[r.inputs[n.Index]].storage.buffer.Load()})
		}
	}
	r.feedFrom = never
}

const never = math.MaxInt

func (r *Recorder) abandonHead() {
	if r.head != nil {
		r.head.Abandon()
	}
	r.head, r.feedFrom = nil, never
}
