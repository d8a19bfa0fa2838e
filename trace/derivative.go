package trace

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime"
)

// derivative holds a plan's backward graphs, one for each set of outputs that have gradients.
type derivative struct {
	Saved   []passes.Saved
	outputs []graph.Type
	needs   needs

	mu        sync.Mutex
	derive    *passes.Derivative
	backwards map[string]*backward
}

type backward struct {
	id        int // stands for the graph in a plan's key
	graph     *graph.Graph
	variables []int  // the Index of the variable that each output is the gradient of
	reads     []bool // the saved values that it uses
}

var backwards atomic.Int64

func newDerivative(derive *passes.Derivative, forward *graph.Graph, needs needs) *derivative {
	d := &derivative{Saved: derive.Saved, needs: needs, derive: derive, backwards: map[string]*backward{}}
	for _, n := range forward.Outputs {
		d.outputs = append(d.outputs, n.Type)
	}
	return d
}

// backwardFrom returns the backward graph for the outputs that are present.
func (d *derivative) backwardFrom(present []bool) *backward {
	var key []byte
	for _, has := range present {
		key = append(key, byte(flag(has)))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if b := d.backwards[string(key)]; b != nil {
		return b
	}
	defer runtime.CountCompileTime(time.Now())
	b := &backward{id: int(backwards.Add(1)), reads: make([]bool, len(d.Saved))}
	b.graph, b.variables = d.derive.Backward(present)
	for id, live := range b.graph.Live() {
		if n := b.graph.Nodes[id]; live && n.Op == graph.Input && n.Index < len(b.reads) {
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
