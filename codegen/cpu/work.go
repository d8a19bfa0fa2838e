package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Multiplier is the instruction whose rate bounds a kernel's matrix products.
type Multiplier uint8

// The multipliers.
const (
	NoProducts Multiplier = iota
	FMA
	BF16Dot
	BF16Triples // f32 on the instructions of bf16, with TripleProducts of theirs for each
)

// Work is what a call had to do, whatever its tiling: padding, packing and passes over a row are left out.
type Work struct {
	// FLOPs counts two for each term of a product. A kernel without products counts one for each
	// instruction on floats, be it an addition or an exponential.
	FLOPs int
	// Bytes counts each element that is read once, and each that is written once.
	Bytes int
}

// Aftermath is the memory of a call that has just run, for the work that depends on data.
type Aftermath struct {
	Workspace []byte
	// GroupSize loads a GroupedGEMM's operand 0, at some elements from its first.
	GroupSize func(offset int) int
}

// CallOf recovers a call of k from its argument block, so that a plan need not keep its calls. All
// operands are placed in buffer 0, which stands for the address space.
func CallOf(k *kernel.Kernel, block []int64) kernel.Call {
	c := kernel.Call{Kernel: k, Dims: make([]int, k.Rank), Args: make([]kernel.Access, len(k.Operands))}
	words, strides := block[len(c.Args):], make([]int, len(c.Args)*k.Rank)
	for d := range c.Dims {
		c.Dims[d], words = int(words[0]), words[1:]
	}
	for i := range k.Operands {
		arg := kernel.Access{Buffer: kernel.NoBuffer, Offset: int(block[i]), Strides: strides[i*k.Rank : (i+1)*k.Rank]}
		if k.InMemory(i) {
			arg.Buffer, arg.Offset = 0, arg.Offset/k.Operands[i].DType.Size()
		}
		for d, step := range k.Operands[i].Steps {
			if arg.Strides[d] = int(step); step == kernel.Any {
				arg.Strides[d], words = int(words[0]), words[1:]
			}
		}
		c.Args[i] = arg
	}
	return c
}

// Multiplier returns the instruction that k's products use.
func (t Target) Multiplier(k *kernel.Kernel) Multiplier {
	var unit *matrixUnit
	switch k.Kind {
	case kernel.GEMM, kernel.GroupedGEMM:
		unit = t.newGEMM(k).matrixUnit
	case kernel.Attention, kernel.AttentionGrad:
		unit = t.blocking(k).matrixUnit
	case kernel.Convolution:
		return FMA
	default:
		return NoProducts
	}
	if unit == t.bf16 {
		return BF16Dot
	}
	return FMA
}

// MultiplierOf is Multiplier for one binding of k, whose sizes may have favoured another.
func (t Target) MultiplierOf(k *kernel.Kernel, d Driver) Multiplier {
	switch p := d.(type) {
	case *gemmPlan:
		if p.packing == triples {
			return BF16Triples
		}
	case *convProductPlan:
		if slices.ContainsFunc(p.steps, convStep.isInTriples) {
			return BF16Triples
		}
	}
	return t.Multiplier(k)
}

// Work counts the work of a call that has just run.
func (t Target) Work(c kernel.Call, after Aftermath) Work {
	switch k := c.Kernel; k.Kind {
	case kernel.GEMM:
		return Work{2 * graph.Len(c.Dims), traffic(c, c.Dims)}
	case kernel.Convolution:
		return Work{2 * graph.Len(c.Dims[:kernel.PlaceDim]), traffic(c, c.Dims)}
	case kernel.GroupedGEMM:
		return groupedWork(c, after)
	case kernel.Attention, kernel.AttentionGrad:
		return AttentionWork(c, t.blocking(k).visitedScores(c, after.Workspace))
	case kernel.Gather:
		return Work{Bytes: footprint(c, 0, c.Dims) + indexedRows(c, 1) + footprint(c, 2, c.Dims)}
	case kernel.ScatterAdd:
		return Work{c.Dims[0] * c.Dims[1], footprint(c, 0, c.Dims) + footprint(c, 1, c.Dims) + 2*indexedRows(c, 2)}
	case kernel.Scan:
		if k.Operands[0].DType.IsFloat() {
			return Work{graph.Len(c.Dims), traffic(c, c.Dims)}
		}
	}
	return Work{bodyFLOPs(c), traffic(c, c.Dims)}
}

// AttentionWork counts the work of an attention that has computed some of its scores.
func AttentionWork(c kernel.Call, scores int) Work {
	products := 2
	if c.Kernel.Kind == kernel.AttentionGrad {
		products = 5 // the scores again, and the gradients of the weights, Q, K and V
	}
	return Work{2 * products * c.Kernel.HeadDim * scores, traffic(c, c.Dims)}
}

