// Package compare runs a training step compiled and eagerly, side by side, and explains a mismatch. It
// is the work behind package gocompiletest and the compare command.
//
// The eager instance leads. After each step every other is compared with it, and then takes its state,
// so that each step is judged on its own.
package compare

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/approx"
)

// Setup is what a constructor builds.
type Setup struct {
	Model, Optimizer any             // their tensors are the state
	Step             func(n int) any // n counts from 0
}

// Options says what to compare, and how closely.
type Options struct {
	Steps       int
	Seed        uint64
	Tolerances  approx.Tolerances
	Reference   bool // also run in the reference interpreter
	FindNaN     bool
	ExtraPasses map[string]func(*graph.Graph) *graph.Graph
}

// Summary is what a comparison covered.
type Summary struct {
	Steps  int `json:"steps"`  // that agreed
	Values int `json:"values"` // tensors and numbers compared after the last of them
	Graphs int `json:"graphs"` // runs of compiled graphs in all of them
}

// generator is held by the comparison that is seeding the process's random numbers.
var generator sync.Mutex

// Run compares the modes. The error is a [*Mismatch] or a [*NaN] if that is what it found.
func Run(build func() (Setup, error), o Options) (Summary, error) {
	generator.Lock()
	defer generator.Unlock()
	c := &comparison{Options: o, build: build}
	err := c.run()
	return c.summary, err
}

type comparison struct {
	Options
	build    func() (Setup, error)
	number   int // of the present step, from 1; 0 stands for the constructor
	summary  Summary
	coarsest graph.DType // of the floats that the compiled graphs have computed in

	eager, compiled *instance
	followers       []follower
	probes          probes
	compiles        map[*graph.Graph]bool
}

type follower struct {
	*instance
	mode string
}

func (c *comparison) run() error {
	c.eager, c.compiled, c.compiles = c.eagerly(), c.capturing(), map[*graph.Graph]bool{}
	c.followers = []follower{{c.compiled, "compiled"}}
	if c.Reference {
		c.followers = append(c.followers, follower{c.interpreted(), "interpreted"})
	}
	for ; c.number <= c.Steps; c.number++ {
		if err := c.takeStep(); err != nil {
			return err
		}
		c.summary.Steps, c.summary.Values = c.number, len(c.eager.entries())-1
	}
	switch {
	case c.summary.Graphs == 0:
		return errors.New("nothing ran compiled: the step must call a function from gocompile.Compile, on its own goroutine")
	case c.summary.Values == 0:
		return errors.New("nothing was compared: the step returns no tensor or number, and Model and Optimizer lead to no tensor")
	}
	return nil
}

func (c *comparison) takeStep() error {
	if err := c.advance(c.eager); err != nil {
		if c.number == 0 {
			return err
		}
		return fmt.Errorf("step %d fails eagerly: %w", c.number, err)
	}
	c.probes.step(c)
	for _, f := range c.followers {
		if differences := c.differences(f.instance, c.advance(f.instance)); len(differences) > 0 {
			return c.mismatch(f.mode, differences)
		}
	}
	if c.FindNaN {
		if nan := c.findNaN(); nan != nil {
			return nan
		}
	}
	if err := c.countGraphs(); err != nil {
		return err
	}
	for _, f := range c.followers {
		f.follow(c.eager)
	}
	c.probes.follow(c.eager)
	return nil
}

func (c *comparison) advance(in *instance) error {
	if c.number == 0 {
		return in.construct(c.build)
	}
	return in.step(c.number)
}

// catchUp builds another instance, and takes it through the steps before the present one.
func (c *comparison) catchUp(in *instance) error {
	var err error
	if c.number > 0 {
		err = in.construct(c.build)
	}
	for number := 1; err == nil && number < c.number; number++ {
		err = in.step(number)
	}
	return err
}

func (c *comparison) countGraphs() error {
	if c.number == 0 {
		return nil
	}
	for _, run := range c.compiled.runs {
		if !c.compiles[run.Graph] && !run.Compiles() {
			return fmt.Errorf("step %d did not run compiled: it fell back to the reference interpreter, for the reason that was logged", c.number)
		}
		c.compiles[run.Graph] = true
		c.summary.Graphs++
	}
	return nil
}

// differences lists where an instance differs from the eager one, given how its step ended.
func (c *comparison) differences(in *instance, failure error) []Difference {
	if failure != nil {
		return []Difference{{"the step", "it fails: " + failure.Error()}}
	}
	var differences []Difference
	for _, e := range c.eager.entries() {
		if text := c.difference(in, e); text != "" {
			differences = append(differences, Difference{e.path, text})
		}
	}
	for _, e := range in.entries() {
		if _, ok := c.eager.byPath[e.path]; !ok {
			differences = append(differences, Difference{e.path, "it does not exist in the eager run"})
		}
	}
	return differences
}

func (c *comparison) difference(in *instance, eager entry) string {
	want, err := eager.read()
	if err != nil {
		return "" // Free frees at once only in eager mode
	}
	e, ok := in.byPath[eager.path]
	if !ok {
		return "it exists only in the eager run"
	}
	got, err := e.read()
	if err != nil {
		return err.Error()
	}
	tolerances := c.Tolerances.After(c.coarsest)
	text := tolerances.Difference(got, want, nil)
	var noise approx.Noise
	for probe := 0; text != "" && c.probes.have(c, probe); probe++ {
		if moved, ok := c.probes.nudged[probe].value(eager.path); ok {
			noise.Add(moved, want)
			text = tolerances.Difference(got, want, &noise)
		}
	}
	return text
}
