// Package kernel is the compiler's second IR: kernels over strided memory, and the program that
// launches them. It is the compiler's own, and not part of the users' API.
//
// A [Kernel] is an iteration space, operands that are affine in its indices, and a scalar body. It
// holds no size, stride or address; a [Call] supplies those. So one kernel serves every shape, every
// layer of a model and every tensor of a foreach launch. How the space is tiled, vectorised and
// shared among threads is left to each target.
package kernel

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// Kind says how a kernel walks its iteration space.
type Kind uint8

const (
	// Loop evaluates Body at every point and performs Stores. Its last Reduced dimensions form a row:
	// a reduction in Body folds its argument over the row, and later instructions may use the result,
	// so a kernel may need several passes over each row. A store whose operand does not move along
	// the row happens once per row. With Reduced == 0, an output may be the very same elements as an
	// input: all of a point's loads come before its stores.
	Loop Kind = iota

	// GEMM has the space [batch..., M, N, K]. Body holds one graph.MatMul instruction, the sum over K
	// of the product of its two arguments. The first depends on no operand that moves along N, and
	// the second on none that moves along M; they are usually loads, and otherwise prologues. The
	// instructions after it are the epilogue, which with Stores is evaluated once per [batch..., M, N].
	// The two arguments are both f32 or both bf16, and the product is f32.
	GEMM

	// GroupedGEMM is a GEMM over [G, M, N, K] whose dimension Ragged is cut into G consecutive
	// groups. Operand 0, i64, moves along G alone and holds their sizes; a negative one counts as 0,
	// and groups are cut off at the dimension's end. Indices along Ragged are absolute.
	//
	// If M is ragged, each row is computed once, in its own group; rows past the last group have a
	// product of zero and count as in group G-1. If K is ragged, each group sums over its own range,
	// and an empty one has a product of zero.
	GroupedGEMM

	// Attention has the space [batch, key heads, queries per key head, Sq, Sk, HeadDim] and begins
	// with the operands [Q] to [LSE]. At each [batch, ..., Sk], Body computes Mask and Score, the latter
	// from a graph.Score instruction that stands for scale·(q·k). Out is softmax(Score)·V over the
	// positions where Mask holds, and LSE the logarithm of the softmax's denominator. Other positions
	// contribute nothing, whatever they hold. A row with no position, or with every score at -Inf,
	// gives zeros and an LSE of -Inf.
	Attention

	// AttentionGrad is Attention's backward pass. It reads [Q] to [DOut] and writes [DQ], [DK] and
	// [DV]. Slope is the derivative of Score by the graph.Score instruction. Where it is 0, not even a NaN passes.
	AttentionGrad

	// Gather has the space [N, W, V] and the operands index, table and out:
	// out[n, w] = table[w, clamp(index[n], 0, V-1)]. The index is i32 or i64.
	Gather

	// ScatterAdd has the space [N, W, V] and the operands index, rows and out. For each n in order,
	// out[w, clamp(index[n], 0, V-1)] += rows[n, w].
	ScatterAdd

	// Sort has the space [R, N] and the operands keys and out. Each row of out, i64, gets the stable
	// ascending order of its keys, with NaN last.
	Sort

	// Scan has the space [R, N] and the operands in and out, of one dtype. Each row of out gets the
	// running sums of in's. Floats are summed in f64, and each sum is rounded once.
	Scan

	// Convolution is one of the operations in graph/ops_conv.go, and makes the factor Made. Its space has the
	// dimensions of all three factors, each of which moves along its own [ConvDims], and its call's Sweeps relate
	// steps and taps to places. Body is as for a GEMM: a graph.MatMul of the two other factors, both f32, and an
	// epilogue. Weights are a plain load, and padding is zero whatever a prologue would make of it.
	Convolution
)

// kinds names each kind. One that has an operation is that one's own: it has no body, and its operands are
// the operation's and then the result.
var kinds = [...]struct {
	name string
	op   graph.Op
}{
	Loop: {name: "loop"}, GEMM: {name: "gemm"}, GroupedGEMM: {name: "grouped_gemm"}, Attention: {name: "attention"}, AttentionGrad: {name: "attention_grad"},
	Gather: {"gather", graph.Gather}, ScatterAdd: {"scatter_add", graph.ScatterAdd}, Sort: {"sort", graph.ArgSort}, Scan: {"scan", graph.CumSum},
	Convolution: {name: "convolution"},
}

