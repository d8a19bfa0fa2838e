package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/trace"
)

// Document is a journal at one moment. Its lists, but for Notes, are never nil, so that JSON has them as [].
type Document struct {
	// Graphs and Kernels describe the runs since the journal's mark. If it has none, nothing says where
	// a step begins, and they take each distinct graph once.
	Graphs       int     `json:"graphs"`
	PeakBytes    int     `json:"peak_bytes"`       // inputs, outputs and scratch, of the largest graph
	ScratchBytes int     `json:"scratch_bytes"`    // the most that a graph's intermediate values take
	Budget       *Budget `json:"budget,omitempty"` // if a graph has had to be fitted to one
	// Parameters and Trainable are for the caller to set, if it knows the model.
	Parameters int `json:"parameters,omitempty"`
	Trainable  int `json:"trainable_parameters,omitempty"`

	HostBytes int `json:"host_bytes,omitempty"` // that a GPU has offloaded, and that PeakBytes leaves out
	// Ranks is for the caller to set too, as is StateBytes: one rank's weights, gradients and optimizer state.
	Ranks      int       `json:"ranks,omitempty"`
	StateBytes int       `json:"state_bytes,omitempty"`
	Traffic    []Traffic `json:"traffic,omitempty"` // of the runs since the mark, or of all

	Roofline *Roofline `json:"roofline,omitempty"` // of the runs since the mark, if they were only described for a GPU

	// SpeedUp is what the kernels' tasks allow on so many Threads: see [Document.ModelThreads].
	Threads int     `json:"threads,omitempty"`
	SpeedUp float64 `json:"speed_up,omitempty"`

	RecompiledCalls int `json:"recompiled_calls"`
	Fallbacks       int `json:"fallbacks"`

	Notes    []string  `json:"notes,omitempty"`
	Breaks   []Break   `json:"breaks"`
	Failures []Failure `json:"recompiles"`
	Kernels  []Kernel  `json:"kernels"` // in the order of their launches

	entries []entry // by number
}

// Budget is what keeping within one costs the largest graph.
type Budget struct {
	Bytes     int     `json:"bytes"`
	Unbounded int     `json:"unbounded_scratch_bytes"`
	Values    int     `json:"recomputed_values"`
	ExtraWork float64 `json:"extra_work"` // as a share of the graph's
}

// Break is a place where the host needed a tensor's value.
type Break struct {
	Reason string `json:"reason"`
	Place
	Hint   string        `json:"hint"`
	Stack  []string      `json:"stack"`
	Frames []Frame       `json:"frames"` // the same stack, in parts
	Count  int           `json:"count"`
	Cost   time.Duration `json:"cost_ns"` // of them all
}

// Frame is a call on the user's stack.
type Frame struct {
	Function string `json:"function"`
	Place
}

// Failure is a guard that failed.
type Failure struct {
	Guard  string `json:"guard"`
	Tensor string `json:"tensor"`
	Was    string `json:"was"`
	Now    string `json:"now"`
	Place
}

// Kernel is one launch.
type Kernel struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	Ops  int    `json:"ops"`
	backend.Cost

	Alone  time.Duration `json:"alone_ns,omitempty"`
	Shared time.Duration `json:"shared_ns,omitempty"`
}

func newBreak(b trace.Break) Break {
	record, files := Break{Reason: b.Reason, Hint: b.Hint, Stack: []string{}, Frames: []Frame{}}, sources{}
	for _, frame := range b.Stack {
		record.Stack = append(record.Stack, fmt.Sprintf("%s (%s:%d)", frame.Function, frame.File, frame.Line))
		record.Frames = append(record.Frames, Frame{frame.Function, files.place(frame.Pos)})
	}
	if len(record.Frames) > 0 {
		record.Place = record.Frames[0].Place
	}
	return record
}

func newFailure(f guards.Failure, files sources) Failure {
	failure := Failure{Guard: f.Guard, Tensor: f.Tensor, Was: f.Was, Now: f.Now}
	if f.Pos != nil {
		failure.Place = files.place(*f.Pos)
	}
	return failure
}

// Document returns what the journal holds now.
func (j *Journal) Document() *Document {
	j.mu.Lock()
	defer j.mu.Unlock()
	d := &Document{
		Graphs: j.totals.Runs, PeakBytes: j.totals.PlannedBytes, ScratchBytes: j.totals.ScratchBytes,
		HostBytes: j.totals.HostBytes, Traffic: slices.Clone(j.traffic),
		RecompiledCalls: j.totals.Recompiles, Fallbacks: j.totals.Fallbacks, Notes: slices.Clone(j.notes),
		Breaks: append([]Break{}, j.breaks...), Failures: []Failure{}, Kernels: []Kernel{},
	}
	if t := j.trade; t != nil {
		d.Budget = &Budget{t.Budget, t.Unbounded, t.Values, t.ExtraWork}
	}
	files := sources{}
	for _, f := range j.failures {
		d.Failures = append(d.Failures, newFailure(f, files))
	}
	for _, e := range j.graphs {
		d.entries = append(d.entries, *e)
	}
	slices.SortFunc(d.entries, func(a, b entry) int { return cmp.Compare(a.number, b.number) })

	if j.marked {
		d.addKernels(slices.Concat(j.runs...))
		d.Roofline = newRoofline(j.card, d.Kernels)
		return d
	}
	d.Graphs = j.numbered
	for _, e := range d.entries {
		d.addKernels(e.launches)
	}
	return d
}

func (d *Document) addKernels(launches []runtime.Launch) {
	for _, launch := range launches {
		d.Kernels = append(d.Kernels, Kernel{launch.Name, launch.Kind, launch.Ops, launch.Cost, launch.Alone, launch.Shared})
	}
}

// ModelThreads sets Threads to the count that the kernels were planned for, and SpeedUp, if they have modelled times.
func (d *Document) ModelThreads(threads int) {
	var alone, shared time.Duration
	for _, k := range d.Kernels {
		alone, shared = alone+k.Alone, shared+k.Shared
	}
	if shared > 0 {
		d.Threads, d.SpeedUp = threads, float64(alone)/float64(shared)
	}
}

// WriteJSON writes one object, on one line.
func (d *Document) WriteJSON(w io.Writer) error { return json.NewEncoder(w).Encode(d) }

// FailureGroup is the failures of one guard on one tensor at one place, by the latest of them.
type FailureGroup struct {
	Failure
	Count int
}

// FailureGroups folds the failures, since lengths that vary fail one guard many times.
func (d *Document) FailureGroups() []FailureGroup {
	var groups []FailureGroup
	for _, f := range d.Failures {
		at := slices.IndexFunc(groups, func(g FailureGroup) bool { return g.Guard == f.Guard && g.Tensor == f.Tensor && g.Place == f.Place })
		if at < 0 {
			at, groups = len(groups), append(groups, FailureGroup{})
		}
		groups[at] = FailureGroup{f, groups[at].Count + 1}
	}
	return groups
}

// KindTotal adds up the launches of one kind.
type KindTotal struct {
	Kind          string
	Launches, Ops int
}

// KindTotals returns the totals in the order of their kinds' names.
func (d *Document) KindTotals() []KindTotal {
	var totals []KindTotal
	for _, k := range d.Kernels {
		at, found := slices.BinarySearchFunc(totals, k.Kind, func(t KindTotal, kind string) int { return cmp.Compare(t.Kind, kind) })
		if !found {
			totals = slices.Insert(totals, at, KindTotal{Kind: k.Kind})
		}
		totals[at].Launches++
		totals[at].Ops += k.Ops
	}
	return totals
}
