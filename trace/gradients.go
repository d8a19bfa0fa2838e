package trace

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/passes"
)

// Gradients returns the gradient of loss for each of the inputs, all of which need gradients.
//
// Like [Tensor.Backward] it is one node for the present recording, and a call for each record of the tape. But
// unless the tape is off, those are differentiable, and in eager mode they form one graph.
func Gradients(loss *Tensor, inputs []*Tensor) []*Tensor {
	w := walk{targets: map[sink]bool{}, holders: map[*record][]int{}, leads: map[*record]bool{}, terms: map[sink][]*Tensor{}, oldest: math.MaxInt64}
	if !current().noGrad {
		w.flags = graph.Differentiable
	}
	return region(func() (grads []*Tensor) {
		withGrad(true, func() {
			targets := w.record(loss, inputs)
			for len(w.waiting) > 0 {
				next := w.waiting[len(w.waiting)-1]
				w.waiting = w.waiting[:len(w.waiting)-1]
				w.visit(next.record, next.present)
			}
			for i, x := range inputs {
				grads = append(grads, w.result(targets[i], x, loss))
			}
		})
		return grads
	})
}

// walk carries gradients back to some targets. It changes nothing, so it needs no schedule.
type walk struct {
	flags   graph.Flags
	targets map[sink]bool
	holders map[*record][]int // the outputs that are targets
	oldest  int64             // the least sequence of those records, and 0 if a target is a leaf
	leads   map[*record]bool  // remembers [walk.leadsOn]

	waiting []visit // oldest first
	terms   map[sink][]*Tensor
}

// target is where an input's gradient is found: at a sink, or at once if the recording has computed the input.
type target struct {
	sink
	grad *Tensor
}

// record differentiates the present recording.
func (w *walk) record(loss *Tensor, inputs []*Tensor) []target {
	r := Begin("Gradients", append([]*Tensor{loss}, inputs...)...)
	loss.warnOfGradient()
	y := r.Read(loss)
	history := r.historyOf(y)
	args, targets := []*graph.Node{y, r.Const(y.Type, 1)}, make([]target, len(inputs))
	for i, x := range inputs {
		switch s := r.operand(x); {
		case x.storage.marks&ofPiece != 0:
			r.Failf("input %d is computed from a piece of a split; ask for the gradient of the whole, before the split or after Cat", i)
		case x.layout.Strides != nil && x.layout.Broadcasts() != 0:
			r.Failf("input %d is expanded, so several of its elements are the same memory; Clone it before it is used", i)
		case r.carries(s.value):
			n := s.value.Unattached()
			if n.ID >= len(history) || !history[n.ID] { // its zeros must not lead a later pass to what it is made of
				n = r.Apply(graph.Detach, n)
			}
			args = append(args, n)
		default:
			targets[i].sink = x.storage.sink()
			w.aim(targets[i].sink)
		}
	}
	computed := len(args) - 2
	for _, v := range r.variablesIn(history) {
		if w.wants(r.sinks[v.Index]) {
			args = append(args, v)
		}
	}
	w.checkBetween(r, history, args[2:])

	sinks := r.sinksOf(args[2+computed:])
	grads := r.results(r.Emit(graph.Gradient, graph.Type{}, graph.Attr{Flags: w.flags}, args...), len(args)-2)
	for i := range targets {
		if targets[i].isNone() {
			targets[i].grad, grads = grads[0], grads[1:]
		}
	}
	w.send(sinks, grads)
	return targets
}

// checkBetween looks at the part of a history that depends on some nodes.
func (w *walk) checkBetween(r *Recorder, history []bool, ends []*graph.Node) {
	if len(r.spent) == 0 && !r.function.together.Load() {
		return
	}
	depends, between := make([]bool, len(r.nodes)), make([]bool, len(history))
	for _, n := range ends {
		depends[n.ID] = true
	}
	for id, n := range r.nodes[:len(history)] {
		between[id] = history[id] && slices.ContainsFunc(n.GradientArgs(), func(arg *graph.Node) bool { return depends[arg.ID] })
		if depends[id] = depends[id] || between[id]; history[id] && n.Op == graph.Unshard {
			w.refuseSharded()
		}
	}
	if r.revisits(between) {
		r.Failf(secondBackward)
	}
}

