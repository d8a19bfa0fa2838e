package train

import (
	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/llama"
	"github.com/gocompile/gocompile/tensor"
)

// An Explanation is what the compiler makes of one training step. Its lists are
// never nil, so that JSON has them as [].
type Explanation struct {
	Graphs       int         `json:"graphs"`
	PeakBytes    int         `json:"peak_bytes"`    // inputs, outputs and scratch, of the largest graph
	ScratchBytes int         `json:"scratch_bytes"` // the part of that which holds activations
	Parameters   int         `json:"parameters"`
	Trainable    int         `json:"trainable_parameters"`
	Breaks       []Break     `json:"breaks"`
	Recompiles   []Recompile `json:"recompiles"`
	Kernels      []Kernel    `json:"kernels"` // in the order of their launches
}

// A Break is a place where the host needed a tensor's value.
type Break struct {
	Reason string   `json:"reason"`
	File   string   `json:"file"`
	Line   int      `json:"line"`
	Hint   string   `json:"hint"`
	Stack  []string `json:"stack"`
	Count  int      `json:"count"`
}

// A Recompile is a guard that failed.
type Recompile struct {
	Guard string `json:"guard"`
	Was   string `json:"was"`
	Now   string `json:"now"`
	File  string `json:"file"`
	Line  int    `json:"line"`
}

// A Kernel is one launch.
type Kernel struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	Ops  int    `json:"ops"`
}

// Explain plans one step over full batches. It reads only the model's config, and
// neither allocates weights nor computes anything.
func Explain(o Options) (e Explanation, err error) {
	defer catchTensorError(&err)
	if o.Threads > 0 {
		gocompile.SetThreads(o.Threads)
	}
	config, err := readConfig(o.Model)
	if err != nil {
		return e, err
	}
	model := llama.NewShapeOnly(config)
	var report gocompile.Report
	step, err := newStep(model, o, &report)
	if err != nil {
		return e, err
	}
	batches := make([]microBatch, o.Accum)
	for i := range batches {
		batches[i] = microBatch{tensor.ShapeOnly(tensor.I64, o.Batch, o.Seq), tensor.ShapeOnly(tensor.I64, o.Batch, o.Seq)}
	}
	step(batches, o.Accum*o.Batch*(o.Seq-1), o.LR)

	e = explanationOf(&report)
	for _, p := range model.Parameters() {
		e.Parameters += p.Len()
		if p.RequiresGrad() {
			e.Trainable += p.Len()
		}
	}
	return e, nil
}

func explanationOf(report *gocompile.Report) Explanation {
	e := Explanation{
		Graphs: report.Graphs(), PeakBytes: report.PlannedBytes(), ScratchBytes: report.ScratchBytes(),
		Breaks: []Break{}, Recompiles: []Recompile{}, Kernels: []Kernel{},
	}
	for _, b := range report.Breaks() {
		e.Breaks = append(e.Breaks, Break{b.Reason, b.File, b.Line, b.Hint, b.Stack, b.Count})
	}
	for _, g := range report.GuardFailures() {
		e.Recompiles = append(e.Recompiles, Recompile{g.Guard, g.Was, g.Now, g.File, g.Line})
	}
	for _, k := range report.Kernels() {
		e.Kernels = append(e.Kernels, Kernel{k.Name, k.Kind, k.Ops})
	}
	return e
}
