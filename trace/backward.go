package trace

import (
	"cmp"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// Backward adds to each leaf's gradient that of Σ t·seed. A nil seed is ones.
//
// It has two parts. The present recording's own operations are differentiated by one node, which the
// passes expand when a plan is made. From there gradients travel back along the tape, as a call of each
// record's backward graph: inside a compiled call those too become part of its graph.
func (t *Tensor) Backward(seed *Tensor) {
	if seed != nil {
		seed.settle()
	}
	var pass backwardPass
	var sinks []sink
	var grads []*Tensor
	withGrad(true, func() {
		r := Begin("Backward", t)
		y := r.Read(t)
		args := []*graph.Node{y, nil}
		if seed == nil {
			args[1] = r.Const(y.Type, 1)
		} else {
			args[1] = r.Read(seed.Detach())
		}
		history := r.historyOf(y)
		args = append(args, r.variablesIn(history)...)
		if sinks = r.sinksOf(args[2:]); r.revisits(history) || !pass.schedule(sinks) {
			r.Failf(secondBackward)
		}
		r.spend(history)
		grads = r.results(r.Apply(graph.Gradient, args...), len(sinks))
	})
	withGrad(false, func() { pass.run(sinks, grads) })
}

const secondBackward = "an earlier Backward has been through this part of the graph and freed what it saved; " +
	"compute it again, or Detach a value that is carried over"

// historyOf marks, by ID, the nodes that a gradient reaches from y.
func (t *transcript) historyOf(y *graph.Node) []bool {
	history := make([]bool, y.ID+1)
	history[y.ID] = true
	spreadGradient(t.nodes, history)
	return history
}

// spreadGradient marks every node that a gradient reaches from those that are marked.
func spreadGradient(nodes []*graph.Node, marks []bool) {
	for id := len(marks) - 1; id >= 0; id-- {
		if marks[id] {
			for _, arg := range nodes[id].GradientArgs() {
				marks[arg.ID] = true
			}
		}
	}
}

func (t *transcript) variablesIn(history []bool) (variables []*graph.Node) {
	for id, n := range t.nodes[:len(history)] {
		if history[id] && n.Op == graph.Variable {
			variables = append(variables, n)
		}
	}
	return variables
}

func (r *recording) sinksOf(variables []*graph.Node) []sink {
	sinks := make([]sink, len(variables))
	for i, v := range variables {
		sinks[i] = r.sinks[v.Index]
	}
	return sinks
}

// backwardPass carries gradients along the tape. It is scheduled in full before it runs, so that it fails
// before it has changed anything, and knows when a sum has all its terms.
type backwardPass struct {
	visits []visit // newest record first
	sums   map[sink]gradientSum
}

// visit is a record that a backward pass goes through.
type visit struct {
	record  *record
	present []bool // the outputs that get a gradient
	sinks   []sink // of the gradients that it gives
}

// gradientSum is the gradient of one sink, as its terms arrive.
type gradientSum struct {
	sum     *Tensor
	dtype   graph.DType // of the terms
	awaited int
}

// add takes in a term that nothing else refers to, or nil. Halves are summed in f32 and round once, as
// they do within a graph.
func (s *gradientSum) add(term *Tensor) {
	switch s.awaited--; {
	case s.sum == nil && term != nil:
		s.sum, s.dtype = term, term.DType()
		return
	case term == nil && (s.sum == nil || s.awaited > 0 || s.sum.DType() == s.dtype):
		return
	}
	r, before, wide := Begin("Backward"), s.sum, graph.Wide(s.dtype)
	n := r.Cast(r.Read(before), wide)
	if term != nil {
		defer term.Free()
		n = r.Apply(graph.Add, n, r.Cast(r.ReadReshaped(term, n.Shape...), wide))
	}
	if s.awaited == 0 {
		n = r.Cast(n, s.dtype)
	}
	s.sum = r.Result(n)
	before.Free()
}

// schedule finds the records that gradients reach from some sinks. It reports false if one is spent.
func (p *backwardPass) schedule(sinks []sink) bool {
	p.sums = make(map[sink]gradientSum, len(sinks))
	var waiting []visit // oldest first, so that the last has all of its own gradients
	for {
		for _, to := range sinks {
			p.sums[to] = gradientSum{awaited: p.sums[to].awaited + 1}
			if to.edge.record != nil {
				waiting = withEdge(waiting, to.edge)
			}
		}
		if len(waiting) == 0 {
			return true
		}
		next := waiting[len(waiting)-1]
		if waiting = waiting[:len(waiting)-1]; next.record.isSpent(next.present) {
			return false
		}
		next.sinks = next.record.sinksFrom(next.present)
		p.visits, sinks = append(p.visits, next), next.sinks
	}
}

func withEdge(waiting []visit, e edge) []visit {
	at, found := slices.BinarySearchFunc(waiting, e.record.sequence, func(v visit, sequence int64) int {
		return cmp.Compare(v.record.sequence, sequence)
	})
	if !found {
		waiting = slices.Insert(waiting, at, visit{record: e.record})
	}
	v := &waiting[at]
	v.present = append(v.present, make([]bool, max(0, e.output+1-len(v.present)))...)
	v.present[e.output] = true
	return waiting
}

// run takes the gradients of the sinks that the pass was scheduled from.
func (p *backwardPass) run(sinks []sink, grads []*Tensor) {
	p.send(sinks, grads)
	for _, v := range p.visits {
		seeds := make([]*Tensor, len(v.present))
		for output := range seeds {
			seeds[output] = p.sums[sink{edge: edge{v.record, output}}].sum
		}
		grads := make([]*Tensor, len(v.sinks))
		if arrived := present(seeds); slices.Contains(arrived, true) { // a custom operation may have given none
			grads = v.record.backward(v, seeds)
			v.record.spend(arrived)
		}
		p.send(v.sinks, grads)
	}
}

// send adds a term, or nil, to the sum of each sink. A leaf gets its sum whole, as it would from one graph.
func (p *backwardPass) send(sinks []sink, terms []*Tensor) {
	for i, to := range sinks {
		s := p.sums[to]
		s.add(terms[i])
		if p.sums[to] = s; s.awaited == 0 && s.sum != nil && to.leaf != nil {
			to.leaf.accumulate(s.sum)
			delete(p.sums, to)
		}
	}
}
