package trace

import "github.com/gocompile/gocompile/graph"

// makeKey sets the plan's key, and lists the views that it takes as windows.
func (p *planner) makeKey(b *branch) {
	key := append(p.key[:0].Put(b.id, 2*p.device.ID+flag(p.described)), p.numbers...)
	p.windows = p.windows[:0]
	floating := b.floating.Load()
	for _, n := range p.views {
		if (p.function == eager || floating != nil && (*floating)[n.ID]) && p.canFloat(n) {
			p.windows, key = append(p.windows, n), key.Put(0)
		} else {
			key = key.Put(1, n.Offset)
		}
	}
	for i, at := range p.inputs {
		if s := &p.slots[at]; s.isConstant() && s.number < 0 {
			key = key.Put(1, i, int(s.fill))
		} else if s.isConstant() {
			key = key.Put(3, i)
		}
	}
	for _, res := range p.results {
		key = key.Put(2, p.slots[res.slot].value.ID, int(p.slots[res.slot].input), flag(res.inPlace))
	}
	p.key = key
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
func (p *planner) canFloat(n *graph.Node) bool {
	if n.Op != graph.View || n.Args[0].Op != graph.Input || n.Len() == 0 {
		return false
	}
	s := p.input(n.Args[0].Index)
	return !s.written && !s.made
}

// floatOffsets marks the views whose offsets differ from the last plan's, and reports whether any did.
func (p *planner) floatOffsets(b *branch) (changed bool) {
	p.function.mu.Lock()
	defer p.function.mu.Unlock()
	floating, offsets := make([]bool, len(p.nodes)), map[int]int{}
	if old := b.floating.Load(); old != nil {
		copy(floating, *old)
	}
	for id, n := range p.nodes {
		if !p.canFloat(n) {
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
