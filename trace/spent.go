package trace

import (
	"math/big"
	"slices"
	"sync"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/passes"
)

// A backward pass spends each operation that has saved a value for it, and no later one can go through that.
// The rule is about operations, and not about the graphs that they happen to run in, so that a program is
// refused in the same places however much of it is compiled.

// savers remembers [transcript.saves], by the operation and its operands' traits.
var savers sync.Map

// saves reports whether n, which is tracked, would keep a tensor for its gradient if it ran on its own.
func (t *transcript) saves(n *graph.Node) bool {
	switch {
	case n.Op == graph.FlexAttention, n.Op == graph.Depend:
		return true
	case n.Op == graph.Variable, n.Op == graph.Result, n.Op == graph.Concat, n.Op == graph.Sample, n.Op == graph.Stack, n.Results() != nil:
		return false
	case n.Op == graph.Piece, n.Pieces() != nil: // in eager mode these are views
		return false
	}
	var key struct {
		op   graph.Op
		args [8]trait
	}
	key.op = n.Op
	for i, arg := range n.Args[:min(len(n.Args), len(key.args))] {
		key.args[i] = t.entries[arg.ID].traits & (tracked | fromTensor)
	}
	known, ok := savers.Load(key)
	if !ok {
		known, _ = savers.LoadOrStore(key, slices.ContainsFunc(t.savedBy(n), func(s passes.Saved) bool { return s.From != passes.FromScalar }))
	}
	return known.(bool)
}

// savedBy partitions a graph of n alone.
func (t *transcript) savedBy(n *graph.Node) []passes.Saved {
	var b graph.Builder
	args := make([]*graph.Node, len(n.Args))
	for i, arg := range n.Args {
		source := graph.Node{Op: graph.Scalar, Type: arg.Type, Attr: graph.Attr{Index: i}}
		if t.has(arg, fromTensor) {
			source.Op = graph.Input
		}
		if args[i] = b.Emit(source); t.has(arg, tracked) {
			args[i] = b.Apply(graph.Variable, args[i])
		}
	}
	b.Graph.Outputs = []*graph.Node{b.Like(n, args...)}
	_, d := passes.Partition(passes.Prepare(&b.Graph, passes.Options{}), []bool{true})
	return d.Saved
}

// revisits reports whether a history has a node that the recording has spent.
func (r *recording) revisits(history []bool) bool {
	return slices.ContainsFunc(r.spent, func(id int32) bool { return int(id) < len(history) && history[id] })
}

func (r *recording) spend(history []bool) {
	for id, reached := range history {
		if reached && r.entries[id].traits&saver != 0 {
			r.spent = append(r.spent, int32(id))
		}
	}
}

// consumed marks the nodes whose history has one that the recording has spent. Nothing is saved for them.
func (r *recording) consumed() []bool {
	marks := make([]bool, len(r.nodes))
	for _, id := range r.spent {
		marks[id] = true
	}
	for id, n := range r.nodes {
		marks[id] = marks[id] || slices.ContainsFunc(n.History(), func(arg *graph.Node) bool { return marks[arg.ID] })
	}
	return marks
}

// needs says which of a record's saving operations the backward pass of each output goes through. Two
// histories that share one also share its earliest saving ancestor, so only those have a bit.
type needs struct {
	byOutput []*big.Int // nil for none
	all      *big.Int
}

// needs returns those of some outputs, which may be nil.
func (t *transcript) needs(outputs []*graph.Node) needs {
	history := make([]bool, len(t.nodes))
	for _, n := range outputs {
		if n != nil {
			history[n.ID] = true
		}
	}
	graph.Spread(t.nodes, history, (*graph.Node).History)
	sets, bits := make([]*big.Int, len(t.nodes)), 0
	for id, n := range t.nodes {
		if !history[id] {
			continue
		}
		for _, arg := range n.History() {
			sets[id] = union(sets[id], sets[arg.ID])
		}
		if sets[id] == nil && t.has(n, saver) {
			sets[id], bits = bit(bits), bits+1
		}
	}
	var found needs
	for i, n := range outputs {
		if found.byOutput = append(found.byOutput, nil); n != nil {
			found.byOutput[i], found.all = sets[n.ID], union(found.all, sets[n.ID])
		}
	}
	return found
}

// of returns the union for the outputs that are present. Other ports are reached only along with those.
func (n needs) of(present []bool) (set *big.Int) {
	for output, has := range present {
		if has && output < len(n.byOutput) {
			set = union(set, n.byOutput[output])
		}
	}
	return set
}

func bit(i int) *big.Int { return new(big.Int).SetBit(new(big.Int), i, 1) }

// union never changes a set, and nil is the empty one.
func union(a, b *big.Int) *big.Int {
	switch {
	case a == nil:
		return b
	case b == nil || a == b:
		return a
	}
	return new(big.Int).Or(a, b)
}

func intersect(a, b *big.Int) bool { return a != nil && b != nil && new(big.Int).And(a, b).Sign() != 0 }
