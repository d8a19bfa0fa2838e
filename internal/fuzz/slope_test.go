package fuzz

import (
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/tensor"
	"pgregory.net/rapid"
)

// untaped lists the operations whose results depend on leaves in ways that the tape does not follow.
var untaped = []string{"Detach", "NoGrad", "Foreach", "Grad", "Leaf", "Backward", "BackwardWith"}

func onTape(statements []statement) (kept []statement) {
	for _, s := range statements {
		if s.body = onTape(s.body); !slices.Contains(untaped, s.op) {
			kept = append(kept, s)
		}
	}
	return kept
}

// loss runs a program eagerly with its leaves stretched. It returns a weighted sum of all its floats,
// and the size of that sum's terms.
func (p *program) loss(stretch float64) (m *machine, loss value, size float64) {
	m = &machine{taped: true, stretch: stretch, precision: p.precision}
	p.begin(m, p.calls[0])
	m.run(onTape(slices.Concat(p.stages[:]...)))
	loss = tensor.Scalar(0.0)
	for _, x := range m.values {
		if isFloat(x) {
			terms := x.Mul(m.data(tensor.F32, x.Shape()))
			loss, size = loss.Add(terms.Sum()), size+math.Sqrt(terms.Square().Sum().Item())
		}
	}
	return m, loss, size
}

func TestProgramsHaveTheSlopeOfTheirGradients(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := rapid.Custom(func(t *rapid.T) program { return drawProgram(t, fullPrecisions, smooth) }).Draw(t, "program")
		m, loss, size := p.loss(0)
		if loss.RequiresGrad() {
			loss.Backward()
		}
		got := 0.0
		for _, x := range m.sources {
			if grad := x.Grad(); grad != nil {
				got += grad.Mul(x).Sum().Item()
			}
		}
		slope := func(step float64) float64 {
			_, above, _ := p.loss(step)
			_, below, _ := p.loss(-step)
			return (above.Item() - below.Item()) / (2 * step)
		}
		coarse, want := slope(0x1p-7), slope(0x1p-8)
		limit := 2 * tolerance * (1 + size + math.Abs(want))
		// Where the two steps disagree, the loss curves too sharply for either.
		if size < maxMagnitude && math.Abs(coarse-want) < limit/2 && !(math.Abs(got-want) < limit) {
			t.Fatalf("the gradients give a slope of %v, want %v%s", got, want, &m.listing)
		}
	})
}
