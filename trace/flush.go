package trace

// flush runs and commits everything recorded so far. If that fails, it undoes it all and panics.
func (r *Recorder) flush(at site) {
	defer r.undo() // nothing, after a commit
	r.journal.keepGradients()
	b := r.cut().end()
	var l *liveness
	if !r.single {
		l = r.function.livenessAt(b, at, len(r.nodes))
		r.planner.markEscapes(l)
	}
	p := r.planner.findPlan(b)
	if r.expect(p); r.planner.described || p.Plan == nil {
		r.head.abandon() // no run ends it before its inputs are released
	}
	if p.Plan != nil {
		if !r.planner.described {
			r.runner.run(p, r.head.running)
		}
		r.runner.store(p)
		r.fellBack = r.fellBack || p.FellBack
		if r.observer != nil {
			r.observer.Ran(p.Plan, p.tensorBytes)
		}
	}
	r.journal.commit()
	r.clear(l)
}

// undo abandons everything recorded since the last flush.
func (r *Recorder) undo() {
	r.journal.undo()
	for _, at := range r.inputs {
		if s := &r.slots[at]; s.written && s.storage != nil {
			s.storage.writes.Add(1)
		}
	}
	r.clear(nil)
}

// clear ends the recording, which has that liveness unless it failed or was eager.
func (r *Recorder) clear(l *liveness) {
	r.head.abandon() // while its inputs are still marked as read
	r.release(l)
	r.nodes, r.scalars, r.sinks, r.messages, r.uses = r.nodes[:0], r.scalars[:0], emptied(r.sinks), emptied(r.messages), emptied(r.uses)
	r.spent = r.spent[:0]
	r.runner.reset()
}
