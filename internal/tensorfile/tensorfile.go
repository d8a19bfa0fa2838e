// Package tensorfile moves tensors into and out of safetensors and .npy files, with no copy on the way.
package tensorfile

import (
	"fmt"
	"io"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// DType returns the dtype of a stored tensor, or an error if tensors have none such.
func DType(stored safetensors.Tensor) (tensor.DType, error) {
	if e, ok := elementNamed(stored.DType); ok && !e.isWidened() {
		return e.dtype, nil
	}
	return graph.None, unsupported(stored)
}

func unsupported(stored safetensors.Tensor) error {
	return fmt.Errorf("%s: tensor %s is %s, which is not supported", stored.Path, stored.Name, stored.DType)
}

// Read returns a stored tensor in its own dtype.
func Read(stored safetensors.Tensor) (*tensor.Tensor, error) {
	if _, err := DType(stored); err != nil {
		return nil, err
	}
	return ReadWidened(stored)
}

// ReadWidened is [Read] that also takes integers for which there is only a wider dtype.
func ReadWidened(stored safetensors.Tensor) (*tensor.Tensor, error) {
	e, ok := elementNamed(stored.DType)
	if !ok {
		return nil, unsupported(stored)
	}
	return e.read(stored.Shape, stored.ReadInto)
}

// ReadTied reads a tensor that is stored under one or more names, which must then agree.
func ReadTied(copies ...safetensors.Tensor) (*tensor.Tensor, error) {
	t, err := Read(copies[0])
	if err != nil {
		return nil, err
	}
	for _, stored := range copies[1:] {
		other, err := Read(stored)
		if err != nil {
			return nil, err
		}
		same := equal(t, other)
		if other.Free(); !same {
			return nil, fmt.Errorf("%s: tensor %s differs from %s, though the two are tied", stored.Path, stored.Name, copies[0].Name)
		}
	}
	return t, nil
}

// equal takes NaN to equal NaN.
func equal(a, b *tensor.Tensor) bool {
	if graph.IsFloat8(a.DType()) || graph.IsFloat8(b.DType()) {
		a, b = a.To(tensor.F32), b.To(tensor.F32)
	}
	return a.Len() == 0 || a.Eq(b).Or(a.Ne(a).And(b.Ne(b))).Min().Item() == 1
}

// CheckShape returns an error unless a stored tensor has the shape that its reader calls for.
func CheckShape(stored safetensors.Tensor, shape []int, reader string) error {
	if !slices.Equal(stored.Shape, shape) {
		return fmt.Errorf("%s: tensor %s has shape %v, but %s calls for %v", stored.Path, stored.Name, stored.Shape, reader, shape)
	}
	return nil
}

var saving = trace.Cause{Op: "Save", Reason: "Save needs the tensor's value on the host", Hint: "save between steps"}

// Entry returns t as it will be when its turn comes to be written. A shard stands for the whole: see [Save].
func Entry(name string, t *tensor.Tensor) safetensors.Entry {
	return safetensors.NewEntry(name, graph.StoredName(t.DType()), ShapeOf(t), func(w io.Writer) error { return write(w, name, t) })
}

// Computed is an entry that exists only while it is written. Compute must return a tensor of its own.
func Computed(name string, dtype tensor.DType, shape []int, compute func() *tensor.Tensor) safetensors.Entry {
	return safetensors.NewEntry(name, graph.StoredName(dtype), shape, func(w io.Writer) error {
		var t *tensor.Tensor
		tensor.NoGrad(func() { t = compute() })
		defer t.Free()
		return write(w, name, t)
	})
}

func write(w io.Writer, name string, t *tensor.Tensor) (err error) {
	if t.IsShapeOnly() {
		return fmt.Errorf("tensor %s is shape-only", name)
	}
	(*trace.Tensor)(t).Host(saving, func(bytes []byte) {
		if s := ShardingOf(t); s != nil && !s.Replicated {
			err = writeShards(w, name, s, bytes, t.DType())
		} else {
			_, err = w.Write(bytes)
		}
	})
	return err
}
