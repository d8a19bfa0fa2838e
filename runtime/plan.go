package runtime

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime/gpu"
	"github.com/gocompile/gocompile/runtime/interp"
)

// Plan is a graph made ready to run. It is safe for concurrent use.
type Plan struct {
	Launches     []Launch
	Exchanges    []*kernel.Exchange // its collectives
	ScratchBytes int
	// HostBytes is what a GPU keeps in host memory: scratch, to which the plan's maker adds offloaded tensors.
	HostBytes  int
	NewKernels int  // that the process had not loaded before this plan
	FellBack   bool // to the reference interpreter, unasked

	// Stages holds what each pass left, if the plan's maker kept that.
	Stages []Stage
	Codes  []ptx.Code // all that it launches on a GPU, checks included

	native   *native  // the executor, if it runs generated code on the CPU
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
	newOutput(size int) (*Buffer, error)
	run(o *Operands, scalars []graph.Bits) error
}

// Operands are the memory of one run. Using one value again and again spares allocations.
type Operands struct {
	Inputs  []Window   // by Index; one that the graph does not read may have no buffer
	Outputs []*Buffer  // from [Plan.NewOutput], or the host's
	Head    *HeadStart // or nil

	bytes [][]byte
}

// Reset empties the lists.
func (o *Operands) Reset() {
	clear(o.Inputs)
	clear(o.Outputs)
	clear(o.bytes)
	o.Head = nil
	o.Inputs, o.Outputs, o.bytes = o.Inputs[:0], o.Outputs[:0], o.bytes[:0]
}

// Mode says what a plan is made for.
type Mode uint8

// The modes.
const (
	Native    Mode = iota // generated kernels, or failing that the reference interpreter
	Reference             // the reference interpreter
	Describe              // nothing runs, and no kernel is built
)

// NewPlan plans a prepared graph for the present device.
func NewPlan(g *graph.Graph, mode Mode, options passes.Options) *Plan {
	return CurrentDevice().NewPlan(g, mode, options)
}

// NewPlan plans a prepared graph.
func (d *Device) NewPlan(g *graph.Graph, mode Mode, options passes.Options) *Plan {
	p := &Plan{}
	options.GPU = d.gpu != nil || mode == Describe && d.target != nil
	switch {
	case mode == Reference:
		p.executor = interpreting(g)
	case mode == Describe && d.target != nil:
		p.describeGrids(gpu.Bind(*d.target, passes.Compile(g, options)))
	case mode == Describe:
		p.describe(passes.Compile(g, options))
	default:
		if err := p.compile(d, g, options); err != nil {
			warnOnce(err)
			p = &Plan{FellBack: true, executor: interpreting(g)}
		}
	}
	return p
}

// NewOutput returns a buffer with one holder, for a run to write.
func (p *Plan) NewOutput(size int) (*Buffer, error) { return p.executor.newOutput(size) }

// Run computes the graph's outputs, which must have their types' sizes, and makes its writes to the
// inputs. If a check fails, the error is a *graph.Failure and no input has changed. On a GPU the work
// may still be queued when it returns.
func (p *Plan) Run(o *Operands, scalars []graph.Bits) error { return p.executor.run(o, scalars) }

func (p *Plan) compile(d *Device, g *graph.Graph, options passes.Options) (err error) {
	j, err := hostJIT()
	if err == nil && d.gpu != nil {
		err = j.llvm.CheckPTX()
	}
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
	if d.gpu != nil {
		return p.accelerate(d.gpu, gpu.Bind(*d.target, program))
	}
	p.describe(program)
	p.native = newNative(j, program)
	p.executor = onHost{p.native.run}
	p.NewKernels, err = j.load(p.native.codes())
	return err
}

func (p *Plan) accelerate(a *accelerator, schedule *gpu.Schedule) error {
	p.describeGrids(schedule)
	functions, missing, err := a.load(p.Codes)
	p.NewKernels = missing
	p.executor = &accelerated{device: a.Device, executable: a.NewExecutable(schedule, functions), launches: len(p.Launches)}
	return err
}

func (p *Plan) describe(program *kernel.Program) {
	p.ScratchBytes = program.ArenaBytes + program.HostArenaBytes
	for _, launch := range program.Launches {
		if launch.Start != nil {
			p.Exchanges = append(p.Exchanges, &launch.Start.Exchange)
		} else if len(launch.Calls) > 0 {
			kind, ops := launch.Describe()
			p.Launches = append(p.Launches, Launch{launch.Calls[0].Kernel.Name(), kind, ops})
		}
	}
}

func (p *Plan) describeGrids(schedule *gpu.Schedule) {
	p.ScratchBytes, p.Codes = schedule.ArenaBytes, schedule.Codes()
	p.Exchanges, p.HostBytes = schedule.Exchanges(), schedule.HostArenaBytes
	for _, grid := range schedule.Grids {
		if grid.Launch.Check == nil {
			kind, ops := grid.Launch.Describe()
			p.Launches = append(p.Launches, Launch{grid.Code.Symbol, kind, ops})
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

func interpreting(g *graph.Graph) executor { return onHost{reference{passes.Interpretable(g)}.run} }

func (r reference) run(o *Operands, scalars []graph.Bits) error {
	inputs, outputs := o.hostBytes()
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
