package train

import (
	"fmt"
	"strings"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/hostmem"
	"github.com/gocompile/gocompile/internal/report"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/runtime/units"
	"github.com/gocompile/gocompile/tensor"
)

// A room is the memory that a run may fill.
type room struct {
	bytes  int
	source string // ends the sentence "N bytes are ..."
}

// rooms returns where a step's tensors must fit, and where the weights and the optimizer's state must.
func (o Options) rooms() (step, state room) {
	bytes, bound := hostmem.Available()
	step = room{bytes, "available to " + bound}
	if n := ranks.Current().LocalSize; n > 1 {
		step = room{bytes / n, fmt.Sprintf("left for each of the %d ranks in %s", n, bound)}
	}
	state = step
	if gpu, ok := runtime.CurrentDevice().GPU(); ok {
		if step = (room{gpu.MemoryBytes, "on the " + gpu.Name}); !o.Offload {
			state = step
		}
	}
	if o.MaxMemory > 0 {
		given := room{o.maxBytes(), "allowed by --max-memory"}
		if state == step {
			state = given
		}
		step = given
	}
	return step, state
}

// checkMemory refuses a run whose step cannot fit, before any weight is read. Rows have up to width tokens,
// and the weights are stored in the given dtype. It plans the step only if a cheap bound leaves a doubt.
// It returns the budget for scratch memory with which the step fits in --max-memory, or 0 if it needs none.
func checkMemory(o Options, config *decoder.Config, stored tensor.DType, width int, warn func(string)) (budget int, err error) {
	step, state := o.rooms()
	// Planning numbers units, so all ranks plan or none. And none loads before all have measured their room.
	inDoubt := ceiling(decoder.NewShapeOnly(config), min(o.Accum, maxUnrolled)*o.Batch*width) >= float64(min(step.bytes, state.bytes))
	if plans, err := onAnyRank("the ranks that are short of memory", inDoubt); err != nil || !plans {
		return 0, err
	}
	defer tensor.RestoreRandom(tensor.SaveRandom())
	// One graph needs the least, and a third micro-batch no more than the second.
	planned := o
	planned.Compile, planned.Accum, planned.Seq, planned.Ranks = Parts{All: true}, min(o.Accum, 2), width, ranks.Current().Size
	if o.Accum > maxUnrolled {
		planned.Accum = maxUnrolled + 1
	}
	plan := func(with ...gocompile.Option) (*report.Document, error) {
		return planStep(shapeOnly(config, stored), planned, with...)
	}
	d, err := plan()
	if err != nil {
		return 0, err
	}
	budget = o.budgetFor(d)
	again, err := onAnyRank("the ranks that must recompute", budget > 0)
	if planned.Accum = min(o.Accum, maxUnrolled+1); again {
		d, budget, err = planWithin(budget, plan)
	}
	if err != nil {
		return 0, err
	}
	needed, limit := d.PeakBytes, step
	if step != state && needed <= step.bytes {
		needed, limit = d.StateBytes, state
	}
	if needed <= limit.bytes {
		if d.Budget != nil {
			warn("--max-memory: " + d.Budget.String())
		}
		return budget, nil
	}
	return 0, fmt.Errorf("the run does not fit in memory: it needs %s, and %s are %s. Weights, gradients and optimizer state take %s. To shrink it, try %s",
		units.Bytes(needed), units.Bytes(limit.bytes), limit.source, units.Bytes(d.StateBytes), strings.Join(o.remedies(d.StateBytes, limit, config.Quantized()), "; "))
}

// shapeOnly returns a model to plan for, whose weights are stored in some dtype if that is a float.
func shapeOnly(config *decoder.Config, stored tensor.DType) *decoder.Model {
	model := decoder.NewShapeOnly(config)
	if stored.IsFloat() {
		model.SetDType(stored)
	}
	return model
}

// ceiling is well above what any step over so many tokens needs. It allows each parameter six f32 copies,
// and each token eight of every layer's input and output.
func ceiling(model *decoder.Model, tokens int) (bytes float64) {
	for _, p := range model.Parameters() {
		if bytes += 24 * float64(p.Len()); p.Rank() > 1 {
			bytes += 32 * float64(tokens) * float64(p.Len()/p.Dim(-1)+p.Len()/p.Dim(-2))
		}
	}
	return bytes
}

// remedies lists the flags that would lower the need, of which state is for weights and what trains them.
func (o Options) remedies(state int, limit room, quantized bool) (flags []string) {
	_, onGPU := runtime.CurrentDevice().GPU()
	activations := state < limit.bytes || o.Offload // else nothing that they save is enough
	for _, remedy := range []struct {
		helps bool
		flag  string
	}{
		{activations && o.MaxMemory == 0 && o.Compile.All, "--max-memory, which recomputes what does not fit"},
		{activations && !o.CheckpointActivations && (o.MaxMemory == 0 || !o.Compile.All || o.FSDP), "--checkpoint-activations"},
		{activations && o.Batch > 1, fmt.Sprintf("--batch 1 --accum %d", o.Batch*o.Accum)},
		{activations, "a lower --seq"},
		{o.LoRA.Rank == 0, "--lora 8"},
		{o.LoRA.Rank > 0 && o.Quantize == "" && !o.sharded() && !quantized, "--quantize nf4"},
		{o.DType != "bf16-true" && (activations || o.LoRA.Rank == 0), "--dtype bf16-true"},
		{onGPU && !o.Offload, "--offload"},
		{true, "--fsdp over more devices"},
	} {
		if remedy.helps {
			flags = append(flags, remedy.flag)
		}
	}
	return flags
}
