package trace

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/guards"
)

// transcript holds a recording's nodes, and stays with its root for the next recording. For as long as
// that one asks for the very same nodes, it gets them back: their types, their place in the tree and
// their part of the plan's key are known. From its first difference on, it writes over the rest.
type transcript struct {
	nodes   []*graph.Node // so far
	entries []entry       // by node, and then for those that are expected

	// These grow with the entries.
	numbers guards.Key
	views   []*graph.Node // of inputs
	args    []*graph.Node

	plan   *plan // of the last recording
	steady bool  // it was that of the one before too, and no node has differed since
}

// entry is what is known once a node has been recorded.
type entry struct {
	node     *graph.Node
	op       graph.Op
	bare     bool // it was asked for with no type and no attribute
	traits   trait
	region   int32
	declared graph.Type
	step     *step
	view     *view     // of the last tensor that held it
	shortcut *shortcut // of the operation that it began, or nil

	numbers, views, args int32 // the transcript's lengths
}

// trait is what a node inherits from its operands.
type trait uint8

const (
	tracked  trait = 1 << iota // a gradient can flow from it to a variable
	symbolic                   // it depends on an attention's score, and has no value of its own
)

// startAt makes the next recording one from a root, or with nil ends the last.
func (r *Recorder) startAt(from *root) {
	if r.root != nil {
		r.root.latest.Store(r.transcript)
	}
	if r.root, r.transcript = from, nil; from != nil {
		if r.transcript = from.latest.Swap(nil); r.transcript == nil {
			r.transcript = &transcript{}
		}
	}
}

// Apply records an operation that takes nothing but operands.
func (r *Recorder) Apply(op graph.Op, args ...*graph.Node) *graph.Node {
	if e := r.expected(op, args); e != nil && e.bare {
		return r.repeat(e)
	}
	return r.add(op, graph.Type{}, &graph.Attr{}, args)
}

// Emit records an operation with a declared type or attributes.
func (r *Recorder) Emit(op graph.Op, t graph.Type, attr graph.Attr, args ...*graph.Node) *graph.Node {
	e := r.expected(op, args)
	if e == nil || !e.declared.Is(t) || !sameButOffset(&e.node.Attr, &attr) {
		return r.add(op, t, &attr, args)
	}
	if n := e.node; n.Offset != attr.Offset {
		// A view may slide along an input, as a batch does along its data set.
		if n.Offset = attr.Offset; op != graph.View || args[0].Op != graph.Input || n.Infer() != nil {
			return r.add(op, t, &attr, args)
		}
	}
	return r.repeat(e)
}

// numbered is Emit for an operation with no attribute but its Index.
func (r *Recorder) numbered(op graph.Op, t graph.Type, index int, args ...*graph.Node) *graph.Node {
	if e := r.expected(op, args); e != nil && e.node.Index == index && e.declared.Is(t) {
		return r.repeat(e)
	}
	return r.add(op, t, &graph.Attr{Index: index}, args)
}

func sameButOffset(a, b *graph.Attr) bool {
	return a.Index == b.Index && a.Axes == b.Axes && a.Value == b.Value && a.Sub == b.Sub && a.Text == b.Text && slices.Equal(a.Strides, b.Strides)
}

// expected returns the next entry, if there is one and it has this operation and these operands.
func (r *Recorder) expected(op graph.Op, args []*graph.Node) *entry {
	if id := len(r.nodes); id < len(r.entries) {
		if e := &r.entries[id]; e.op == op && int(e.region) == r.region && slices.Equal(e.node.Args, args) {
			return e
		}
	}
	return nil
}

func (t *transcript) repeat(e *entry) *graph.Node {
	t.nodes = t.nodes[:len(t.nodes)+1]
	return e.node
}

// cut forgets the expected nodes, and returns the step that the recording has reached.
func (r *Recorder) cut() *step {
	last := entry{step: &r.root.step}
	if r.entries = r.entries[:len(r.nodes)]; len(r.nodes) > 0 {
		last = r.entries[len(r.nodes)-1]
	}
	r.dropShortcuts()
	r.numbers, r.views, r.args = r.numbers[:last.numbers], r.views[:last.views], r.args[:last.args]
	return last.step
}

// OnlyStored is the format of the error for arithmetic in a float8 dtype. Rounding and saturating after
// each step of an operation would leave little of its result.
const OnlyStored = "not defined on %s, which is only stored and converted; use To first"

// add records a node that was not expected.
func (r *Recorder) add(op graph.Op, t graph.Type, attr *graph.Attr, args []*graph.Node) *graph.Node {
	r.abandonHead()
	r.steady = false
	at, n := r.cut(), r.spare()
	r.args = append(r.args, args...)
	*n = graph.Node{ID: len(r.nodes), Op: op, Type: t, Attr: *attr, Args: slices.Clip(r.args[len(r.args)-len(args):])}
	if op != graph.Input && op != graph.Variable {
		n.Region = r.region
	}
	if err := n.Infer(); err != nil {
		r.Failf("%v", err)
	}
	if graph.IsFloat8(n.DType) && !n.Op.OnlyMoves() {
		r.Failf(OnlyStored, n.DType)
	}
	traits := r.traitsOf(n)
	if op == graph.View && args[0].Op == graph.Input {
		r.views = append(r.views, n)
	}
	at = at.follow(n, r.function)
	n.Pos, r.numbers, r.nodes = at.pos, r.numbers.PutNode(n), append(r.nodes, n)
	r.entries = append(r.entries, entry{
		node: n, op: op, traits: traits, region: int32(r.region), declared: t, step: at,
		bare:    t.Is(graph.Type{}) && attr.Offset == 0 && sameButOffset(attr, &graph.Attr{}),
		numbers: int32(len(r.numbers)), views: int32(len(r.views)), args: int32(len(r.args)),
	})
	return n
}

// spare returns a node to write over, left from an earlier recording if possible.
func (t *transcript) spare() *graph.Node {
	if id := len(t.nodes); id < cap(t.nodes) && t.nodes[:id+1][id] != nil {
		return t.nodes[:id+1][id]
	}
	return &graph.Node{}
}

func (r *Recorder) traitsOf(n *graph.Node) (traits trait) {
	for _, arg := range n.Args {
		traits |= r.entries[arg.ID].traits & symbolic
	}
	for _, arg := range n.GradientArgs() {
		traits |= r.entries[arg.ID].traits & tracked
	}
	switch n.Op {
	case graph.Variable:
		traits |= tracked
	case graph.Score:
		traits |= symbolic
	case graph.FlexAttention:
		traits &^= symbolic
	}
	if traits&symbolic != 0 && n.Op.IsEffect() {
		r.Failf("an attention's score cannot be used as an index or a divisor")
	}
	return traits
}

func (t *transcript) has(n *graph.Node, tr trait) bool { return t.entries[n.ID].traits&tr != 0 }

// carries reports whether a gradient can flow through n: to a variable, or to an attention's score.
func (t *transcript) carries(n *graph.Node) bool {
	return t.has(n, tracked) || t.has(n, symbolic) && n.DType.IsFloat()
}
