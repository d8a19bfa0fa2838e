package kernel

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// The dimensions of Attention and AttentionGrad.
const (
	BatchDim = iota
	KeyHeadDim
	GroupDim
	QueryDim
	SourceDim // of keys and values
)

// The dimensions of Gather and ScatterAdd, and their operands.
const (
	IndexDim, WidthDim, TableDim           = 0, 1, 2
	IndexOperand, FromOperand, IntoOperand = 0, 1, 2
)

// Dims is a set of a kernel's dimensions.
type Dims uint64

// Has reports whether dim is in the set.
func (s Dims) Has(dim int) bool { return s>>dim&1 != 0 }

// Before lists those of the set that come before end.
func (s Dims) Before(end int) (dims []int) {
	for d := range end {
		if s.Has(d) {
			dims = append(dims, d)
		}
	}
	return dims
}

// Moves returns the dimensions along which o moves.
func (o Operand) Moves() (dims Dims) {
	for d, step := range o.Steps {
		if step != Zero {
			dims |= 1 << d
		}
	}
	return dims
}

// Kept returns the dimensions that are not part of a row.
func (k *Kernel) Kept() Dims { return 1<<(k.Rank-k.Reduced) - 1 }

// Varies returns, for each instruction, the dimensions along which it may change. A reduction has a
// result for each row. It looks through products, and counts nothing for graph.Score.
func (k *Kernel) Varies() []Dims {
	varies := make([]Dims, len(k.Body))
	for v, in := range k.Body {
		if in.Op == graph.Input || in.Op == graph.Iota {
			varies[v] = k.Operands[in.Operand].Moves()
		}
		for _, arg := range in.Args {
			varies[v] |= varies[arg]
		}
		if in.Op.IsReduction() {
			varies[v] = k.Kept()
		}
	}
	return varies
}

// Behind marks the instructions that the roots need, other than by way of a reduction or a product.
func (k *Kernel) Behind(roots ...Value) []bool {
	needed := make([]bool, len(k.Body))
	for _, v := range roots {
		needed[v] = true
	}
	for v, in := range slices.Backward(k.Body) {
		if needed[v] && !in.Op.IsReduction() && in.Op != graph.MatMul {
			for _, arg := range in.Args {
				needed[arg] = true
			}
		}
	}
	return needed
}

// MaskDims returns the batch and head dimensions that an attention's mask varies along.
func (k *Kernel) MaskDims() []int { return k.Varies()[k.Mask].Before(QueryDim) }

// Product is a GEMM or a GroupedGEMM, with names for its parts.
type Product struct {
	*Kernel
	Sum     Value
	Factors [2]Factor // A and B
	M, N, K int       // dimensions; those before M are the batch's, or the groups'
}

// Factor is A or B. Its indices are A's rows or B's columns.
type Factor struct {
	Value Value
	Dim   int // of its indices
}

// IsProduct reports whether k is a GEMM or a GroupedGEMM.
func (k *Kernel) IsProduct() bool { return k.Kind == GEMM || k.Kind == GroupedGEMM }

// Sum returns k's graph.MatMul instruction, or -1.
func (k *Kernel) Sum() Value {
	return Value(slices.IndexFunc(k.Body, func(in Instr) bool { return in.Op == graph.MatMul }))
}

// Product names the parts of k, which is one.
func (k *Kernel) Product() Product {
	p := Product{Kernel: k, Sum: k.Sum(), M: k.Rank - 3, N: k.Rank - 2, K: k.Rank - 1}
	args := k.Body[p.Sum].Args
	p.Factors = [2]Factor{{args[0], p.M}, {args[1], p.N}}
	return p
}
