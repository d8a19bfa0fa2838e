package decoder

import (
	"math"
	"math/bits"

	"github.com/gocompile/gocompile/tensor"
)

// deltaChunk is the most tokens that the delta rule takes at once.
const deltaChunk = 64

// deltaTokens are the operands of [DeltaRule]'s recurrence, in F32.
type deltaTokens struct {
	q, k, v        *tensor.Tensor // [batch, seq, heads, width]
	beta, logDecay *tensor.Tensor // [batch, seq, heads]
	reach          *tensor.Tensor // [batch, seq]: how far back a token's document goes, or nil for all the way
}

// run returns what each token reads, and the matrices [batch, heads, keyDim, valueDim] after the last.
//
// Call u = β·(v - k·S) a token's correction, and D[i,j] the decay from token j to token i. Within a chunk that begins
// with the matrix S, which has decayed by E[i] at token i, the corrections solve a triangular system:
//
//	(I + β·(K·Kᵀ ∘ D) below the diagonal) · U = β·V - β·E·K·S
//
// All chunks invert theirs at once. That leaves two products for each chunk to be done in turn.
func (t deltaTokens) run(matrices *tensor.Tensor) (read, after *tensor.Tensor) {
	batch, seq, heads := t.v.Dim(0), t.v.Dim(1), t.v.Dim(2)
	size := min(deltaChunk, 1<<bits.Len(uint(max(seq, 1)-1)))
	chunks := (seq + size - 1) / size
	// The zeros that fill the last chunk neither decay nor correct anything.
	inChunks := func(x *tensor.Tensor) *tensor.Tensor { // to [chunks, batch, heads, size, width]
		if fill := chunks*size - seq; fill > 0 {
			x = x.Pad([]int{0, 0, 0, 0, 0, fill}, tensor.PadOptions{})
		}
		return x.Reshape(batch, chunks, size, x.Dim(2), x.Dim(3)).Permute(1, 0, 3, 2, 4)
	}
	q, k, v, beta := inChunks(t.q), inChunks(t.k), inChunks(t.v), inChunks(t.beta.Unsqueeze(-1))

	row, column := tensor.Arange(size).Unsqueeze(1), tensor.Arange(size)
	logEntering := inChunks(t.logDecay.Unsqueeze(-1)).CumSum(3)
	unseen, entering := column.Gt(row), logEntering.Exp()
	if t.reach != nil {
		reach := inChunks(t.reach.Reshape(batch, seq, 1, 1))
		unseen, entering = unseen.Or(row.Sub(column).Gt(reach)), entering.MaskedFill(reach.Le(row), 0)
	}
	decay := logEntering.Sub(logEntering.Transpose(3, 4)).MaskedFill(unseen, math.Inf(-1)).Exp()

	inverse := invertUnitLower(k.MatMul(k.Transpose(3, 4)).Mul(decay).Mul(beta))
	fromValues, fromMatrix := inverse.MatMul(v.Mul(beta)).Unbind(0), inverse.MatMul(k.Mul(beta.Mul(entering))).Unbind(0)
	leaving := k.Mul(decay.Select(3, size-1).Unsqueeze(-1)).Unbind(0)
	starts, corrections := make([]*tensor.Tensor, chunks), make([]*tensor.Tensor, chunks)
	for i, kept := range entering.Narrow(3, size-1, 1).Unbind(0) {
		starts[i], corrections[i] = matrices, fromValues[i].Sub(fromMatrix[i].MatMul(matrices))
		matrices = matrices.Mul(kept).Add(leaving[i].Transpose(2, 3).MatMul(corrections[i]))
	}

	within := q.MatMul(k.Transpose(3, 4)).Mul(decay).MatMul(tensor.Stack(0, corrections...))
	read = q.Mul(entering).MatMul(tensor.Stack(0, starts...)).Add(within)
	return read.Permute(1, 0, 3, 2, 4).Reshape(batch, chunks*size, heads, t.v.Dim(3)).Narrow(1, 0, seq), matrices
}

// invertUnitLower returns the inverse of I plus the part of a [..., n, n] below the diagonal. It inverts
// diagonal blocks of doubling size:
//
//	⎡P 0⎤⁻¹   ⎡ P⁻¹         0  ⎤
//	⎣C Q⎦   = ⎣-Q⁻¹·C·P⁻¹   Q⁻¹⎦
//
// The power series takes as many products, but loses every digit when keys repeat.
func invertUnitLower(a *tensor.Tensor) *tensor.Tensor {
	n := a.Dim(-1)
	index := tensor.Arange(n)
	inverse := index.Unsqueeze(1).Eq(index).To(a.DType())
	for size := 1; size < n; size *= 2 {
		block := index.FloorDiv(tensor.Scalar(size))
		odd := block.Remainder(tensor.Scalar(2))
		inCorner := block.Unsqueeze(1).Sub(block).Eq(tensor.Scalar(1)).And(odd.Lt(odd.Unsqueeze(1)))
		corners := a.MaskedFill(inCorner.Not(), 0)
		if size > 1 {
			corners = inverse.MatMul(corners).MatMul(inverse)
		}
		inverse = inverse.Sub(corners)
	}
	return inverse
}