// groupedWork leaves out the rows past the last group, and the weights of empty groups.
func groupedWork(c kernel.Call, after Aftermath) Work {
	used, ragged := slices.Clone(c.Dims), c.Kernel.Ragged
	used[0], used[ragged] = 0, 0
	for group := range c.Dims[0] {
		if size := min(after.GroupSize(group*c.Args[0].Strides[0]), c.Dims[ragged]-used[ragged]); size > 0 {
			used[0], used[ragged] = used[0]+1, used[ragged]+size
		}
	}
	emptySizes := footprint(c, 0, c.Dims) - footprint(c, 0, used) // which are read all the same
	return Work{2 * graph.Len(used[1:]), traffic(c, used) + emptySizes}
}

// visitedScores returns the scores in the blocks that the classes in workspace do not call empty.
func (g blocking) visitedScores(c kernel.Call, workspace []byte) int {
	rows, columns := c.Dims[g.rowDim], c.Dims[g.laneDim]
	masks := 1
	for _, d := range c.Kernel.MaskDims() {
		masks *= c.Dims[d]
	}
	scores := 0
	for range masks {
		for column := 0; column < columns; column += g.width {
			for row := 0; row < rows; row, workspace = row+blockRows, workspace[1:] {
				if workspace[0] != emptyBlock {
					scores += min(blockRows, rows-row) * min(g.width, columns-column)
				}
			}
		}
	}
	return scores * (graph.Len(c.Dims[:kernel.QueryDim]) / masks)
}

// traffic returns the bytes of c's stores, and of its other operands over the part read of its space.
func traffic(c kernel.Call, read []int) (total int) {
	type region struct{ start, bytes int }
	seen := make([]region, 0, 16) // such as the pairs of a rotary embedding, loaded in both orders
	for i, arg := range c.Args {
		if c.Kernel.Writes(i) {
			total += footprint(c, i, c.Dims)
			continue
		}
		low, _ := graph.Layout{Shape: c.Dims, Strides: arg.Strides, Offset: arg.Offset}.Span()
		if r := (region{low, footprint(c, i, read)}); len(c.Kernel.Stores) == 0 || !slices.Contains(seen, r) {
			seen, total = append(seen, r), total+r.bytes
		}
	}
	return total + quantizedBytes(c, read)
}

// quantizedBytes returns those of the codes and scales that c widens over a part of its space.
func quantizedBytes(c kernel.Call, read []int) (total int) {
	body := c.Kernel.Body
	for _, in := range body {
		if in.Op != graph.Dequantize {
			continue
		}
		elements, parts := 1, in.Args[1:]
		for _, d := range c.Kernel.Operands[body[in.Args[0]].Operand].Moves().Before(len(read)) {
			elements *= read[d]
		}
		if total += elements >> in.Bits * body[parts[graph.DequantizeScales]].DType.Size(); len(parts) > graph.DequantizeLevels {
			elements = elements * graph.CodeBits / 8
		}
		total += elements
	}
	return total
}

// footprint returns the bytes of the distinct elements that an operand has in a space.
func footprint(c kernel.Call, operand int, dims []int) int {
	arg, elements := c.Args[operand], 1
	if arg.Buffer == kernel.NoBuffer {
		return 0
	}
	for d, stride := range arg.Strides {
		if stride != 0 {
			elements *= dims[d]
		}
	}
	low, high := graph.Layout{Shape: c.Dims, Strides: arg.Strides}.Span() // a walk may overlap itself
	return min(elements, high-low+1) * c.Kernel.Operands[operand].DType.Size()
}

// indexedRows returns the bytes of a table's rows that the indices name, if they all differ.
func indexedRows(c kernel.Call, table int) int {
	return min(c.Dims[0], c.Dims[2]) * c.Dims[1] * c.Kernel.Operands[table].DType.Size()
}

// bodyFLOPs counts each instruction on floats once for each point of the dimensions that it varies along.
func bodyFLOPs(c kernel.Call) (flops int) {
	varies := c.Kernel.Varies()
	for _, in := range c.Kernel.Body {
		if len(in.Args) == 0 || !in.DType.IsFloat() || in.Op == graph.Cast || in.Op == graph.Where {
			continue
		}
		var along kernel.Dims
		for _, arg := range in.Args {
			along |= varies[arg]
		}
		points := 1
		for _, d := range along.Before(len(c.Dims)) {
			points *= c.Dims[d]
		}
		flops += points
	}
	return flops
}