func (k Kind) String() string { return kinds[k].name }

// KindOf returns the kind of an operation that has one to itself.
func KindOf(op graph.Op) Kind {
	for kind, own := range kinds {
		if own.op == op {
			return Kind(kind)
		}
	}
	panic("gocompile: internal error: no kernel for " + op.String())
}

// The leading operands of Attention and AttentionGrad. Those with a head dimension have a unit
// stride along it. Scale is a single f32.
const (
	Q = iota
	K
	V
	Scale
	Out
	LSE
	DOut
	DQ
	DK
	DV
)

// The dimensions of a GroupedGEMM that can be ragged.
const (
	RaggedM = 1
	RaggedK = 3
)

// Kernel is everything that generated code depends on.
type Kernel struct {
	Kind     Kind
	Rank     int // dimensions of the iteration space
	Operands []Operand
	Body     []Instr
	Stores   []Store

	Reduced   int  // Loop
	ShortRows bool // Loop: a hint to put several rows in a vector, or if they are reduced, one in each lane
	Ragged    int  // GroupedGEMM

	Made int  // Convolution
	Pace Step // Convolution: the class of the last sweep's stride

	HeadDim            int     // Attention and AttentionGrad: the one size that code may assume
	Mask, Score, Slope Value   // Attention and AttentionGrad
	Factors            []Value // of their weights, after the softmax: none or one. Only the CPU takes one.
}

// Writes reports whether k may change an operand's memory.
func (k *Kernel) Writes(operand int) bool {
	switch {
	case k.Kind == Attention:
		return operand == Out || operand == LSE
	case k.Kind == AttentionGrad:
		return operand >= DQ && operand <= DV
	case kinds[k.Kind].op != graph.Invalid:
		return operand == len(k.Operands)-1
	}
	return slices.ContainsFunc(k.Stores, func(s Store) bool { return s.Operand == operand })
}

// Gathers reports whether k has a load with an argument.
func (k *Kernel) Gathers() bool {
	return slices.ContainsFunc(k.Body, func(in Instr) bool { return in.Op == graph.Input && len(in.Args) > 0 })
}

// Scatters reports whether k has a store with an argument.
func (k *Kernel) Scatters() bool {
	return slices.ContainsFunc(k.Stores, func(s Store) bool { return len(s.Args) > 0 })
}

// InMemory reports whether an operand is more than an offset for graph.Iota.
func (k *Kernel) InMemory(operand int) bool {
	return !slices.ContainsFunc(k.Body, func(in Instr) bool { return in.Op == graph.Iota && in.Operand == operand })
}

// Operand is an affine walk over memory: at each point, the element offset + Σ index·stride.
type Operand struct {
	DType graph.DType
	Steps []Step // what code may assume of the stride along each dimension
}

// Step is a class of strides.
type Step uint8

// The classes of strides.
const (
	Zero   Step = iota // the operand does not move along this dimension
	Unit               // 1
	Double             // 2; only in the last dimension of a Loop with no reduction
	Any                // any other, negative ones included
)

// Value is the position of an instruction in a kernel's Body.
type Value int

// Instr is one step of a kernel's body. Beside elementwise operations and reductions, Op may be:
//
//	graph.Input   the element of Operand; in a CPU's Loop or GroupedGEMM, with an i64 argument, the one so many further on
//	graph.Iota    the offset that Operand has reached, as i64; such an operand has no memory
//	graph.Const   Bits
//	graph.MatMul  see GEMM
//	graph.Score   see Attention
//
// or graph.Dequantize, which is f32 and has its Index in Bits. Its first argument is an Iota, the position. The
// others are loads that do not move, and only say where the operation's operands begin.
//
// Halves (f16 and bf16) and float8 are only loaded, stored, constant, chosen by graph.Where, and cast
// to and from f32.
type Instr struct {
	Op      graph.Op
	DType   graph.DType
	Args    []Value // earlier instructions
	Operand int
	Bits    graph.Bits
}

// Store writes a value to an operand of the same dtype.
type Store struct {
	Operand int
	Value   Value
	// Args, in a CPU's GroupedGEMM with ragged rows, may have an i64 for each row: how much further on to write.
	// Such rows are finished in order, since a later one may load what an earlier one has stored.
	Args []Value
}
