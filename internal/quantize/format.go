// Package quantize makes the tensors whose elements are held in a few bits each, in blocks that share a scale.
package quantize

import (
	"encoding/binary"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// A format is the operands of a graph.Dequantize, but for the elements of its codes and scales.
type format struct {
	levels    *[graph.Levels]float32 // or nil, for codes in E4M3
	scales    graph.DType
	blockBits int
}

// tensor returns a quantized tensor whose codes and scales fill writes, or with a nil fill a shape-only one.
func (f format) tensor(dtype graph.DType, shape []int, fill func(codes, scales []byte) error) (_ *tensor.Tensor, err error) {
	shape = trace.CheckShape("Quantize", dtype, shape)
	blocks := ceilDiv(graph.Len(shape), 1<<f.blockBits)
	codeType, count := graph.E4M3, blocks<<f.blockBits
	if f.levels != nil {
		codeType, count = graph.I32, count/graph.CodesPerWord
	}
	parts := []*trace.Tensor{trace.ShapeOnly(codeType, []int{count}), trace.ShapeOnly(f.scales, []int{blocks})}
	if fill != nil {
		parts[0] = trace.FromHost(codeType, []int{count}, func(codes []byte) {
			parts[1] = trace.FromHost(f.scales, []int{blocks}, func(scales []byte) { err = fill(codes, scales) })
		})
	}
	if f.levels != nil {
		parts = append(parts, (*trace.Tensor)(tensor.FromSlice(f.levels[:], graph.Levels)))
	}
	t := (*tensor.Tensor)(trace.Quantized(dtype, shape, f.blockBits, parts...))
	if err != nil {
		t.Free()
		return nil, err
	}
	return t, nil
}

func (f format) shapeOnly(dtype graph.DType, shape []int) *tensor.Tensor {
	t, _ := f.tensor(dtype, shape, nil) // only a fill can fail
	return t
}

// Is reports whether t is quantized.
func Is(t *tensor.Tensor) bool { return (*trace.Tensor)(t).IsQuantized() }

// Replace makes weight stand for a quantized tensor, and frees what it stood for unless it is only a view of that.
func Replace(weight, quantized *tensor.Tensor) {
	old := *(*trace.Tensor)(weight)
	if (*trace.Tensor)(weight).Replace((*trace.Tensor)(quantized)); old.IsWhole() {
		old.Free()
	}
}

// floatAt returns element i of floats that are at most as wide as f32.
func floatAt(floats []byte, dtype graph.DType, i int) float32 {
	if dtype == graph.F32 {
		return float32(graph.Bits(binary.LittleEndian.Uint32(floats[4*i:])).Float(dtype))
	}
	return float32(graph.Bits(binary.LittleEndian.Uint16(floats[2*i:])).Float(dtype))
}

func putFloat(floats []byte, dtype graph.DType, i int, x float32) {
	if bits := graph.FloatBits(dtype, float64(x)); dtype == graph.F32 {
		binary.LittleEndian.PutUint32(floats[4*i:], uint32(bits))
	} else {
		binary.LittleEndian.PutUint16(floats[2*i:], uint16(bits))
	}
}

// isWeightType reports whether dtype is F32 or a half.
func isWeightType(dtype graph.DType) bool { return dtype == graph.F32 || graph.IsHalf(dtype) }

func ceilDiv(n, by int) int { return (n + by - 1) / by }
