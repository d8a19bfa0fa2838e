package profile

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/runtime/units"
)

// Go has no hook at a program's exit. So the tables are written after each of the first calls, and later after a pause.
const (
	promptCalls = 32
	leastPause  = time.Second
	keptCalls   = 9 // of each function, for its typical one
	between     = "eager operations between compiled calls"
)

// Program is the [runtime.Profiler] of a user's own program, whose steps are the calls of its compiled functions.
type Program struct {
	*Trace
	tablePath string

	mu      sync.Mutex
	current *Recording // since a call last began or ended
	ended   time.Time

	writing   sync.Mutex // guards the rest
	functions []*function
	calls     int
	due       time.Time
	peaks     *runtime.Peaks
	warned    bool
}

// function is the latest calls of those that have one name.
type function struct {
	name   string
	calls  int
	latest []Step
}

// OfProgram starts the profile that GOCOMPILE_PROFILE asks for, once, and returns it or nil.
var OfProgram = sync.OnceValue(func() *Program {
	path := os.Getenv("GOCOMPILE_PROFILE")
	if path == "" || ranks.Current().Rank != 0 {
		return nil
	}
	p, err := newProgram(path)
	if err != nil {
		slog.Warn("gocompile: cannot write GOCOMPILE_PROFILE", "cause", err)
		return nil
	}
	runtime.SetProfiler(p)
	return p
})

// newProgram writes the trace to path and the tables beside it, or the other way round if path ends in .txt.
func newProgram(path string) (*Program, error) {
	path, err := filepath.Abs(path) // the program may change its folder
	if err != nil {
		return nil, err
	}
	p := &Program{tablePath: path + ".txt", current: &Recording{}, ended: time.Now()}
	if strings.EqualFold(filepath.Ext(path), ".txt") {
		p.tablePath, path = path, path+".json"
	}
	if p.Trace, err = CreateTrace(path); err != nil {
		return nil, err
	}
	return p, os.WriteFile(p.tablePath, nil, 0o666) // an earlier run's must not pass for this one's
}

// Launched adds a kernel. Between calls there may be no end of them, so only the first go into the tables.
func (p *Program) Launched(s runtime.Sample) {
	p.Trace.Launched(s)
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.current.samples) < 16*maxWaiting {
		p.current.Launched(s)
	}
}

// Compiled adds a span of compiling, which the tables leave out.
func (p *Program) Compiled(start time.Time, took time.Duration) {
	p.Trace.Compiled(start, took)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current.overhead += took
}

// cut returns what has run since the last cut.
func (p *Program) cut() Step {
	p.mu.Lock()
	defer p.mu.Unlock()
	step := p.current.Step(time.Since(p.ended))
	p.current, p.ended = &Recording{}, time.Now()
	return step
}

// Call begins a call of the named function, and returns what ends it.
func (p *Program) Call(name string) (end func()) {
	before, began := p.cut(), time.Now()
	return func() {
		step, took := p.cut(), time.Since(began)
		p.writing.Lock()
		defer p.writing.Unlock()
		if p.calls++; p.calls > 1 && len(before.Samples) > 0 { // before the first, the model is made
			p.keep(between, before)
		}
		err := p.Step(name, began, took, map[string]int{"call": p.keep(name, step)})
		if err == nil && (p.calls <= promptCalls || time.Now().After(p.due)) {
			err, p.due = p.writeTables(), time.Now().Add(leastPause)
		}
		if err != nil && !p.warned {
			p.warned = true
			slog.Warn("gocompile: cannot write GOCOMPILE_PROFILE", "cause", err)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.ended = time.Now() // all this was no part of the program
	}
}

// keep returns how many calls the function has had.
func (p *Program) keep(name string, step Step) int {
	at := slices.IndexFunc(p.functions, func(f *function) bool { return f.name == name })
	if at < 0 {
		at, p.functions = len(p.functions), append(p.functions, &function{name: name})
	}
	f := p.functions[at]
	f.calls, f.latest = f.calls+1, append(f.latest[max(0, len(f.latest)+1-keptCalls):], step)
	return f.calls
}

func (p *Program) writeTables() error {
	if p.peaks == nil {
		peaks, err := runtime.MeasurePeaks(true)
		if err != nil {
			return fmt.Errorf("measuring the machine's peaks: %w", err)
		}
		p.peaks = &peaks
	}
	var text bytes.Buffer
	for _, f := range p.functions {
		fmt.Fprintf(&text, "%s, after %s\n\n", f.name, units.Count(f.calls, "call"))
		if err := NewTable(Typical(f.latest), *p.peaks).WriteText(&text, 0); err != nil {
			return err
		}
		text.WriteString("\n")
	}
	if p.Dropped() > 0 {
		fmt.Fprintf(&text, "The trace has reached %s, and gets no more kernels.\n", units.Bytes(p.Limit))
	}
	return os.WriteFile(p.tablePath, text.Bytes(), 0o666)
}
