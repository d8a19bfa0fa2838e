package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// Derivative derives the backward graphs of a forward graph whose outputs are differentiated after
// it has run. It is not safe for concurrent use.
type Derivative struct {
	// Saved is what the forward run must keep. A backward graph's inputs are these, and then the
	// gradient of each output that has one.
	Saved []Saved

	forward   *graph.Graph
	variables []*graph.Node
	results   map[element]*graph.Node
	numbers   map[int]*graph.Node // the run-time numbers, with rank 0
	stops     []bool              // by ID: the forward values that backward does not compute again
	slots     map[*graph.Node]int // positions in Saved
}

// Saved is an input, a run-time number or an output of the forward graph.
type Saved struct {
	From  Source
	Index int
	Type  graph.Type
}

// Source says what a Saved is.
type Source uint8

// The sources.
const (
	FromInput Source = iota
	FromScalar
	FromOutput
)

// element is one element of a tuple.
type element struct {
	tuple *graph.Node
	index int
}

// Partition splits a prepared graph for a later backward pass through the outputs that are marked. It
// returns g with the values that the backward pass needs as further outputs. Cheap operations on
// values that are kept anyway are computed again instead.
func Partition(g *graph.Graph, differentiable []bool) (*graph.Graph, *Derivative) {
	d := &Derivative{results: map[element]*graph.Node{}, numbers: map[int]*graph.Node{}, slots: map[*graph.Node]int{}}
	b := graph.Builder{Graph: *removeDead(g)}
	for _, n := range b.Graph.Nodes {
		switch n.Op {
		case graph.Variable:
			d.variables = append(d.variables, n)
		case graph.Result:
			d.results[element{n.Args[0], n.Index}] = n
		}
	}
	for _, n := range b.Graph.Nodes {
		for i := range n.Results() {
			if b.Pos, b.Region = n.Pos, n.Region; d.results[element{n, i}] == nil {
				d.results[element{n, i}] = b.Result(n, i)
			}
		}
	}
	d.forward = &b.Graph

	j := d.joint(differentiable)
	d.chooseStops(j)
	forward := *d.forward
	for _, n := range d.extract(j, 0).kept {
		saved := Saved{FromInput, n.Index, n.Type}
		if n.Op == graph.Scalar {
			saved.From = FromScalar
		} else if n.Op != graph.Input {
			if !slices.Contains(forward.Outputs, n) {
				forward.Outputs = append(slices.Clip(forward.Outputs), n)
			}
			saved.From, saved.Index = FromOutput, slices.Index(forward.Outputs, n)
		}
		d.Saved = append(d.Saved, saved)
	}
	return &forward, d
}

// Backward returns the graph that carries gradients back from the marked outputs, which must be
// among those given to Partition. Its outputs are the gradients of the variables with these indices.
func (d *Derivative) Backward(present []bool) (backward *graph.Graph, variables []int) {
	j := d.joint(present)
	return &d.extract(j, len(d.Saved)).Graph, j.variables
}

// joint is the forward graph with a backward pass appended.
type joint struct {
	graph.Builder
	seeds     []*graph.Node
	variables []int // the Index of the variable that each output is the gradient of
}

func (d *Derivative) joint(present []bool) *joint {
	j := &joint{}
	j.Graph.Nodes = slices.Clone(d.forward.Nodes)
	var ys []*graph.Node
	for i, has := range present {
		if has {
			ys = append(ys, d.forward.Outputs[i])
			j.seeds = append(j.seeds, j.Input(-1, d.forward.Outputs[i].Type))
		}
	}
	for i, grad := range j.Gradients(ys, j.seeds, d.variables) {
		if grad != nil {
			j.Graph.Outputs = append(j.Graph.Outputs, grad)
			j.variables = append(j.variables, d.variables[i].Index)
		}
	}
	return j
}

// forwardValue returns the forward graph's node for n, or nil if n belongs to the backward pass.
func (d *Derivative) forwardValue(n *graph.Node) *graph.Node {
	switch {
	case n.ID < len(d.forward.Nodes):
		return n
	case n.Op == graph.Result:
		return d.results[element{n.Args[0], n.Index}]
	}
	return nil
}

func (d *Derivative) chooseStops(j *joint) {
	needed := make([]bool, len(d.forward.Nodes))
	for _, n := range j.Graph.LiveNodes() {
		if d.forwardValue(n) == nil {
			for _, arg := range n.Args {
				if arg = d.forwardValue(arg); arg != nil {
					for arg.Op == graph.View || isIdentity(arg) {
						arg = arg.Args[0]
					}
					needed[arg.ID] = true
				}
			}
		}
	}
	d.stops = make([]bool, len(needed))
	available := make([]bool, len(needed))
	for id, n := range d.forward.Nodes {
		// A float8 is kept rather than what it was cast from, which is several times its size.
		again := n.Op.IsCheap() && (n.Op != graph.Cast || !graph.IsFloat8(n.DType)) &&
			all(n.Args, func(arg *graph.Node) bool { return available[arg.ID] })
		d.stops[id] = n.Op == graph.Input || needed[id] && (!again || slices.Contains(d.forward.Outputs, n))
		available[id] = again || d.stops[id]
	}
}

// extraction is a backward pass as a graph of its own.
type extraction struct {
	graph.Builder
	kept []*graph.Node // forward values that it was the first to need
}

// extract copies the backward pass out of j. The gradients of the outputs are inputs from firstSeed on.
func (d *Derivative) extract(j *joint, firstSeed int) *extraction {
	e := &extraction{}
	copies := make([]*graph.Node, len(j.Graph.Nodes))
	for i, seed := range j.seeds {
		copies[seed.ID] = e.Input(firstSeed+i, seed.Type)
	}
	inputs := map[*graph.Node]*graph.Node{}
	saved := func(n *graph.Node) *graph.Node {
		if _, ok := d.slots[n]; !ok {
			d.slots[n], e.kept = len(d.slots), append(e.kept, n)
		}
		if inputs[n] == nil {
			inputs[n] = e.Input(d.slots[n], n.Type)
		}
		return inputs[n]
	}
	var copyOf func(n *graph.Node) *graph.Node
	copyOf = func(n *graph.Node) *graph.Node {
		value := d.forwardValue(n)
		if value != nil {
			n = value
		}
		switch {
		case copies[n.ID] != nil:
		case n.Op == graph.Scalar:
			// Gradient rules copy these to other shapes, so each is known by its number.
			if d.numbers[n.Index] == nil {
				d.numbers[n.Index] = &graph.Node{Op: graph.Scalar, Type: graph.Type{DType: n.DType}, Attr: n.Attr}
			}
			copies[n.ID] = e.Broadcast(saved(d.numbers[n.Index]), n.Shape)
		case value != nil && d.stops[n.ID]:
			copies[n.ID] = saved(n)
		case isIdentity(n):
			copies[n.ID] = copyOf(n.Args[0])
		default:
			args := make([]*graph.Node, len(n.Args))
			for i, arg := range n.Args {
				args[i] = copyOf(arg)
			}
			e.Pos, e.Region = n.Pos, n.Region
			copies[n.ID] = e.Like(n, args...)
		}
		return copies[n.ID]
	}
	for _, n := range j.Graph.LiveNodes() {
		if d.forwardValue(n) == nil {
			copyOf(n)
		}
	}
	for _, grad := range j.Graph.Outputs {
		e.Graph.Outputs = append(e.Graph.Outputs, copyOf(grad))
	}
	return e
}
