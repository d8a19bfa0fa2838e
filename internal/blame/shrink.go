package blame

import (
	"maps"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/approx"
)

// Each function here takes a case that fails, and keeps a change only once it has seen the changed
// case fail too. So a fault that needs some fusion, or several outputs, keeps what it needs.

// shrink returns a small case that ends at the first operation which differs.
func (c Case) shrink() Case {
	return c.shortestPrefix().fewestRoots().fewestVariables().latestInputs().fewestRoots()
}

func (c Case) shortestPrefix() Case {
	// A fault is more often early than late, since layers repeat, and short prefixes are quick to run.
	shortest := c
	for agrees, fails := 0, len(c.Graph.Nodes); fails-agrees > 1; {
		length := min((agrees+fails)/2, 4*agrees+32)
		if prefix := c.prefix(length); prefix.fails() {
			shortest, fails = prefix, length
		} else {
			agrees = length
		}
	}
	return shortest
}

func (c Case) fewestRoots() Case {
	roots := rootsOf(c.Graph)
	if s, _ := c.check(); s != nil && s.node != nil {
		if alone := c.cut([]root{{s.node, -1}}, nil); alone.fails() {
			return alone
		}
	}
	for size := len(roots) / 2; size > 0; size /= 2 {
		for at := 0; at < len(roots); {
			rest := slices.Delete(slices.Clone(roots), at, min(at+size, len(roots)))
			if len(rest) > 0 && c.cut(rest, nil).fails() {
				roots = rest
			} else {
				at += size
			}
		}
	}
	return c.cut(roots, nil)
}

// fewestVariables stops a recorded backward pass from asking for gradients that nothing uses.
func (c Case) fewestVariables() Case {
	if !holds(c.Graph, graph.Gradient) {
		return c
	}
	fewer := c.with(graph.Rewrite(c.Graph, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if old.Op != graph.Gradient {
			return r.Copy(old)
		}
		args, used := r.Args(old)[:2], []int{}
		for _, n := range c.Graph.Nodes {
			if n.Op == graph.Result && n.Args[0] == old {
				args, used = append(args, r.New(old.Args[2+n.Index])), append(used, n.Index)
			}
		}
		tuple, results := r.Like(old, args...), make([]*graph.Node, len(old.Args)-2)
		for i, index := range used {
			results[index] = r.Result(tuple, i)
		}
		r.SetResults(old, results)
		return nil
	}))
	if fewer = fewer.cut(rootsOf(fewer.Graph), nil); fewer.fails() {
		return fewer
	}
	return c
}

// maxCuts bounds the search for inputs, for a fault that needs a large graph.
const maxCuts = 200

// latestInputs works back from the roots, and makes an input of each operand that the fault does not
// need to see computed.
func (c Case) latestInputs() Case {
	values, err := c.values()
	if err != nil {
		return c
	}
	roots, given := rootsOf(c.Graph), map[*graph.Node]approx.Array{}
	reached := map[*graph.Node]bool{}
	for _, r := range roots {
		reached[r.node] = true
		delete(values, r.node)
	}
	tries := 0
	for _, n := range slices.Backward(c.Graph.Nodes) {
		if !reached[n] {
			continue
		}
		if value, has := values[n]; has && len(n.Args) > 0 && tries < maxCuts {
			tries++
			more := maps.Clone(given)
			if more[n] = value; c.cut(roots, more).fails() {
				given = more
				continue
			}
		}
		for _, arg := range n.Args {
			reached[arg] = true
		}
	}
	return c.cut(roots, given)
}
