package fuzz

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/tensor"
)

type value = *tensor.Tensor

// machine runs one call of a program in one mode.
type machine struct {
	call
	numbers regime
	precision
	// plain spells Checkpoint and Split in other operations, so that they have an oracle too.
	plain  bool
	state  rand.PCG
	random *rand.Rand // draws from state
	// watch has it note whether any value has overflowed, though it may not be kept.
	watch, overflowed bool
	// jitter is a relative change to the floats that come from the host.
	jitter float64
	// taped leaves out whatever hides a dependence from the tape. Leaves are then multiplied by 1 + stretch.
	taped   bool
	stretch float64

	// continuous draws floats that never tie, in place of halves of whole numbers.
	continuous bool
	maps       int // the VMaps that it is inside
	// replay, if set, holds the data of a plain VMap's first sample, which the others share.
	replay *replay

	values  []value // what statements choose from
	sources []value // the whole storages that came from the host
	leaves  []value // those that were made as leaves
	seen    []observation
	// fedBack is set once a gradient has been used as a value.
	fedBack bool
	opaque  bool // a custom operation has run, which has no second gradient
	derived bool // Gradients has run
	spent   bool // values are left whose history a backward pass has been through

	choices []uint8 // of the present statement
	body    []statement
	listing strings.Builder
	depth   int
}

// observation is something that must be the same in every mode.
type observation struct {
	what     string
	elements []float64
	// ofGradient is set if it may depend on a gradient, whose terms the modes add in different orders.
	ofGradient bool
}

func (m *machine) observe(what string, x value) {
	if x == nil {
		m.seen = append(m.seen, observation{what: what + " nil"})
		return
	}
	elements := tensor.ToSlice[float64](x)
	m.seen = append(m.seen, observation{fmt.Sprintf("%s %s%v grad=%v", what, x.DType(), x.Shape(), x.RequiresGrad()), elements, m.fedBack})
}

func (m *machine) note(format string, args ...any) { fmt.Fprintf(&m.listing, " "+format, args...) }

func (m *machine) run(statements []statement) {
	choices, body := m.choices, m.body
	m.depth++
	for _, s := range statements {
		m.choices, m.body = s.choices[:], s.body
		m.note("\n%s%s", strings.Repeat("  ", m.depth), s.op)
		if op := operationNamed(s.op); !op.acts || m.maps == 0 {
			m.attempt(op)
		}
		if m.watch && !m.overflowed {
			m.overflowed = slices.ContainsFunc(m.values, func(x value) bool { return math.IsInf(magnitude(tensor.ToSlice[float64](x)), 0) })
		}
	}
	m.depth--
	m.choices, m.body = choices, body
}

// attempt runs one operation. A misuse must be refused alike in every mode, and the program goes on.
func (m *machine) attempt(op operation) {
	defer func() {
		if fault := recover(); fault != nil {
			failure, ok := fault.(*tensor.Error)
			if !ok {
				panic(fault)
			}
			m.note("refused: %s", failure.Message)
			if !m.replay.repeats() {
				m.seen = append(m.seen, observation{what: op.name + " refused: " + failure.Message})
			}
		}
	}()
	if result := op.run(m); result != nil {
		m.note("-> v%d", len(m.values))
		m.values = append(m.values, result)
	}
}

// choose returns a number below n. Once a statement's choices run out, they are used again, stirred.
func (m *machine) choose(n int) int {
	c := m.choices[0]
	m.choices = append(slices.Clip(m.choices[1:]), c*37+c>>3)
	return int(c) % n
}

// number is choose, shown in the listing.
func (m *machine) number(name string, n int) int {
	c := m.choose(n)
	m.note("%s=%d", name, c)
	return c
}

func (m *machine) flip(name string) bool { return m.number(name, 2) == 1 }

// find returns a value that fits, most often the newest, or else nil.
func (m *machine) find(fits func(value) bool) value {
	var found []int
	for i, x := range slices.Backward(m.values) {
		if fits(x) {
			found = append(found, i)
		}
	}
	if len(found) == 0 {
		return nil
	}
	i := found[0]
	if c := m.choose(2 * len(found)); c < len(found) {
		i = found[c]
	}
	m.note("v%d:%s%v", i, m.values[i].DType(), m.values[i].Shape())
	return m.values[i]
}

// operand returns a value that fits. Every predicate must accept a matrix of floats.
func (m *machine) operand(fits ...func(value) bool) value {
	x := m.find(func(x value) bool {
		return x.Len() <= maxElements && !slices.ContainsFunc(fits, func(fit func(value) bool) bool { return !fit(x) })
	})
	if x == nil {
		return m.fresh(m.usual, m.sizes[0], m.sizes[1])
	}
	return x
}

const maxElements = 1 << 13

func isFloat(x value) bool  { return x.DType().IsFloat() }
func isNumber(x value) bool { return x.DType() != tensor.Bool }
func hasRank(least int) func(value) bool {
	return func(x value) bool { return x.Rank() >= least }
}

