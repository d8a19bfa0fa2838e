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
func (p *planner) newHead(of *plan) *head {
	if p.single || len(p.nodes) < minHeadNodes {
		return nil
	}
	type arrival struct {
		node int
		runtime.Arrival
	}
	var all []arrival
	for id, n := range p.nodes {
		if n.Op == graph.Scalar {
			all = append(all, arrival{id, runtime.Arrival{IsScalar: true, Index: n.Index}})
		}
	}
	for i, at := range p.inputs {
		if s := &p.slots[at]; !s.isConstant() {
			all = append(all, arrival{int(s.id), runtime.Arrival{Index: i}})
		} else if s.number >= 0 {
			all = append(all, arrival{int(s.id), runtime.Arrival{IsScalar: true, Index: int(s.number)}})
		}
	}
	for i, view := range p.windows {
		all = append(all, arrival{view.ID, runtime.Arrival{Index: len(p.inputs) + i}})
	}
	slices.SortFunc(all, func(a, b arrival) int { return cmp.Compare(a.node, b.node) })

	h, order := &head{}, make([]runtime.Arrival, len(all))
	for i, a := range all {
		h.nodes, order[i] = append(h.nodes, a.node), a.Arrival
	}
	if h.Head = runtime.NewHead(of.Plan, order); h.Head == nil {
		return nil
	}
	return h
}

// expect notes the plan that a recording has ended in.
func (t *transcript) expect(p *plan) { t.plan, t.steady = p, t.plan == p }

// headStart is a head as it runs, if one does.
type headStart struct {
	running *runtime.HeadStart
	awaited int // the node that it waits for
}

// start starts the plan that the last two recordings from a root have ended in.
func (h *headStart) start(t *transcript) {
	h.abandon()
	if t.steady && t.plan.head != nil {
		if h.running = t.plan.head.Start(t.plan.outputs); h.running != nil {
			h.awaited = 0
		}
	}
}

// feed gives the head the operands that have been recorded since it was last fed.
func (h *headStart) feed(r *recording) {
	run := h.running
	defer run.Publish()
	for at, ok := run.Next(); ok; at, ok = run.Next() {
		if h.awaited = r.plan.head.nodes[at]; h.awaited >= len(r.nodes) {
			return
		}
		switch n := r.nodes[h.awaited]; {
		case n.Op == graph.Scalar:
			run.GiveScalar(r.scalars[n.Index])
		case n.Op == graph.View:
			run.GiveInput(windowOf(n, r.input(n.Args[0].Index).storage.buffer.Load()))
		case run.Arrivals[at].IsScalar:
			run.GiveScalar(r.input(n.Index).fill)
		default:
			run.GiveInput(runtime.Window{Buffer: r.input(n.Index).storage.buffer.Load()})
		}
	}
	h.awaited = never
}

const never = math.MaxInt

func (h *headStart) abandon() {
	if h.running != nil {
		h.running.Abandon()
	}
	h.running, h.awaited = nil, never
}
