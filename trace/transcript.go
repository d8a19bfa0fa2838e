package trace

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/guards"
)

// transcript holds a recording's nodes, and stays with its root for the next recording. For as long as
// that one asks for the very same nodes, it gets them back: their types, their place in the tree and
// their part of the plan's key are known. From its first difference on, it writes over the rest.
type transcript struct {
	root    *root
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
	view     *view // of the last tensor that held it

	numbers, views, args int32 // the transcript's lengths
}

// trait is what a node inherits from its operands.
type trait uint8

const (
	tracked    trait = 1 << iota // a gradient can flow from it to a variable
	symbolic                     // it depends on an attention's score, and has no value of its own
	sloped                       // a gradient can flow from it to an attention's score
	fromTensor                   // it depends on a tensor's value, and not only on numbers of its own operation
	mapped                       // it is one sample's, in a map
	saver                        // its gradient needs a value of the forward pass; this is not inherited
)

// startAt makes the next recording one from a root, or with nil ends the last.
func (r *recording) startAt(from *root) {
	if r.transcript != nil {
		r.root.latest.Store(r.transcript)
	}
	if r.transcript = nil; from != nil {
		if r.transcript = from.latest.Swap(nil); r.transcript == nil {
			r.transcript = &transcript{root: from}
		}
	}
}

func sameButOffset(a, b *graph.Attr) bool {
	return a.Index == b.Index && a.Axes == b.Axes && a.Value == b.Value && a.Sub == b.Sub && a.Flags == b.Flags && a.Among == b.Among &&
		a.Text == b.Text && slices.Equal(a.Strides, b.Strides)
}

// expected returns the next entry, if there is one and it has this operation and these operands.
func (t *transcript) expected(op graph.Op, region int, args []*graph.Node) *entry {
	if id := len(t.nodes); id < len(t.entries) {
		if e := &t.entries[id]; e.op == op && int(e.region) == region && slices.Equal(e.node.Args, args) {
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
func (t *transcript) cut() *step {
	last := entry{step: &t.root.step}
	if t.entries = t.entries[:len(t.nodes)]; len(t.nodes) > 0 {
		last = t.entries[len(t.nodes)-1]
	}
	t.numbers, t.views, t.args = t.numbers[:last.numbers], t.views[:last.views], t.args[:last.args]
	return last.step
}

// diverge records a node that was not expected, and follows it in f's tree.
func (t *transcript) diverge(f *Function, op graph.Op, region int, declared graph.Type, attr *graph.Attr, args []*graph.Node) (*graph.Node, error) {
	t.steady = false
	at, n := t.cut(), t.spare()
	t.args = append(t.args, args...)
	*n = graph.Node{ID: len(t.nodes), Op: op, Type: declared, Attr: *attr, Args: slices.Clip(t.args[len(t.args)-len(args):])}
	if op != graph.Input && op != graph.Variable {
		n.Region = region
	}
	if err := n.Infer(); err != nil {
		return nil, err
	}
	if graph.IsFloat8(n.DType) && !n.Op.OnlyMoves() {
		return nil, fmt.Errorf(OnlyStored, n.DType)
	}
	traits := t.traitsOf(n)
	if traits&symbolic != 0 && n.Op.IsEffect() {
		return nil, errors.New("an attention's score cannot be used as an index or a divisor")
	}
	if op == graph.View && args[0].Op == graph.Input {
		t.views = append(t.views, n)
	}
	at = at.follow(n, f)
	n.Pos, t.numbers, t.nodes = at.pos, t.numbers.PutNode(n), append(t.nodes, n)
	t.entries = append(t.entries, entry{
		node: n, op: op, traits: traits, region: int32(region), declared: declared, step: at,
		bare:    declared.Is(graph.Type{}) && attr.Offset == 0 && sameButOffset(attr, &graph.Attr{}),
		numbers: int32(len(t.numbers)), views: int32(len(t.views)), args: int32(len(t.args)),
	})
	return n, nil
}

// OnlyStored is the format of the error for arithmetic in a float8 dtype. Rounding and saturating after
// each step of an operation would leave little of its result.
const OnlyStored = "not defined on %s, which is only stored and converted; use To first"

func (t *transcript) traitsOf(n *graph.Node) (traits trait) {
	for _, arg := range n.Args {
		traits |= t.entries[arg.ID].traits & (symbolic | fromTensor | mapped)
	}
	for _, arg := range n.History() {
		traits |= t.entries[arg.ID].traits & (tracked | sloped)
	}
	switch n.Op {
	case graph.Variable:
		traits |= tracked
	case graph.Input:
		traits |= fromTensor
	case graph.Score:
		if traits |= symbolic; n.Index == 0 {
			traits |= sloped
		}
	case graph.SampleIndex:
		traits |= mapped
	case graph.Stack:
		if n.Index == 0 {
			traits &^= mapped
		}
	case graph.FlexAttention:
		traits &^= symbolic | sloped
	}
	if traits&tracked != 0 && t.saves(n) {
		traits |= saver
	}
	return traits
}

// spare returns a node to write over, left from an earlier recording if possible.
func (t *transcript) spare() *graph.Node {
	if id := len(t.nodes); id < cap(t.nodes) && t.nodes[:id+1][id] != nil {
		return t.nodes[:id+1][id]
	}
	return &graph.Node{}
}

func (t *transcript) has(n *graph.Node, tr trait) bool { return t.entries[n.ID].traits&tr != 0 }

// carries reports whether a gradient can flow through n: to a variable, or to an attention's score.
func (t *transcript) carries(n *graph.Node) bool { return t.has(n, tracked|sloped) }
