package trace

import (
	"github.com/gocompile/gocompile/graph"
)

// mapping is a [Map] whose function is being recorded.
type mapping struct {
	index     *graph.Node
	firstSlot int
}

const (
	endedSample = "the tensor is one sample's in a VMap that has returned, and has no value; return it from the mapped function"
	keptSample  = "VMap: one sample's tensor has no value of its own, and cannot be read or kept; return it from the mapped function"
)

// Map records body once, for a sample of each input's rows, and returns the results of all the samples.
// The inputs must have as many rows as each other. In eager mode its operations form one graph.
func Map(inputs []*Tensor, body func(samples []*Tensor) []*Tensor) []*Tensor {
	return region(func() []*Tensor {
		r := Begin("VMap", inputs...)
		numbers := r.Emit(graph.Iota, graph.Type{Shape: inputs[0].layout.Shape[:1]}, graph.Attr{})
		index := r.numbered(graph.SampleIndex, graph.Type{}, numbers.ID, numbers)
		values := r.within(index, func() (values []*graph.Node) {
			samples := make([]*Tensor, len(inputs))
			for i, x := range inputs {
				samples[i] = r.Result(r.Apply(graph.Sample, r.Read(x), index))
			}
			for _, y := range body(samples) {
				values = append(values, Begin("VMap", y).Read(y))
			}
			return values
		})
		results := make([]*Tensor, len(values))
		for i, y := range values {
			results[i] = r.Result(r.numbered(graph.Stack, graph.Type{}, len(r.maps), y, index))
		}
		return results
	})
}

// within calls record inside a map. What that leaves for one sample cannot be used afterwards.
func (r *Recorder) within(index *graph.Node, record func() []*graph.Node) []*graph.Node {
	first := len(r.slots)
	r.maps = append(r.maps, mapping{index, first})
	defer func() {
		r.maps = r.maps[:len(r.maps)-1]
		for _, s := range r.slots[first:] {
			if r.has(s.value, mapped) {
				s.storage.marks |= ofSample
			}
		}
	}()
	return record()
}

// isSamplesOwn reports whether the innermost map's function has made a storage.
func (r *Recorder) isSamplesOwn(s *storage) bool {
	return r.made(s) && int(s.slot) >= r.maps[len(r.maps)-1].firstSlot
}

// Draw returns the key of the next draw of so many numbers, at every position of a shape. Within a map, each
// sample's is its part of one draw for them all.
func (r *Recorder) Draw(shape []int, count int) *graph.Node {
	t := graph.Type{DType: graph.I64, Shape: shape}
	key := r.Scalar(t, graph.Bits(r.journal.draw()))
	for depth := len(r.maps) - 1; depth >= 0; depth-- {
		index := r.maps[depth].index
		stride := r.Scalar(t, graph.Bits(uint64(count)*graph.KeyStride))
		key = r.Apply(graph.Add, key, r.Apply(graph.Mul, r.View(index, graph.RowMajor(nil).Expand(shape)), stride))
		count *= index.Args[0].Len()
	}
	return key
}
