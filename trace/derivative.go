package trace

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime"
)

// derivative holds a plan's backward graphs, one for each request.
type derivative struct {
	Saved   []passes.Saved
	needs   needs
	sharded bool // it has sharded weights

	mu        sync.Mutex
	derive    *passes.Derivative
	backwards map[string]*backward
}

type backward struct {
	passes.Backward
	id    int // stands for the graph in a plan's key
	flags graph.Flags
	reads []bool // the saved values that it uses
}

var backwards atomic.Int64

func newDerivative(derive *passes.Derivative, forward *graph.Graph, needs needs) *derivative {
	return &derivative{
		Saved: derive.Saved, needs: needs, derive: derive, backwards: map[string]*backward{},
		sharded: slices.ContainsFunc(forward.Nodes, func(n *graph.Node) bool { return n.Op == graph.Unshard }),
	}
}

func (d *derivative) backward(request passes.Request) *backward {
	key := make(guards.Key, 0, 32).Put(flag(request.Differentiable), len(request.Targets)).Put(request.Targets...)
	for port, has := range request.Seeded {
		if has {
			key = key.Put(port)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if b := d.backwards[string(key)]; b != nil {
		return b
	}
	defer runtime.CountCompileTime(time.Now())
	b := &backward{Backward: d.derive.Backward(request), id: int(backwards.Add(1)), reads: make([]bool, len(d.Saved))}
	if request.Differentiable {
		b.flags = graph.Differentiable
	}
	for _, n := range b.Graph.LiveNodes() {
		if n.Op == graph.Input && n.Index < len(b.reads) {
			b.reads[n.Index] = true
		}
	}
	d.backwards[string(key)] = b
	return b
}

// partition adds to g what a later backward pass needs, if there can be one.
func (p *plan) partition(g *graph.Graph, needs needs) *graph.Graph {
	differentiable := make([]bool, len(g.Outputs))
	for _, to := range p.results {
		if to.history == live {
			differentiable[to.output] = true
		}
	}
	if !slices.Contains(differentiable, true) {
		return g
	}
	g, derived := passes.Partition(g, differentiable)
	p.derivative = newDerivative(derived, g, needs)

	// An input that is saved keeps its buffer, and its new value gets another.
	writes := g.Writes
	g.Writes = nil
	for i, to := range p.results {
		if to.output >= 0 {
			continue
		}
		w := writes[0]
		writes = writes[1:]
		if slices.ContainsFunc(derived.Saved, func(s passes.Saved) bool { return s.From == passes.FromInput && s.Index == w.Input }) {
			p.results[i].output, g.Outputs = len(g.Outputs), append(slices.Clip(g.Outputs), w.Value)
		} else {
			g.Writes = append(g.Writes, w)
		}
	}
	return g
}
