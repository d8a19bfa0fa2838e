// Package trace records tensor operations, replays earlier recordings, runs them, and keeps the
// gradient tape. It is the compiler's own, and not part of the users' API.
//
// Every operation goes through a [Recorder]. Inside a compiled call that is the call's, and the
// operation returns a pending tensor. In eager mode it is a recording of that one operation, run at
// once. So the two modes share their shape rules, their gradients and their tape.
package trace

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime"
)

// Tensor is a view of a storage. A replay makes one, with its storage, for each operation, and the
// collector's work grows with their size. So both point to whatever they can share.
type Tensor struct {
	storage *storage
	*view
}

// view is how a tensor sees its storage. It is shared, and never changed. It is an allocation of its
// own, so that a recording can hold it without keeping the storage alive.
type view struct {
	// layout has nil Strides if the tensor is the whole storage, in order.
	layout   graph.Layout
	detached bool    // no gradient flows through this view
	piece    *piece  // set if its rows are one group of a split
	creator  *origin // of the recording in which it was taken of another tensor, or nil
}

// storage is a run of elements that tensors share. A write in place gives it a new value, and if the
// tape has saved the old one, a new buffer.
type storage struct {
	dtype  graph.DType
	state  state
	padded bool // it is a ragged value: its real rows, and then others
	marks  marks
	slot   int32 // in the recording that made it, or -1 until that uses it
	length int
	origin *origin // nil unless a recording made it
	*contents
}

// contents is what only a storage that outlives its recording needs.
type contents struct {
	buffer    atomic.Pointer[runtime.Buffer] // nil until a filled storage is first used
	fill      graph.Bits
	creator   *origin    // of the recording in which the host gave it its elements, or nil
	quantized *quantized // or nil
	// offloaded holds for each buffer that the storage will have.
	offloaded atomic.Bool

	// users counts the recordings that read the storage, or is -1 while one writes it.
	users atomic.Int32
	// hint is its slot in the last recording that it was an input of.
	hint atomic.Int32
	// writes counts those that were recorded, and their undoing.
	writes atomic.Uint64

	leaf *leaf
	edge edge
}

// noContents is shared by pending storages, and never changed.
var noContents contents

// own gives s contents that may be changed.
func (s *storage) own() *contents {
	if s.contents == &noContents {
		s.contents = &contents{}
	}
	return s.contents
}

type state uint8

const (
	stored    state = iota // in its buffer
	filled                 // every element is fill
	pending                // a node of its owner; or, once it has none, lost
	shapeOnly              // it has no elements
	freed
)

// maxBytes keeps sizes and addresses clear of overflow.
const maxBytes = 1 << 56

func newTensor(dtype graph.DType, shape []int, state state) *Tensor {
	all := &struct {
		tensor   Tensor
		storage  storage
		contents contents
	}{}
	all.storage = storage{dtype: dtype, state: state, length: graph.Len(shape), contents: &all.contents}
	all.tensor = Tensor{&all.storage, &view{layout: graph.Layout{Shape: shape}}}
	all.contents.creator = creator()
	return &all.tensor
}

// seenAs returns the tensor that sees t's storage through v.
func (t *Tensor) seenAs(v view) *Tensor {
	v.creator = creator()
	return &Tensor{t.storage, &v}
}

// creator returns the origin of the goroutine's recording, or nil.
func creator() *origin {
	if r := current().recorder; r != nil {
		return r.ownOrigin()
	}
	return nil
}

// CheckShape panics unless a tensor can have the given dtype and shape. It returns a copy of the shape.
func CheckShape(op string, dtype graph.DType, shape []int) []int {
	shape = slices.Clone(shape)
	if !graph.Valid(dtype) {
		Failf("%s: %s is not a dtype", op, dtype)
	}
	if len(shape) > graph.MaxRank {
		Failf("%s: %d dimensions, where the limit is %d", op, len(shape), graph.MaxRank)
	}
	bytes := dtype.Size()
	for _, size := range shape {
		if size < 0 || size > maxBytes/bytes {
			Failf("%s: no tensor can have the shape %v", op, shape)
		}
		bytes *= max(size, 1)
	}
	return shape
}

// FromHost returns a tensor whose elements fill writes, at once.
func FromHost(dtype graph.DType, shape []int, fill func(bytes []byte)) *Tensor {
	t := newTensor(dtype, shape, stored)
	t.storage.buffer.Store(must(runtime.NewBuffer(t.storage.length*dtype.Size(), fill)))
	return t
}

// Full returns a tensor that is one value everywhere. It takes no memory until it is used, and none at
// all if it is made and forgotten within one compiled call.
func Full(dtype graph.DType, shape []int, value graph.Bits) *Tensor {
	t := newTensor(dtype, shape, filled)
	t.storage.fill = value
	if r := current().recorder; r != nil {
		t.storage.origin, t.storage.slot = r.ownOrigin(), -1
	}
	return t
}

// ShapeOnly returns a tensor with no elements. Operations on it are planned, and not run.
func ShapeOnly(dtype graph.DType, shape []int) *Tensor { return newTensor(dtype, shape, shapeOnly) }

// DType returns the type of the elements.
func (t *Tensor) DType() graph.DType { return t.storage.dtype }

