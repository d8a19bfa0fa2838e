package passes

import "github.com/gocompile/gocompile/graph"

// simplify applies local rewrites. None assumes that a value is finite, so x*0 and x-x stay, and none
// changes the order of a sum.
//
//	%2 = matmul %a %b                     %2 = view %b strides=[1,n]
//	%3 = view %2 strides=[1,n]      →     %3 = view %a strides=[1,k]
//	                                      %4 = matmul %2 %3
func simplify(g *graph.Graph) *graph.Graph {
	s := simplifier{uses: g.Uses(), transposedUses: transposedUses(g)}
	x := func(m *match) *graph.Node { return m.x }
	return rewrite(g,
		rule{"(mul x 1)", x}, rule{"(mul 1 x)", x}, rule{"(div x 1)", x}, rule{"(neg (neg x))", x},
		rule{"(where 1 x _)", x}, rule{"(where 0 _ x)", x},
		rule{"(cast:f16 (cast:f32 x:f16))", x}, rule{"(cast:bf16 (cast:f32 x:bf16))", x}, // the other order rounds
		rule{"(matmul x y)", s.transposedProduct}, rule{"(grouped_outer x y)", s.transposedProduct},
		rule{"(add (scatter_add 0 y z) x)", s.scatterOnto(0)}, rule{"(add x (scatter_add 0 y z))", s.scatterOnto(1)})
}

type simplifier struct{ uses, transposedUses []int }

// transposedProduct computes x·y as (yᵀ·xᵀ)ᵀ if it is only used transposed, so that the two
// transpositions cancel. A weight that is used transposed then gets its gradient with no copy.
func (s simplifier) transposedProduct(m *match) *graph.Node {
	if s.transposedUses[m.old.ID] != s.uses[m.old.ID] || isScaled(m.old) {
		return m.Copy(m.old)
	}
	if m.old.Op == graph.MatMul {
		m.x, m.y = m.T(m.x), m.T(m.y)
	}
	return m.T(m.Like(m.old, append([]*graph.Node{m.y, m.x}, m.Args(m.old)[2:]...)...))
}

// transposedUses counts, by ID, the views that exchange a product's last two dimensions, or those of one group.
func transposedUses(g *graph.Graph) []int {
	counts := make([]int, len(g.Nodes))
	for _, view := range g.LiveNodes() {
		if view.Op == graph.View && view.Args[0].Op.IsProduct() && !view.IsReshape() {
			x := view.Args[0]
			turned := graph.RowMajor(x.Shape).Transpose(x.Rank()-2, x.Rank()-1)
			if x.Op == graph.GroupedOuter && x.Len() > 0 && view.Len()*x.Shape[0] == x.Len() {
				turned = turned.Narrow(0, view.Offset/view.Len(), 1)
			}
			if view.Layout().Coalesce().Equal(turned.Coalesce()) {
				counts[x.ID]++
			}
		}
	}
	return counts
}

// scatterOnto adds an embedding's gradient, which is one side of a sum, onto the other with no table of
// zeros between. The rows for one place are summed first, as they were: added one by one to a large
// total, each could be rounded away.
func (s simplifier) scatterOnto(side int) func(*match) *graph.Node {
	return func(m *match) *graph.Node {
		if scatter := m.old.Args[side]; scatter.Op != graph.ScatterAdd || s.uses[scatter.ID] > 1 || m.x.Shape[0] < 2*m.y.Len() {
			return m.Copy(m.old)
		}
		places, sums := sumsByRow(m.Rewriter, m.y, m.z)
		return m.Apply(graph.ScatterAdd, m.x, places, sums)
	}
}
