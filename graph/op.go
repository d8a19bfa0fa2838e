package graph

import "slices"

// Op names an operation. All that is known of it stands together, in the ops_*.go file of its family.
type Op uint8

// The operations. Operands of an elementwise operation have one shape and, unless stated, one dtype.
// Their order means nothing, but kernels' names hash their numbers: a new one goes last.
const (
	Invalid Op = iota

	Input  // the tensor bound to input Index
	Scalar // the run-time number Index, at every position
	Const  // Value, at every position
	Iota   // each position's row-major index, as i64

	Cast // float to integer truncates and saturates, and NaN gives 0; to bool is x != 0
	Neg
	Abs
	Floor
	Round // to the nearest whole number, and ties to even
	Sqrt
	Erf
	Expm1
	Exp
	Log
	Log1p
	Sin
	Cos
	Tanh
	Sigmoid
	Add // integers wrap
	Sub
	Mul
	Div  // integers truncate; x/0 is 0 and the lowest value over -1 wraps
	Pow  // with C's special cases
	Fmod // C's exact remainder, with the sign of the first operand
	Max  // NaN if either operand is
	Min  // NaN if either operand is
	Eq   // comparisons give bool, false for NaN
	Lt
	Le
	And // bitwise, on bool and integers
	Or
	Xor
	Shr   // logical shift, on integers, by the low 5 or 6 bits of the second operand
	Where // (cond bool, x, y)

	Sum       // over Axes, which stay with size 1
	ReduceMax // NaN if any element is
	ReduceMin // NaN if any element is

	View   // the operand's row-major elements, read through Strides and Offset
	Update // (base, x): base with x written through Strides and Offset
	Concat // along axis Index

	// Products may be of float8, with two more operands: see [Node.Amaxes].
	MatMul        // ([..., M, K], [..., K, N]) with equal batch sizes
	GroupedMatMul // (x [M, K], w [G, K, N], counts [G]): consecutive groups of rows, each by its own w
	GroupedOuter  // (x [M, K], y [M, N], counts [G]): xᵀy over each group of rows, [G, K, N]

	Gather     // (table [V, W], index [N]): the indexed rows; an index out of range is clamped
	ScatterAdd // (base [V, W], index [N], rows [N, W]): adds each row, in order; clamped likewise
	ArgSort    // the stable ascending order of each row of [R, N], NaN last, as i64
	CumSum     // the running sums of each row of [R, N]

	Attention // see ops_attention.go
	AttentionGrad

	AllGather // the collectives: see ops_collective.go
	ReduceScatter
	AllReduce
	AllMax
	Broadcast
	Unshard
	Vote

	Check  // (ok [] bool, culprit [] i64): fails the run with Text unless ok
	Result // element Index of a tuple

	Variable // its operand, as a value that gradients are taken with respect to
	Detach   // its operand, through which no gradient flows
	Attach   // (x, old): x, whose gradient flows to old
	Gradient // (y, seed, variables...): a tuple with the gradient of y for each variable
	Call     // a tuple of the outputs of Sub, applied to the operands

	// The composites are defined by decomposition, and described where that is.
	Score
	FlexAttention
	CheckIndex
	Rsqrt
	SiLU
	Lerp
	Softmax
	LogSoftmax
	RMSNorm
	Uniform
	CrossEntropy
	LinearLoss
	LinearLossGrad
	Float8MatMul
	Float8Attach
	Piece
	Trim
	Join

	Atan2 // (y, x): the angle of the point, with C's special cases

	Conv // the convolutions: see ops_conv.go
	ConvTransposed
	ConvFilters

	Splice // see ops_ragged.go
	Nonzero

	AllToAll // a collective
	MoveRows // a composite: see ops_ragged.go

	Depend // (x, y): x, which counts as computed from y, though no gradient flows there
	Tap    // its operand, as a value whose own gradient may be asked for

	SampleIndex // the maps: see ops_map.go
	Sample
	Stack

	Dequantize // see ops_quantized.go
	numOps
)

// class is a family of operations that passes and targets treat alike. Most are in none.
type class uint8

const (
	pointwise class = iota + 1
	reducing
	multiplying
	communicating
	convolving
)

// Cost classes the code for one element of a pointwise operation. Each target has a price for each class.
type Cost uint8

// The costs.
const (
	Simple     Cost = iota // about one instruction
	Division               // or a root
	Polynomial             // a short series
	Extended               // a series in twice the precision
	Iterative              // a loop over the operands' digits
)

