package fuzz

import (
	"slices"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

// actingOperations do more than give a value, or run other statements.
func actingOperations() []operation {
	return []operation{
		acting("Write", 20, func(m *machine) value {
			x := m.operand()
			if m.number("nograd", 3) == 1 && !m.taped {
				tensor.NoGrad(func() { m.write(x) })
			} else {
				m.write(x)
			}
			return nil
		}),
		acting("Foreach", 4, foreach),
		acting("Dropout", 2, func(m *machine) value { return dropout(m.operand(isFloat)) }),
		acting("Random", 2, random),
		acting("Read", 2, func(m *machine) value {
			m.observe("read", m.operand())
			return nil
		}),
		acting("Sized by data", 2, sizedByData),
		acting("Custom", 1, func(m *machine) value {
			m.opaque = true
			return squaring.Apply(m.operand(isFloat))[0]
		}),
		acting("Grad", 2, func(m *machine) value {
			if x := m.sources[m.number("source", len(m.sources))]; x.Grad() != nil {
				m.fedBack = true
				return x.Grad()
			}
			return nil
		}),
		acting("Leaf", 8, leaf),
		{name: "If", weight: 4, nests: true, run: func(m *machine) value {
			if m.path>>m.number("bit", 3)&1 == 1 {
				m.run(m.body)
			}
			return nil
		}},
		{name: "NoGrad", weight: 5, nests: true, run: func(m *machine) value {
			tensor.NoGrad(func() { m.run(m.body) })
			return nil
		}},
		{name: "Autocast", weight: 5, nests: true, run: func(m *machine) value {
			tensor.Autocast(m.autocast, func() { m.run(m.body) })
			return nil
		}},
		{name: "Checkpoint", weight: 5, nests: true, run: checkpoint},
		{name: "Backward", weight: 10, acts: true, outermost: true, run: func(m *machine) value {
			if m.backward(m.operand(isFloat, value.RequiresGrad), m.operand(isFloat)); m.number("again", 4) == 1 {
				m.spent = true
			} else {
				m.forgetHistory()
			}
			return nil
		}},
		{name: "BackwardWith", weight: 2, acts: true, outermost: true, run: func(m *machine) value {
			x := m.operand(isFloat, value.RequiresGrad)
			x.BackwardWith(m.shaped(x.Shape()...).To(x.DType()))
			m.forgetHistory()
			return nil
		}},
	}
}

// write changes a value or a part of it, often from elements that overlap those.
func (m *machine) write(x value) {
	if m.flip("part") {
		x = m.view(x)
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
	switch m.number("add,copy,mul,fill,scale,lerp,div", 7) {
	case 0:
		x.AddInPlace(y)
	case 1:
		x.CopyFrom(y)
	case 2:
		x.MulInPlace(y)
	case 3:
		x.Fill(m.factor)
	case 4:
		x.ScaleInPlace(m.factor)
	case 5:
		x.LerpInPlace(y, 0.5)
	default:
		x.DivInPlace(tensor.Scalar(-2.0))
	}
}

// leaf changes which values collect gradients, or what they have collected.
func leaf(m *machine) value {
	x := m.operand(isFloat)
	switch m.number("copy,itself,in place,freeze,set,clear", 7) {
	case 0, 6:
		x = x.Detach().RequireGrad()
		m.sources = append(m.sources, x.Keep())
		return x
	case 1:
		m.sources = append(m.sources, x.RequireGrad().Keep())
	case 2:
		m.sources = append(m.sources, x.CopyFrom(x.Detach()).RequireGrad().Keep())
	case 3:
		x.Freeze()
	case 4:
		x.SetGrad(m.data(x.DType(), x.Shape()))
	default:
		x.SetGrad(nil)
	}
	return nil
}

func random(m *machine) value {
	shape, state := m.operand().Shape(), tensor.SaveRandom()
	if m.number("again", 4) == 1 {
		defer tensor.RestoreRandom(state)
	}
	if m.numbers == exact {
		return tensor.RandInt(-3, 4, shape...)
	}
	return pick(m, "uniform,normal", tensor.Rand, tensor.Randn)(shape...)
}

// sizedByData reads integers that it has computed, which is a break.
func sizedByData(m *machine) value {
	x := m.operand(hasRank(1))
	switch m.number("select,nonzero,repeat", 3) {
	case 0:
		return x.MaskedSelect(m.indices(2, x.Shape()...).Not())
	case 1:
		return m.indices(2, x.Shape()...).Not().Nonzero()
	}
	return x.RepeatBy(m.indices(3, x.Dim(0)).Abs(), 0)
}

var squaring = gocompile.Custom{
	Name:     "squaring",
	Forward:  func(inputs []value) []value { return []value{inputs[0].Square()} },
	Backward: func(inputs, _, grads []value) []value { return []value{grads[0].Mul(inputs[0]).Scale(2)} },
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
