package report

import (
	"maps"
	"sync"
	"weak"

	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/trace"
)

// observer passes on what one function does to its own journal and to the process's watcher. Either
// may be nil.
type observer struct {
	journal *Journal
	watcher *watcher
	staged  bool // it asked for the plans' stages

	mu sync.Mutex
	// The function's cache alone decides how long a plan lives.
	seen    map[weak.Pointer[runtime.Plan]]signature
	sweepAt int
}

// Attach makes a function report to journal, which may be nil, and to whatever GOCOMPILE_REPORT and
// GOCOMPILE_LOG ask for. KeepStages gives the journal the result of each pass.
func Attach(config *trace.Config, journal *Journal, keepStages bool) {
	w := processWatcher()
	if journal == nil && w == nil {
		return
	}
	config.Explain = keepStages && journal != nil || w != nil && w.needsStages()
	config.Observer = &observer{journal: journal, watcher: w, staged: config.Explain, seen: map[weak.Pointer[runtime.Plan]]signature{}}
}

// Bystander reports whether the observer is there only because the environment asked for it.
func (o *observer) Bystander() bool { return o.journal == nil }

func (o *observer) Ran(p *runtime.Plan, tensorBytes int) {
	s := o.meet(p, tensorBytes)
	if o.journal != nil {
		o.journal.ran(s, p)
	}
	if o.watcher != nil {
		o.watcher.ran(s, p)
	}
}

// meet returns a plan's signature, and files the plan if it is new.
func (o *observer) meet(p *runtime.Plan, tensorBytes int) signature {
	key := weak.Make(p)
	o.mu.Lock()
	defer o.mu.Unlock()
	if s, seen := o.seen[key]; seen {
		return s
	}
	kept := newPlan(p, tensorBytes)
	if o.staged && p.Stages != nil {
		p.Stages = nil // journals keep those of a few plans, and the cache would keep them all
	}
	if len(o.seen) >= o.sweepAt {
		maps.DeleteFunc(o.seen, func(old weak.Pointer[runtime.Plan], _ signature) bool { return old.Value() == nil })
		o.sweepAt = 2*len(o.seen) + 16
	}
	o.seen[key] = kept.signature
	if o.journal != nil {
		o.journal.planned(kept)
	}
	if o.watcher != nil {
		o.watcher.planned(kept)
	}
	return kept.signature
}

func (o *observer) Broke(b trace.Break) {
	if o.journal != nil {
		o.journal.broke(b)
	}
	if o.watcher != nil {
		o.watcher.broke(b)
	}
}

func (o *observer) GuardFailed(f guards.Failure) {
	if o.journal != nil {
		o.journal.guardFailed(f)
	}
	if o.watcher != nil {
		o.watcher.guardFailed(f)
	}
}

func (o *observer) Noted(text string) {
	if o.journal != nil {
		o.journal.noted(text)
	}
	if o.watcher != nil && o.watcher.journal.noted(text) {
		o.watcher.file.noteNews()
	}
}

func (o *observer) Called(recompiled, fellBack bool) {
	if o.journal != nil {
		o.journal.called(recompiled, fellBack)
	}
	if o.watcher != nil {
		o.watcher.called(recompiled, fellBack)
	}
}
