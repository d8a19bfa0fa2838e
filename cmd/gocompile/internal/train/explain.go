package train

import (
	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/report"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Explain plans one step over full batches. It reads only the model's config, and
// neither allocates weights nor computes anything. The document has the result of
// each pass only if keepPasses is set.
func Explain(o Options, keepPasses bool) (d *report.Document, err error) {
	defer catchTensorError(&err)
	if err := o.configure(runtime.DescribeFor); err != nil {
		return nil, err
	}
	a, err := o.readArchitecture()
	if err == nil {
		err = a.checkTrainable(o)
	}
	if err != nil {
		return nil, err
	}
	config := a.config
	if o.Gather, err = o.settleGather(func() *decoder.Model { return decoder.NewShapeOnly(config) }, o.Seq, o.Ranks); err != nil {
		return nil, err
	}
	plan := func(with ...gocompile.Option) (*report.Document, error) {
		if keepPasses {
			with = append(with, gocompile.KeepPasses())
		}
		return planStep(decoder.NewShapeOnly(config), o, with...)
	}
	if d, err = plan(); err != nil || o.budgetFor(d) == 0 {
		return d, err
	}
	if d, _, err = planWithin(o.budgetFor(d), plan); err == nil && d.PeakBytes > o.maxBytes() {
		d.Notes = append(d.Notes, "the step does not fit in --max-memory, and this is the least that it can take")
	}
	return d, err
}

// planStep adapts a shape-only model as o asks, and plans its step.
func planStep(model *decoder.Model, o Options, with ...gocompile.Option) (_ *report.Document, err error) {
	defer catchTensorError(&err)
	if o.sharded() {
		defer ranks.Pretend(max(o.Ranks, 1))()
		if err := o.apply(); err != nil {
			return nil, err
		}
		model.Shard()
	}
	var journal report.Journal
	with = append(with, gocompile.Into((*gocompile.Report)(&journal)))
	step, err := newStep(model, o, func(string) {}, with...) // the document has its own notes
	if err != nil {
		return nil, err
	}
	batches := func(int) microBatch {
		rows := func() *tensor.Tensor { return tensor.ShapeOnly(tensor.I64, o.Batch, o.Seq) }
		b := microBatch{ids: rows(), targets: rows()}
		if o.Pack {
			b.positions = rows()
		}
		if step.balanced {
			b.filled = tensor.ShapeOnly(tensor.Bool, o.Batch, o.Seq)
		}
		return b
	}
	journal.Mark()
	step.train(batches, o.Accum*o.Batch*(o.Seq-1), o.LR)

	d := journal.Document()
	if o.Threads > 0 {
		d.ModelThreads(o.Threads)
	}
	if r := d.Roofline; r != nil {
		r.TokensPerSecond = float64(o.Accum*o.Batch*o.Seq) / r.Time.Seconds()
	}
	for _, p := range model.Parameters() {
		whole, copies := graph.Len(tensorfile.ShapeOf(p)), 1
		if d.Parameters += whole; p.RequiresGrad() {
			d.Trainable, copies = d.Trainable+whole, 4 // with its gradient, and AdamW's two averages
		}
		d.StateBytes += copies * (*trace.Tensor)(p).HeldBytes()
	}
	if o.FSDP {
		d.Ranks = ranks.Current().Size
	}
	return d, nil
}
