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
	var pass backwardPass
	var sinks []sink
	var grads []*Tensor
	if seed != nil {
		seed.settle()
	}
	withGrad(true, func() { sinks, grads = t.differentiate(seed) })
	withGrad(false, func() {
		pass.send(sinks, grads)
		for len(pass.waiting) > 0 {
			next := pass.waiting[len(pass.waiting)-1]
			pass.waiting = slices.Delete(pass.waiting, len(pass.waiting)-1, len(pass.waiting))
			pass.send(next.record.backward(next.grads))
		}
	})
}

// differentiate returns the gradient of each variable of the recording that t depends on.
func (t *Tensor) differentiate(seed *Tensor) ([]sink, []*Tensor) {
	r := Begin("Backward", t)
	y := r.Read(t)
	args := []*graph.Node{y, nil}
	if seed == nil {
		args[1] = r.Const(y.Type, 1)
	} else {
		args[1] = r.Read(seed.Detach())
	}
	reached := make([]bool, y.ID+1)
	reached[y.ID] = true
	spreadGradient(r.nodes, reached)
	var sinks []sink
	for id, n := range r.nodes[:len(reached)] {
		if reached[id] && n.Op == graph.Variable {
			args, sinks = append(args, n), append(sinks, r.sinks[n.Index])
		}
	}
	return sinks, r.results(r.Apply(graph.Gradient, args...), len(sinks))
}

// results ends the operation, and returns a tensor for each element of a tuple.
func (r *Recorder) results(tuple *graph.Node, count int) []*Tensor {
	tensors := make([]*Tensor, count)
	for i := range tensors {
		n := r.numbered(graph.Result, graph.Type{}, i, tuple)
		tensors[i] = r.tensor(n, n.Shape)
	}
	r.End()
	return tensors
}

// backwardPass holds the records that gradients have reached, oldest first. The newest has all of its own.
type backwardPass struct{ waiting []waitingRecord }

type waitingRecord struct {
	record *record
	grads  []*Tensor // by output
}

func (p *backwardPass) send(sinks []sink, grads []*Tensor) {
	for i, to := range sinks {
		if grads[i] == nil || to.isNone() {
			continue
		}
		if to.leaf != nil {
			to.leaf.accumulate(grads[i])
			continue
		}
		rec := to.edge.record
		if rec.isReleased() {
			Failf("Backward: an earlier Backward has been through this part of the graph and freed what it saved; " +
				"compute it again, or Detach a value that is carried over")
		}
		at, found := slices.BinarySearchFunc(p.waiting, rec.sequence, func(w waitingRecord, sequence int64) int {
			return cmp.Compare(w.record.sequence, sequence)
		})
		if !found {
			p.waiting = slices.Insert(p.waiting, at, waitingRecord{rec, make([]*Tensor, len(rec.unspent))})
		}
		if sum := &p.waiting[at].grads[to.edge.output]; *sum == nil {
			*sum = grads[i]
		} else {
			addInto(*sum, grads[i])
		}
	}
}

func (rec *record) isReleased() bool {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return rec.released
}

// backward returns the gradients of the record's variables, given those of its outputs, which it frees.
func (rec *record) backward(grads []*Tensor) ([]sink, []*Tensor) {
	if rec.derivative == nil {
		results := rec.custom(grads)
		rec.spend(present(grads))
		return rec.sinks, results
	}
	b := rec.derivative.backwardFrom(grads)
	r := begin("Backward", rec.function)
	if r.single {
		r.observer = rec.observer
	}
	args := make([]*graph.Node, 0, len(rec.saved)+len(grads))
	for i, saved := range rec.derivative.Saved {
		args = append(args, r.readSaved(saved, rec.saved[i]))
	}
	for _, grad := range grads {
		if grad != nil {
			args = append(args, r.Read(grad))
		}
	}
	r.journal.spent = append(r.journal.spent, spentRecord{rec, b.reached})
	results := r.results(r.Emit(graph.Call, graph.Type{}, graph.Attr{Index: b.id, Sub: b.graph}, args...), len(b.variables))
	for _, grad := range grads {
		if grad != nil {
			grad.Free()
		}
	}
	sinks := make([]sink, len(b.variables))
	for i, variable := range b.variables {
		sinks[i] = rec.sinks[variable]
	}
	return sinks, results
}
