package kerneltest

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Indexed returns a Gather or a ScatterAdd with repeated indices, many of them out of range.
func Indexed(t testing.TB, kind kernel.Kind, dtype, indexType graph.DType, dims, tableOrder []int) *Sketch {
	s := New(t, kind, dims...)
	from, into := s.Layout(tableOrder...), s.Layout(kernel.IndexDim, kernel.WidthDim)
	if kind == kernel.ScatterAdd {
		from, into = into, from
	}
	s.Operand(indexType, s.Layout(kernel.IndexDim), true)
	s.Operand(dtype, from, true)
	s.Operand(dtype, into, kind == kernel.ScatterAdd)
	return s
}

// RunningSums scans rows of n into a row-major result. order is the layout of the input.
func RunningSums(t testing.TB, dtype graph.DType, rows, n int, order ...int) *Sketch {
	s := New(t, kernel.Scan, rows, n)
	s.Operand(dtype, s.Layout(order...), true)
	s.Operand(dtype, s.Layout(0, 1), false)
	return s
}

// Sorting sorts rows of n keys that lie down the columns. Half of them, if they are floats, are ties or not finite.
func Sorting(t testing.TB, dtype graph.DType, rows, n int) *Sketch {
	s := New(t, kernel.Sort, rows, n)
	keys := s.Buffer(s.Operand(dtype, s.Layout(1, 0), true))
	s.Operand(graph.I64, s.Layout(0, 1), false)
	edges := []float64{0, 1e-45, 1, 1.0000001, math.MaxFloat32, math.Inf(1), math.NaN()}
	for i := 0; dtype.IsFloat() && i < keys.Len(); i += 2 {
		keys.SetFloat(i, math.Copysign(edges[s.Rand.IntN(len(edges))], s.Rand.NormFloat64()))
	}
	return s
}

func (s *Sketch) expectIndexed(after []Buffer) {
	indexType, into := s.Buffer(kernel.IndexOperand).DType, after[s.Args[kernel.IntoOperand].Buffer]
	for n := range s.Dims[kernel.IndexDim] {
		row := max(0, min(s.Dims[kernel.TableDim]-1, int(s.at(kernel.IndexOperand, n).Int(indexType))))
		for w := range s.Dims[kernel.WidthDim] {
			x, at := s.at(kernel.FromOperand, n, w, row), s.Offset(kernel.IntoOperand, n, w, row)
			if s.Kernel.Kind == kernel.ScatterAdd {
				x = reference(graph.Add, into.DType, into.DType, x, into.Get(at))
			}
			into.Set(at, x)
		}
	}
}

func (s *Sketch) expectScan(after []Buffer) {
	dtype := s.Buffer(0).DType
	for row := range s.Dims[0] {
		sum := 0.0
		for i := range s.Dims[1] {
			sum += s.at(0, row, i).Float(dtype)
			s.put(after, 1, graph.FloatBits(dtype, sum), row, i)
		}
	}
}

func (s *Sketch) expectSort(after []Buffer) {
	for row := range s.Dims[0] {
		order := make([]int, s.Dims[1])
		for i := range order {
			order[i] = i
		}
		// cmp.Compare puts NaN first, and so last when the negated keys descend.
		negated := func(i int) float64 { return -s.Buffer(0).Float(s.Offset(0, row, i)) }
		slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(negated(j), negated(i)) })
		for i, from := range order {
			s.put(after, 1, graph.Bits(from), row, i)
		}
	}
}
