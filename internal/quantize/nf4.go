package quantize

import (
	"math"
	"runtime"
	"sync"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// normalFloats are the levels of NF4 (Dettmers and others, QLoRA, 2023): quantiles of the normal
// distribution, stretched to reach -1 and 1, with an exact 0.
var normalFloats = [graph.Levels]float32{
	-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0,
	0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
}

const nf4BlockBits, nf4Block = 6, 1 << nf4BlockBits

var quantizing = trace.Cause{Op: "Quantize", Reason: "Quantize needs the weight's value on the host", Hint: "quantize before the first step"}

// NF4 returns weight, which is F32 or a half, rounded to NF4. Each block of 64 elements, in row-major order, has its
// largest size as its scale. That is one of the weight's own numbers, so it is exact in the weight's dtype, and
// rounding the result again changes nothing.
func NF4(weight *tensor.Tensor) (result *tensor.Tensor) {
	dtype, count := weight.DType(), weight.Len()
	if !isWeightType(dtype) {
		trace.Failf("Quantize: the weight is %s, not f32, bf16 or f16", dtype)
	}
	f := format{&normalFloats, dtype, nf4BlockBits}
	if weight.IsShapeOnly() {
		return f.shapeOnly(dtype, weight.Shape())
	}
	(*trace.Tensor)(weight).Host(quantizing, func(elements []byte) {
		result, _ = f.tensor(dtype, weight.Shape(), func(codes, scales []byte) error {
			inParallel(ceilDiv(count, nf4Block), func(b int) {
				var block [nf4Block]float32
				for i := range min(nf4Block, count-b*nf4Block) {
					block[i] = floatAt(elements, dtype, b*nf4Block+i)
				}
				putFloat(scales, dtype, b, encodeNF4(&block, codes[b*nf4Block/2:]))
			})
			return nil
		})
	})
	return result
}

// midpoints[i] lies halfway between the levels i-1 and i.
var midpoints = func() (all [graph.Levels]float32) {
	for i := 1; i < len(all); i++ {
		all[i] = (normalFloats[i-1] + normalFloats[i]) / 2
	}
	return all
}()

// encodeNF4 writes the codes of the nearest levels, and returns their scale. A NaN or an infinity spoils its whole block.
func encodeNF4(block *[nf4Block]float32, codes []byte) (scale float32) {
	const signBit = 31
	var largest uint32 // sizes are ordered as their bits are, with NaN last
	for _, x := range block {
		largest = max(largest, math.Float32bits(x)&^(1<<signBit))
	}
	scale = math.Float32frombits(largest)
	divisor := max(scale, math.SmallestNonzeroFloat32)
	nearest := func(x float32) (code uint32) {
		x /= divisor
		for step := uint32(graph.Levels / 2); step > 0; step /= 2 { // a bisection with no branch to mispredict
			code += step * (math.Float32bits(midpoints[(code+step)%graph.Levels]-x) >> signBit)
		}
		return code
	}
	for i := range nf4Block / 2 {
		codes[i] = byte(nearest(block[2*i]) | nearest(block[2*i+1])<<graph.CodeBits)
	}
	return scale
}

func inParallel(count int, do func(i int)) {
	var wg sync.WaitGroup
	share := ceilDiv(count, runtime.GOMAXPROCS(0))
	for first := 0; first < count; first += share {
		wg.Go(func() {
			for i := first; i < min(first+share, count); i++ {
				do(i)
			}
		})
	}
	wg.Wait()
}