// shaped returns floats of a shape: an earlier value if there is one, and mostly so.
func (m *machine) shaped(shape ...int) value {
	if m.choose(4) < 3 {
		if x := m.find(func(x value) bool { return isFloat(x) && slices.Equal(x.Shape(), shape) }); x != nil {
			return x
		}
	}
	return m.fresh(m.usual, shape...)
}

// partner returns a value that broadcasts to x's shape.
func (m *machine) partner(x value) value {
	shape := x.Shape()
	if m.choose(4) < 3 {
		if y := m.find(func(y value) bool { return stretches(y.Shape(), shape) }); y != nil {
			return y
		}
	}
	shape = shape[m.choose(len(shape)+1):]
	if len(shape) > 0 && m.choose(2) == 1 {
		shape[m.choose(len(shape))] = 1
	}
	return m.fresh(m.dtypes()[m.choose(dtypeDraws)], shape...)
}

func stretches(from, to []int) bool {
	for i, size := range from {
		if d := len(to) - len(from) + i; d < 0 || size != 1 && size != to[d] {
			return false
		}
	}
	return true
}

func (m *machine) fresh(dtype tensor.DType, shape ...int) value {
	return m.source(dtype, shape, m.choose(layouts), m.choose(2) == 0)
}

const layouts = 6

// source returns new data, which lies in its storage in one of several ways.
func (m *machine) source(dtype tensor.DType, shape []int, layout int, leaf bool) value {
	leaf = leaf && dtype.IsFloat()
	m.note("new(%s%v layout=%d leaf=%v)", dtype, shape, layout, leaf)
	whole := func(shape ...int) value {
		x := m.data(dtype, shape)
		x = m.replay.share(func() value {
			if leaf && m.taped {
				x.ScaleInPlace(1 + m.stretch)
			}
			if m.sources = append(m.sources, x.Keep()); leaf {
				x.RequireGrad()
			}
			return x
		})
		if leaf {
			m.leaves = append(m.leaves, x)
		}
		return x
	}
	last := len(shape) - 1
	switch stored := slices.Clone(shape); {
	case layout == 3 && last >= 1:
		stored[0], stored[last] = stored[last], stored[0]
		return whole(stored...).Transpose(0, last)
	case layout == 4 && last >= 0:
		stored[last] += 2
		return whole(stored...).Narrow(last, m.offset, shape[last])
	case layout == 5:
		return whole(append([]int{3}, shape...)...).Select(0, m.offset)
	}
	return whole(shape...)
}

func (m *machine) data(dtype tensor.DType, shape []int) value {
	shape = append([]int{}, shape...)
	n := 1
	for _, size := range shape {
		n *= size
	}
	switch dtype {
	case tensor.Bool:
		return tensor.FromSlice(generate(n, func() bool { return m.random.IntN(2) == 0 }), shape...)
	case tensor.I32:
		return tensor.FromSlice(generate(n, func() int32 { return m.random.Int32N(7) - 3 }), shape...)
	case tensor.I64:
		return tensor.FromSlice(generate(n, func() int { return m.random.IntN(7) - 3 }), shape...)
	}
	return tensor.FromSliceAs(dtype, generate(n, func() float64 {
		if m.continuous {
			return 4*m.random.Float64() - 2
		}
		return float64(m.random.IntN(9)-4) / 2 * (1 + m.jitter)
	}), shape...)
}

// indices returns integers below limit, which must be positive unless the shape is empty.
func (m *machine) indices(limit int, shape ...int) value {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return tensor.FromSlice(generate(n, func() int { return m.random.IntN(limit) }), shape...)
}

func generate[T any](n int, next func() T) []T {
	elements := make([]T, n)
	for i := range elements {
		elements[i] = next()
	}
	return elements
}

// scope runs fn, and then forgets the values that it made but for the last and those in the mask.
func (m *machine) scope(mask uint8, fn func()) {
	before := len(m.values)
	fn()
	var kept []value
	for i, x := range m.values[before:] {
		if age := len(m.values) - 1 - before - i; age == 0 || mask>>(age-1)&1 == 1 {
			m.note("(keep v%d as v%d)", before+i, before+len(kept))
			if kept = append(kept, x); m.maps == 0 {
				x.Keep()
			}
		}
	}
	m.values = slices.Concat(m.values[:before], kept)
}

// weighted returns a sum of some values in which each element has a gradient of its own.
func (m *machine) weighted(roots ...value) (loss value) {
	for _, x := range roots {
		if term := x.Mul(m.data(tensor.F32, x.Shape())).Sum(); loss == nil {
			loss = term
		} else {
			loss = loss.Add(term)
		}
	}
	return loss
}

func (m *machine) backward(roots ...value) {
	if loss := m.weighted(roots...); loss != nil && loss.RequiresGrad() {
		loss.Backward()
	}
}

// forgetHistory detaches the values that have one, most of which no second backward pass could go through.
func (m *machine) forgetHistory() {
	for i, x := range m.values {
		if x.RequiresGrad() && x.Grad() == nil {
			m.values[i] = x.Detach()
		}
	}
}
