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

// An Adapter is a folder that [Model.SaveAdapter] or PEFT wrote, which has been checked against a model.
type Adapter struct {
	// Config is the model's with the adapter, which may untie its output projection or add to its vocabulary.
	Config *Config
	// LoRA and Targets are what [Model.AddLoRA] would take to make it, with no dropout. They are zero
	// unless it is plain LoRA: the same rank and alpha throughout, and on linear layers alone.
	LoRA    nn.LoRAConfig
	Targets []string

	dir string
}

// ReadAdapter checks the adapter in dir against a model's config. It reads no weights.
func ReadAdapter(dir string, base *Config) (*Adapter, error) {
	release, err := safetensors.Pin(dir)
	if err != nil {
		return nil, err
	}
	defer release()
	a, m := &Adapter{dir: dir}, NewShapeOnly(base)
	m.origin.naming = textOnly
	if plain, err := m.openPlain(dir); err == nil && plain.file.CheckRest(plain.wanted...) == nil {
		a.LoRA, a.Targets = plain.LoRAConfig, plain.targets
	}
	if err := m.merge(dir); err != nil {
		return nil, err
	}
	a.Config = m.config
	return a, nil
}

// AddTo is [Model.LoadAdapter] with the dropout that a.LoRA now has.
func (a *Adapter) AddTo(m *Model) error { return m.loadAdapter(a.dir, a.LoRA.Dropout) }

// LoadAdapter is [Model.AddLoRA] with the plain LoRA that [Model.SaveAdapter] or PEFT wrote to dir, and no
// dropout. The model must be one that [Load] read. After an error it is as it was. [Adapter.MergeInto] takes other kinds.
//
// As in PEFT, an embedding or an output projection that is stored with the adapters replaces the model's.
// An adapter on a tied output projection gives that a weight of its own. A save has the adapter's
// tokenizer files, where it has any.
func (m *Model) LoadAdapter(dir string) error { return m.loadAdapter(dir, 0) }

func (m *Model) checkTakesAdapter() error {
	switch {
	case m.origin.storedAs == nil || m.units != nil:
		return errors.New("adapters can be loaded only into an unsharded model whose weights came from a folder")
	case m.lora.Rank > 0:
		return errors.New("the model already has LoRA adapters")
	}
	return nil
}

// A plainAdapter is a file of plain LoRA, whose tensors have yet to be read.
type plainAdapter struct {
	adapterConfig
	file              *tensorfile.File
	targets, replaced []string            // the layers that have an adapter, and those whose weight is stored
	wanted            []tensorfile.Wanted // A and B of each target, then those weights
}

func (m *Model) openPlain(dir string) (p plainAdapter, err error) {
	if p.adapterConfig, err = readAdapterConfig(dir); err != nil {
		return p, err
	} else if p.notPlain != nil {
		return p, fmt.Errorf("%s: %w", p.path, p.notPlain)
	}
	if p.file, err = m.openAdapterFile(dir); err != nil {
		return p, err
	}
	if p.targets, p.wanted, err = m.storedAdapters(p.file, p.adapterConfig); err != nil {
		return p, err
	} else if len(p.targets) == 0 {
		return p, fmt.Errorf("%s has an adapter for none of the model's layers", dir)
	}
	for _, own := range []string{embeddingName, headName} {
		if name := m.peftWeight(own, slices.Contains(p.targets, own)); p.file.Has(name) {
			p.replaced, p.wanted = append(p.replaced, own), append(p.wanted, wantFloats(name, m.endWeight(own).Shape()...))
		}
	}
	return p, nil
}

func (m *Model) openAdapterFile(dir string) (*tensorfile.File, error) {
	file, err := tensorfile.Open(filepath.Join(dir, safetensors.AdapterWeightsName), "the model")
	if err != nil {
		return nil, err
	}
	// PEFT names a text model's layers as the class that loaded it does, with or without the vision model.
	return file, file.Rename(func(name string) string {
		return peftPrefix + m.peftNaming().of(ownName(strings.TrimPrefix(name, peftPrefix)))
	})
}

func (m *Model) loadAdapter(dir string, dropout float64) error {
	if err := m.checkTakesAdapter(); err != nil {
		return err
	}
	release, err := safetensors.Pin(dir)
	if err != nil {
		return err
	}
	defer release()
	c, err := m.openPlain(dir)
	if err != nil {
		return err
	}
	matrices, err := c.file.TakeRest(c.wanted...)
	if err != nil {
		return err
	}
	targets, replaced := c.targets, c.replaced
	c.Dropout, m.origin.adapterDir = dropout, dir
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

// untie gives the output projection a copy of the embedding's weight, so that either can change alone.
func (m *Model) untie() {
	own := m.embedding.Weight.Detach()
	if own.IsShapeOnly() {
		own = tensor.ShapeOnly(own.DType(), own.Shape()...)
	} else {
		own = own.Clone()
		for _, name := range []string{embeddingWeight, headWeight} {
			m.origin.storedAs[name] = placement{names: []string{m.origin.naming.of(name)}}
		}
	}
	if m.embedding.Weight.RequiresGrad() {
		own.RequireGrad()
	}
	m.head.Weight, m.layers[headName] = own, m.head
	m.config = m.config.amended(m.config.vocab, false)
}

func wantFloats(name string, shape ...int) tensorfile.Wanted {
	return tensorfile.Wanted{Names: []string{name}, Shape: shape, DType: tensor.F32, AnyFloat: true}
}

// storedAdapters lists the layers that file has an adapter for, and the A and B of each. The names of the
// experts' adapters do not say which weight they change, but the config's target_parameters do.
func (m *Model) storedAdapters(file *tensorfile.File, c adapterConfig) (targets []string, wanted []tensorfile.Wanted, err error) {
	listed := c.listed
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
		if err := c.checkSelected(own); err != nil {
			return nil, nil, err
		}
		targets, wanted = append(targets, own), append(wanted, wantFloats(a, n*c.Rank, in), wantFloats(b, out, c.Rank*n))
	}
	return targets, wanted, nil
}
