package blame

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/approx"
)

// A root is a reason for a graph to compute a node: it is an output, a write or an effect.
type root struct {
	node    *graph.Node
	written int // the input that it replaces, or -1
}

func rootsOf(g *graph.Graph) []root {
	var roots []root
	for _, n := range g.Outputs {
		roots = append(roots, root{n, -1})
	}
	for _, w := range g.Writes {
		roots = append(roots, root{w.Value, w.Input})
	}
	for _, n := range g.Nodes {
		if n.Op.IsEffect() {
			roots = append(roots, root{n, -1})
		}
	}
	return roots
}

// cut returns the part of the case that the roots need, with each given node as an input instead.
func (c Case) cut(roots []root, given map[*graph.Node]approx.Array) Case {
	needed := make([]bool, len(c.Graph.Nodes))
	for _, r := range roots {
		needed[r.node.ID] = true
	}
	for _, n := range slices.Backward(c.Graph.Nodes) {
		if _, isGiven := given[n]; needed[n.ID] && !isGiven {
			for _, arg := range n.Args {
				needed[arg.ID] = true
			}
		}
	}

	g, inputs := &graph.Graph{}, map[int]approx.Array{}
	copies, renumbered := make([]*graph.Node, len(needed)), map[int]int{}
	for _, old := range c.Graph.Nodes {
		if !needed[old.ID] {
			continue
		}
		n := *old
		value, isGiven := given[old]
		if old.Op == graph.Input {
			value, renumbered[old.Index] = c.Inputs[old.Index], len(inputs)
		}
		if isGiven || old.Op == graph.Input {
			n = graph.Node{Op: graph.Input, Type: old.Type, Attr: graph.Attr{Index: len(inputs)}}
			inputs[n.Index] = value
		}
		n.ID, n.Args = len(g.Nodes), slices.Clone(n.Args)
		for i, arg := range n.Args {
			n.Args[i] = copies[arg.ID]
		}
		g.Nodes, copies[old.ID] = append(g.Nodes, &n), &n
	}

	unread := len(inputs)
	for _, r := range roots {
		switch input, isRead := renumbered[r.written]; {
		case r.node.Op.IsEffect():
		case r.written < 0:
			g.Outputs = append(g.Outputs, copies[r.node.ID])
		case isRead:
			g.Writes = append(g.Writes, graph.Write{Input: input, Value: copies[r.node.ID]})
		default:
			g.Writes = append(g.Writes, graph.Write{Input: unread, Value: copies[r.node.ID]})
			unread++
		}
	}
	c.Graph, c.Inputs = g, inputs
	return c
}

// prefix returns the case's first nodes. Its outputs are only the values that the others would have
// used: one more could keep a faulty fusion from happening.
func (c Case) prefix(length int) Case {
	roots := slices.DeleteFunc(rootsOf(c.Graph), func(r root) bool { return r.node.ID >= length })
	wanted := computed(c.Graph)
	for _, r := range roots {
		wanted[r.node.ID] = false
	}
	for _, n := range c.Graph.Nodes[length:] {
		for _, arg := range n.Args {
			if arg.ID < length && wanted[arg.ID] {
				roots, wanted[arg.ID] = append(roots, root{arg, -1}), false
			}
		}
	}
	return c.cut(roots, nil)
}

// computed reports, by ID, which nodes are computed tensors with a value of their own, and so can be
// made outputs or inputs. Ragged values and functions of an attention's score have none.
func computed(g *graph.Graph) []bool {
	valueless, is := make([]bool, len(g.Nodes)), make([]bool, len(g.Nodes))
	for id, n := range g.Nodes {
		switch n.Op {
		case graph.Piece, graph.Score:
			valueless[id] = true
		case graph.Join, graph.Splice, graph.Trim, graph.FlexAttention:
		default:
			valueless[id] = slices.ContainsFunc(n.Args, func(arg *graph.Node) bool { return valueless[arg.ID] })
		}
		is[id] = !valueless[id] && graph.Valid(n.DType) && n.Op != graph.Input
	}
	return is
}

// values returns the interpreter's value of each computed node.
func (c Case) values() (map[*graph.Node]approx.Array, error) {
	exposed := &graph.Graph{Nodes: c.Graph.Nodes}
	for id, is := range computed(c.Graph) {
		if is {
			exposed.Outputs = append(exposed.Outputs, c.Graph.Nodes[id])
		}
	}
	arrays, err := c.with(exposed).interpret()
	if err != nil {
		return nil, err
	}
	values := map[*graph.Node]approx.Array{}
	for i, n := range exposed.Outputs {
		values[n] = arrays[i]
	}
	return values, nil
}
