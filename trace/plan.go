package trace

import (
	"slices"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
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

// findPlan returns the plan for the recording, and makes one if need be.
func (r *Recorder) findPlan(b *branch, described bool) *plan {
	r.flushing.device = runtime.CurrentDevice()
	r.makeKey(b, described)
	p := r.function.plans.Get(r.flushing.key)
	if p != nil {
		return p
	}
	check(r.flushing.device.Err)
	defer runtime.CountCompileTime(time.Now())
	defer r.discount(time.Now())
	if !r.function.implicit {
		r.explainMiss()
	}
	if r.floatOffsets(b) {
		r.makeKey(b, described)
	}
	p = r.newPlan(described)
	r.function.plans.Put(r.flushing.key, p)
	return p
}

// makeKey sets the plan's key, and lists the views that it takes as windows.
func (r *Recorder) makeKey(b *branch, described bool) {
	f := &r.flushing
	key := append(f.key[:0].Put(b.id, 2*f.device.ID+flag(described)), r.numbers...)
	f.windows = f.windows[:0]
	floating := b.floating.Load()
	for _, n := range r.views {
		if (r.function == eager || floating != nil && (*floating)[n.ID]) && r.canFloat(n) {
			f.windows, key = append(f.windows, n), key.Put(0)
		} else {
			key = key.Put(1, n.Offset)
		}
	}
	for i, at := range r.inputs {
		if s := &r.slots[at]; s.isConstant() && s.number < 0 {
			key = key.Put(1, i, int(s.fill))
		} else if s.isConstant() {
			key = key.Put(3, i)
		}
	}
	for _, res := range f.results {
		key = key.Put(2, r.slots[res.slot].value.ID, int(r.slots[res.slot].input), flag(res.inPlace))
	}
	f.key = key
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

// canFloat reports whether n can be a window: a view of a read-only input that enters the plan as an
// input of its own, so that its offset is not part of the plan. A batch sliced from a larger tensor
// then needs no new plan for each position.
func (r *Recorder) canFloat(n *graph.Node) bool {
	if n.Op != graph.View || n.Args[0].Op != graph.Input || n.Len() == 0 {
		return false
	}
	s := &r.slots[r.inputs[n.Args[0].Index]]
	return !s.written && !s.made
}

// floatOffsets marks the views whose offsets differ from the last plan's, and reports whether any did.
func (r *Recorder) floatOffsets(b *branch) (changed bool) {
	r.function.mu.Lock()
	defer r.function.mu.Unlock()
	floating, offsets := make([]bool, len(r.nodes)), map[int]int{}
	if old := b.floating.Load(); old != nil {
		copy(floating, *old)
	}
	for id, n := range r.nodes {
		if !r.canFloat(n) {
			continue
		}
		if was, seen := b.offsets[id]; seen && was != n.Offset && !floating[id] {
			floating[id], changed = true, true
		}
		offsets[id] = n.Offset
	}
	if b.offsets = offsets; changed {
		b.floating.Store(&floating)
	}
	return changed
}

func (r *Recorder) newPlan(described bool) *plan {
	p := &plan{}
	g := r.graph(p)
	if len(g.Nodes) == 0 {
		return p
	}
	config := r.function.config
	config.Passes.Verify = config.Passes.Verify || runtime.Checking.Load()
	if config.Inspect != nil {
		p.recorded = g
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
	g = p.partition(g)

	mode := runtime.Native
	if described {
		mode = runtime.Describe
	} else if config.Reference {
		mode = runtime.Reference
	}
	p.Plan = r.flushing.device.NewPlan(g, mode, config.Passes)
	p.Stages, p.head = stages, r.newHead(p)
	r.newKernels += p.NewKernels
	for _, n := range g.Nodes {
		if n.Op == graph.Input {
			p.tensorBytes += n.Bytes()
		}
	}
	for _, n := range g.Outputs {
		p.outputs, p.tensorBytes = append(p.outputs, n.Type), p.tensorBytes+n.Bytes()
	}
	if r.flushing.device.Offloads() {
		offloaded := r.offloadedBytes(p, g)
		p.tensorBytes, p.HostBytes = p.tensorBytes-offloaded, p.HostBytes+offloaded
	}
	return p
}

// graph returns a copy of what the recording must compute, and sets p's results.
func (r *Recorder) graph(p *plan) *graph.Graph {
	g := &graph.Graph{Nodes: r.nodes}
	spent := consumedNodes(r.nodes)
	for _, res := range r.flushing.results {
		s, to := &r.slots[res.slot], destination{output: -1}
		if res.inPlace {
			g.Writes = append(g.Writes, graph.Write{Input: int(s.input), Value: s.value})
		} else {
			to.output, g.Outputs = len(g.Outputs), append(g.Outputs, s.value)
		}
		if r.has(s.value, tracked) {
			to.history = live
			if spent[s.value.ID] {
				to.history = consumed
			}
		}
		p.results = append(p.results, to)
	}

	return graph.Rewrite(g, func(w *graph.Rewriter, old *graph.Node) *graph.Node {
		if old.Op == graph.Input {
			if s := &r.slots[r.inputs[old.Index]]; s.isConstant() {
				if s.number < 0 {
					return w.Emit(graph.Node{Op: graph.Const, Type: old.Type, Attr: graph.Attr{Value: s.fill}})
				}
				return w.Emit(graph.Node{Op: graph.Scalar, Type: old.Type, Attr: graph.Attr{Index: int(s.number)}})
			}
		} else if at := slices.Index(r.flushing.windows, old); at >= 0 {
			l := old.Layout()
			low, high := l.Span()
			l.Offset -= low
			return w.View(w.Input(len(r.inputs)+at, graph.Type{DType: old.DType, Shape: []int{high - low + 1}}), l)
		}
		return w.Copy(old)
	})
}

// partition adds to g what a later backward pass needs, if there can be one.
func (p *plan) partition(g *graph.Graph) *graph.Graph {
	differentiable := make([]bool, len(g.Outputs))
	for _, to := range p.results {
		if to.history == live {
			differentiable[to.output] = true
		}
	}
	if !slices.Contains(differentiable, true) {
		return g
	}
	g, derived := passes.Partition(g, differentiable)
	p.derivative = newDerivative(derived, g, differentiable)

	// An input that is saved keeps its buffer, and its new value gets another.
	writes := g.Writes
	g.Writes = nil
	for i, to := range p.results {
		if to.output >= 0 {
			continue
		}
		w := writes[0]
		writes = writes[1:]
		if slices.ContainsFunc(derived.Saved, func(s passes.Saved) bool { return s.From == passes.FromInput && s.Index == w.Input }) {
			p.results[i].output, g.Outputs = len(g.Outputs), append(slices.Clip(g.Outputs), w.Value)
		} else {
			g.Writes = append(g.Writes, w)
		}
	}
	return g
}
