package trace

import (
	"github.com/gocompile/gocompile/guards"
)

// This file notes what a recording saw of its tensors, so that a new plan can be explained in those
// terms. The nodes alone cannot say it: a tensor that is another's alias, for one, leaves no node.

// use is a [guards.Use], in the few bytes that a replay can afford for each operand.
type use struct {
	op                  string
	view                *view
	leaf                *leaf // if it asked for a gradient; its source may enter the recording later
	began, node, source int32
	withGrad            bool // it needs a gradient, or the leaf has one
}

// useLog holds a recording's uses, in order.
type useLog []use

// note adds a use of t.
func (l *useLog) note(t *Tensor, u use) {
	if u.view = t.view; t.piece != nil {
		u.view = &view{layout: t.layout} // its counts would seem to outlive the call
	}
	*l = append(*l, u)
}

// noteUse notes that what is recorded next may depend on whether the leaf has a gradient.
func (l *leaf) noteUse() {
	if r := current().recorder; r != nil && r.explains() {
		r.uses = append(r.uses, use{leaf: l, began: int32(len(r.nodes)), node: int32(len(r.nodes)), source: -1, withGrad: l.grad != nil})
	}
}

// explainMiss tells the observer how the recording differs from an earlier one that needed a plan.
func (p *planner) explainMiss() {
	if !p.explains() {
		return
	}
	now := guards.Take(p.nodes, p.windows, p.namedUses(), p.breaks-flag(p.interrupted), p.device.String())
	p.function.mu.Lock()
	failure, differ := p.root.history.Add(now)
	p.function.mu.Unlock()
	if differ && p.function.called.Load() {
		p.observer.GuardFailed(failure)
	}
}

func (r *recording) namedUses() []guards.Use {
	sources := map[*leaf]int{}
	for _, s := range r.slots {
		if s.storage != nil && s.storage.leaf != nil {
			sources[s.storage.leaf] = int(s.id)
		}
	}
	uses := make([]guards.Use, len(r.uses))
	for i, u := range r.uses {
		uses[i] = guards.Use{Op: u.op, Began: int(u.began), Node: int(u.node), Source: int(u.source)}
		if u.leaf == nil {
			uses[i].Layout, uses[i].Elements, uses[i].RequiresGrad = u.view.layout, r.nodes[u.source].Len(), u.withGrad
			continue
		}
		uses[i].Layout.Shape, uses[i].HasGrad = u.leaf.shape, u.withGrad
		if id, known := sources[u.leaf]; known {
			uses[i].Source = id
		}
	}
	return uses
}
