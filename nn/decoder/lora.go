package decoder

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// allLinear is PEFT's target for every linear layer but the output projection.
const allLinear = "all-linear"

// adaptable is a layer that can take a LoRA adapter.
type adaptable interface {
	AddLoRA(nn.LoRAConfig)
	MergeLoRA()
}

// AddLoRA freezes every weight, and adds an adapter to each targeted linear layer.
// Make the optimizer afterwards, so that it has the adapters' weights.
//
// As in PEFT, a target is a layer's name or a dotted suffix of it, such as "o_proj"
// or "layers.0.self_attn.o_proj". "all-linear" is every linear layer except the
// output projection, and no targets means the layers that give queries and values, such as "q_proj" and "v_proj".
// The routed experts' layers are "experts.gate_up_proj" and "experts.down_proj", or "experts" for both;
// each expert gets an adapter of its own.
func (m *Model) AddLoRA(c nn.LoRAConfig, targets ...string) error {
	switch {
	case m.lora.Rank > 0:
		return errors.New("the model already has LoRA adapters")
	case c.Rank < 1:
		return fmt.Errorf("the LoRA rank is %d, but must be at least 1", c.Rank)
	case !(c.Dropout >= 0 && c.Dropout < 1):
		return fmt.Errorf("the LoRA dropout is %v, but must be at least 0 and below 1", c.Dropout)
	}
	if len(targets) == 0 {
		targets = slices.DeleteFunc(slices.Collect(maps.Keys(m.roles)), func(name string) bool { return !m.has(name, adaptByDefault) })
	}
	layers, err := m.targeted(targets)
	if err != nil {
		return err
	}
	for _, p := range m.params {
		p.Freeze()
	}
	for _, layer := range layers {
		layer.AddLoRA(c)
	}
	m.adapted(c)
	return nil
}

// MergeLoRA folds the adapters, if there are any, into the weights and removes
// them. The model then computes what it did without dropout. Its weights stay frozen,
// and keep their dtype. [Model.Save] needs no merge, and rounds less.
func (m *Model) MergeLoRA() {
	layers := m.adaptableLayers()
	for _, name := range slices.Sorted(maps.Keys(layers)) { // in the same order on all ranks
		layers[name].MergeLoRA()
	}
	m.adapted(nn.LoRAConfig{})
}

// adapted notes that the layers now have such adapters, or with the zero value none.
func (m *Model) adapted(c nn.LoRAConfig) {
	trace.Assign(&m.lora, c)
	trace.Assign(&m.params, nn.Parameters(m))
	m.reshard()
}

// deltas has, for each adapted weight, a function that computes what its adapter adds to it.
func (m *Model) deltas() map[*tensor.Tensor]func() *tensor.Tensor {
	deltas := map[*tensor.Tensor]func() *tensor.Tensor{}
	for _, module := range m.layers {
		switch layer := module.(type) {
		case *nn.Linear:
			if layer.Adapter != nil {
				deltas[layer.Weight] = layer.Adapter.Delta
			}
		case *expertLinear:
			if layer.adapter != nil {
				deltas[layer.weight] = layer.delta
			}
		}
	}
	return deltas
}

func (m *Model) adaptableLayers() map[string]adaptable {
	layers := map[string]adaptable{}
	for name, module := range m.layers {
		if layer, ok := module.(adaptable); ok {
			layers[name] = layer
		}
	}
	return layers
}

// targeted returns the layers in order of name, so that a seed fixes their adapters.
func (m *Model) targeted(targets []string) ([]adaptable, error) {
	layers := m.adaptableLayers()
	names := slices.Sorted(maps.Keys(layers))
	for _, target := range targets {
		if target == headName && m.tied() {
			return nil, fmt.Errorf("%s cannot be a LoRA target: its weight is tied to the embedding", headName)
		}
		if !slices.ContainsFunc(names, func(name string) bool { return matches(name, target) }) {
			return nil, fmt.Errorf("the LoRA target %q matches no linear layer: the model has %s", target, layerKinds(names))
		}
	}
	var chosen []adaptable
	for _, name := range names {
		if slices.ContainsFunc(targets, func(target string) bool { return matches(name, target) }) {
			chosen = append(chosen, layers[name])
		}
	}
	return chosen, nil
}

func matches(name, target string) bool {
	switch target {
	case allLinear:
		return name != headName
	case "experts":
		return strings.Contains(name, ".experts.")
	}
	return strings.HasSuffix("."+name, "."+target)
}

// layerKinds lists the distinct last parts of dotted names.
func layerKinds(names []string) string {
	var kinds []string
	for _, name := range names {
		kinds = append(kinds, name[strings.LastIndexByte(name, '.')+1:])
	}
	slices.Sort(kinds)
	return strings.Join(slices.Compact(kinds), ", ")
}
