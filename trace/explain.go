package trace

import (
	"github.com/gocompile/gocompile/guards"
)

// This file notes what a recording saw of its tensors, so that a new plan can be explained in those
// terms. The nodes alone cannot say it: a tensor that is another's alias, for one, leaves no node.

// use is a [guards.Use]. The source of a leaf may enter the recording after its gradient was asked for.
type use struct {
	guards.Use
	leaf *leaf // if it asked for a gradient
}

func (r *Recorder) explains() bool { return r.observer != nil && !r.single && !r.function.implicit }

// operand is slotOf for a tensor that an operation reads or writes.
func (r *Recorder) operand(t *Tensor) *slot {
	if !r.explains() {
		return r.slotOf(t)
	}
	at := len(r.nodes)
	s := r.slotOf(t)
	flows := !r.mode.noGrad && !t.detached && (r.has(s.value, tracked) || !s.rebased && !s.storage.sink().isNone())
	r.uses = append(r.uses, use{Use: guards.Use{
		Op: r.op, Began: r.began, Node: at, Source: int(s.id),
		Layout: t.layout, Elements: t.storage.length, RequiresGrad: flows,
	}})
	return s
}

// noteUse notes that what is recorded next may depend on whether the leaf has a gradient.
func (l *leaf) noteUse() {
	if r := current().recorder; r != nil && r.explains() {
		r.uses = append(r.uses, use{guards.Use{Began: len(r.nodes), Node: len(r.nodes), Source: -1, HasGrad: l.grad != nil}, l})
	}
}

// explainMiss tells the observer how the recording differs from an earlier one that needed a plan.
func (r *Recorder) explainMiss() {
	if !r.explains() {
		return
	}
	now := guards.Take(r.nodes, r.flushing.windows, r.namedUses(), r.breaks-flag(r.interrupted))
	r.function.mu.Lock()
	failure, differ := r.root.history.Add(now)
	r.function.mu.Unlock()
	if differ && r.function.called.Load() {
		r.observer.GuardFailed(failure)
	}
}

func (r *Recorder) namedUses() []guards.Use {
	sources := map[*leaf]int{}
	for _, s := range r.slots {
		if s.storage != nil && s.storage.leaf != nil {
			sources[s.storage.leaf] = int(s.id)
		}
	}
	uses := make([]guards.Use, len(r.uses))
	for i, u := range r.uses {
		if uses[i] = u.Use; u.leaf == nil {
			continue
		}
		uses[i].Layout.Shape = u.leaf.shape
		if id, known := sources[u.leaf]; known {
			uses[i].Source = id
		}
	}
	return uses
}
