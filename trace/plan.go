package trace

import (
	"slices"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime"
)

// plan runs the recordings that have one structure and one key.
type plan struct {
	*runtime.Plan // nil if there is nothing to do
	outputs       []graph.Type
	results       []destination
	derivative    *derivative // nil unless a result can be differentiated later
	tensorBytes   int
	head          *head        // or nil
	recorded      *graph.Graph // before any pass, if runs are inspected
}

// destination says where a result is after a run, and what the tape knows of it.
type destination struct {
	output  int // or -1, if it was written in place
	history history
}

type history uint8

const (
	untracked history = iota
	live              // a later Backward can go through it
	consumed          // a Backward in its own recording has
)

// planner finds the plan that a recording needs. Its memory is kept from one flush to the next.
type planner struct {
	*call
	*recording
	results   []result
	windows   []*graph.Node
	described bool // the run is on shapes alone
	device    *runtime.Device
	key       guards.Key
}

// result is a storage whose new value the run must store.
type result struct {
	slot    int
	inPlace bool
}

// numberFills makes the values of constants run-time numbers, since they may change from call to call.
// Zeros and ones stay part of the plan, where passes can use them.
func (p *planner) numberFills() {
	for _, at := range p.inputs {
		s := &p.slots[at]
		if s.number = -1; s.isConstant() && s.fill != 0 && s.fill != graph.FloatBits(p.nodes[s.id].DType, 1) {
			s.number, p.scalars = int32(len(p.scalars)), append(p.scalars, s.fill)
		}
	}
}

// collectResults lists the storages to store, and notes whether the run is on shapes alone.
func (p *planner) collectResults() {
	for i := range p.slots {
		s := &p.slots[i]
		if s.made && !s.keep {
			continue
		}
		p.described = p.described || s.storage.state == shapeOnly
		if !s.written {
			continue
		}
		if p.has(s.value, symbolic) {
			Failf("an attention's score has no value of its own, and cannot be read or kept")
		}
		if p.has(s.value, mapped) {
			Failf(keptSample)
		}
		// What the tape has saved stays as it is, and what it is about to describe is an output.
		buffer := s.storage.buffer.Load()
		inPlace := s.input >= 0 && !p.has(s.value, tracked) && (buffer == nil || !buffer.Shared())
		p.results = append(p.results, result{i, inPlace})
	}
}

// findPlan returns the plan for the recording, and makes one if need be.
func (p *planner) findPlan(b *branch) *plan {
	p.numberFills()
	p.collectResults()
	p.device = runtime.CurrentDevice()
	p.makeKey(b)
	if known := p.function.plans.Get(p.key); known != nil {
		return known
	}
	check(p.device.Err)
	defer runtime.CountCompileTime(time.Now())
	defer p.discount(time.Now())
	if !p.function.implicit {
		p.explainMiss()
	}
	if p.floatOffsets(b) {
		p.makeKey(b)
	}
	made := p.newPlan()
	p.function.plans.Put(p.key, made)
	return made
}

func (p *planner) newPlan() *plan {
	made := &plan{}
	g := p.graph(made)
	if len(g.Nodes) == 0 {
		return made
	}
	config := p.function.config
	config.Passes.Verify = config.Passes.Verify || runtime.Checking.Load()
	if config.Inspect != nil {
		made.recorded = g
	}
	if p.observer != nil {
		config.Passes.Remark = p.observer.Noted
	}
	var stages []runtime.Stage
	if config.Explain {
		stages = append(stages, runtime.Stage{Pass: "recorded", Graph: g})
		config.Passes.After = func(pass string, took time.Duration, g *graph.Graph, program *kernel.Program) {
			stages = append(stages, runtime.Stage{Pass: pass, Took: took, Graph: g, Program: program})
		}
	}
	g = passes.Prepare(g, config.Passes)
	checkRegathers(g)
	g = made.partition(g, p.needsOf(made))

	mode := runtime.Native
	if p.described {
		mode = runtime.Describe
	} else if config.Reference {
		mode = runtime.Reference
	}
	var trade *runtime.Trade
	if config.Budget != nil && !config.Reference {
		trade = p.fit(g, &config)
	}
	made.Plan = must(p.device.NewPlan(g, mode, config.Passes))
	made.Stages, made.Trade, made.head = stages, trade, p.newHead(made)
	p.newKernels += made.NewKernels
	for _, n := range g.Nodes {
		if n.Op == graph.Input {
			made.tensorBytes += n.Bytes()
		}
	}
	for _, n := range g.Outputs {
		made.outputs, made.tensorBytes = append(made.outputs, n.Type), made.tensorBytes+n.Bytes()
	}
	if p.device.Offloads() {
		offloaded := p.offloadedBytes(made, g)
		made.tensorBytes, made.HostBytes = made.tensorBytes-offloaded, made.HostBytes+offloaded
	}
	return made
}

