package passes

import "github.com/gocompile/gocompile/graph"

// simplify applies local rewrites. None assumes that a value is finite, so x*0 and x-x stay.
//
//	%2 = matmul %a %b                     %2 = view %b strides=[1,n]
//	%3 = view %2 strides=[1,n]      →     %3 = view %a strides=[1,k]
//	                                      %4 = matmul %2 %3
func simplify(g *graph.Graph) *graph.Graph {
	s := simplifier{uses: g.Uses(), transposedUses: transposedUses(g)}
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		s.Rewriter = r
		if rule := simplifications[old.Op]; rule != nil {
			if n := rule(s, old); n != nil {
				return n
			}
		}
		return r.Copy(old)
	})
}

type simplifier struct {
	*graph.Rewriter
	uses, transposedUses []int
}

// simplifications gives, by operation, a rule that returns a better node or nil.
var simplifications = map[graph.Op]func(simplifier, *graph.Node) *graph.Node{
	graph.Mul:          simplifier.timesOne,
	graph.Div:          simplifier.timesOne,
	graph.Neg:          simplifier.doubleNegation,
	graph.Where:        simplifier.knownCondition,
	graph.MatMul:       simplifier.transposedProduct,
	graph.GroupedOuter: simplifier.transposedProduct,
	graph.Cast:         simplifier.roundTrip,
	graph.Add:          simplifier.scatterOntoAddend,
}

func isConst(n *graph.Node, v float64) bool {
	return n.Op == graph.Const && n.Value == graph.FloatBits(n.DType, v)
}

func (s simplifier) timesOne(n *graph.Node) *graph.Node {
	switch x, y := s.New(n.Args[0]), s.New(n.Args[1]); {
	case isConst(y, 1):
		return x
	case isConst(x, 1) && n.Op == graph.Mul:
		return y
	}
	return nil
}

func (s simplifier) doubleNegation(n *graph.Node) *graph.Node {
	if x := s.New(n.Args[0]); x.Op == graph.Neg {
		return x.Args[0]
	}
	return nil
}

// roundTrip drops the widening of a half that is narrowed again. The other order rounds, and stays.
func (s simplifier) roundTrip(n *graph.Node) *graph.Node {
	if x := s.New(n.Args[0]); graph.IsHalf(n.DType) && x.Op == graph.Cast && x.DType == graph.F32 && x.Args[0].DType == n.DType {
		return x.Args[0]
	}
	return nil
}

func (s simplifier) knownCondition(n *graph.Node) *graph.Node {
	switch cond := s.New(n.Args[0]); {
	case isConst(cond, 1):
		return s.New(n.Args[1])
	case isConst(cond, 0):
		return s.New(n.Args[2])
	}
	return nil
}

// transposedProduct computes a·b as (bᵀ·aᵀ)ᵀ if it is only used transposed, so that the two
// transpositions cancel. A weight that is used transposed then gets its gradient with no copy.
func (s simplifier) transposedProduct(product *graph.Node) *graph.Node {
	if s.transposedUses[product.ID] != s.uses[product.ID] || isScaled(product) {
		return nil
	}
	args := s.Args(product)
	if product.Op == graph.MatMul {
		args[0], args[1] = s.T(args[0]), s.T(args[1])
	}
	args[0], args[1] = args[1], args[0]
	return s.T(s.Like(product, args...))
}

// transposedUses counts, by ID, the views that exchange a product's last two dimensions.
func transposedUses(g *graph.Graph) []int {
	counts := make([]int, len(g.Nodes))
	for id, live := range g.Live() {
		if view := g.Nodes[id]; live && view.Op == graph.View && view.Args[0].Op.IsProduct() && !view.IsReshape() {
			x := view.Args[0]
			if view.Layout().Coalesce().Equal(graph.RowMajor(x.Shape).Transpose(x.Rank()-2, x.Rank()-1).Coalesce()) {
				counts[x.ID]++
			}
		}
	}
	return counts
}

// scatterOntoAddend adds an embedding's gradient straight onto the one that it is summed with.
func (s simplifier) scatterOntoAddend(sum *graph.Node) *graph.Node {
	for i, scatter := range sum.Args {
		if scatter.Op == graph.ScatterAdd && s.uses[scatter.ID] == 1 && isConst(scatter.Args[0], 0) {
			return s.Like(scatter, s.New(sum.Args[1-i]), s.New(scatter.Args[1]), s.New(scatter.Args[2]))
		}
	}
	return nil
}
