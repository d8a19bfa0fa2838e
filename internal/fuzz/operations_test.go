package fuzz

import (
	"slices"

	"github.com/gocompile/gocompile/tensor"
)

// operation is one kind of statement. It returns a new value, or nil.
type operation struct {
	name    string
	weight  int // how often it is drawn
	numbers regime
	run     func(*machine) value

	nests     bool // it has a body
	outermost bool // it cannot be in one
}

var operations []operation

func operationNamed(name string) operation {
	return operations[slices.IndexFunc(operations, func(op operation) bool { return op.name == name })]
}

func row(name string, weight int, numbers regime, run func(*machine) value) operation {
	return operation{name: name, weight: weight, numbers: numbers, run: run}
}

func init() {
	operations = []operation{
		row("Neg", 1, either, unary(value.Neg)),
		row("Clone", 2, either, unary(value.Clone)),
		row("Contiguous", 1, either, unary(value.Contiguous)),
		row("Detach", 2, either, unary(value.Detach)),
		row("Square", 1, either, unary(value.Square)),
		row("Abs", 1, exact, unary(value.Abs)),
		row("ReLU", 1, exact, unary(value.ReLU)),
		row("Floor", 1, exact, unary(value.Floor)),
		row("Tanh", 1, smooth, unary(value.Tanh)),
		row("SiLU", 1, smooth, unary(value.SiLU)),
		row("Sin", 1, smooth, unary(value.Sin)),
		row("Rsqrt", 1, smooth, unary(func(x value) value { return positive(x).Rsqrt() })),
		row("Log", 1, smooth, unary(func(x value) value { return positive(x).Log() })),
		row("Scale", 2, either, func(m *machine) value { return m.operand().Scale(m.factor) }),
		row("Dropout", 1, either, func(m *machine) value { return dropout(m.operand(isFloat)) }),
		row("To", 2, exact, func(m *machine) value { return m.operand().To(m.dtypes()[m.number("dtype", dtypeDraws)]) }),
		row("ToFloat", 1, smooth, func(m *machine) value { return m.operand().To(m.dtypes()[m.number("dtype", floatDraws)]) }),
		row("Full", 2, either, func(m *machine) value { return tensor.Full(m.usual, m.factor, m.operand().Shape()...) }),
		row("Arange", 1, either, func(m *machine) value { return tensor.Arange(m.sizes[m.choose(4)]) }),

		row("Add", 4, either, binary(value.Add)),
		row("Sub", 1, either, binary(value.Sub)),
		row("Mul", 4, either, binary(value.Mul)),
		row("Div", 1, smooth, binary(func(x, y value) value { return x.Div(positive(y)) })),
		row("Maximum", 1, exact, binary(value.Maximum)),
		row("Lt", 1, exact, binary(value.Lt)),
		row("Where", 2, either, func(m *machine) value {
			x := m.operand()
			return tensor.Where(m.fresh(tensor.Bool, x.Shape()...), x, m.partner(x))
		}),

		row("View", 10, either, func(m *machine) value { return m.view(m.operand()) }),
		row("Expand", 2, either, func(m *machine) value {
			x := m.operand()
			d := m.number("dim", x.Rank()+1)
			return x.Unsqueeze(d).Expand(slices.Insert(x.Shape(), d, m.sizes[3])...)
		}),
		row("Flip", 2, either, along(func(x value, d int) value { return x.Flip(d) })),

		row("Sum", 3, either, along(func(x value, d int) value { return x.Sum(d) })),
		row("SumAll", 1, either, unary(func(x value) value { return x.Sum() })),
		row("Centre", 2, either, along(func(x value, d int) value { return x.Sub(x.Sum(d).Unsqueeze(d)) })),
		row("Max", 2, exact, along(func(x value, d int) value { return x.Max(d) })),
		row("ArgMax", 1, exact, along(value.ArgMax)),
		row("ArgSort", 1, exact, along(value.ArgSort)),
		row("TopK", 1, exact, along(func(x value, d int) value {
			values, _ := x.TopK(min(2, x.Dim(d)), d)
			return values
		})),
		row("Softmax", 2, smooth, along(value.Softmax)),
		row("LogSoftmax", 1, smooth, along(value.LogSoftmax)),
		row("RMSNorm", 1, smooth, unary(func(x value) value { return x.RMSNorm(0.5) })),

		row("MatMul", 4, either, matMul),
		row("CrossEntropy", 2, smooth, crossEntropy),
		row("Attention", 1, smooth, attention),
		row("Cat", 3, either, cat),
		row("Index", 4, either, index),
		row("Split", 6, either, splitLoop),

		row("Write", 10, either, write),
		row("Foreach", 2, either, foreach),
		row("Read", 1, either, func(m *machine) value {
			m.observe("read", m.operand())
			return nil
		}),
		row("Grad", 1, either, func(m *machine) value {
			if x := m.sources[m.number("source", len(m.sources))]; x.Grad() != nil {
				m.fedBack = true
				return x.Grad()
			}
			return nil
		}),
		row("RequireGrad", 1, either, func(m *machine) value {
			x := m.operand(isFloat).Detach().RequireGrad()
			m.sources = append(m.sources, x.Keep())
			return x
		}),
		{name: "NoGrad", weight: 2, nests: true, run: func(m *machine) value {
			tensor.NoGrad(func() { m.run(m.body) })
			return nil
		}},
		{name: "Autocast", weight: 3, nests: true, run: func(m *machine) value {
			tensor.Autocast(m.autocast, func() { m.run(m.body) })
			return nil
		}},
		{name: "Checkpoint", weight: 3, nests: true, run: checkpoint},
		{name: "Backward", weight: 5, outermost: true, run: func(m *machine) value {
			m.backward(m.operand(isFloat, value.RequiresGrad), m.operand(isFloat))
			return nil
		}},
	}
}

