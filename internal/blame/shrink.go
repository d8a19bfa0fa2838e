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
func (c Case) shrink() Case { return c.shortestPrefix().fewestRoots().latestInputs().fewestRoots() }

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
