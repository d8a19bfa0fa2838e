// Package twin holds an example to its PyTorch twin in examples/twins.py.
package twin

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/gocompiletest"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
	"github.com/google/go-cmp/cmp"
)

// An Example is a model, a batch, and a training step that returns its loss and leaves its gradients.
type Example struct {
	Model nn.Module
	Batch []*tensor.Tensor
	Step  func(batch []*tensor.Tensor) *tensor.Tensor
}

// Check takes three steps from the weights and on the batch that PyTorch had, eagerly and as one graph.
// It compares the losses and the last step's gradients with PyTorch's.
func Check(t *testing.T, build func() Example) {
	for _, mode := range []string{"eager", "compiled"} {
		t.Run(mode, func(t *testing.T) {
			e, losses := build(), tensor.Zeros(tensor.F32, 3)
			file := nn.Group{"model": e.Model, "losses": nn.Parameter(losses)}
			for i, x := range e.Batch {
				file["batch."+strconv.Itoa(i)] = nn.Parameter(x)
			}
			want, got := map[string]*tensor.Tensor{"losses": losses}, map[string]*tensor.Tensor{}
			for name, w := range nn.NamedParameters(e.Model) {
				want[name] = tensor.Zeros(w.DType(), w.Shape()...)
				file["grads."+name] = nn.Parameter(want[name])
			}
			if err := nn.Load("testdata/pytorch.safetensors", file); err != nil {
				t.Fatal(err)
			}

			var report gocompile.Report
			if mode == "compiled" {
				e.Step = gocompile.Compile(e.Step, gocompile.FullGraph(), gocompile.Into(&report))
			}
			first, second := e.Step(e.Batch), e.Step(e.Batch)
			report.Mark()
			got["losses"] = tensor.Stack(0, first, second, e.Step(e.Batch))
			if mode == "compiled" && report.Graphs() != 1 {
				t.Errorf("a step is %d graphs, want 1", report.Graphs())
			}
			for name, w := range nn.NamedParameters(e.Model) {
				got[name] = w.Grad()
			}
			if diff := cmp.Diff(want, got, gocompiletest.EquateTensors()); diff != "" {
				t.Errorf("(-PyTorch +here):\n%s", diff)
			}
		})
	}
}

// Time reports the median of the compiled steps, as the twin does.
func Time(b *testing.B, e Example) {
	step := gocompile.Compile(e.Step, gocompile.FullGraph())
	step(e.Batch)
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		step(e.Batch).Item()
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1e3, "ms")
}
