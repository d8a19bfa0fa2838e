package llama

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

// LoadAdapter is [Model.AddLoRA] with the adapters that [Model.SaveAdapter] or PEFT wrote to dir, and no
// dropout. The model must be one that [Load] read. After an error it is as it was.
func (m *Model) LoadAdapter(dir string) error {
	if m.origin.storedAs == nil || m.units != nil {
		return errors.New("adapters can be loaded only into an unsharded model whose weights came from a folder")
	}
	release, err := safetensors.Pin(dir)
	if err != nil {
		return err
	}
	defer release()
	c, parameters, err := readAdapterConfig(dir)
	if err != nil {
		return err
	}
	file, err := tensorfile.Open(filepath.Join(dir, safetensors.AdapterWeightsName), "the model")
	if err != nil {
		return err
	}
	targets, wanted := m.storedAdapters(file, c.Rank, parameters)
	if len(targets) == 0 {
		return fmt.Errorf("%s has an adapter for none of the model's layers", dir)
	}
	matrices, err := file.TakeRest(wanted...)
	if err != nil {
		return err
	}
	if err := m.AddLoRA(c, targets...); err != nil {
		return err
	}
	tensor.NoGrad(func() {
		for i, own := range targets { // the inverse of peftEntries
			l, a, b := adapterOf(m.layers[own]), matrices[2*i], matrices[2*i+1]
			l.A.CopyFrom(a.Reshape(l.A.Shape()...))
			l.B.CopyFrom(b.Reshape(b.Dim(0), c.Rank, -1).Permute(2, 0, 1).Reshape(l.B.Shape()...))
		}
	})
	return nil
}

// storedAdapters lists the layers that file has an adapter for, and the A and B of each. The names of the
// experts' adapters do not say which weight they change, but the config's target_parameters do.
func (m *Model) storedAdapters(file *tensorfile.File, rank int, parameters []string) (targets []string, wanted []tensorfile.Wanted) {
	listed := func(own string) bool {
		return slices.ContainsFunc(parameters, func(p string) bool { return matches(m.origin.storedAs[own][0], p) })
	}
	matrix := func(name string, shape ...int) tensorfile.Wanted {
		return tensorfile.Wanted{Names: []string{name}, Shape: shape, DType: tensor.F32, AnyFloat: true}
	}
	for _, own := range slices.Sorted(maps.Keys(m.layers)) {
		var n, in, out int
		switch layer := m.layers[own].(type) {
		case *nn.Linear:
			n, in, out = 1, layer.Weight.Dim(1), layer.Weight.Dim(0)
		case *expertLinear:
			if !listed(own) {
				continue
			}
			n, in, out = layer.weight.Dim(0), layer.weight.Dim(1), layer.weight.Dim(2)
		default:
			continue
		}
		module, _ := m.peftNames(own, listed)
		if a, b := peftMatrices(module); file.Has(a) {
			targets = append(targets, own)
			wanted = append(wanted, matrix(a, n*rank, in), matrix(b, out, rank*n))
		}
	}
	return targets, wanted
}

// readAdapterConfig returns the adapters' rank and scale, and the config's target_parameters.
func readAdapterConfig(dir string) (c nn.LoRAConfig, parameters []string, err error) {
	path := filepath.Join(dir, safetensors.AdapterConfigName)
	data, err := os.ReadFile(path)
	if err != nil {
		return c, nil, err
	}
	f, err := parseFields(data)
	if err != nil {
		return c, nil, fmt.Errorf("%s: %w", path, err)
	}
	f.oneOf("peft_type", "", "LORA")
	c = nn.LoRAConfig{Rank: f.size("r", required, maxWidth), Alpha: optional(f, "lora_alpha", 8.0)}
	if optional(f, "use_rslora", false) {
		c.Alpha *= math.Sqrt(float64(c.Rank))
	}
	// Other variants, such as DoRA, store tensors of their own, and are refused for those.
	for _, name := range []string{"rank_pattern", "alpha_pattern"} {
		if len(f.object(name).values) > 0 {
			f.refuse(name, "all layers must have one rank and one alpha")
		}
	}
	for _, name := range []string{"alora_invocation_tokens", "layer_replication"} {
		f.forbid(name, "only plain LoRA is supported")
	}
	if parameters = optional[[]string](f, "target_parameters", nil); f.err() != nil {
		return c, nil, fmt.Errorf("%s: %w", path, f.err())
	}
	return c, parameters, nil
}
