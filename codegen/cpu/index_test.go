package cpu

import (
	"cmp"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

func TestGatherAndScatterAdd(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, width := range append(edgeSizes(target), 100, 257) {
			for _, kind := range []kernel.Kind{kernel.Gather, kernel.ScatterAdd} {
				checkIndexed(t, target, kind, graph.F32, graph.I64, []int{1500, width, 50}, []int{kernel.TableDim, kernel.WidthDim})
				checkIndexed(t, target, kind, graph.F32, graph.I32, []int{9, width, 3}, []int{kernel.WidthDim, kernel.TableDim})
				checkIndexed(t, target, kind, graph.F64, graph.I64, []int{9, width, 3}, []int{kernel.TableDim, kernel.WidthDim})
			}
			checkIndexed(t, target, kernel.Gather, graph.BF16, graph.I64, []int{9, width, 3}, []int{kernel.TableDim, kernel.WidthDim})
		}
	})
}

// indexed returns a Gather or a ScatterAdd with repeated indices, many of them out of range.
func indexed(t *testing.T, kind kernel.Kind, dtype, indexType graph.DType, dims, tableOrder []int) *sketch {
	s := newSketch(t, kind, dims...)
	from, into := s.layout(tableOrder...), s.layout(kernel.IndexDim, kernel.WidthDim)
	if kind == kernel.ScatterAdd {
		from, into = into, from
	}
	s.operand(indexType, s.layout(kernel.IndexDim), true)
	s.operand(dtype, from, true)
	s.operand(dtype, into, kind == kernel.ScatterAdd)
	return s
}

func checkIndexed(t *testing.T, target Target, kind kernel.Kind, dtype, indexType graph.DType, dims, tableOrder []int) {
	s := indexed(t, kind, dtype, indexType, dims, tableOrder)
	indices, source, got := s.buffer(kernel.IndexOperand), s.buffer(kernel.FromOperand), s.buffer(kernel.IntoOperand)
	want := buffer{dtype, slices.Clone(got.bytes)}
	for n := range dims[kernel.IndexDim] {
		row := max(0, min(dims[kernel.TableDim]-1, int(indices.get(n).Int(indexType))))
		for w := range dims[kernel.WidthDim] {
			x, at := source.get(s.offset(kernel.FromOperand, n, w, row)), s.offset(kernel.IntoOperand, n, w, row)
			if kind == kernel.ScatterAdd {
				x = reference(graph.Add, dtype, dtype, x, want.get(at))
			}
			want.set(at, x)
		}
	}
	run(t, target, s.call(), s.buffers)
	if !slices.Equal(got.bytes, want.bytes) {
		t.Errorf("wrong result at sizes %v of\n%v", dims, s.k)
	}
}

func TestSortIsStableWithNaNLast(t *testing.T) {
	for _, dtype := range []graph.DType{graph.Bool, graph.I32, graph.I64, graph.F32, graph.F64} {
		for _, n := range []int{1, 2, 3, 16, 17, 1000} {
			const rows = 5
			s := newSketch(t, kernel.Sort, rows, n)
			keys, order := s.buffer(s.operand(dtype, s.layout(1, 0), true)), s.buffer(s.operand(graph.I64, s.layout(0, 1), false))
			for i := 0; dtype.IsFloat() && i < keys.len(); i += 2 {
				keys.set(i, graph.FloatBits(dtype, float64(special(s.rng.Int()))))
			}
			run(t, hostTarget(t), s.call(), s.buffers)
			for row := range rows {
				got, want := make([]int, n), make([]int, n)
				for i := range n {
					got[i], want[i] = int(order.get(s.offset(1, row, i))), i
				}
				// cmp.Compare puts NaN first, and so last when the negated keys descend.
				negated := func(i int) float64 { return -keys.get(s.offset(0, row, i)).Float(dtype) }
				slices.SortStableFunc(want, func(i, j int) int { return cmp.Compare(negated(j), negated(i)) })
				if !slices.Equal(got, want) {
					t.Fatalf("%v keys: got %v, want %v", dtype, got, want)
				}
			}
		}
	}
}