// refuseSharded is for a graph with sharded weights. Those that a backward pass gathers again lead to no shard.
func (w *walk) refuseSharded() {
	if w.flags == graph.Differentiable {
		Failf("Gradients: with sharded weights its results cannot be differentiated in turn; call it inside tensor.NoGrad")
	}
}

func (w *walk) aim(to sink) {
	if w.targets[to] {
		return
	}
	if w.targets[to] = true; to.leaf != nil {
		w.oldest = 0
	} else {
		rec := to.edge.record
		w.holders[rec], w.oldest = append(w.holders[rec], to.edge.output), min(w.oldest, rec.sequence)
	}
}

// wants reports whether a gradient may get from a sink to a target.
func (w *walk) wants(to sink) bool {
	rec := to.edge.record
	return w.targets[to] || rec != nil && (w.holders[rec] != nil || w.leadsOn(rec))
}

// leadsOn reports whether a gradient may get from a record to a target before it.
func (w *walk) leadsOn(rec *record) bool {
	if rec.sequence <= w.oldest {
		return false
	}
	leads, known := w.leads[rec]
	if !known {
		leads = rec.refusal != "" || slices.ContainsFunc(rec.sinks, w.wants)
		w.leads[rec] = leads
	}
	return leads
}

func (w *walk) send(sinks []sink, terms []*Tensor) {
	for i, to := range sinks {
		if terms[i] != nil && w.wants(to) {
			if w.terms[to] = append(w.terms[to], terms[i]); to.edge.record != nil {
				w.waiting = withEdge(w.waiting, to.edge)
			}
		}
	}
}

// total returns the sum of a sink's terms, or nil.
func (w *walk) total(to sink) *Tensor {
	s := gradientSum{awaited: len(w.terms[to])}
	for _, term := range w.terms[to] {
		s.add(term)
	}
	if s.sum != nil {
		w.terms[to] = []*Tensor{s.sum}
	}
	return s.sum
}

func (w *walk) visit(rec *record, present []bool) {
	held := w.holders[rec]
	alone := len(held) == 1 && held[0] == len(present)-1 && slices.Index(present, true) == held[0]
	if !w.leadsOn(rec) && (alone || rec.derivative == nil && rec.refusal == "") {
		return
	}
	request := passes.Request{Seeded: present, Targets: held, Differentiable: w.flags == graph.Differentiable}
	if why := rec.refuses(request); why != "" {
		Failf("Gradients: %s", why)
	}
	seeds := make([]*Tensor, len(present))
	for port := range seeds {
		seeds[port] = w.total(sink{edge: edge{rec, port}})
	}
	if rec.derivative == nil {
		w.send(rec.sinks, rec.customGradients(seeds, request.Differentiable))
		return
	}
	if rec.derivative.sharded {
		w.refuseSharded()
	}
	b := rec.derivative.backward(request)
	grads := rec.call("Gradients", b, seeds)
	w.send(rec.sinksOf(b.Variables), grads)
	for i, port := range held {
		w.terms[sink{edge: edge{rec, port}}] = []*Tensor{grads[len(b.Variables)+i]}
	}
}

// result returns the gradient of x's elements, given where that of its storage is.
func (w *walk) result(at target, x, loss *Tensor) *Tensor {
	if at.grad == nil {
		at.grad = w.total(at.sink)
	}
	r := Begin("Gradients")
	var n *graph.Node
	if at.grad == nil {
		n = r.Const(graph.Type{DType: x.DType(), Shape: x.layout.Shape}, 0)
	} else {
		n = r.View(r.Read(at.grad), x.layout)
	}
	if w.flags == graph.Differentiable {
		n = r.Apply(graph.Depend, n, r.Read(loss))
	}
	return r.Result(n)
}
