package runtime

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/internal/interp"
	"github.com/gocompile/gocompile/passes"
)

// Plan is a graph made ready to run. It is safe for concurrent use.
type Plan struct {
	Launches     []Launch
	ScratchBytes int
	NewKernels   int  // that the process had not loaded before this plan
	FellBack     bool // to the reference interpreter, unasked

	// Stages holds what each pass left, if the plan's maker kept that.
	Stages []Stage

	executor executor // nil for a plan that is only described
}

// Launch describes one launch of a plan.
type Launch struct {
	Name, Kind string
	Ops        int
}

// Stage is the result of one pass: a graph, or from the pass that lowers it on, a program.
type Stage struct {
	Pass    string
	Took    time.Duration
	Graph   *graph.Graph
	Program *kernel.Program
}

// An executor runs one graph on one device.
type executor interface {
	run(inputs, outputs [][]byte, scalars []graph.Bits) error
}

// Mode says what a plan is made for.
type Mode uint8

// The modes.
const (
	Native    Mode = iota // generated kernels, or failing that the reference interpreter
	Reference             // the reference interpreter
	Describe              // nothing runs, and no kernel is built
)

// NewPlan plans a prepared graph.
func NewPlan(g *graph.Graph, mode Mode, options passes.Options) *Plan {
	p := &Plan{}
	switch mode {
	case Reference:
		p.executor = reference{passes.Interpretable(g)}
	case Describe:
		p.describe(passes.Compile(g, options))
	default:
		if err := p.compile(g, options); err != nil {
			warnOnce(err)
			p = &Plan{FellBack: true, executor: reference{passes.Interpretable(g)}}
		}
	}
	return p
}

// Run computes the graph's outputs, which must have their types' sizes, and makes its writes to the
// inputs. If a check fails, the error is a *graph.Failure and no input has changed.
func (p *Plan) Run(inputs, outputs [][]byte, scalars []graph.Bits) error {
	return p.executor.run(inputs, outputs, scalars)
}

func (p *Plan) compile(g *graph.Graph, options passes.Options) (err error) {
	j, err := hostJIT()
	if err != nil {
		return err
	}
	defer func() {
		if !Checking.Load() {
			if fault := recover(); fault != nil {
				err = fmt.Errorf("%v", fault)
			}
		} else if err != nil {
			panic(err)
		}
	}()
	program := passes.Compile(g, options)
	p.describe(program)
	native := newNative(j, program)
	p.executor = native
	p.NewKernels, err = j.load(native.codes())
	return err
}

func (p *Plan) describe(program *kernel.Program) {
	p.ScratchBytes = program.ArenaBytes
	for _, launch := range program.Launches {
		if launch.Check == nil {
			kind, ops := launch.Describe()
			p.Launches = append(p.Launches, Launch{launch.Calls[0].Kernel.Name(), kind, ops})
		}
	}
}

var warned sync.Map

func warnOnce(cause error) {
	if _, again := warned.LoadOrStore(cause.Error(), true); !again {
		slog.Warn("gocompile: using the slow reference interpreter", "cause", cause)
	}
}

// reference runs a graph in the plain Go interpreter.
type reference struct{ graph *graph.Graph }

func (r reference) run(inputs, outputs [][]byte, scalars []graph.Bits) error {
	exact := make([][]byte, len(inputs)) // a window comes with the rest of its buffer
	for _, n := range r.graph.Nodes {
		if n.Op == graph.Input {
			exact[n.Index] = inputs[n.Index][:n.Bytes()]
		}
	}
	results, writes, err := interp.Run(r.graph, exact, scalars)
	if err != nil {
		return err
	}
	for i, result := range results {
		copy(outputs[i], result)
	}
	for i, w := range r.graph.Writes {
		copy(inputs[w.Input], writes[i])
	}
	return nil
}
