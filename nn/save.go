package nn

import (
	"fmt"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/tensor"
)

// Save writes the weights of [NamedParameters] to a safetensors file, each in its own
// dtype. The file appears whole or not at all, and replaces any that is there. If m is sharded,
// all ranks must call it, and rank 0 writes the whole weights.
func Save(path string, m Module) error {
	var entries []safetensors.Entry
	for name, weight := range NamedParameters(m) {
		entries = append(entries, tensorfile.Entry(name, weight))
	}
	write := func(entries []safetensors.Entry) error { return safetensors.WriteFile(path, entries, nil) }
	if err := tensorfile.Save(Parameters(m), entries, write); err != nil {
		return fmt.Errorf("saving %s: %w", path, err)
	}
	return nil
}

// Load sets m's weights, in place, from a safetensors file that has them all and nothing
// else. A float is converted to its weight's dtype. A tied weight may be stored under any
// of its names, or under several if the copies agree. Of a sharded weight, only this rank's rows are read.
//
// After an error m is unchanged. To ensure that, the file is read in full before any weight is set.
func Load(path string, m Module) error {
	file, err := tensorfile.Open(path, "the module")
	if err != nil {
		return err
	}
	names := map[*tensor.Tensor][]string{}
	for name, weight := range everyName(m) {
		names[weight] = append(names[weight], name)
	}
	weights := Parameters(m)
	wanted := make([]tensorfile.Wanted, len(weights))
	for i, weight := range weights {
		if weight.IsShapeOnly() {
			return fmt.Errorf("%s: the module's %s is shape-only", path, names[weight][0])
		}
		wanted[i] = tensorfile.Wanted{
			Names: names[weight], Shape: tensorfile.ShapeOf(weight), DType: weight.DType(), AnyFloat: true, Sharding: tensorfile.ShardingOf(weight),
		}
	}
	values, err := file.TakeRest(wanted...)
	if err != nil {
		return err
	}
	tensor.NoGrad(func() {
		for i, weight := range weights {
			weight.CopyFrom(values[i])
			values[i].Free()
		}
	})
	return nil
}
