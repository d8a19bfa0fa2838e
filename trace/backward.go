package trace

import (
	"cmp"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/passes"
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
		if len(r.maps) > 0 {
			r.Failf("inside VMap the samples have no Grad of their own; use tensor.Gradients")
		}
		t.warnOfGradient()
		y := r.Read(t)
		args := []*graph.Node{y, nil}
		if seed == nil {
			args[1] = r.Const(y.Type, 1)
		} else {
			args[1] = r.Read(seed.Detach())
		}
		history := r.historyOf(y)
		args = append(args, slices.DeleteFunc(r.variablesIn(history), func(v *graph.Node) bool { return r.has(v, mapped) })...)
		if sinks = r.sinksOf(args[2:]); r.revisits(history) {
			r.Failf(secondBackward)
		}
		if why := pass.schedule(sinks); why != "" {
			r.Failf("%s", why)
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
	graph.Spread(t.nodes, history, (*graph.Node).History)
	return history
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
	present []bool // the ports that get a gradient
	sinks   []sink // of the gradients that it gives
}

// gradientSum is the gradient of one sink, as its terms arrive.
type gradientSum struct {
	sum     *Tensor
	dtype   graph.DType // of the terms
	awaited int
}

// zero stands for the gradient of what a backward pass reaches only through a [graph.Depend].
var zero = &Tensor{}

// add takes in a term that nothing else refers to, zero or nil. Halves are summed in f32 and round once, as
// they do within a graph.
func (s *gradientSum) add(term *Tensor) {
	if term == zero {
		s.sum, term = cmp.Or(s.sum, zero), nil
	}
	switch s.awaited--; {
	case s.sum == nil || s.sum == zero:
		if term != nil {
			s.sum, s.dtype = term, term.DType()
		}
		return
	case term == nil && (s.awaited > 0 || s.sum.DType() == s.dtype):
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

// schedule finds the records that gradients reach from some sinks. If one refuses, it says why.
func (p *backwardPass) schedule(sinks []sink) (refusal string) {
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
			return ""
		}
		next := waiting[len(waiting)-1]
		if waiting, refusal = waiting[:len(waiting)-1], next.record.refuses(passes.Request{Seeded: next.present}); refusal != "" {
			return refusal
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
		seeds, seeded, reached := make([]*Tensor, len(v.present)), make([]bool, len(v.present)), make([]bool, len(v.present))
		for port := range seeds {
			sum := p.sums[sink{edge: edge{v.record, port}}].sum
			if reached[port] = sum != nil; reached[port] && sum != zero { // a custom operation may have given none
				seeds[port], seeded[port] = sum, true
			}
		}
		grads := make([]*Tensor, len(v.sinks))
		if slices.Contains(reached, true) {
			grads = v.gradients(seeds, seeded, reached)
			v.record.spend(reached)
		}
		p.send(v.sinks, grads)
	}
}

// gradients returns a gradient, zero or nil for each of the visit's sinks. It frees the seeds.
func (v visit) gradients(seeds []*Tensor, seeded, reached []bool) []*Tensor {
	rec, d, some := v.record, v.record.derivative, slices.Contains(seeded, true)
	switch {
	case d == nil && some:
		return rec.customGradients(seeds, false)
	case d == nil:
		return slices.Repeat([]*Tensor{zero}, len(v.sinks))
	}
	var found []*Tensor
	b := d.backward(passes.Request{Seeded: seeded})
	if len(b.Variables) > 0 {
		found = rec.call("Backward", b, seeds)
	}
	for _, seed := range seeds {
		if seed != nil {
			seed.Free()
		}
	}
	if len(found) == len(v.sinks) {
		return found
	}
	grads, all := make([]*Tensor, len(v.sinks)), d.backward(passes.Request{Seeded: v.present}).Reached
	for _, variable := range d.backward(passes.Request{Seeded: reached}).Reached {
		grads[slices.Index(all, variable)] = zero
	}
	for i, variable := range b.Variables {
		grads[slices.Index(all, variable)] = found[i]
	}
	return grads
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