// fit has the passes recompute what they must for g to keep within the budget, and returns that trade, if any.
func (p *planner) fit(g *graph.Graph, config *Config) *runtime.Trade {
	trade, err := p.device.Fit(g, *config.Budget, config.Passes)
	if err != nil {
		failure := errorAt(err.Error(), nil)
		failure.cause = err
		panic(failure)
	}
	if trade != nil {
		config.Passes.Recompute = &trade.Recomputation
	}
	return trade
}

// needsOf returns what the backward pass of each of a new plan's outputs needs.
func (p *planner) needsOf(made *plan) needs {
	var outputs []*graph.Node
	for i, to := range made.results {
		if to.history == live {
			outputs = append(outputs, make([]*graph.Node, to.output+1-len(outputs))...)
			outputs[to.output] = p.slots[p.results[i].slot].value
		}
	}
	return p.needs(outputs)
}

// tapped marks the nodes whose own gradients [Gradients] has asked for, or may later: the results that others are
// computed from.
func (p *planner) tapped(made *plan) []bool {
	tapped, used := make([]bool, len(p.nodes)), make([]bool, len(p.nodes))
	for _, n := range p.nodes {
		for i, arg := range n.Args {
			used[arg.ID] = true
			tapped[arg.ID] = tapped[arg.ID] || n.Op == graph.Gradient && i >= 2 && arg.Op != graph.Variable
		}
	}
	for i, to := range made.results {
		if s := &p.slots[p.results[i].slot]; to.history == live && s.storage.marks&ofPiece == 0 {
			n := s.value.Unattached()
			tapped[n.ID] = tapped[n.ID] || used[n.ID] && n.Op != graph.Variable && p.has(n, tracked)
		}
	}
	return tapped
}

// graph returns a copy of what the recording must compute, and sets the new plan's results.
func (p *planner) graph(made *plan) *graph.Graph {
	g := &graph.Graph{Nodes: p.nodes}
	spent := p.consumed()
	for _, res := range p.results {
		s, to := &p.slots[res.slot], destination{output: -1}
		if res.inPlace {
			g.Writes = append(g.Writes, graph.Write{Input: int(s.input), Value: s.value})
		} else {
			to.output, g.Outputs = len(g.Outputs), append(g.Outputs, s.value)
		}
		if p.has(s.value, tracked) {
			to.history = live
			if spent[s.value.ID] {
				to.history = consumed
			}
		}
		made.results = append(made.results, to)
	}

	tapped := p.tapped(made)
	return graph.Rewrite(g, func(w *graph.Rewriter, old *graph.Node) *graph.Node {
		if tapped[old.ID] {
			return w.Emit(graph.Node{Op: graph.Tap, Args: []*graph.Node{w.Copy(old)}, Attr: graph.Attr{Index: old.ID}})
		}
		if old.Op == graph.Input {
			if s := p.input(old.Index); s.isConstant() {
				if s.number < 0 {
					return w.Emit(graph.Node{Op: graph.Const, Type: old.Type, Attr: graph.Attr{Value: s.fill}})
				}
				return w.Emit(graph.Node{Op: graph.Scalar, Type: old.Type, Attr: graph.Attr{Index: int(s.number)}})
			}
		} else if at := slices.Index(p.windows, old); at >= 0 {
			l := old.Layout()
			low, high := l.Span()
			l.Offset -= low
			return w.View(w.Input(len(p.inputs)+at, graph.Type{DType: old.DType, Shape: []int{high - low + 1}}), l)
		}
		return w.Copy(old)
	})
}
