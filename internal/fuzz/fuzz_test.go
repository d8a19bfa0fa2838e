package fuzz

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	runtime.Checking.Store(true)
	// The command line is parsed later, and overrides these.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "50", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// mode is a way to run a program. With no functions, all of it is eager.
type mode struct {
	name      string
	plain     bool
	rehearse  bool // each function first runs in a call that fails
	watch     bool
	jitter    float64
	unrounded bool                    // F32 stands in for the halves
	functions map[int]*trace.Function // by stage
}

func compiled(name string, config trace.Config) mode {
	config.RecompileLimit = math.MaxInt
	return mode{name: name, functions: map[int]*trace.Function{1: trace.NewFunction(config), 2: trace.NewFunction(config)}}
}

func TestProgramsAgreeInEveryMode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := rapid.Custom(func(t *rapid.T) program { return drawProgram(t, precisions, exact, smooth) }).Draw(t, "program")
		modes := []mode{
			{name: "eager"},
			compiled("reference", trace.Config{Reference: true}),
			compiled("compiled", trace.Config{}),
			compiled("rehearsed, without "+p.off, trace.Config{Passes: passes.Options{Off: []string{p.off}}}),
		}
		modes[len(modes)-1].rehearse = true
		listings := fmt.Sprintf("\n%s with %s, autocast to %s", p.usual, p.other, p.autocast)
		for i, c := range p.calls {
			want, fault := p.run(mode{plain: true}, c)
			listings += fmt.Sprintf("\ncall %d %+v%s", i, c, &want.listing)
			if fault != nil {
				t.Fatalf("plain: %v%s", fault, listings)
			}
			if !p.isWellConditioned(c, want.seen) {
				continue
			}
			for _, mode := range modes {
				got, err := p.run(mode, c)
				if err == nil {
					err = compare(got.seen, want.seen, p.toleranceOf)
				}
				if err != nil {
					t.Fatalf("%s: %v%s", mode.name, err, listings)
				}
			}
		}
	})
}

// begin readies a machine for a call, and gives it the program's inputs.
func (p *program) begin(m *machine, c call) {
	m.call, m.numbers, m.state = c, p.numbers, *rand.NewPCG(c.seed, 0)
	m.random = rand.New(&m.state)
	tensor.Seed(c.seed)
	for i, in := range p.inputs {
		var shape []int
		for _, d := range in.dims {
			if shape = append(shape, c.sizes[d]); graph.Len(shape) > maxElements {
				shape[len(shape)-1] = 1
			}
		}
		m.note("\nv%d =", i)
		m.values = append(m.values, m.source(m.dtypes()[in.dtype], shape, in.layout, in.leaf))
	}
}

func (p *program) run(mode mode, c call) (m *machine, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("panic: %v\n%s", fault, debug.Stack())
		}
	}()
	m = &machine{plain: mode.plain, watch: mode.watch, jitter: mode.jitter, precision: p.precision}
	if mode.unrounded {
		m.precision = p.unrounded()
	}
	p.begin(m, c)
	for stage, statements := range p.stages {
		m.note("\nstage %d", stage)
		body := func() { m.scope(p.keep, func() { m.run(statements) }) }
		if mode.functions[stage] == nil {
			body()
			continue
		}
		if mode.rehearse {
			m.rehearse(body)
		}
		mode.functions[stage].Call(body)
	}

	for i, x := range m.values {
		m.observe(fmt.Sprint("v", i), x)
	}
	m.attempt(operation{name: "the last Backward", run: func(m *machine) value {
		m.backward(slices.DeleteFunc(slices.Clone(m.values), func(x value) bool { return !x.RequiresGrad() })...)
		return nil
	}})
	for i, x := range m.sources {
		m.observe(fmt.Sprint("source ", i), x)
	}
	m.fedBack = true
	for i, x := range m.sources {
		m.observe(fmt.Sprint("gradient of source ", i), x.Grad())
	}
	return m, nil
}

// Past maxMagnitude, exact programs round.
const maxMagnitude, tolerance = 1 << 14, 1e-3

// isWellConditioned reports whether rounding alone cannot make a call's modes differ.
func (p *program) isWellConditioned(c call, seen []observation) bool {
	if slices.ContainsFunc(seen, func(o observation) bool { return magnitude(o.elements) > maxMagnitude }) {
		return false
	}
	if p.rounding() > 0 && !p.survivesHalves(c, seen) {
		return false
	}
	// NaN is left to fail: short of overflow no program makes one, but memory never written holds it.
	if slices.ContainsFunc(seen, func(o observation) bool { return slices.ContainsFunc(o.elements, math.IsNaN) }) {
		watched, err := p.run(mode{plain: true, watch: true}, c)
		return err != nil || !watched.overflowed
	}
	if p.numbers == exact {
		return true
	}
	nearby, err := p.run(mode{plain: true, jitter: 0x1p-20}, c)
	return err != nil || compare(nearby.seen, seen, func(o observation) float64 { return p.toleranceOf(o) / 4 }) == nil
}

func magnitude(elements []float64) (most float64) {
	for _, v := range elements {
		if math.Abs(v) > most {
			most = math.Abs(v)
		}
	}
	return most
}

func compare(got, want []observation, tolerance func(observation) float64) error {
	for i, w := range want {
		if i >= len(got) || got[i].what != w.what {
			return fmt.Errorf("saw %q, want %q", got[min(i, len(got)-1)].what, w.what)
		}
		limit := tolerance(w) * (1 + magnitude(w.elements))
		for j, v := range got[i].elements {
			if !(math.Abs(v-w.elements[j]) <= limit) {
				from, to := max(j-4, 0), min(j+12, len(w.elements))
				return fmt.Errorf("%s: from element %d on\n got %v\nwant %v", w.what, from, got[i].elements[from:to], w.elements[from:to])
			}
		}
	}
	return nil
}