// Rank returns the number of dimensions.
func (t *Tensor) Rank() int { return len(t.layout.Shape) }

// Shape returns the sizes, which the caller must not change.
func (t *Tensor) Shape() []int {
	if t.isPadded() {
		return graph.Resized(t.layout.Shape, t.piece.dim, t.piece.size())
	}
	return t.layout.Shape
}

// IsShapeOnly reports whether t has no elements.
func (t *Tensor) IsShapeOnly() bool {
	return t.storage.owner() == nil && t.storage.state == shapeOnly
}

// Version stands for the values in a storage. Equal versions mean equal values.
type Version struct {
	storage *storage
	writes  uint64
}

// Version returns that of t's storage, as it is after all that has been recorded.
func (t *Tensor) Version() Version { return Version{t.storage, t.storage.writes.Load()} }

// IsLost reports whether t has no value, because its recording failed or did not store it.
func (t *Tensor) IsLost() bool { return t.storage.owner() == nil && t.storage.state == pending }

// Layout returns how t walks its storage.
func (t *Tensor) Layout() graph.Layout {
	t.settle()
	return t.strided()
}

func (t *Tensor) strided() graph.Layout {
	if t.layout.Strides == nil {
		return graph.RowMajor(t.layout.Shape)
	}
	return t.layout
}

// IsWhole reports whether t is all of its storage, in order.
func (t *Tensor) IsWhole() bool {
	t.settle()
	return t.layout.Strides == nil
}

// View returns the tensor that walks t's storage in another way. Nil strides mean all of it, in order.
func (t *Tensor) View(l graph.Layout) *Tensor {
	if l.Strides != nil && l.Covers(t.storage.length) {
		l.Strides, l.Offset = nil, 0
	}
	return t.seenAs(view{layout: l, detached: t.detached || current().noGrad && t.RequiresGrad()})
}

// Detach returns a view of t through which no gradient flows.
func (t *Tensor) Detach() *Tensor {
	return t.seenAs(view{layout: t.layout, detached: true, piece: t.piece})
}

// Free returns the storage's memory to the pool at once. Inside a compiled call, whose plan decides
// when memory is free, it does nothing.
func (t *Tensor) Free() {
	s := t.storage
	if current().recorder != nil || s.owner() == nil && s.contents == &noContents {
		return
	}
	if s.owner() != nil || !s.users.CompareAndSwap(0, -1) {
		Failf("Free: %s", inUse)
	}
	if s.state == stored || s.state == filled {
		s.replace(freed, nil)
		s.edge = edge{}
	}
	if s.users.Store(0); s.quantized != nil {
		for _, part := range s.quantized.parts {
			part.Free()
		}
	}
}

// Offload keeps t's storage in pinned host memory, where a GPU's kernels reach it over the bus, whatever
// is written to it later. On the CPU it has no effect.
func (t *Tensor) Offload() {
	t.settle()
	t.storage.own().offloaded.Store(true)
	if buffer := t.storage.buffer.Load(); buffer != nil {
		check(buffer.Offload())
	}
}

// replace gives the storage new contents.
func (s *storage) replace(state state, buffer *runtime.Buffer) {
	s.state = state
	if old := s.own().buffer.Swap(buffer); old != nil {
		old.Release()
	}
}

// memory returns the buffer of a storage that has its elements, writing those of a filled one first.
func (s *storage) memory() (*runtime.Buffer, error) {
	if buffer := s.buffer.Load(); buffer != nil {
		return buffer, nil
	}
	buffer, err := runtime.CurrentDevice().NewFilled(s.length*s.dtype.Size(), binary.LittleEndian.AppendUint64(nil, uint64(s.fill))[:s.dtype.Size()])
	if err == nil && s.offloaded.Load() {
		err = buffer.Offload()
	}
	if err != nil {
		return nil, err
	}
	if !s.buffer.CompareAndSwap(nil, buffer) {
		buffer.Release() // another reader was first
	}
	return s.buffer.Load(), nil
}

const inUse = "the tensor is in use by a compiled call or an operation on another goroutine; " +
	"a compiled call's tensors belong to its own goroutine until it returns"

// unusable says why a storage that belongs to no recording cannot be read, or returns "".
func (s *storage) unusable() string {
	switch s.state {
	case freed:
		return "the tensor has been freed"
	case pending:
		if s.marks&ofSample != 0 {
			return endedSample
		}
		return s.origin.explainLoss(s)
	}
	if s.quantized != nil {
		return isQuantized
	}
	return ""
}

// Alike reports whether x and y are tensors of one dtype and shape, and neither is a piece.
func Alike(x, y *Tensor) bool {
	return x != nil && y != nil && x.storage != nil && y.storage != nil && x.piece == nil && y.piece == nil &&
		x.storage.dtype == y.storage.dtype && sameShape(x.layout.Shape, y.layout.Shape)
}

// sameShape is quick for shapes that are shared, as most equal ones are.
func sameShape(a, b []int) bool {
	return len(a) == len(b) && (unsafe.SliceData(a) == unsafe.SliceData(b) || slices.Equal(a, b))
}

// IsZero reports whether t is the zero value, which is not a tensor.
func (t *Tensor) IsZero() bool { return t.storage == nil }
