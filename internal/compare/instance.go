package compare

import (
	"errors"
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/approx"
	"github.com/gocompile/gocompile/internal/blame"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// An instance is one copy of the user's setup, and the mode that it runs in.
type instance struct {
	Setup
	seed   uint64
	within func(body func())
	runs   []blame.Case // of the latest step, if the mode captures them

	// What the latest step left.
	results, state []entry
	byPath         map[string]entry
}

func (c *comparison) eagerly() *instance {
	return &instance{seed: c.Seed, within: func(body func()) { trace.Disable(trace.Cause{}, body) }}
}

func (c *comparison) interpreted() *instance {
	h := trace.Harness{Configure: func(config *trace.Config) { config.Reference = true }}
	return &instance{seed: c.Seed, within: h.Do}
}

func (c *comparison) capturing() *instance {
	in := &instance{seed: c.Seed}
	h := trace.Harness{Configure: func(config *trace.Config) {
		config.Passes.Extra = c.ExtraPasses
		config.RecompileLimit = math.MaxInt32 // past it, eager would be compared with eager
		passes := config.Passes
		config.Inspect = func(run trace.Run) {
			captured := blame.Capture(run.Graph, run.Inputs, run.Scalars)
			captured.Passes, captured.Tolerances = passes, c.Tolerances
			c.coarsest = approx.Coarsest(c.coarsest, run.Graph)
			in.runs = append(in.runs, captured)
		}
	}}
	in.within = h.Do
	return in
}

func (in *instance) construct(build func() (Setup, error)) error {
	return in.advance(0, func() (_ any, err error) {
		if in.Setup, err = build(); err == nil && in.Step == nil {
			err = errors.New("the constructor returned no Step")
		}
		return nil, err
	})
}

// step takes the step with the given number, counted from 1.
func (in *instance) step(number int) error {
	return in.advance(number, func() (any, error) { return in.Step(number - 1), nil })
}

// advance calls the user's code, and lists what that leaves. Instances take turns at the process's one
// generator, so each step starts from a seed of its own.
func (in *instance) advance(number int, call func() (any, error)) (err error) {
	defer catch(&err)
	const spread = 0x9e3779b97f4a7c15
	tensor.Seed(in.seed + uint64(number)*spread)
	in.runs = nil
	var result any
	if in.within(func() { result, err = call() }); err != nil {
		return err
	}

	results, state := walk{numbers: true}, walk{}
	results.from("result", result)
	state.from("Model", in.Model)
	state.from("Optimizer", in.Optimizer)
	// Seeding afresh would otherwise hide a step that draws too often or too seldom.
	in.results, in.state = append(results.found, entry{path: nextRandom, tensor: tensor.Rand()}), state.found
	in.byPath = map[string]entry{}
	for _, e := range in.entries() {
		in.byPath[e.path] = e
	}
	return errors.Join(results.err, state.err)
}

const nextRandom = "the next random number"

func (in *instance) entries() []entry { return slices.Concat(in.results, in.state) }

// value returns the entry with the given path, if there is one and it can be read.
func (in *instance) value(path string) (approx.Array, bool) {
	e, ok := in.byPath[path]
	if !ok {
		return approx.Array{}, false
	}
	a, err := e.read()
	return a, err == nil
}

// follow gives the instance the leader's state, so that rounding errors do not add up over the steps.
func (in *instance) follow(leader *instance) {
	for _, e := range in.state {
		want, ok := leader.value(e.path)
		if got, err := e.read(); ok && err == nil && got.Is(want.Type) && !approx.Identical(got, want) {
			e.write(want)
		}
	}
}

// nudge changes the last bits of the instance's state, but for tensors that the leader has too.
func (in *instance) nudge(probe int, leader *instance, coarsest graph.DType) {
	spared := map[*byte]bool{nil: true}
	for _, e := range leader.state {
		if _, err := e.read(); err == nil {
			spared[e.address()] = true
		}
	}
	for i, e := range in.state {
		if a, err := e.read(); err == nil && a.DType.IsFloat() && !spared[e.address()] {
			e.write(approx.Nudged(a, probe, i, coarsest))
		}
	}
}
