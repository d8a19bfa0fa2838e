package passes

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// extraction copies the backward pass out of a joint graph, as a graph of its own.
type extraction struct {
	graph.Builder
	from    *Derivative
	copies  []*graph.Node               // by ID in the joint graph
	inputs  map[*graph.Node]*graph.Node // by the value that is saved
	kept    []*graph.Node               // forward values that it was the first to need
	anchors []Anchor

	// These are for a differentiable graph, and by the ID of a forward value.
	learned     []bool // the backward pass goes through it, to a variable
	anchored    []*graph.Node
	firstAnchor int // among the inputs
}

func (d *Derivative) extract(j *joint, differentiable bool) *extraction {
	e := &extraction{from: d, copies: make([]*graph.Node, len(j.Graph.Nodes)), inputs: map[*graph.Node]*graph.Node{}}
	for i, seed := range j.seeds {
		e.copies[seed.ID] = e.Input(len(d.Saved)+i, seed.Type)
	}
	if differentiable {
		e.learned, e.anchored = d.reach(j.ys, (*graph.Node).GradientArgs), make([]*graph.Node, len(d.forward.Nodes))
		for id, n := range d.forward.Nodes {
			e.learned[id] = e.learned[id] &&
				(n.Op == graph.Variable || slices.ContainsFunc(n.GradientArgs(), func(arg *graph.Node) bool { return e.learned[arg.ID] }))
		}
		e.firstAnchor = len(d.Saved) + len(j.seeds)
	}
	for _, n := range j.Graph.LiveNodes() {
		if d.forwardValue(n) == nil {
			e.copyOf(n)
		}
	}
	for _, grad := range j.Graph.Outputs {
		e.Graph.Outputs = append(e.Graph.Outputs, e.operand(grad))
	}
	return e
}

func (e *extraction) copyOf(n *graph.Node) *graph.Node {
	d := e.from
	value := d.forwardValue(n)
	if value != nil {
		n = value
	}
	switch {
	case e.copies[n.ID] != nil:
	case n.Op == graph.Scalar:
		// Gradient rules copy these to other shapes, so each is known by its number.
		if d.numbers[n.Index] == nil {
			d.numbers[n.Index] = &graph.Node{Op: graph.Scalar, Type: graph.Type{DType: n.DType}, Attr: n.Attr}
		}
		e.copies[n.ID] = e.Broadcast(e.saved(d.numbers[n.Index]), n.Shape)
	case value != nil && d.stops[n.ID]:
		e.copies[n.ID] = e.saved(n)
	case isIdentity(n) && (value != nil || e.learned == nil):
		e.copies[n.ID] = e.copyOf(n.Args[0])
	default:
		args := make([]*graph.Node, len(n.Args))
		for i, arg := range n.Args {
			if value != nil {
				args[i] = e.copyOf(arg)
			} else {
				args[i] = e.operand(arg)
			}
		}
		e.Pos, e.Region = n.Pos, n.Region
		e.copies[n.ID] = e.Like(n, args...)
	}
	return e.copies[n.ID]
}

// saved returns the input for a value. One that the forward run does not keep can only be for the second
// operand of an attach, whose value nothing reads.
func (e *extraction) saved(n *graph.Node) *graph.Node {
	d := e.from
	if _, ok := d.slots[n]; !ok {
		if d.settled {
			return e.Const(n.Type, math.NaN())
		}
		d.slots[n], e.kept = len(d.slots), append(e.kept, n)
	}
	if e.inputs[n] == nil {
		e.inputs[n] = e.Input(d.slots[n], n.Type)
	}
	return e.inputs[n]
}

// operand is copyOf for what the backward pass itself uses. In a differentiable graph, a forward value's
// gradient flows to its anchor.
func (e *extraction) operand(n *graph.Node) *graph.Node {
	d := e.from
	value := d.forwardValue(n)
	if value == nil || e.learned == nil || !e.learned[value.ID] || !value.DType.IsFloat() {
		return e.copyOf(n)
	}
	if e.anchored[value.ID] == nil {
		anchor := Anchor{Type: value.Type, Port: -1, Variable: value.Index}
		if value.Op != graph.Variable {
			if anchor.Port = slices.Index(d.ports, value); anchor.Port < 0 {
				anchor.Port, d.ports = len(d.ports), append(d.ports, value)
			}
		}
		e.anchored[value.ID] = e.Apply(graph.Attach, e.copyOf(value), e.Input(e.firstAnchor+len(e.anchors), value.Type))
		e.anchors = append(e.anchors, anchor)
	}
	return e.anchored[value.ID]
}
