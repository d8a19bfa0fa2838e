package fuzz

import (
	"slices"

	"github.com/gocompile/gocompile/tensor"
)

// rowStep is one operation in a loop over the pieces of a split. It leaves a piece's shape as it is.
type rowStep struct {
	name    string
	numbers regime
	// prepare makes what the pieces share, and returns the step for one of them.
	prepare func(m *machine, groups int, row []int) func(piece value, group int) value
}

func always(step func(value) value) func(*machine, int, []int) func(value, int) value {
	return func(*machine, int, []int) func(value, int) value {
		return func(piece value, _ int) value { return step(piece) }
	}
}

func withOwn(shape func(row []int) []int, step func(piece, own value) value) func(*machine, int, []int) func(value, int) value {
	return func(m *machine, groups int, row []int) func(value, int) value {
		own := m.perGroup(groups, shape(row))
		return func(piece value, group int) value { return step(piece, own[group]) }
	}
}

func oneRow(row []int) []int { return row }
func square(row []int) []int {
	if len(row) == 0 {
		return nil
	}
	return []int{row[len(row)-1], row[len(row)-1]}
}

// acrossRow skips a step on vectors, whose last dimension is the one that was split.
func acrossRow(step func(value) value) func(value) value {
	return func(piece value) value {
		if piece.Rank() == 1 {
			return piece
		}
		return step(piece)
	}
}

func project(piece, weight value) value {
	return acrossRow(func(x value) value { return times(x, weight) })(piece)
}

var rowSteps = []rowStep{
	{"product", either, withOwn(square, project)},
	{"product", either, withOwn(square, project)},
	{"gated", either, withOwn(square, func(x, w value) value { return project(x, w).Mul(x) })},
	{"bias", either, withOwn(oneRow, value.Add)},
	{"gain", either, withOwn(oneRow, value.Mul)},
	{"divide", smooth, withOwn(oneRow, func(x, y value) value { return x.Div(positive(y)) })},
	{"shift", either, always(func(x value) value { return x.AddScalar(1) })},
	{"dropout", either, always(dropout)},
	{"detach", either, always(func(x value) value { return x.Detach().Mul(x) })},
	{"log", smooth, always(func(x value) value { return positive(x).Log() })},
	{"relu", exact, always(value.ReLU)},
	{"norm", smooth, always(acrossRow(func(x value) value { return x.RMSNorm(0.5) }))},
	{"softmax", smooth, always(acrossRow(func(x value) value { return x.Softmax(-1) }))},
	{"centre", either, always(acrossRow(func(x value) value { return x.Sub(x.Sum(-1).Unsqueeze(-1)) }))},
	{"argmax", exact, always(acrossRow(func(x value) value {
		if x.Dim(-1) == 0 {
			return x
		}
		return x.Add(x.ArgMax(-1).Unsqueeze(-1))
	}))},
	{"flip", either, always(acrossRow(func(x value) value { return x.Flip(-1) }))},
	{"rotate", either, always(acrossRow(func(x value) value {
		n := x.Dim(-1)
		return tensor.Cat(-1, x.Narrow(-1, n/2, n-n/2), x.Narrow(-1, 0, n/2))
	}))},
	{"twice", either, always(acrossRow(func(x value) value { return tensor.Stack(1, x, x.Neg()).Select(1, 1) }))},
	{"flatten", either, always(acrossRow(func(x value) value {
		return x.Unsqueeze(1).Expand(slices.Repeat([]int{-1}, x.Rank()+1)...).Flatten(1, 2).Flip(1)
	}))},
	{"checkpoint", either, always(func(x value) value { return tensor.Checkpoint(func() value { return x.Scale(2).Mul(x) }) })},
	{"in place", either, always(func(x value) value { return x.Clone().ScaleInPlace(2) })},
	{"mix rows", either, always(func(x value) value { return x.Add(x.Sum(0)) })},
}

// perGroup returns an operand for each group: one for all, slices of one tensor, or separate ones.
func (m *machine) perGroup(groups int, shape []int) []value {
	switch m.number("sliced,separate,shared,reversed", 4) {
	case 0:
		return m.shaped(append([]int{groups}, shape...)...).Unbind(0)
	case 1:
		return generate(groups, func() value { return m.fresh(m.usual, shape...) })
	case 2:
		return slices.Repeat([]value{m.shaped(shape...)}, groups)
	}
	own := m.shaped(append([]int{groups}, shape...)...).Unbind(0)
	slices.Reverse(own)
	return own
}

