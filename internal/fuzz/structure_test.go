package fuzz

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/tensor"
)

// structuralOperations move or combine elements.
func structuralOperations() []operation {
	return []operation{
		row("View", 20, either, func(m *machine) value { return m.view(m.operand()) }),
		row("Expand", 3, either, func(m *machine) value {
			x := m.operand()
			d := m.number("dim", x.Rank()+1)
			return x.Unsqueeze(d).Expand(slices.Insert(x.Shape(), d, m.sizes[3])...)
		}),
		row("Permute", 1, either, along(func(x value, d int) value {
			order := make([]int, x.Rank())
			for i := range order {
				order[i] = (i + d) % len(order)
			}
			return x.Permute(order...)
		})),
		row("MoveDim", 1, either, along(func(x value, d int) value { return x.MoveDim(d, -1) })),
		row("Squeeze", 1, either, along(value.Squeeze)),
		row("SqueezeAll", 1, either, unary(func(x value) value { return x.SqueezeAll() })),
		row("Parts", 3, either, parts),
		row("Flip", 3, either, along(func(x value, d int) value { return x.Flip(d) })),
		row("Roll", 1, either, along(func(x value, d int) value { return x.Roll([]int{d + 1}, d) })),
		row("Repeat", 1, either, unary(func(x value) value { return x.Repeat(append(slices.Repeat([]int{1}, x.Rank()), 2)...) })),
		row("RepeatInterleave", 1, either, along(func(x value, d int) value { return x.RepeatInterleave(2, d) })),
		row("Triangle", 1, either, func(m *machine) value {
			return pick(m, "lower,upper", value.Tril, value.Triu)(m.operand(hasRank(2)), m.offset-1)
		}),
		row("Pad", 2, either, func(m *machine) value {
			mode := pick(m, "mode", tensor.PadConstant, tensor.PadReflect, tensor.PadReplicate, tensor.PadCircular)
			return m.operand(hasRank(1)).Pad([]int{1, m.offset - 1}, tensor.PadOptions{Mode: mode})
		}),
		row("Cat", 5, either, cat),
		row("Index", 8, either, index),
		row("Classes", 2, either, classes),
		row("Split", 12, either, splitLoop),
		row("Experts", 6, either, selectLoop),
		row("Edit", 4, either, func(m *machine) value {
			x := m.operand().Clone()
			m.write(x)
			return x
		}),

		row("Sum", 7, either, overDims(value.Sum)),
		row("Centre", 3, either, along(func(x value, d int) value { return x.Sub(x.Sum(d).Unsqueeze(d)) })),
		row("CumSum", 2, either, along(value.CumSum)),
		row("Max", 2, exact, overDims(value.Max)),
		row("Min", 1, exact, overDims(value.Min)),
		row("All", 1, exact, overDims(value.All)),
		row("Any", 1, exact, overDims(value.Any)),
		row("ArgMax", 1, exact, along(value.ArgMax)),
		row("ArgMin", 1, exact, along(value.ArgMin)),
		row("ArgSort", 1, exact, along(value.ArgSort)),
		row("ArgSortDescending", 1, exact, along(value.ArgSortDescending)),
		row("Sort", 1, exact, ordered(value.Sort)),
		row("SortDescending", 1, exact, ordered(value.SortDescending)),
		row("TopK", 1, exact, ordered(func(x value, d int) (_, _ value) { return x.TopK(min(1+d, x.Dim(d)), d) })),
		row("BottomK", 1, exact, ordered(func(x value, d int) (_, _ value) { return x.BottomK(min(2, x.Dim(d)), d) })),
		row("Norm of magnitudes", 1, exact, func(m *machine) value { return m.operand(isFloat).Norm(pick(m, "p", 0, 1, math.Inf(1))) }),
		row("Norm", 1, smooth, overDims(func(x value, dims ...int) value { return positive(x).Norm(2+float64(len(dims)%2), dims...) })),
		row("Mean", 2, smooth, overDims(filled(value.Mean))),
		row("Var", 1, smooth, overDims(filled(func(x value, dims ...int) value { return x.Var(0.5, dims...) }))),
		row("Std", 1, smooth, along(func(x value, d int) value {
			return tensor.Cat(d, positive(x), positive(x).Neg(), tensor.Ones(tensor.F32, slices.Replace(x.Shape(), d, d+1, 1)...)).Std(0, d)
		})),
		row("LogSumExp", 1, smooth, overDims(filled(value.LogSumExp))),
	}
}

