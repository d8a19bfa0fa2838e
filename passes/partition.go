package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// Derivative derives the backward graphs of a forward graph whose outputs are differentiated after
// it has run. It is not safe for concurrent use.
type Derivative struct {
	// Saved is what the forward run must keep.
	Saved []Saved

	forward   *graph.Graph
	ports     []*graph.Node // the values that a backward pass can start from
	variables []*graph.Node
	results   map[element]*graph.Node
	numbers   map[int]*graph.Node // the run-time numbers, with rank 0
	stops     []bool              // by ID: the forward values that backward does not compute again
	slots     map[*graph.Node]int // positions in Saved
	settled   bool                // Saved is complete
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
	d.forward, d.ports = &b.Graph, slices.Clone(b.Graph.Outputs)
	var tapped []int // the outputs that others are computed from
	for i, n := range d.ports {
		if differentiable[i] && n.Unattached().Op == graph.Tap {
			tapped = append(tapped, i)
		}
		if n.Op == graph.Tap {
			d.forward.Outputs[i] = n.Args[0]
		}
	}

	j := d.joint(differentiable, tapped)
	d.chooseStops(j)
	forward := *d.forward
	for _, n := range d.extract(j, false).kept {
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
	d.settled = true
	return &forward, d
}

// A Request says which backward graph is wanted. It names forward values by their ports: those of the
// outputs are their positions, and an [Anchor] gives any other.
type Request struct {
	Seeded  []bool // the ports whose gradients are given
	Targets []int  // the ports whose gradients are wanted beside the variables'
	// Differentiable asks for a graph that can be differentiated in turn.
	Differentiable bool
}

// Backward is a graph that carries gradients back. Its inputs are the saved values, the seeds and the anchors.
// Its outputs are the gradients of some variables, and then of the targets.
type Backward struct {
	Graph     *graph.Graph
	Seeds     []graph.Type
	Anchors   []Anchor
	Variables []int // the Index of each
	Reached   []int // those, and the variables whose gradient is zero
}

// An Anchor is an input that gets the gradient of a forward value which a differentiable backward graph
// uses. Its own value means nothing.
type Anchor struct {
	Type     graph.Type
	Port     int // or -1, if it is a variable
	Variable int
}

// Backward returns the graph for a request. Outputs among its ports must be among those given to Partition.
func (d *Derivative) Backward(r Request) Backward {
	j := d.joint(r.Seeded, r.Targets)
	e := d.extract(j, r.Differentiable)
	b := Backward{Graph: &e.Graph, Anchors: e.anchors, Variables: j.variables}
	for _, seed := range j.seeds {
		b.Seeds = append(b.Seeds, seed.Type)
	}
	history := d.reach(j.ys, (*graph.Node).History)
	for _, v := range d.variables {
		if history[v.ID] {
			b.Reached = append(b.Reached, v.Index)
		}
	}
	return b
}

func (d *Derivative) reach(from []*graph.Node, operands func(*graph.Node) []*graph.Node) []bool {
	marks := make([]bool, len(d.forward.Nodes))
	for _, n := range from {
		marks[n.ID] = true
	}
	graph.Spread(d.forward.Nodes, marks, operands)
	return marks
}

// joint is the forward graph with a backward pass appended.
type joint struct {
	graph.Builder
	ys, seeds []*graph.Node
	variables []int // the Index of the variable that each of the first outputs is the gradient of
}

func (d *Derivative) joint(seeded []bool, targets []int) *joint {
	j := &joint{}
	j.Graph.Nodes = slices.Clone(d.forward.Nodes)
	for port, has := range seeded {
		if has {
			j.ys, j.seeds = append(j.ys, d.ports[port]), append(j.seeds, j.Input(-1, d.ports[port].Type))
		}
	}
	wanted := slices.Clone(d.variables)
	for _, port := range targets {
		wanted = append(wanted, d.ports[port].Unattached())
	}
	for i, grad := range j.Gradients(j.ys, j.seeds, wanted) {
		switch isTarget := i >= len(d.variables); {
		case grad == nil && isTarget:
			grad = j.Const(wanted[i].Type, 0)
		case grad == nil:
			continue
		case !isTarget:
			j.variables = append(j.variables, wanted[i].Index)
		}
		j.Graph.Outputs = append(j.Graph.Outputs, grad)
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
