package train

import (
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/tensor"
)

// This file holds what --fsdp and --offload add to a run. Offloading is sharding, if only among one rank.

func (o Options) sharded() bool { return o.FSDP || o.Offload }

// loadModel has each rank read only its rows, unless there is an adapter to apply.
func (o Options) loadModel(s Source, merged bool) (*decoder.Model, error) {
	switch {
	case o.Quantize != "" && !merged:
		return s.read(decoder.LoadQuantized, merged)
	case !o.sharded():
		return s.read(decoder.Load, merged)
	case IsPreset(s.model):
		return decoder.NewSharded(s.config), nil
	case s.adapter == nil:
		return decoder.LoadSharded(s.model)
	}
	model, err := s.read(decoder.Load, merged)
	if err == nil {
		model.Shard()
	}
	return model, err
}

// offload comes before any conversion of the weights, so that the device never holds them all.
func (o Options) offload(model *decoder.Model) {
	for _, unit := range model.Units() {
		if o.Offload {
			unit.Offload()
		}
	}
}

// overRanks returns the sum of every rank's loss.
func (o Options) overRanks(loss *tensor.Tensor) *tensor.Tensor {
	if o.FSDP {
		return fsdp.AllReduce(loss)
	}
	return loss
}

// agreeToStop makes every rank stop after the step at which one must.
func agreeToStop(stop error) (agreed, err error) {
	stopping, err := onAnyRank("the ranks that are stopping", stop != nil)
	if stopping && stop == nil {
		stop = ErrInterrupted
	}
	return stop, err
}

// onAnyRank reports whether something holds on at least one rank. All must ask.
func onAnyRank(label string, holds bool) (bool, error) {
	own := 0
	if holds {
		own = 1
	}
	all, err := ranks.Sum(label, own)
	return all > 0, err
}

// withOwnRandom calls step with random numbers that are this rank's alone, so that the ranks' dropout
// masks differ. Their states are alike again afterwards, and rank 0's is the one to save.
func withOwnRandom(step func()) {
	const spread = 0x9e3779b97f4a7c15 // odd, so no two ranks get one seed
	flip := func() {
		state := tensor.SaveRandom()
		state.Seed ^= uint64(ranks.Current().Rank) * spread
		tensor.RestoreRandom(state)
	}
	flip()
	defer flip()
	step()
}
