package quantize

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/tensor"
)

// A Stored is a way in which checkpoints hold a matrix, or a stack of them: as a tensor of codes and one of scales.
type Stored interface {
	// Names returns those of the two tensors, given the weight's.
	Names(weight string) (codes, scales string)
	// Check returns an error unless p holds a weight of the shape that its reader calls for.
	Check(p Pair, shape []int, reader string) error
	// Read returns the weight whose runs of rows the pairs hold in turn. They have been checked, and have one shape.
	Read(pairs []Pair, dtype tensor.DType, shape []int) (*tensor.Tensor, error)
	// ShapeOnly returns a weight that is planned as one that is read would be.
	ShapeOnly(dtype tensor.DType, shape []int) *tensor.Tensor
}

// A Pair is the two tensors of a [Stored].
type Pair struct{ Codes, Scales safetensors.Tensor }

func check(t safetensors.Tensor, shape []int, reader string, dtypes ...string) error {
	if !slices.Contains(dtypes, t.DType) {
		return fmt.Errorf("%s: tensor %s is %s, but %s calls for one of %v", t.Path, t.Name, t.DType, reader, dtypes)
	}
	return tensorfile.CheckShape(t, shape, reader)
}

// share returns piece i of some equal pieces.
func share(bytes []byte, i, pieces int) []byte {
	return bytes[i*(len(bytes)/pieces):][:len(bytes)/pieces]
}

// MXFP4 is the Open Compute Project's microscaling format, as gpt-oss has it. Blocks of 32 codes in E2M1 share a power of
// two, and run down the weight's columns: the file holds each matrix transposed.
type MXFP4 struct{}

const mxBlockBits, mxBlock = 5, 1 << mxBlockBits

// mxfp4 holds its powers of two as bf16, which has the same exponent.
var mxfp4 = format{
	&[graph.Levels]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6, float32(math.Copysign(0, -1)), -0.5, -1, -1.5, -2, -3, -4, -6},
	graph.BF16, mxBlockBits,
}

// Names is [Stored.Names].
func (MXFP4) Names(weight string) (codes, scales string) {
	return weight + "_blocks", weight + "_scales"
}

func transposed(shape []int) []int {
	return graph.RowMajor(shape).Transpose(len(shape)-2, len(shape)-1).Shape
}

// Check is [Stored.Check].
func (MXFP4) Check(p Pair, shape []int, reader string) error {
	shape = transposed(shape)
	last := len(shape) - 1
	if shape[last]%mxBlock != 0 {
		return fmt.Errorf("%s: tensor %s has blocks of %d, but %s calls for %d inputs", p.Codes.Path, p.Codes.Name, mxBlock, reader, shape[last])
	}
	blocks := graph.Resized(shape, last, shape[last]/mxBlock)
	return cmp.Or(check(p.Codes, slices.Concat(blocks, []int{mxBlock / 2}), reader, "U8"), check(p.Scales, blocks, reader, "U8"))
}

// Read is [Stored.Read].
func (MXFP4) Read(pairs []Pair, dtype tensor.DType, shape []int) (*tensor.Tensor, error) {
	const bias, notANumber = 127, 255
	if len(pairs) > 1 {
		return nil, fmt.Errorf("%s: tensor %s is one expert's, but in MXFP4 the experts must be stacked", pairs[0].Codes.Path, pairs[0].Codes.Name)
	}
	t, err := mxfp4.tensor(dtype, transposed(shape), func(codes, scales []byte) error {
		exponents := make([]byte, len(scales)/mxfp4.scales.Size())
		err := cmp.Or(pairs[0].Codes.ReadInto(codes), pairs[0].Scales.ReadInto(exponents))
		for i, e := range exponents {
			scale := math.Ldexp(1, int(e)-bias)
			if e == notANumber {
				scale = math.NaN()
			}
			putFloat(scales, mxfp4.scales, i, float32(scale))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return t.Transpose(-2, -1), nil
}

// ShapeOnly is [Stored.ShapeOnly].
func (MXFP4) ShapeOnly(dtype tensor.DType, shape []int) *tensor.Tensor {
	return mxfp4.shapeOnly(dtype, transposed(shape)).Transpose(-2, -1)
}

// Float8 is DeepSeek's and Qwen's format: codes in E4M3, and a scale for each tile of a matrix. The last tiles may be cut short.
type Float8 struct{ Rows, Columns int }

// Names is [Stored.Names].
func (Float8) Names(weight string) (codes, scales string) { return weight, weight + "_scale_inv" }

// Check is [Stored.Check].
func (f Float8) Check(p Pair, shape []int, reader string) error {
	tiles, last := slices.Clone(shape), len(shape)-1
	tiles[last-1], tiles[last] = ceilDiv(shape[last-1], f.Rows), ceilDiv(shape[last], f.Columns)
	return cmp.Or(check(p.Codes, shape, reader, graph.StoredName(graph.E4M3)), check(p.Scales, tiles, reader, "F32", "BF16", "F16"))
}

// format has the longest blocks that never leave a row of a tile. Each gets its own copy of the tile's scale.
func (f Float8) format(shape []int) format {
	return format{nil, graph.F32, bits.TrailingZeros(uint(f.Columns | shape[len(shape)-1] | 1<<graph.MostBlockBits))}
}

// Read is [Stored.Read].
func (f Float8) Read(pairs []Pair, dtype tensor.DType, shape []int) (*tensor.Tensor, error) {
	own := f.format(shape)
	return own.tensor(dtype, shape, func(codes, scales []byte) error {
		for i, p := range pairs {
			if err := cmp.Or(p.Codes.ReadInto(share(codes, i, len(pairs))), f.spread(p, own, share(scales, i, len(pairs)))); err != nil {
				return err
			}
		}
		return nil
	})
}

// spread writes the scale of each of p's blocks.
func (f Float8) spread(p Pair, own format, scales []byte) error {
	dtype, err := tensorfile.DType(p.Scales)
	if err != nil {
		return err
	}
	tiles := make([]byte, graph.Len(p.Scales.Shape)*dtype.Size())
	if err := p.Scales.ReadInto(tiles); err != nil {
		return err
	}
	last := len(p.Codes.Shape) - 1
	rows, blocks := p.Codes.Shape[last-1], p.Codes.Shape[last]>>own.blockBits
	for line := range graph.Len(p.Codes.Shape[:last]) {
		first := (line/rows*p.Scales.Shape[last-1] + line%rows/f.Rows) * p.Scales.Shape[last]
		for b := range blocks {
			putFloat(scales, own.scales, line*blocks+b, floatAt(tiles, dtype, first+b<<own.blockBits/f.Columns))
		}
	}
	return nil
}

// ShapeOnly is [Stored.ShapeOnly].
func (f Float8) ShapeOnly(dtype tensor.DType, shape []int) *tensor.Tensor {
	return f.format(shape).shapeOnly(dtype, shape)
}