// definition is all that the compiler knows of an operation.
type definition struct {
	name  string
	class class
	cost  Cost
	arity int    // the number of operands; with variadic, the least
	takes fields // its attributes

	variadic bool // it takes further operands
	cheap    bool // it costs less to compute again in a backward pass than to keep
	effect   bool // it is kept though nothing uses it
	moves    bool // each element of its result is a source's or an operand's, at most converted
	narrow   bool // it does more, and still takes halves or float8 as they are
	identity bool // it has the value of its first operand, and only directs differentiation

	// function is the meaning of a pointwise function of floats. With one operand it ignores y.
	function func(x, y float64) float64
	// infer is the shape rule. Where the operands do not settle the type, it reads the node's own.
	infer func(n *Node) (Type, error)
	// results gives the elements of a tuple.
	results func(n *Node) []Type
	// gradient returns the gradient of each operand, or nil for none, given that of the result.
	// A tuple is given that of its first element.
	gradient func(b *Builder, n, g *Node) []*Node
	// gradients is the rule of a tuple whose every element takes a gradient.
	gradients tupleRule
	// expand decomposes a composite. One with no gradient is expanded before differentiation.
	expand func(b *Builder, n *Node) *Node
	// unfused spells a fused operation's result, or a tuple's elements, in others that have all their rules.
	unfused func(b *Builder, n *Node) []*Node
	// batch applies the operation to all samples of a map. Pointwise ones and identities need none.
	batch batchRule
}

// A tupleRule is given a gradient for each element that is a float, and nil for the others.
type tupleRule func(b *Builder, n *Node, gs []*Node) []*Node

var table [numOps]definition

// String returns the name that the operation has in the text form.
func (op Op) String() string { return table[op].name }

// OpNamed returns the operation that has a name in the text form, or Invalid.
func OpNamed(name string) Op {
	return Op(max(0, slices.IndexFunc(table[:], func(def definition) bool { return def.name == name })))
}

// Ops returns the operations of which something holds, or with nil all.
func Ops(holds func(Op) bool) (ops []Op) {
	for op := Invalid + 1; op < numOps; op++ {
		if holds == nil || holds(op) {
			ops = append(ops, op)
		}
	}
	return ops
}

// IsPointwise reports whether op maps each position on its own.
func (op Op) IsPointwise() bool { return table[op].class == pointwise }

// IsElementwise reports whether op is pointwise and no composite, so that it can be a kernel's instruction.
func (op Op) IsElementwise() bool { return op.IsPointwise() && !op.IsComposite() }

// IsReduction reports whether op folds its operand over Axes.
func (op Op) IsReduction() bool { return table[op].class == reducing }

// IsProduct reports whether op is a core matrix product, grouped or not.
func (op Op) IsProduct() bool { return table[op].class == multiplying }

// IsConvolution reports whether op makes one of a convolution's three factors.
func (op Op) IsConvolution() bool { return table[op].class == convolving }

// IsCollective reports whether all ranks perform op together.
func (op Op) IsCollective() bool { return table[op].class == communicating }

// IsIdentity reports whether op has the value of its first operand, and only directs differentiation.
func (op Op) IsIdentity() bool { return table[op].identity }

// OnlyMoves reports whether each element of op's result is a source's or an operand's, at most converted.
func (op Op) OnlyMoves() bool { return table[op].moves || op.IsIdentity() }

// TakesNarrow reports whether op takes halves and float8 as they are, rather than widened to f32.
func (op Op) TakesNarrow() bool { return table[op].narrow || op.OnlyMoves() }

// Cost returns the class of op's code in a kernel.
func (op Op) Cost() Cost { return table[op].cost }

// Function returns the meaning of a pointwise function of one or two floats, or nil if op is none.
func (op Op) Function() func(x, y float64) float64 { return table[op].function }

// IsComposite reports whether op has a decomposition, which [Builder.Expand] applies.
func (op Op) IsComposite() bool { return table[op].expand != nil }

// HasGradient reports whether op has a gradient rule of its own.
func (op Op) HasGradient() bool { return table[op].gradient != nil }

// IsCheap reports whether a backward pass should compute op again rather than keep its result.
func (op Op) IsCheap() bool { return table[op].cheap }

// IsEffect reports whether op runs even if nothing uses it, but for what [Node.MustRun] leaves out.
func (op Op) IsEffect() bool { return table[op].effect }
