package kernel

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// Pass is one walk over a row of a Loop that reduces. It needs only the folds of earlier passes.
type Pass struct {
	Folds  []Value
	Stores []Store
}

// Passes returns the fewest walks that perform k, and the stores that happen once per row, after them.
func (k *Kernel) Passes() (passes []Pass, rowStores []Store) {
	passAt := func(i int) *Pass {
		for len(passes) <= i {
			passes = append(passes, Pass{})
		}
		return &passes[i]
	}
	passesBefore := make([]int, len(k.Body))
	for v, in := range k.Body {
		for _, arg := range in.Args {
			passesBefore[v] = max(passesBefore[v], passesBefore[arg])
		}
		if in.Op.IsReduction() {
			p := passAt(passesBefore[v])
			p.Folds = append(p.Folds, Value(v))
			passesBefore[v]++
		}
	}
	for _, s := range k.Stores {
		if k.movesAlongRow(s.Operand) {
			p := passAt(passesBefore[s.Value])
			p.Stores = append(p.Stores, s)
		} else {
			rowStores = append(rowStores, s)
		}
	}
	return passes, rowStores
}

// Needs returns the values that p, a pass of k, computes at each point.
func (p Pass) Needs(k *Kernel) (values []Value) {
	for _, s := range p.Stores {
		values = append(values, s.Value)
	}
	for _, v := range p.Folds {
		values = append(values, k.Body[v].Args[0])
	}
	return values
}

func (k *Kernel) movesAlongRow(operand int) bool {
	return slices.ContainsFunc(k.Operands[operand].Steps[k.Rank-k.Reduced:], func(s Step) bool { return s != Zero })
}

// Contiguous returns the dimension along which the operands that move along a row are most often
// contiguous and least often strided, and the last of several such.
func (k *Kernel) Contiguous() int {
	merits := make([]int, k.Rank)
	for i, o := range k.Operands {
		if k.InMemory(i) && k.movesAlongRow(i) {
			for d, step := range o.Steps {
				merits[d] += [...]int{Unit: 2, Any: -1}[step]
			}
		}
	}
	best := k.Rank - 1
	for d, merit := range slices.Backward(merits) {
		if merit > max(0, merits[best]) {
			best = d
		}
	}
	return best
}

// Accumulator returns the type in which a reduction is carried out, before it is rounded to its own.
func (in Instr) Accumulator() graph.DType {
	if in.Op == graph.Sum && in.DType == graph.F32 {
		return graph.F64
	}
	return in.DType
}
