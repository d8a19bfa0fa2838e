package interp

import (
	"cmp"
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

func view(n *graph.Node, args []value) value {
	return value{dtype: n.DType, layout: n.Layout(), data: args[0].elements()}
}

func update(n *graph.Node, args []value) value {
	base, x := slices.Clone(args[0].elements()), args[1].elements()
	for i, at := range walk(n.Layout()) {
		base[at] = x[i]
	}
	return dense(n.Type, base)
}

func concat(n *graph.Node, args []value) value {
	joined, start := make([]graph.Bits, n.Len()), 0
	for _, part := range args {
		elements, length := part.elements(), part.layout.Shape[n.Index]
		for i, at := range walk(graph.RowMajor(n.Shape).Narrow(n.Index, start, length)) {
			joined[at] = elements[i]
		}
		start += length
	}
	return dense(n.Type, joined)
}

// clampedRows returns the row that each index picks from a table, or none if the table has none.
func clampedRows(table, index value) []int {
	height := table.layout.Shape[0]
	if height == 0 {
		return nil
	}
	var picked []int
	for _, i := range index.ints() {
		picked = append(picked, int(max(0, min(i, int64(height-1)))))
	}
	return picked
}

// byColumnsToo extends an operation on rows to the transposes of its matrices, which an Index of 1 asks for.
func byColumnsToo(byRows func(*graph.Node, []value) value) func(*graph.Node, []value) value {
	return func(n *graph.Node, args []value) value {
		if n.Index == 0 {
			return byRows(n, args)
		}
		turned := *n
		turned.Shape = []int{n.Shape[1], n.Shape[0]}
		for i := 0; i < len(args); i += 2 {
			args[i].layout = args[i].layout.Transpose(0, 1)
		}
		result := byRows(&turned, args)
		result.layout = result.layout.Transpose(0, 1)
		return result
	}
}

func gather(n *graph.Node, args []value) value {
	table, rows, width := args[0].elements(), make([]graph.Bits, n.Len()), n.Shape[1]
	for i, from := range clampedRows(args[0], args[1]) {
		copy(row(rows, i, width), row(table, from, width))
	}
	return dense(n.Type, rows)
}

func moveRows(n *graph.Node, args []value) value {
	table, rows, width := args[0].elements(), make([]graph.Bits, n.Len()), graph.Len(n.Shape[1:])
	from, to, last := args[1].ints(), args[2].ints(), int64(n.Args[0].Shape[0]-1)
	for run, length := range args[3].ints() {
		for i := max(0, -to[run], -from[run]); last >= 0 && i < min(length, int64(n.Index)-to[run]); i++ {
			copy(row(rows, int(to[run]+i), width), row(table, int(min(from[run]+i, last)), width))
		}
	}
	return dense(n.Type, rows)
}

func scatterAdd(n *graph.Node, args []value) value {
	targets, width := clampedRows(args[0], args[1]), n.Shape[1]
	if n.DType.IsFloat() {
		return fromFloats(n.Type, addRows(args[0].floats(), args[2].floats(), targets, width))
	}
	return fromInts(n.Type, addRows(args[0].ints(), args[2].ints(), targets, width))
}

func addRows[T number](base, rows []T, targets []int, width int) []T {
	for i, to := range targets {
		addScaled(row(base, to, width), 1, row(rows, i, width))
	}
	return base
}

func argSort(n *graph.Node, args []value) value {
	keys, d, width := args[0].elements(), args[0].dtype, n.Shape[1]
	order := tabulate(n.Type, func(i int) graph.Bits { return graph.Bits(i % width) })
	for r := range n.Shape[0] {
		lane := row(keys, r, width)
		slices.SortStableFunc(row(order.data, r, width), func(i, j graph.Bits) int { return compareKeys(d, lane[i], lane[j]) })
	}
	return order
}

func compareKeys(d graph.DType, a, b graph.Bits) int {
	if !d.IsFloat() {
		return cmp.Compare(a.Int(d), b.Int(d))
	}
	x, y := a.Float(d), b.Float(d)
	if math.IsNaN(x) || math.IsNaN(y) {
		return cmp.Compare(y, x) // which would put NaN first
	}
	return cmp.Compare(x, y)
}