// splitLoop cuts a value into groups of rows, does something to each, and joins them again.
func splitLoop(m *machine) value {
	x := m.operand(isFloat, hasRank(1), func(x value) bool { return x.Rank() == 0 || x.Dim(-1) <= 40 })
	rows, row := x.Dim(0), x.Shape()[1:]
	counts := make([]int, 1+m.choose(4))
	for range max(rows-m.choose(3), 0) {
		counts[min(m.random.IntN(len(counts)), m.random.IntN(len(counts)))]++
	}
	m.random.Shuffle(len(counts), func(i, j int) { counts[i], counts[j] = counts[j], counts[i] })
	m.note("counts=%v", counts)

	var steps []func(value, int) value
	sized := false // some step needs the sizes on the host
	for range m.choose(4) {
		if step := rowSteps[m.choose(len(rowSteps))]; (step.numbers == either || step.numbers == m.numbers) && (!m.taped || step.name != "detach") && (m.maps == 0 || step.name != "dropout") {
			m.note("[%s]", step.name)
			sized = sized || step.name == "in place" || step.name == "mix rows"
			steps = append(steps, step.prepare(m, len(counts), row))
		}
	}
	onDevice, skipEmpty := m.flip("by"), m.number("skip", 3) == 1
	odd, leak := m.number("odd", 12), m.number("leak", 12) // a group that omits a step, and one that is used later
	if m.maps > 0 {                                        // where there can be no break
		onDevice, leak = onDevice && !sized && !skipEmpty, len(counts)
	}

	var pieces, results []value
	switch {
	case m.plain && leak >= len(counts):
		start := 0
		for _, count := range counts {
			pieces, start = append(pieces, x.Narrow(0, start, count)), start+count
		}
	case onDevice:
		pieces = x.SplitBy(tensor.FromSlice(counts))
	default:
		pieces = x.Split(counts)
	}
	for group, piece := range pieces {
		if skipEmpty && counts[group] == 0 {
			continue
		}
		for i, step := range steps {
			if i > 0 || group != odd {
				piece = step(piece, group)
			}
		}
		if results = append(results, piece); group == leak {
			m.values = append(m.values, piece)
		}
	}
	if len(results) == 0 {
		return nil
	}
	joined := tensor.Cat(0, results...)
	if missing := rows - joined.Dim(0); missing > 0 {
		return tensor.Cat(0, joined, tensor.Zeros(joined.DType(), append([]int{missing}, row...)...))
	}
	return joined
}

// selectLoop sends each row of a value to the groups that it has chosen, and adds up what they make of it. A
// plain machine sends all rows to every group, and masks the results.
func selectLoop(m *machine) value {
	x := m.operand(isFloat, hasRank(2), func(x value) bool { return x.Rank() == 0 || x.Dim(-1) <= 40 }).Flatten(0, -2)
	rows, groups, choices := x.Dim(0), 1+m.number("groups", 4), 1
	if rows < 2 {
		return nil // the host finds so few positions, which is a break
	}
	if m.rounding() == 0 { // a grouped loop rounds its total once
		choices += m.number("choices", 2)
	}
	chosen, gains := m.indices(groups+m.number("none", 2), rows, choices), m.shaped(rows, choices)
	var steps []func(value, int) value
	for range 1 + m.choose(3) {
		step := rowSteps[m.choose(len(rowSteps))]
		if (step.numbers == either || step.numbers == m.numbers) && !slices.Contains([]string{"dropout", "detach", "mix rows"}, step.name) {
			m.note("[%s]", step.name)
			steps = append(steps, step.prepare(m, groups, x.Shape()[1:]))
		}
	}
	total := tensor.Zeros(x.DType(), x.Shape()...)
	for group := range groups {
		expert := func(y, gain value) value {
			for _, step := range steps {
				y = step(y, group)
			}
			return y.Mul(gain).To(x.DType())
		}
		mask := chosen.Eq(tensor.Scalar(group))
		if !m.plain {
			row := mask.Nonzero().Select(1, 0)
			total = total.IndexAdd(0, row, expert(x.IndexSelect(0, row), gains.MaskedSelect(mask).Unsqueeze(1)))
			continue
		}
		for c := range choices {
			total = total.Add(expert(x, gains.Narrow(1, c, 1)).MaskedFill(mask.Narrow(1, c, 1).Not(), 0))
		}
	}
	return total
}
