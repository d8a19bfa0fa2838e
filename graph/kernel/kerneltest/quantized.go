package kerneltest

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// OfQuantized multiplies whole numbers of a dtype by a B of the given layout, whose codes are I32 or a float8. It holds small
// whole numbers too, in blocks of 32.
func (s *Sketch) OfQuantized(codes, dtype graph.DType, layout string) *Sketch {
	const blockBits = 5
	strides := s.Strides(layout)
	_, last := graph.Layout{Shape: s.Dims, Strides: strides}.Span()
	args, blocks := []kernel.Value{s.Iota(0, strides)}, last>>blockBits+1
	part := func(dtype graph.DType, count int) {
		b := NewBuffer(s.T, dtype, count)
		for i := range count {
			if b.Set(i, graph.Bits(s.Rand.Uint32())); dtype.IsFloat() {
				b.SetFloat(i, float64(s.Rand.IntN(15)-7))
			}
		}
		s.Buffers = append(s.Buffers, b)
		operand := s.Place(dtype, kernel.Access{Buffer: kernel.BufferID(len(s.Buffers) - 1), Strides: s.Layout()})
		args = append(args, s.Instr(kernel.Instr{Op: graph.Input, DType: dtype, Operand: operand}))
	}
	if codes == graph.I32 {
		part(codes, blocks<<blockBits/graph.CodesPerWord)
		part(graph.BF16, blocks)
		part(graph.F32, graph.Levels)
	} else {
		part(codes, blocks<<blockBits)
		part(graph.F32, blocks)
	}
	b := s.Cast(dtype, s.Instr(kernel.Instr{Op: graph.Dequantize, DType: graph.F32, Args: args, Bits: blockBits}))
	return s.StoreAs(s.Multiply(s.IntegersOf(dtype, "mk"), b), "mn")
}

func (s *Sketch) dequantize(in kernel.Instr, position int) graph.Bits {
	parts := in.Args[1:]
	from, at := s.Input(parts[graph.DequantizeCodes]), position
	if len(parts) > graph.DequantizeLevels {
		from, at = s.Input(parts[graph.DequantizeLevels]), int(from.Bytes[position/2]>>(position%2*graph.CodeBits))%graph.Levels
	}
	return graph.FloatBits(graph.F32, from.Float(at)*s.Input(parts[graph.DequantizeScales]).Float(position>>in.Bits))
}
