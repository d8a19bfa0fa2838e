package tensorfile

import (
	"encoding/binary"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// element is how a file stores numbers, and the dtype that holds them.
type element struct {
	dtype  tensor.DType
	size   int
	signed bool
}

var narrowIntegers = map[string]element{
	"U8": {tensor.I32, 1, false}, "I8": {tensor.I32, 1, true}, "U16": {tensor.I32, 2, false}, "I16": {tensor.I32, 2, true}, "U32": {tensor.I64, 4, false},
}

// elementNamed looks up a dtype of safetensors.
func elementNamed(name string) (element, bool) {
	for dtype := tensor.Bool; graph.Valid(dtype); dtype++ {
		if graph.StoredName(dtype) == name {
			return element{dtype: dtype, size: dtype.Size()}, true
		}
	}
	e, ok := narrowIntegers[name]
	return e, ok
}

func (e element) isWidened() bool { return e.size < e.dtype.Size() }

// read returns a tensor whose stored, little-endian elements come from fill.
func (e element) read(shape []int, fill func([]byte) error) (_ *tensor.Tensor, err error) {
	t := trace.FromHost(e.dtype, trace.CheckShape("Load", e.dtype, shape), func(bytes []byte) {
		switch err = fill(bytes[:graph.Len(shape)*e.size]); {
		case e.isWidened():
			e.widen(bytes)
		case e.dtype == tensor.Bool:
			for i, b := range bytes {
				bytes[i] = min(b, 1)
			}
		}
	})
	if err != nil {
		t.Free()
		return nil, err
	}
	return (*tensor.Tensor)(t), nil
}

// widen spreads the integers at the front of a tensor's memory over all of it.
func (e element) widen(bytes []byte) {
	wide, unused := e.dtype.Size(), 64-8*e.size
	for i := len(bytes)/wide - 1; i >= 0; i-- {
		var word [8]byte
		copy(word[:e.size], bytes[i*e.size:])
		if e.signed {
			binary.LittleEndian.PutUint64(word[:], uint64(int64(binary.LittleEndian.Uint64(word[:]))<<unused>>unused))
		}
		copy(bytes[i*wide:], word[:wide])
	}
}
