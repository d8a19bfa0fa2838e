package interp

import (
	"iter"

	"github.com/gocompile/gocompile/graph"
)

func matMul(n *graph.Node, args []value) value {
	x, y, out := args[0].floats(), args[1].floats(), make([]float64, n.Len())
	rank := n.Rank()
	height, depth, width := n.Shape[rank-2], n.Args[0].Shape[rank-1], n.Shape[rank-1]
	for i := range graph.Len(n.Shape[:rank-1]) {
		addProduct(row(out, i, width), row(x, i, depth), row(y, i/height, depth*width))
	}
	scale(n, args, out, nil)
	return fromFloats(n.Type, out)
}

func groupedMatMul(n *graph.Node, args []value) value {
	x, w, out := args[0].floats(), args[1].floats(), make([]float64, n.Len())
	depth, width := n.Args[0].Shape[1], n.Shape[1]
	for i, group := range groupedRows(args[2].ints(), n.Shape[0]) {
		addProduct(row(out, i, width), row(x, i, depth), row(w, group, depth*width))
		scale(n, args, row(out, i, width), []int{group, i})
	}
	return fromFloats(n.Type, out)
}

func groupedOuter(n *graph.Node, args []value) value {
	x, y, out := args[0].floats(), args[1].floats(), make([]float64, n.Len())
	depth, width := n.Shape[1], n.Shape[2]
	for i, group := range groupedRows(args[2].ints(), n.Args[0].Shape[0]) {
		for k, factor := range row(x, i, depth) {
			addScaled(row(out, group*depth+k, width), factor, row(y, i, width))
		}
	}
	scale(n, args, out, nil)
	return fromFloats(n.Type, out)
}

// scale applies a product's amaxes, if it has any, to the sums at the given leading indices of theirs.
func scale(n *graph.Node, args []value, sums []float64, indices []int) {
	for factor, amax := range args[len(args)-len(n.Amaxes()):] {
		for axis, i := range indices {
			amax = amax.at(axis, i)
		}
		for i, v := range amax.floats() {
			sums[i] *= v / graph.FormatOf(n.Args[factor].DType).Max
		}
	}
}

// groupedRows yields each of the first height rows that is in a group, and that group.
func groupedRows(counts []int64, height int) iter.Seq2[int, int] {
	return func(yield func(i, group int) bool) {
		i := 0
		for group, count := range counts {
			for ; count > 0 && i < height; count, i = count-1, i+1 {
				if !yield(i, group) {
					return
				}
			}
		}
	}
}

// addProduct adds the vector x times a row-major matrix to sum.
func addProduct(sum, x, matrix []float64) {
	for k, factor := range x {
		addScaled(sum, factor, row(matrix, k, len(sum)))
	}
}

// addScaled adds factor·x to sum. It never skips a zero factor, which must still meet a NaN in x.
func addScaled[T number](sum []T, factor T, x []T) {
	for i, v := range x[:len(sum)] {
		sum[i] += factor * v
	}
}

func dot(x, y []float64) float64 {
	sum := 0.0
	for i, v := range y[:len(x)] {
		sum += x[i] * v
	}
	return sum
}
