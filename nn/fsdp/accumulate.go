package fsdp

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// An Accumulation puts off the collectives of a step's micro-batches, so that its traffic does not grow with their
// number. The weights must not change while it lasts, and their gradients are incomplete until [Accumulation.Reduce].
// It may span several compiled calls, or lie within one.
type Accumulation struct {
	units []*Unit
	spent []*trace.Tensor // what it has kept between calls, and can free once none is being recorded
}

// Accumulate puts off the sum over replicas, which takes no memory. If whole is set, each unit is also gathered only
// by its first Run, and stays whole, as does its gradient. All ranks must make the same choice.
func Accumulate(whole bool, units ...*Unit) *Accumulation {
	for _, u := range units {
		if u.deferred != nil {
			trace.Failf("Accumulate: %s is in an Accumulation already", u.label)
		}
	}
	for _, u := range units {
		trace.Assign(&u.deferred, &deferral{
			whole: whole, spansCalls: !trace.IsRecording(), tallies: map[*trace.Tensor]*trace.Tally{}, gathered: map[*trace.Tensor]gathered{},
		})
	}
	return &Accumulation{units: slices.Clone(units)}
}

// Reduce ends the accumulation, and adds its gradients to the shards'. All ranks must call it.
func (a *Accumulation) Reduce() {
	trace.NoGrad(func() {
		for _, u := range slices.Backward(a.units) { // as a backward pass finishes them
			a.reduce(u)
		}
	})
	a.Discard()
}

// Discard ends the accumulation, if it has not ended, and forgets the gradients that it has held back. Defer it: after
// a Reduce within a compiled call, it is what frees the whole weights at once.
func (a *Accumulation) Discard() {
	for _, u := range a.units {
		if d := u.deferred; d != nil {
			for _, g := range d.gathered {
				a.spend(d, g.parts...)
			}
			clear(d.gathered)
			trace.Assign(&u.deferred, nil)
		}
	}
	if trace.Assign(&a.units, nil); !trace.IsRecording() {
		for _, t := range a.spent {
			t.Free()
		}
		a.spent = nil
	}
}

func (a *Accumulation) spend(d *deferral, tensors ...*trace.Tensor) {
	if d.spansCalls {
		trace.Assign(&a.spent, append(a.spent, tensors...))
	}
}

// deferral is one unit's state in an Accumulation. Its maps are by weight.
type deferral struct {
	whole      bool
	spansCalls bool // or else it began within one, whose plan decides how long the gathered weights last
	tallies    map[*trace.Tensor]*trace.Tally
	// A failed call does not restore these, or the journal would make them outlive one that succeeds.
	gathered map[*trace.Tensor]gathered
}

// holdsWholes reports whether gradients stop ahead of the reduce-scatter. A group of one has none to save.
func (u *Unit) holdsWholes() bool {
	return u.deferred != nil && u.deferred.whole && !u.replicated && u.among.Size != 1
}

// held gathers weights unless it has done so before.
func (d *deferral) held(u *Unit, shards []*trace.Tensor) []gathered {
	if slices.ContainsFunc(shards, func(w *trace.Tensor) bool { return d.gathered[w].parts == nil || d.gathered[w].parts[0].IsLost() }) {
		trace.Once(func() {
			for i, g := range u.gather(shards) {
				if d.gathered[shards[i]] = g; d.spansCalls {
					for _, part := range g.parts {
						part.Keep()
					}
				}
			}
		})
	}
	all := make([]gathered, len(shards))
	for i, w := range shards {
		all[i] = d.gathered[w]
	}
	return all
}

// collect returns values whose gradients go to their weights' tallies.
func (d *deferral) collect(weights, values []*trace.Tensor) []*trace.Tensor {
	connected := make([]*trace.Tensor, len(weights))
	for i, w := range weights {
		if d.tallies[w] == nil {
			d.tallies[w] = trace.NewTally(values[i])
		}
		connected[i] = d.tallies[w].Collect(values[i])
	}
	return connected
}

// reduce takes the tallies through the stages that they have stopped ahead of.
func (a *Accumulation) reduce(u *Unit) {
	var shards, grads []*trace.Tensor
	for _, w := range u.weights {
		if tally := u.deferred.tallies[w]; tally != nil {
			shards, grads = append(shards, w), append(grads, tally.Take())
		}
	}
	if len(shards) == 0 {
		return
	}
	a.spend(u.deferred, grads...)
	s := u.stages(shards[0].Sharding())
	if attr := s.withinReplica; u.holdsWholes() {
		for i, grad := range grads {
			grads[i] = grad.PadRows(graph.ChunkRows(grad.Dim(0), attr.Index) * attr.Index)
		}
		grads = sum(graph.ReduceScatter, *attr, grads)
		for i, grad := range grads {
			grads[i] = grad.View(grad.Layout().Narrow(0, 0, shards[i].Dim(0)))
		}
	}
	if s.overReplicas != nil {
		grads = sum(graph.AllReduce, *s.overReplicas, grads)
	}
	for i, shard := range shards {
		shard.AddGrad(grads[i])
	}
}

// sum is a collective that frees its operands.
func sum(op graph.Op, attr graph.Attr, terms []*trace.Tensor) []*trace.Tensor {
	sums := trace.Collective("Reduce", op, attr, terms...)
	for _, term := range terms {
		term.Free()
	}
	return sums
}
