package decoder

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

// LoadAdapter is [Model.AddLoRA] with the adapters that [Model.SaveAdapter] or PEFT wrote to dir, and no
// dropout. The model must be one that [Load] read. After an error it is as it was.
//
// As in PEFT, an embedding or an output projection that is stored with the adapters replaces the model's.
// An adapter on a tied output projection gives that a weight of its own.
func (m *Model) LoadAdapter(dir string) error {
	switch {
	case m.origin.storedAs == nil || m.units != nil:
		return errors.New("adapters can be loaded only into an unsharded model whose weights came from a folder")
	case m.lora.Rank > 0:
		return errors.New("the model already has LoRA adapters")
	}
	release, err := safetensors.Pin(dir)
	if err != nil {
		return err
	}
	defer release()
	c, err := readAdapterConfig(dir)
	if err != nil {
		return err
	}
	file, err := tensorfile.Open(filepath.Join(dir, safetensors.AdapterWeightsName), "the model")
	if err != nil {
		return err
	}
	// PEFT names a text model's layers as the class that loaded it does, with or without the vision model.
	if err := file.Rename(func(name string) string {
		return peftPrefix + m.peftNaming().of(ownName(strings.TrimPrefix(name, peftPrefix)))
	}); err != nil {
		return err
	}
	targets, wanted, err := m.storedAdapters(file, c)
	if err != nil {
		return err
	}
	if len(targets) == 0 {
		return fmt.Errorf("%s has an adapter for none of the model's layers", dir)
	}
	var replaced []string
	for _, own := range []string{embeddingName, headName} {
		if name := m.peftWeight(own, slices.Contains(targets, own)); file.Has(name) {
			replaced, wanted = append(replaced, own), append(wanted, wantFloats(name, m.endWeight(own).Shape()...))
		}
	}
	matrices, err := file.TakeRest(wanted...)
	if err != nil {
		return err
	}

	tensor.NoGrad(func() {
		for i, own := range replaced {
			m.endWeight(own).CopyFrom(matrices[2*len(targets)+i])
		}
		if m.origin.replaced = replaced; m.tied() && slices.Contains(targets, headName) {
			m.untie()
		}
		if err = m.AddLoRA(c.LoRAConfig, targets...); err != nil {
			return
		}
		for i, own := range targets {
			fromPEFT(adapterOf(m.layers[own]), matrices[2*i], matrices[2*i+1], peftTransposes(m.layers[own], c.stacksAsStored))
		}
	})
	return err
}

// untie gives the output projection a copy of the embedding's weight, so that an adapter can be merged into it alone.
func (m *Model) untie() {
	m.head.Weight, m.layers[headName] = m.embedding.Weight.Detach().Clone(), m.head
	for _, own := range []string{embeddingWeight, headWeight} {
		m.origin.storedAs[own] = placement{names: []string{m.origin.naming.of(own)}}
	}
}

func wantFloats(name string, shape ...int) tensorfile.Wanted {
	return tensorfile.Wanted{Names: []string{name}, Shape: shape, DType: tensor.F32, AnyFloat: true}
}

// storedAdapters lists the layers that file has an adapter for, and the A and B of each. The names of the
// experts' adapters do not say which weight they change, but the config's target_parameters do.
func (m *Model) storedAdapters(file *tensorfile.File, c adapterConfig) (targets []string, wanted []tensorfile.Wanted, err error) {
	listed := func(weight string) bool {
		return slices.ContainsFunc(c.parameters, func(p string) bool { return strings.HasSuffix("."+weight, "."+ownName(p)) })
	}
	layers := m.Members()
	layers[headName] = m.head
	for _, own := range slices.Sorted(maps.Keys(layers)) {
		var n, in, out int
		switch layer := layers[own].(type) {
		case *nn.Linear:
			n, in, out = 1, layer.Weight.Dim(1), layer.Weight.Dim(0)
		case *expertLinear:
			if !listed(own) {
				continue
			}
			n = layer.weight.Dim(0)
			if in, out = layer.sizes(); peftTransposes(layer, c.stacksAsStored) {
				in, out = out, in
			}
		default:
			continue
		}
		module, _ := m.peftNames(own, listed)
		a, b := peftMatrices(module)
		if !file.Has(a) {
			continue
		}
		if !listed(own) && !listed(own+".weight") {
			if err := c.checkSelected(own, wholeInside.of(own), bodyInside.of(own)); err != nil {
				return nil, nil, err
			}
		}
		targets, wanted = append(targets, own), append(wanted, wantFloats(a, n*c.Rank, in), wantFloats(b, out, c.Rank*n))
	}
	return targets, wanted, nil
}
