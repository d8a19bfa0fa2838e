package blame

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/approx"
)

// A symptom is how a run differs from the interpreter's.
type symptom struct {
	node *graph.Node // the earliest result that differs; nil if the run failed
	text string
}

// Difference describes how the compiled case differs from the interpreted one, or returns "".
func (c Case) Difference() (string, error) {
	s, err := c.check()
	if s == nil {
		return "", err
	}
	return s.text, nil
}

func (c Case) check() (*symptom, error) {
	want, err := c.interpret()
	if err != nil {
		return nil, err
	}
	suspect, err := c.compiled()
	if err != nil {
		return nil, err
	}
	return c.judge(suspect, want), nil
}

func (c Case) fails() bool {
	s, _ := c.check()
	return s != nil
}

// judge returns nil if the suspect gives want, up to the tolerances and its own rounding noise.
func (c Case) judge(suspect executor, want []approx.Array) *symptom {
	got, err := suspect(c)
	if err != nil {
		return &symptom{text: "it fails: " + err.Error()}
	}
	noise := make([]approx.Noise, len(want))
	s := c.earliest(got, want, noise)
	if s == nil {
		return nil
	}
	// Results that change from run to run would pass for noise.
	if again, err := suspect(c); err != nil || !slices.EqualFunc(got, again, approx.Identical) {
		return s
	}
	for probe := 0; s != nil && probe < approx.Probes; probe++ {
		if moved, err := suspect(c.nudged(probe)); err == nil {
			for i := range noise {
				noise[i].Add(moved[i], got[i])
			}
			s = c.earliest(got, want, noise)
		}
	}
	return s
}

func (c Case) earliest(got, want []approx.Array, noise []approx.Noise) (s *symptom) {
	tolerances := c.Tolerances.After(approx.Coarsest(graph.None, c.Graph))
	for i, n := range results(c.Graph) {
		if s == nil || n.ID < s.node.ID {
			if text := tolerances.Difference(got[i], want[i], &noise[i]); text != "" {
				s = &symptom{n, text}
			}
		}
	}
	return s
}

func (c Case) nudged(probe int) Case {
	inputs := map[int]approx.Array{}
	for index, a := range c.Inputs {
		inputs[index] = approx.Nudged(a, probe, index, approx.Coarsest(graph.None, c.Graph))
	}
	c.Inputs = inputs
	return c
}

// results lists the nodes whose values an executor returns.
func results(g *graph.Graph) []*graph.Node {
	nodes := slices.Clone(g.Outputs)
	for _, w := range g.Writes {
		nodes = append(nodes, w.Value)
	}
	return nodes
}
