package nn

import (
	"fmt"
	"maps"
	"slices"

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
	return save(path, Parameters(m), entries)
}

func save(path string, tensors []*tensor.Tensor, entries []safetensors.Entry) error {
	write := func(entries []safetensors.Entry) error { return safetensors.WriteFile(path, entries, nil) }
	if err := tensorfile.Save(tensors, entries, write); err != nil {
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
	_, _, err := load(path, m, true)
	return err
}

// LoadPart is [Load] for the weights that both m and the file have, as PyTorch's strict=False is. It returns the names
// of m's that the file lacks, and of the file's that m lacks. A shape that differs is still an error, and so is a file
// with none of m's weights. To load from under a prefix, pass Group{prefix: m}.
func LoadPart(path string, m Module) (missing, unused []string, err error) {
	return load(path, m, false)
}

func load(path string, m Module, whole bool) (missing, unused []string, err error) {
	file, err := tensorfile.Open(path, "the module")
	if err != nil {
		return nil, nil, err
	}
	names := map[*tensor.Tensor][]string{}
	for name, weight := range everyName(m) {
		names[weight] = append(names[weight], name)
	}
	var weights []*tensor.Tensor
	var wanted []tensorfile.Wanted
	for _, weight := range Parameters(m) {
		switch {
		case !whole && !slices.ContainsFunc(names[weight], file.Has):
			missing = append(missing, names[weight][0])
		case weight.IsShapeOnly():
			return nil, nil, fmt.Errorf("%s: the module's %s is shape-only", path, names[weight][0])
		default:
			weights, wanted = append(weights, weight), append(wanted, tensorfile.Wanted{
				Names: names[weight], Shape: tensorfile.ShapeOf(weight), DType: weight.DType(), AnyFloat: true, Sharding: tensorfile.ShardingOf(weight),
			})
		}
	}
	if len(missing) > 0 && len(weights) == 0 {
		return nil, nil, fmt.Errorf("%s has none of the module's weights, such as %s", path, missing[0])
	}
	take := file.Take
	if whole {
		take = file.TakeRest
	}
	values, err := take(wanted...)
	if err != nil {
		return nil, nil, err
	}
	tensor.NoGrad(func() {
		for i, weight := range weights {
			weight.CopyFrom(values[i])
			tensorfile.Discard(values[i])
		}
	})
	return missing, file.Left(), nil
}

// SaveTensors writes tensors to a safetensors file, as [Save] writes weights.
func SaveTensors(path string, tensors map[string]*tensor.Tensor) error {
	var entries []safetensors.Entry
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		entries = append(entries, tensorfile.Entry(name, tensors[name]))
	}
	return save(path, slices.Collect(maps.Values(tensors)), entries)
}

// LoadTensors returns all the tensors of a safetensors file, each in its stored dtype. Integers of 8 and 16 bits
// become I32, and unsigned ones of 32 bits I64.
func LoadTensors(path string) (map[string]*tensor.Tensor, error) {
	file, err := safetensors.ReadFile(path)
	if err != nil {
		return nil, err
	}
	tensors := make(map[string]*tensor.Tensor, len(file.Tensors))
	for _, stored := range file.Tensors {
		if tensors[stored.Name], err = tensorfile.ReadWidened(stored); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// SaveNPY writes t in NumPy's format, which has no BF16 and no float8. The file appears whole or not at all.
func SaveNPY(path string, t *tensor.Tensor) error {
	if err := tensorfile.WriteNPY(path, t); err != nil {
		return fmt.Errorf("saving %s: %w", path, err)
	}
	return nil
}

// LoadNPY reads an array of booleans, integers or floats in NumPy's format. Integers are widened as by [LoadTensors].
func LoadNPY(path string) (*tensor.Tensor, error) { return tensorfile.ReadNPY(path) }
