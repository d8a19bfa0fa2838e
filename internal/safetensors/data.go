package safetensors

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
)

// chunkBytes bounds the buffer that a tensor's data passes through.
const chunkBytes = 1 << 18

// decoders widen the little-endian elements of src into dst.
var decoders = map[string]func(dst []float32, src []byte){
	"F32": func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(src[4*i:]))
		}
	},
	"BF16": func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(src[2*i:])) << 16)
		}
	},
	"F16": func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = fromHalf(binary.LittleEndian.Uint16(src[2*i:]))
		}
	},
}

// fromHalf widens an IEEE 754 binary16: a sign, 5 exponent bits and 10 fraction bits.
func fromHalf(half uint16) float32 {
	sign, rest := uint32(half&0x8000)<<16, uint32(half&0x7fff)<<13
	if half&0x7c00 == 0x7c00 { // infinity or NaN
		return math.Float32frombits(sign | 0x7f800000 | rest)
	}
	// The exponent biases differ by 112. Multiplying also normalizes the subnormals.
	return math.Float32frombits(sign|rest) * 0x1p112
}

// CheckFloats returns an error unless [Tensor.ReadFloats] can read t's dtype.
func (t Tensor) CheckFloats() error {
	if decoders[t.DType] == nil {
		return fmt.Errorf("%s: tensor %s is %s, but weights must be F32, BF16 or F16", t.Path, t.Name, t.DType)
	}
	return nil
}

// ReadFloats returns t's elements, in buffer's memory if that is large enough.
func (t Tensor) ReadFloats(buffer []float32) ([]float32, error) {
	if err := t.CheckFloats(); err != nil {
		return nil, err
	}
	decode, width := decoders[t.DType], int(elementBytes[t.DType])
	count := int(t.size) / width
	values := slices.Grow(buffer[:0], count)[:count]
	rest := values
	err := t.eachChunk(func(chunk []byte) error {
		n := len(chunk) / width
		decode(rest[:n], chunk)
		rest = rest[n:]
		return nil
	})
	return values, err
}

func (t Tensor) eachChunk(use func([]byte) error) error {
	f, err := os.Open(t.Path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	buffer := make([]byte, min(t.size, chunkBytes))
	for done := int64(0); done < t.size; done += chunkBytes {
		chunk := buffer[:min(t.size-done, chunkBytes)]
		if _, err := f.ReadAt(chunk, t.offset+done); err != nil {
			return fmt.Errorf("%s: reading tensor %s: %w", t.Path, t.Name, err)
		}
		if err := use(chunk); err != nil {
			return err
		}
	}
	return nil
}

// An Entry is a tensor to be written. Its data is asked for only when its turn
// comes, so that one tensor at a time is in memory.
type Entry struct {
	name, dtype string
	shape       []int
	size        int64
	write       func(io.Writer) error
}

// Floats is an F32 entry with the row-major elements that values returns.
func Floats(name string, shape []int, values func() []float32) Entry {
	size := elementBytes["F32"]
	for _, n := range shape {
		size *= int64(n)
	}
	return Entry{name, "F32", shape, size, func(w io.Writer) error {
		var buffer []byte
		for chunk := range slices.Chunk(values(), chunkBytes/4) {
			buffer = buffer[:0]
			for _, v := range chunk {
				buffer = binary.LittleEndian.AppendUint32(buffer, math.Float32bits(v))
			}
			if _, err := w.Write(buffer); err != nil {
				return err
			}
		}
		return nil
	}}
}

// Copy is an entry with t's name, dtype and bytes.
func Copy(t Tensor) Entry {
	return Entry{t.Name, t.DType, t.Shape, t.size, func(w io.Writer) error {
		return t.eachChunk(func(chunk []byte) error {
			_, err := w.Write(chunk)
			return err
		})
	}}
}
