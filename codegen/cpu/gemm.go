package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// A GEMM's code knows only how its operands move. Its binder (gemm_bind.go) picks a tiling from the
// sizes; the generated loops (gemm_block.go) stage the factors (gemm_pack.go), run a microkernel on
// each register tile (gemm_tile.go) while what comes next is fetched (gemm_prefetch.go), and apply
// the epilogue to complete sums (gemm_epilogue.go). A product with few rows may go another way
// (gemm_rows.go).

// A GEMM, plain or grouped, has three phases. Only the second always has tasks.
const (
	gemmPackShared = iota // if all tasks share one packed B, pack it into the workspace
	gemmMultiply          // compute blocks of the product
	gemmAddSplits         // if K was split among tasks, add up their sums
	gemmPhases
)

// tileVectors is the width of a register tile. With a quarter as many rows as there are registers,
// the sums take three quarters of them, which leaves room for a row of B and an element of A.
const tileVectors = 3

// gemm is a GEMM or GroupedGEMM as the CPU sees it: C = A·B, with vectors along the rows of B and C.
// If the output is column-major, the kernel's two factors change places.
type gemm struct {
	Target
	tileRows, tileColumns int
	stepDepth             int // the indices of K in one word: see gemm_pairs.go

	product  kernel.Value
	a, b     gemmFactor
	simple   *simpleEpilogue // or nil
	depthDim int             // the dimension that is summed over; the batch dimensions are the first depthDim-2
	ragged   int             // the dimension that is cut into groups, or notRagged
}

const notRagged = -1

// gemmFactor is A or B. Its indices are A's rows or B's columns.
type gemmFactor struct {
	name  string
	value kernel.Value
	dim   int   // of its indices
	loads []int // the operands that it is computed from
	plain bool  // whether its words are just those of loads[0], with no prologue

	brief      bool // whether it is at most a cast of a load, so that its code can be emitted twice
	alongDepth bool // whether its loads are contiguous along K, rather than along dim
	panel      int  // the indices that lie side by side when it is packed: see gemmView
}

func (t Target) newGEMM(k *kernel.Kernel) *gemm {
	g := &gemm{Target: t, tileRows: t.Registers / 4, tileColumns: tileVectors * t.Lanes, depthDim: k.Rank - 1, ragged: notRagged}
	if k.Kind == kernel.GroupedGEMM {
		g.ragged = k.Ragged
	}
	g.product = kernel.Value(slices.IndexFunc(k.Body, func(in kernel.Instr) bool { return in.Op == graph.MatMul }))
	args, m, n := k.Body[g.product].Args, k.Rank-3, k.Rank-2
	g.stepDepth = 1
	if t.BF16Dot && k.Body[args[0]].DType == graph.BF16 {
		g.stepDepth = 2
	}
	g.a, g.b = g.newFactor(k, args[0], m), g.newFactor(k, args[1], n)
	if out := k.Operands[k.Stores[0].Operand].Steps; out[m] == kernel.Unit && out[n] != kernel.Unit && g.ragged != m {
		g.a, g.b = g.b, g.a
	}

	// A's elements are broadcast one by one, so it is packed in whichever order needs no transpose.
	g.a.name, g.a.panel = "a", max(g.tileRows, t.Lanes)
	if g.a.alongDepth {
		g.a.panel = 1
	}
	g.b.name, g.b.panel = "b", g.tileColumns
	g.simple = g.findSimpleEpilogue(k)
	return g
}

func (g *gemm) newFactor(k *kernel.Kernel, v kernel.Value, dim int) gemmFactor {
	x := gemmFactor{value: v, dim: dim, loads: loadsBehind(k, v)}
	gathers := func(along int) (n int) {
		for _, operand := range x.loads {
			if k.Operands[operand].Steps[along] == kernel.Any {
				n++
			}
		}
		return n
	}
	contiguous := func(along int) bool {
		return slices.ContainsFunc(x.loads, func(operand int) bool { return k.Operands[operand].Steps[along] == kernel.Unit })
	}
	depth := k.Rank - 1
	x.alongDepth = gathers(depth) < gathers(dim) || gathers(depth) == gathers(dim) && !contiguous(dim) && contiguous(depth)
	in := k.Body[v]
	x.brief = in.Op == graph.Input || in.Op == graph.Cast && k.Body[in.Args[0]].Op == graph.Input
	if in.Op == graph.Input {
		x.plain = in.DType == graph.F32 || g.paired() && x.alongDepth && contiguous(depth)
	}
	return x
}

// loadsBehind returns the operands that the roots load, other than by way of the product.
func loadsBehind(k *kernel.Kernel, roots ...kernel.Value) []int {
	var operands []int
	needed := make([]bool, len(k.Body))
	for _, v := range roots {
		needed[v] = true
	}
	for v, in := range slices.Backward(k.Body) {
		if !needed[v] || in.Op == graph.MatMul {
			continue
		}
		if in.Op == graph.Input && !slices.Contains(operands, in.Operand) {
			operands = append(operands, in.Operand)
		}
		for _, arg := range in.Args {
			needed[arg] = true
		}
	}
	return operands
}

func (g *gemm) raggedRows() bool  { return g.ragged == g.a.dim }
func (g *gemm) raggedDepth() bool { return g.ragged == g.depthDim }
