package kernel

import "github.com/gocompile/gocompile/graph"

// Call is a kernel with the sizes and the memory of one use. Every dimension is at least 1.
type Call struct {
	Kernel *Kernel
	Dims   []int
	Args   []Access      // one for each of the kernel's operands
	Sweeps []graph.Sweep // of a Convolution
}

// Access places an operand in a buffer. Offset and Strides count elements.
type Access struct {
	Buffer  BufferID
	Offset  int
	Strides []int // one for each dimension
	// Parts, in a CPU's GroupedGEMM, places each group's elements apart. The operand then has NoBuffer of its own.
	Parts []Access
}

// Places returns a's parts, or else a itself.
func (a Access) Places() []Access {
	if a.Parts != nil {
		return a.Parts
	}
	return []Access{a}
}

// BufferID is a position in a program's table of buffers.
type BufferID int

// NoBuffer is the buffer of an operand that only a graph.Iota instruction uses, or that is in parts.
const NoBuffer BufferID = -1

// hasShortRows reports whether a Loop has rows that would leave most of a vector empty. If it reduces them, there must be enough
// to fill vectors instead, and they must repay gathering.
func hasShortRows(dims []int, reduced int) bool {
	const fewPoints, fewTerms, manyRows = 8, 6, 16
	if reduced == 0 {
		return len(dims) > 1 && dims[len(dims)-1] <= fewPoints
	}
	kept := len(dims) - reduced
	return kept > 0 && dims[kept-1] >= manyRows && graph.Len(dims[kept:]) <= fewTerms
}

// NewCall binds k to dims and args. It fills in k's Rank, its ShortRows and its operands' Steps from them.
func NewCall(k *Kernel, dims []int, args []Access) Call {
	k.Rank, k.ShortRows = len(dims), k.Kind == Loop && hasShortRows(dims, k.Reduced)
	pointwise := k.Kind == Loop && k.Reduced == 0
	steps := make([]Step, len(args)*k.Rank)
	for i, arg := range args {
		own := steps[i*k.Rank : (i+1)*k.Rank]
		for d, stride := range arg.Strides {
			switch {
			case stride == 0:
				own[d] = Zero
			case stride == 1:
				own[d] = Unit
			case stride == 2 && pointwise && d == k.Rank-1:
				own[d] = Double
			default:
				own[d] = Any
			}
		}
		k.Operands[i].Steps = own
	}
	return Call{Kernel: k, Dims: dims, Args: args}
}
