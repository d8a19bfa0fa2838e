package graph

// Op names an operation. Its shape rule, gradient and decomposition stand together in the ops_*.go
// file of its family.
type Op uint8

// The operations. Operands of an elementwise operation have one shape and, unless stated, one dtype.
const (
	Invalid Op = iota

	Input  // the tensor bound to input Index
	Scalar // the run-time number Index, at every position
	Const  // Value, at every position
	Iota   // each position's row-major index, as i64

	Cast    // float to integer truncates and saturates, and NaN gives 0; to bool is x != 0
	Neg     //
	Abs     //
	Floor   // float only, as are the others down to Sigmoid
	Sqrt    //
	Exp     //
	Log     //
	Log1p   //
	Sin     //
	Cos     //
	Tanh    //
	Sigmoid //
	Add     // integers wrap
	Sub     //
	Mul     //
	Div     // integers truncate; x/0 is 0 and the lowest value over -1 wraps
	Pow     // float only, with C's special cases
	Max     // NaN if either operand is
	Min     // NaN if either operand is
	Eq      // comparisons give bool, false for NaN
	Lt      //
	Le      //
	And     // bitwise, on bool and integers
	Or      //
	Xor     //
	Shr     // logical shift, on integers, by the low 5 or 6 bits of the second operand
	Where   // (cond bool, x, y)

	Sum       // over Axes, which stay with size 1
	ReduceMax // NaN if any element is
	ReduceMin // NaN if any element is

	View   // the operand's row-major elements, read through Strides and Offset
	Update // (base, x): base with x written through Strides and Offset
	Concat // along axis Index

	MatMul        // ([..., M, K], [..., K, N]) with equal batch sizes
	GroupedMatMul // (x [M, K], w [G, K, N], counts [G]): consecutive groups of rows, each by its own w
	GroupedOuter  // (x [M, K], y [M, N], counts [G]): xᵀy over each group of rows, [G, K, N]

	Gather     // (table [V, W], index [N]): the indexed rows; an index out of range is clamped
	ScatterAdd // (base [V, W], index [N], rows [N, W]): adds each row, in order; clamped likewise
	ArgSort    // the stable ascending order of each row of [R, N], NaN last, as i64

	Attention     // see ops_attention.go
	AttentionGrad //

	Check  // (ok [] bool, culprit [] i64): fails the run with Text unless ok
	Result // element Index of a tuple

	Variable // its operand, as a value that gradients are taken with respect to
	Detach   // its operand, through which no gradient flows
	Attach   // (x, old): x, whose gradient flows to old
	Gradient // (y, seed, variables...): a tuple with the gradient of y for each variable
	Call     // a tuple of the outputs of Sub, applied to the operands

	Score          // composites, which are defined by decomposition: see their ops_*.go files
	FlexAttention  //
	CheckIndex     //
	Rsqrt          //
	SiLU           //
	Lerp           //
	Softmax        //
	LogSoftmax     //
	RMSNorm        //
	Uniform        //
	CrossEntropy   //
	LinearLoss     //
	LinearLossGrad //
	Piece          //
	Join           //
	numOps
)

// String returns the name that the operation has in the text form.
func (op Op) String() string { return table[op].name }

// IsElementwise reports whether op is a core operation that maps each position on its own.
func (op Op) IsElementwise() bool { return op >= Cast && op <= Where }

// IsReduction reports whether op folds its operand over Axes.
func (op Op) IsReduction() bool { return op >= Sum && op <= ReduceMin }

var table [numOps]struct{ name string }