// filled keeps a reduction from a tensor with no elements, of which it would give no finite number.
func filled(op func(x value, dims ...int) value) func(value, ...int) value {
	return func(x value, dims ...int) value {
		if x.Len() == 0 {
			return nil
		}
		return op(floats(x), dims...)
	}
}

func ordered(op func(x value, dim int) (values, indices value)) func(*machine) value {
	return along(func(x value, d int) value {
		values, indices := op(x, d)
		return values.Add(indices)
	})
}

func (m *machine) view(x value) value {
	if x.Rank() == 0 {
		return x.Unsqueeze(0)
	}
	d := m.number("dim", x.Rank())
	size := x.Dim(d)
	switch kind := m.choose(7); {
	case kind == 0 || kind == 1:
		return x.Transpose(d, m.number("transpose", x.Rank()))
	case kind == 2 || kind == 3:
		start := (m.choose(size+1) + m.offset) % max(size, 1)
		length := size - start - m.choose(size-start+1)/2
		m.note("narrow=%d+%d", start, length)
		return x.Narrow(d, start, length)
	case kind == 4 && size > 0:
		return x.Select(d, m.number("select", size))
	case kind == 5 && size%2 == 0:
		m.note("halve")
		return x.Reshape(slices.Replace(x.Shape(), d, d+1, 2, size/2)...)
	case kind == 5:
		shape := x.Shape()
		slices.Reverse(shape)
		m.note("reshape=%v", shape)
		return x.Reshape(shape...)
	}
	m.note("flatten")
	return x.Flatten(max(d-1, 0), -1)
}

// parts cuts a value into views, and takes one.
func parts(m *machine) value {
	x := m.operand(hasRank(1))
	d := m.number("dim", x.Rank())
	all := pick(m, "chunk,every,into",
		func() []value { return x.Chunk(3, d) },
		func() []value { return x.SplitEvery(2, d) },
		func() []value { return x.SplitInto([]int{x.Dim(d) / 2, x.Dim(d) - x.Dim(d)/2}, d) })()
	return pick(m, "part", all...)
}

func cat(m *machine) value {
	x := m.operand(hasRank(1))
	d, shape := m.number("dim", x.Rank()), x.Shape()
	parts := []value{x}
	for range 1 + m.choose(2) {
		if m.choose(2) == 1 {
			shape[d] = m.sizes[m.choose(4)]
		}
		parts = append(parts, m.shaped(shape...))
	}
	return tensor.Cat(d, parts...)
}

func index(m *machine) value {
	x := m.operand(isNumber, hasRank(1))
	d, shape := m.number("dim", x.Rank()), x.Shape()
	size := shape[d]
	shape[d] = m.sizes[m.choose(4)] * min(size, 1)
	if m.flip("as many") {
		shape[d] = size
	}
	switch m.number("select,gather,take,scatter,scatter-add,add", 7) {
	case 0:
		return x.IndexSelect(d, m.indices(size, shape[d]))
	case 1:
		return x.Gather(d, m.indices(size, shape...))
	case 2:
		return x.Take(m.indices(x.Len(), min(x.Len(), shape[d]), 2))
	case 3: // one index for each line: of several for one place, those that lose would still get a gradient
		shape[d] = min(size, 1)
		return floats(x).Scatter(d, m.indices(size, shape...), m.shaped(shape...).To(floats(x).DType()))
	case 4:
		return floats(x).ScatterAdd(d, m.indices(size, shape...), m.shaped(shape...).To(floats(x).DType()))
	}
	return floats(x).IndexAdd(d, m.indices(size, shape[d]), m.shaped(shape...).To(floats(x).DType()))
}

func classes(m *machine) value {
	x, n := m.operand(isFloat), m.sizes[2]%7+1
	switch ids := m.indices(n, x.Shape()...); m.number("one-hot,count,weighted", 3) {
	case 0:
		return ids.OneHot(n)
	case 1:
		return ids.Bincount(n)
	default:
		return ids.BincountWeighted(x, n).To(x.DType())
	}
}
