package graph

// Rewriter builds a new graph from the live nodes of an old one.
type Rewriter struct {
	Builder
	rule    Rule
	done    []bool
	copies  []*Node
	results map[*Node][]*Node
}

// Rule returns what replaces old in the new graph; [Rewriter.Copy] keeps it. A rule that has replaced
// an effect with nothing, or a tuple with [Rewriter.SetResults], returns nil.
type Rule func(r *Rewriter, old *Node) *Node

// Rewrite applies rule to each live node of g in order. It leaves g unchanged.
func Rewrite(g *Graph, rule Rule) *Graph { return Reorder(g, g.LiveNodes(), rule) }

// Reorder is [Rewrite] with the live nodes in a given order, in which one may recur or precede its operands.
func Reorder(g *Graph, order []*Node, rule Rule) *Graph {
	r := &Rewriter{rule: rule, done: make([]bool, len(g.Nodes)), copies: make([]*Node, len(g.Nodes)), results: map[*Node][]*Node{}}
	r.Graph.Nodes = make([]*Node, 0, len(g.Nodes))
	for _, n := range order {
		r.New(n)
	}
	out := &Graph{Nodes: r.Graph.Nodes, Outputs: pick(r.copies, g.Outputs)}
	for _, w := range g.Writes {
		out.Writes = append(out.Writes, Write{w.Input, r.New(w.Value)})
	}
	return out
}

// New returns what replaces old, and rewrites it now if its turn has not come.
func (r *Rewriter) New(old *Node) *Node {
	if r.done[old.ID] {
		return r.copies[old.ID]
	}
	pos, region, backward := r.Pos, r.Region, r.Backward
	r.Pos, r.Region, r.Backward = old.Pos, old.Region, old.Backward
	var n *Node
	if old.Op == Result && r.New(old.Args[0]) == nil {
		n = r.results[old.Args[0]][old.Index]
	} else {
		n = r.rule(r, old)
	}
	r.Pos, r.Region, r.Backward = pos, region, backward
	r.done[old.ID], r.copies[old.ID] = true, n
	return n
}

// Args returns what replaces each of old's operands.
func (r *Rewriter) Args(old *Node) []*Node {
	args := make([]*Node, len(old.Args))
	for i, arg := range old.Args {
		args[i] = r.New(arg)
	}
	return args
}

// Moved returns old with its operands replaced, without adding it to the new graph.
func (r *Rewriter) Moved(old *Node) *Node {
	moved := *old
	moved.Args = r.Args(old)
	return &moved
}

// Copy adds old to the new graph as it is.
func (r *Rewriter) Copy(old *Node) *Node { return r.Like(old, r.Args(old)...) }

// SetResults replaces the elements of the tuple old. It returns nil, as a rule then must.
func (r *Rewriter) SetResults(old *Node, results []*Node) *Node {
	r.results[old] = results
	return nil
}
