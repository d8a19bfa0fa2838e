package trace

import (
	"github.com/gocompile/gocompile/graph"
)

// quantized stands in for the buffer of a storage whose elements are held in a few bits each. Every read of that
// records a graph.Dequantize, which its user computes as it goes. So layers, views and the tape see an ordinary
// frozen tensor, and only the parts are ever inputs.
type quantized struct {
	parts     []*Tensor // the operands of the graph.Dequantize, to which nothing else refers
	shape     []int
	blockBits int
}

const isQuantized = "the tensor is quantized, and can only be read; Clone it first"

// Quantized returns the tensor that graph.Dequantize makes of the parts, which it takes over. It cannot be written.
func Quantized(dtype graph.DType, shape []int, blockBits int, parts ...*Tensor) *Tensor {
	t := newTensor(dtype, shape, parts[0].storage.state)
	t.storage.quantized = &quantized{parts, shape, blockBits}
	return t
}

// IsQuantized reports whether t is a view of what [Quantized] has made.
func (t *Tensor) IsQuantized() bool { return t.storage.owner() == nil && t.storage.quantized != nil }

// HeldBytes returns the memory that the weight t takes.
func (t *Tensor) HeldBytes() (bytes int) {
	if !t.IsQuantized() {
		return graph.Len(t.Shape()) * t.DType().Size()
	}
	for _, part := range t.storage.quantized.parts {
		bytes += part.HeldBytes()
	}
	return bytes
}

// Widen makes t, if it is quantized, stand for an ordinary tensor with the same elements.
func (t *Tensor) Widen() {
	if t.IsQuantized() {
		t.become(t.widened())
	}
}

func (t *Tensor) widened() *Tensor {
	r := Begin("Widen", t)
	return r.Result(r.Read(t))
}

func (r *Recorder) dequantize(s *storage) *graph.Node {
	q := s.quantized
	args := make([]*graph.Node, len(q.parts))
	for i, part := range q.parts {
		args[i] = r.Read(part)
	}
	return r.numbered(graph.Dequantize, graph.Type{DType: s.dtype, Shape: q.shape}, q.blockBits, args...)
}
