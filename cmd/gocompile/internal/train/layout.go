package train

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/runtime/units"
	"github.com/gocompile/gocompile/tensor"
)

// A Layout says how --fsdp uses its ranks. No checkpoint depends on it.
type Layout struct {
	Replicas, ExpertParallel int
	Gather                   string // GatherAuto, or one of the two that it stands for
	Timeout                  time.Duration
}

// The values of --gather.
const GatherAuto, gatherOnce, gatherEach = "auto", "once", "each"

// Check returns the first mistake in a layout for so many ranks.
func (l Layout) Check(size int) error {
	switch {
	case l.Replicas < 1 || size%l.Replicas != 0:
		return fmt.Errorf("--replicas is %d, but must divide the %s", l.Replicas, units.Count(size, "rank"))
	case l.ExpertParallel < 1 || size/l.Replicas%l.ExpertParallel != 0:
		return fmt.Errorf("--expert-parallel is %d, but must divide the %s of a replica", l.ExpertParallel, units.Count(size/l.Replicas, "rank"))
	case !slices.Contains([]string{GatherAuto, gatherOnce, gatherEach}, l.Gather):
		return fmt.Errorf("--gather is %q, but must be auto, once or each", l.Gather)
	case l.Timeout < 0:
		return fmt.Errorf("--timeout is %v, but must be at least 0", l.Timeout)
	}
	return nil
}

// flags returns those that give the layout again.
func (l Layout) flags() (text string) {
	if l.Replicas > 1 {
		text += fmt.Sprint(" --replicas ", l.Replicas)
	}
	if l.ExpertParallel > 1 {
		text += fmt.Sprint(" --expert-parallel ", l.ExpertParallel)
	}
	return text
}

// apply must come before any weight is sharded.
func (l Layout) apply() error { return ranks.SetReplicas(max(l.Replicas, 1)) }

var errNoExperts = errors.New("--expert-parallel needs a mixture of experts, and this model has none")

// settleGather returns what --gather stands for: once, if the whole weights and their gradients fit beside a step over
// rows of some width, and --offload has not asked for the least on the device. Each model that it asks for is shape-only.
func (o Options) settleGather(newModel func() *decoder.Model, width, size int) (string, error) {
	if o.Gather != GatherAuto || o.Accum == 1 || !o.FSDP || o.Offload || size == o.Replicas {
		return o.Gather, nil
	}
	step, _ := o.rooms()
	if o.MaxMemory == 0 {
		if _, real := runtime.CurrentDevice().GPU(); !real && runtime.CurrentDevice().Offloads() {
			step.bytes = plannedGPUBytes
		}
		step.bytes -= step.bytes / 8 // for the driver and NCCL, or for other programs
	}
	// All ranks must choose alike. And planning numbers units, so all plan or none.
	inDoubt, err := onAnyRank("the ranks that may not hold whole weights", ceiling(newModel(), min(o.Accum, maxUnrolled)*o.Batch*width) >= float64(step.bytes))
	if err != nil || !inDoubt {
		return gatherOnce, err
	}
	defer tensor.RestoreRandom(tensor.SaveRandom())
	o.Gather, o.Compile, o.Accum, o.Seq, o.Ranks = gatherOnce, Parts{All: true}, min(o.Accum, maxUnrolled+1), width, size
	d, err := planStep(newModel(), o)
	if err != nil {
		return "", err
	}
	if short, err := onAnyRank("the ranks that cannot hold whole weights", d.PeakBytes > step.bytes); err != nil || short {
		return gatherEach, err
	}
	return gatherOnce, nil
}

// plannedGPUBytes is the memory of the GPU that explain assumes.
const plannedGPUBytes = 80 << 30

// deferredSums puts off, for one step at a time, the collectives that would otherwise follow each micro-batch.
type deferredSums struct {
	units []*fsdp.Unit // or none, if there is nothing to put off
	whole bool
	*fsdp.Accumulation
}

func (o Options) newDeferredSums(model *decoder.Model) *deferredSums {
	if o.Accum == 1 && o.Gather != gatherOnce || !o.FSDP {
		return &deferredSums{}
	}
	return &deferredSums{units: model.Units(), whole: o.Gather == gatherOnce}
}

// begin does nothing if the step has begun.
func (s *deferredSums) begin() {
	if s.Accumulation == nil {
		s.Accumulation = fsdp.Accumulate(s.whole, s.units...)
	}
}

func (s *deferredSums) end() {
	if s.Accumulation != nil {
		s.Discard()
		s.Accumulation = nil
	}
}

// firstCapacity is what a run plans for at first. Traffic goes with it, and a trained router's load is seldom even.
const firstCapacity = 2

// withExpertParallelism divides the model's experts as o asks. Its result calls a function again, with more room
// for the rows that travel to them, for as long as that is what it fails of. Before that it calls undo.
func (o Options) withExpertParallelism(model *decoder.Model, warn func(string)) (withRoom func(try, undo func()), err error) {
	if o.ExpertParallel <= 1 {
		return func(try, _ func()) { try() }, nil
	} else if !model.HasRouters() {
		return nil, errNoExperts
	}
	capacity := float64(firstCapacity)
	model.ShardExperts(o.ExpertParallel)
	model.SetExpertCapacity(capacity)
	caught := func(try func()) (err error) {
		defer catchTensorError(&err)
		try()
		return nil
	}
	return func(try, undo func()) {
		random := tensor.SaveRandom()
		for err := caught(try); err != nil; err = caught(try) {
			if !fsdp.Overflowed(err) {
				panic(err)
			}
			capacity *= 2
			warn(fmt.Sprintf("the experts' load is uneven, so the batch is taken again, and from now on there is room for %g times an even share", capacity))
			model.SetExpertCapacity(capacity)
			tensor.RestoreRandom(random)
			undo()
		}
	}, nil
}

// retrying returns s with its functions called through withRoom.
func (s stepper) retrying(withRoom func(try, undo func())) stepper {
	train, evaluate := s.train, s.evaluate
	s.train = func(batches batchSource, tokens int, lr float64) (loss, norm *tensor.Tensor) {
		withRoom(func() { loss, norm = train(batches, tokens, lr) }, s.optimizer.ZeroGrad)
		return loss, norm
	}
	s.evaluate = func(b microBatch) (loss *tensor.Tensor) {
		withRoom(func() { loss = evaluate(b) }, func() {})
		return loss
	}
	return s
}
