package compare

import (
	"slices"
	"unsafe"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/approx"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// An entry is one thing to compare: a tensor, or else a Go number.
type entry struct {
	path   string
	tensor *tensor.Tensor
	number approx.Array
}

var forComparing = trace.Cause{Op: "Compare", Reason: "a comparison needs the tensor's value", Hint: "compare outside the compiled function"}

// Read returns a copy of a tensor's value.
func Read(t *tensor.Tensor) approx.Array {
	a := approx.Array{Type: graph.Type{DType: t.DType(), Shape: t.Shape()}}
	(*trace.Tensor)(t).Host(forComparing, func(bytes []byte) { a.Data = slices.Clone(bytes) })
	return a
}

// read fails for a tensor with no value, such as one that has been freed.
func (e entry) read() (a approx.Array, err error) {
	if e.tensor == nil {
		return e.number, nil
	}
	defer catch(&err)
	return Read(e.tensor), nil
}

// write replaces the elements of a tensor, unless it repeats them: such a view cannot be written.
func (e entry) write(a approx.Array) {
	if (*trace.Tensor)(e.tensor).Layout().Broadcasts() == 0 {
		value := (*tensor.Tensor)(trace.FromHost(a.DType, a.Shape, func(bytes []byte) { copy(bytes, a.Data) }))
		tensor.NoGrad(func() { e.tensor.CopyFrom(value) })
		value.Free()
	}
}

// address identifies the memory of a readable tensor that is all of its storage. It is nil for others.
func (e entry) address() (first *byte) {
	if t := (*trace.Tensor)(e.tensor); t != nil && t.IsWhole() {
		t.Host(forComparing, func(bytes []byte) { first = unsafe.SliceData(bytes) })
	}
	return first
}

// catch, when deferred, turns a panic of package tensor into *err.
func catch(err *error) {
	switch fault := recover().(type) {
	case nil:
	case *tensor.Error:
		*err = fault
	default:
		panic(fault)
	}
}
