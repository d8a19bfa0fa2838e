// Package report collects what compiled functions do, and shows it as text, JSON, a web page, files of
// IR and a log.
//
// [Attach] makes a function fill in a [Journal]. A [Document] is a journal at one moment, and is what
// every format shows.
package report

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/trace"
)

// A journal keeps this many of the latest of each, so that a long run stays bounded.
const (
	maxRuns     = 1024
	maxFailures = 256
	maxGraphs   = 1024
	maxStaged   = 32 // graphs with their stages, which take far more memory than all the rest
)

// Journal collects the work of any number of functions. The zero value is ready, and it is safe for
// concurrent use.
type Journal struct {
	mu       sync.Mutex
	totals   Totals
	marked   bool
	runs     [][]runtime.Launch // the latest since the mark
	traffic  []Traffic          // since the mark
	card     *backend.Card      // of the latest run
	trade    *runtime.Trade     // of the run that needed the most
	breaks   []Break
	failures []guards.Failure
	notes    []string
	graphs   map[signature]*entry
	numbered int
	clock    int // advances with each run
}

// Totals are a journal's counts.
type Totals struct {
	Runs                       int // of graphs, since the mark
	Recompiles, Fallbacks      int
	PlannedBytes, ScratchBytes int
	HostBytes                  int
}

// entry stands for all the plans with one signature, by the one that needs the most memory.
type entry struct {
	*plan
	number, plans, runs int
	lastRun             int
}

// Mark starts the count and the list of runs afresh.
func (j *Journal) Mark() {
	j.mu.Lock()
	defer j.mu.Unlock()
	clear(j.runs)
	j.marked, j.totals.Runs, j.runs, j.traffic = true, 0, j.runs[:0], nil
}

// Totals returns the counts so far.
func (j *Journal) Totals() Totals {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.totals
}

// Launches returns those of the latest runs since the mark, in order.
func (j *Journal) Launches() []runtime.Launch {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Concat(j.runs...)
}

// Breaks returns each place where a break has happened, in order of first occurrence.
func (j *Journal) Breaks() []Break {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.breaks)
}

// Failures returns the latest guards that failed.
func (j *Journal) Failures() []guards.Failure {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.failures)
}

// Notes returns each note once, in order of first occurrence.
func (j *Journal) Notes() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.notes)
}

// noted files a note, and reports whether it is new.
func (j *Journal) noted(text string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if slices.Contains(j.notes, text) {
		return false
	}
	j.notes = append(j.notes, text)
	return true
}

// planned files a new plan, and returns its entry as that now stands.
func (j *Journal) planned(p *plan) entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	e := j.graphs[p.signature]
	if e == nil {
		if j.graphs == nil {
			j.graphs = map[signature]*entry{}
		}
		j.numbered++
		e = &entry{plan: p, number: j.numbered}
		j.graphs[p.signature] = e
	} else if p.peakBytes > e.peakBytes {
		e.plan = p
	}
	j.clock++
	e.plans, e.lastRun = e.plans+1, j.clock
	j.totals.PlannedBytes = max(j.totals.PlannedBytes, p.peakBytes)
	j.totals.ScratchBytes = max(j.totals.ScratchBytes, p.scratchBytes)
	if len(j.graphs) > maxStaged {
		j.forgetStalest()
	}
	return *e
}

func (j *Journal) forgetStalest() {
	staged := 0
	for i, e := range slices.SortedFunc(maps.Values(j.graphs), func(a, b *entry) int { return cmp.Compare(b.lastRun, a.lastRun) }) {
		if i >= maxGraphs {
			delete(j.graphs, e.signature)
		} else if e.stages != nil {
			if staged++; staged > maxStaged {
				e.plan = &plan{outline: e.outline}
			}
		}
	}
}

func (j *Journal) ran(s signature, p *runtime.Plan) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.totals.Runs++
	j.runs = appendBounded(j.runs, p.Launches, maxRuns)
	j.totals.HostBytes = max(j.totals.HostBytes, p.HostBytes)
	j.card = p.Card
	if p.Trade != nil && (j.trade == nil || p.Trade.Unbounded > j.trade.Unbounded) {
		j.trade = p.Trade
	}
	j.countTraffic(p)
	if e := j.graphs[s]; e != nil {
		j.clock++
		e.runs, e.lastRun = e.runs+1, j.clock
	}
}

// broke counts a break, and returns the record of its place as that now stands.
func (j *Journal) broke(b trace.Break) Break {
	var place trace.Frame
	if len(b.Stack) > 0 {
		place = b.Stack[0]
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	at := slices.IndexFunc(j.breaks, func(known Break) bool {
		return known.Line == place.Line && known.File == place.File && known.Reason == b.Reason
	})
	if at < 0 {
		at, j.breaks = len(j.breaks), append(j.breaks, newBreak(b))
	}
	j.breaks[at].Count++
	j.breaks[at].Cost += b.Cost
	return j.breaks[at]
}

func (j *Journal) guardFailed(f guards.Failure) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.failures = appendBounded(j.failures, f, maxFailures)
}

func (j *Journal) called(recompiled, fellBack bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if recompiled {
		j.totals.Recompiles++
	}
	if fellBack {
		j.totals.Fallbacks++
	}
}

// appendBounded appends v, and keeps between limit and twice as many of the latest elements.
func appendBounded[T any](s []T, v T, limit int) []T {
	if len(s) >= 2*limit {
		s = slices.Delete(s, 0, limit)
	}
	return append(s, v)
}
