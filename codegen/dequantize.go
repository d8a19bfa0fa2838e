package codegen

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Quantized is the memory that a graph.Dequantize instruction reads.
type Quantized struct {
	codes, scales, levels Value // pointers; float8 has no levels
	blockBits             int
}

// QuantizedOf returns the memory of k's instruction in, given a pointer to each operand.
func QuantizedOf(k *kernel.Kernel, in kernel.Instr, pointer func(operand int) Value) Quantized {
	var all [graph.DequantizeLevels + 1]Value
	for i, load := range in.Args[1:] {
		all[i] = pointer(k.Body[load].Operand)
	}
	return Quantized{all[graph.DequantizeCodes], all[graph.DequantizeScales], all[graph.DequantizeLevels], int(in.Bits)}
}

// At returns the elements at a vector of positions, as f32. Lanes outside mask hold anything.
func (q Quantized) At(positions, mask Value) Value {
	if mask.Valid() {
		positions = mask.Select(positions, positions.Const(0))
	}
	return Lanewise(func(position Value) Value { return q.aligned(position, 1) }, positions)
}

// From is At for a power of two of consecutive positions. If they start at a multiple of their number, as a
// product's do, they share a scale and are read at once.
func (q Quantized) From(first Value, lanes int, mask Value) Value {
	f := first.f
	apart := func() Value { return q.At(first.Add(f.LaneNumbers(I64, lanes)), mask) }
	if lanes == 1 || lanes > 1<<q.blockBits {
		return apart()
	}
	together := first.And(f.Int(lanes - 1)).Eq(f.Int(0))
	if mask.Valid() {
		together = together.And(mask.Lane(0)) // else the block may not be there
	}
	x := f.Var(f.Const(F32.Vector(lanes), 0))
	f.IfElse(together, func() { x.Set(q.aligned(first, lanes)) }, func() { x.Set(apart()) })
	return x.Get()
}

// aligned returns the elements from a position that is a multiple of lanes, which are within one block.
func (q Quantized) aligned(first Value, lanes int) Value {
	const wordBits = 3 // log2 of graph.CodesPerWord
	f := first.f
	scale := q.scales.At(first.Shr(f.Int(q.blockBits))).Load().Convert(F32)
	if !q.levels.Valid() {
		return q.codes.At(first).LoadVector(lanes, Value{}).Convert(F32).Mul(scale)
	}
	words := q.codes.At(first.Shr(f.Int(wordBits))).LoadVector(max(1, lanes/graph.CodesPerWord), Value{})
	if words.Lanes > 1 {
		words = words.Shuffle(words, lanes, func(i int) int { return i / graph.CodesPerWord })
	}
	places := make([]int, lanes)
	for i := range places {
		places[i] = i % graph.CodesPerWord * graph.CodeBits
	}
	shifts := f.Ints(I32, places)
	if lanes < graph.CodesPerWord {
		shifts = shifts.Add(first.And(f.Int(graph.CodesPerWord - 1)).Convert(I32).Times(graph.CodeBits))
	}
	return q.level(words.Shr(shifts).And(shifts.Const(graph.Levels - 1))).Mul(scale)
}

func (q Quantized) level(codes Value) Value {
	if hook := codes.f.Module.LookUp; hook != nil {
		if levels := hook(q.levels, codes); levels.Valid() {
			return levels
		}
	}
	return Lanewise(func(code Value) Value { return q.levels.At(code).Load() }, codes)
}

func (b *Body) dequantize(in kernel.Instr) Value {
	q := QuantizedOf(b.k, in, func(operand int) Value { return b.Operands[operand].Start })
	switch position := b.Operands[b.k.Body[in.Args[0]].Operand]; position.step(b.span) {
	case kernel.Zero:
		return q.At(position.Start, Value{})
	case kernel.Unit:
		return q.From(position.Start, b.span.Lanes, b.span.Mask)
	default:
		return q.At(position.Offsets(b.span), b.span.Mask)
	}
}
