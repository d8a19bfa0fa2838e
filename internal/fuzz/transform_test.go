package fuzz

import (
	"slices"

	"github.com/gocompile/gocompile/tensor"
)

func transformations() []operation {
	return []operation{
		row("Gradients", 12, either, gradients),
		{name: "VMap", weight: 10, nests: true, run: vmap},
	}
}

// gradients differentiates some value by a leaf or by another value.
func gradients(m *machine) value {
	if m.spent || m.opaque {
		return nil // a graph that has run is refused whole, where eager mode looks only between the two values
	}
	y, x := m.operand(isFloat, value.RequiresGrad), m.operand(isFloat, value.RequiresGrad)
	// How an earlier gradient depends on a value that it went through is up to the rules.
	if m.derived || m.flip("source") {
		leaves := slices.DeleteFunc(slices.Clone(m.leaves), func(x value) bool { return !x.RequiresGrad() })
		if len(leaves) == 0 {
			return nil
		}
		x = pick(m, "leaf", leaves...)
	}
	m.fedBack, m.derived = true, true
	return tensor.Gradients(m.weighted(y.Square()), x)[0]
}

// vmap runs its body for each row of two values.
func vmap(m *machine) value {
	x := m.operand(hasRank(1), func(x value) bool { return x.Rank() == 0 || x.Dim(0) > 0 && x.Dim(0) <= 6 })
	if x.Dim(0) == 0 || x.Dim(0) > 6 {
		return nil
	}
	return m.mapped([]value{x, m.shaped(x.Dim(0), m.sizes[1]%9)}, func() { m.run(m.body) })
}

// mapped returns the last value that body leaves for each sample. A plain machine runs it in a loop.
func (m *machine) mapped(xs []value, body func()) value {
	values, leaves, choices, state, derived := m.values, slices.Clip(m.leaves), m.choices, m.state, m.derived
	one := func(samples ...value) []value {
		m.values, m.leaves, m.choices, m.state, m.derived = slices.Concat(values, samples), leaves, choices, state, derived
		m.maps++
		defer func() { m.values, m.maps = values, m.maps-1 }()
		body()
		return []value{m.values[len(m.values)-1]}
	}
	if !m.plain {
		return tensor.VMap(one, xs...)[0]
	}
	outer := m.replay
	defer func() { m.replay = outer }()
	m.replay = &replay{outer: outer}
	results := make([]value, xs[0].Dim(0))
	for i := range results {
		samples := make([]value, len(xs))
		for j, x := range xs {
			samples[j] = x.Select(0, i).Clone()
		}
		m.replay.sample, m.replay.next = i, 0
		results[i] = one(samples...)[0]
	}
	return tensor.Stack(0, results...)
}

// replay lets the rounds of a loop share the sources that the first one makes.
type replay struct {
	outer        *replay
	sources      []value
	sample, next int
}

func (r *replay) share(source func() value) value {
	if r == nil {
		return source()
	}
	if r.sample == 0 {
		r.sources = append(r.sources, r.outer.share(source))
	}
	r.next++
	return r.sources[r.next-1]
}

func (r *replay) repeats() bool { return r != nil && (r.sample > 0 || r.outer.repeats()) }