func positive(x value) value { return floats(x).Square().AddScalar(1) }

func floats(x value) value {
	if isFloat(x) {
		return x
	}
	return x.To(tensor.F32)
}

func dropout(x value) value { return x.Dropout(0.5) }

// times is a product of floats whose dtypes may differ.
func times(x, y value) value { return x.MatMul(y.To(x.DType())) }

func unary(op func(value) value) func(*machine) value {
	return func(m *machine) value { return op(m.operand()) }
}

func binary(op func(x, y value) value) func(*machine) value {
	return func(m *machine) value {
		x := m.operand()
		y := m.partner(x)
		if m.flip("swap") {
			x, y = y, x
		}
		return op(x, y)
	}
}

func along(op func(x value, dim int) value) func(*machine) value {
	return func(m *machine) value {
		x := m.operand(hasRank(1))
		return op(x, m.number("dim", x.Rank()))
	}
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

func matMul(m *machine) value {
	x := m.operand(isFloat, hasRank(1))
	inner, columns := x.Dim(-1), m.sizes[m.choose(4)]
	switch kind := m.choose(6); {
	case kind == 1 && x.Rank() >= 2 && x.Len()*x.Dim(-2) <= 8*maxElements && x.Dim(-2) <= 200:
		m.note("by its transpose")
		return x.MatMul(x.T())
	case kind == 2:
		return times(x, m.shaped(inner))
	case kind == 3:
		return times(x, m.shaped(append(x.Shape()[:max(x.Rank()-2, 0)], inner, columns)...))
	}
	return x.MatMul(m.shaped(inner, columns)) // refused if the dtypes differ, but for under Autocast
}

func crossEntropy(m *machine) value {
	logits := m.operand(isFloat, hasRank(2)).Flatten(0, -2)
	if m.flip("project") {
		logits = times(logits, m.shaped(logits.Dim(1), m.sizes[2]+1))
	}
	if logits.Dim(1) == 0 {
		return nil
	}
	return tensor.CrossEntropy(logits, m.indices(logits.Dim(1), logits.Dim(0)), 1)
}

func attention(m *machine) value {
	x := m.operand(isFloat, hasRank(2))
	if x.Dim(-1) == 0 || x.Dim(-1) > 8 || x.Dim(-2) > 200 {
		return nil
	}
	q := x.Unsqueeze(0).Flatten(0, -3).Unsqueeze(0)
	k, v := q, q
	if m.flip("cross") {
		k, v = m.shaped(1, 1, m.sizes[2], x.Dim(-1)).To(x.DType()), m.shaped(1, 1, m.sizes[2], x.Dim(-1)).To(x.DType())
	}
	mask := []tensor.Mask{nil, tensor.Causal, tensor.SlidingWindow(m.offset + 1)}[m.number("mask", 3)]
	return tensor.Attention(q, k, v, tensor.WithMask(mask))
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
	switch m.number("select,gather,add", 3) {
	case 0:
		return x.IndexSelect(d, m.indices(size, shape[d]))
	case 1:
		return x.Gather(d, m.indices(size, shape...))
	}
	x = floats(x)
	return x.IndexAdd(d, m.indices(size, shape[d]), m.shaped(shape...).To(x.DType()))
}

// write changes a value or a part of it, often from elements that overlap those.
func write(m *machine) value {
	whole := m.operand()
	apply := func() {
		x := whole
		if m.flip("part") {
			x = m.view(whole)
		}
		var y value
		switch kind := m.choose(6); {
		case kind == 1 && x.Rank() > 0 && x.Dim(-1) > 1:
			m.note("shifted")
			n := x.Dim(-1) - 1
			x, y = x.Narrow(-1, 1, n), x.Narrow(-1, 0, n)
		case kind == 2 && x.Rank() > 1 && x.Dim(-1) == x.Dim(-2):
			m.note("transposed")
			y = x.T()
		case kind == 3 && x.Rank() > 0:
			m.note("flipped")
			y = x.Flip(0)
		default:
			y = m.partner(x)
		}
		if isFloat(y) && !isFloat(x) {
			y = m.fresh(x.DType(), x.Shape()...)
		}
		switch m.number("add,copy,mul,fill,scale", 5) {
		case 0:
			x.AddInPlace(y)
		case 1:
			x.CopyFrom(y)
		case 2:
			x.MulInPlace(y)
		case 3:
			x.Fill(m.factor)
		default:
			x.ScaleInPlace(m.factor)
		}
	}
	if m.number("nograd", 3) == 1 && !m.taped {
		tensor.NoGrad(apply)
	} else {
		apply()
	}
	return nil
}

// foreach does to many tensors what an optimizer would. Some of them may overlap.
func foreach(m *machine) value {
	list := m.sources
	if m.flip("values") {
		list = m.values
	}
	list = slices.DeleteFunc(slices.Clone(list), func(x value) bool { return !isFloat(x) })
	clip, zero := m.flip("clip"), m.flip("zero")
	total := tensor.Scalar(0.0)
	tensor.NoGrad(func() {
		for _, x := range list {
			total = total.Add(x.Sum())
		}
		for _, x := range list {
			if x.ScaleInPlace(m.factor); clip {
				x.AddInPlace(total.Clamp(-1, 1))
			}
			if grad := x.Grad(); grad != nil {
				m.fedBack = true
				if x.SubInPlace(grad.ScaleInPlace(0.5)); zero {
					x.SetGrad(nil)
				}
			}
		}
	})
	return total
}

func checkpoint(m *machine) value {
	body := func() value {
		m.scope(0, func() { m.run(m.body) })
		return m.values[len(m.values)-1]
	}
	if m.plain {
		return body()
	}
	return tensor.Checkpoint(body)
}
