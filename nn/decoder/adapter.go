package decoder

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/tensor"
)

// peftPrefix is where PEFT's wrappers put the model that they adapt.
const peftPrefix = "base_model.model."

// Since this version, PEFT factors each matrix of a stack as it is stored, into B·A. Before, it factored the transpose,
// as it still does of a stack that is declared to be transposed.
const stacksAsStoredSince = "0.19.1"

// peftConfig is an adapter_config.json.
type peftConfig struct {
	Type    string   `json:"peft_type"`
	Version string   `json:"peft_version"`
	Task    string   `json:"task_type"`
	Base    string   `json:"base_model_name_or_path"`
	Rank    int      `json:"r"`
	Alpha   float64  `json:"lora_alpha"`
	Dropout float64  `json:"lora_dropout"`
	Bias    string   `json:"bias"`
	Modules []string `json:"target_modules"`
	// Experts and routers are no plain linear layers, so PEFT adapts their weights instead.
	Parameters []string `json:"target_parameters,omitempty"`
}

// SaveAdapter writes the model's LoRA adapters to dir in F32, in the layout of Hugging Face's PEFT, with
// the tokenizer's files. They refer to the folder that [Load] read, so dir must not be that one. It
// treats dir's other files as [Model.Save] does.
func (m *Model) SaveAdapter(dir string) error {
	checkpoint, err := m.adapterCheckpoint()
	if err == nil {
		err = m.write(checkpoint, dir)
	}
	if err != nil {
		return fmt.Errorf("saving to %s: %w", dir, err)
	}
	return nil
}

func (m *Model) adapterCheckpoint() (c safetensors.Checkpoint, err error) {
	switch {
	case m.lora.Rank == 0:
		return c, errors.New("the model has no LoRA adapters")
	case m.origin.storedAs == nil:
		return c, errors.New("the model's weights came from no folder, so nothing could load them under the adapters")
	}
	config := peftConfig{
		Type: "LORA", Version: stacksAsStoredSince, Task: "CAUSAL_LM", Base: m.origin.dir, Bias: "none", Modules: []string{},
		Rank: m.lora.Rank, Alpha: m.lora.Alpha, Dropout: m.lora.Dropout,
	}
	adapted := func(own string) bool { return adapterOf(m.layers[own]) != nil }
	for _, own := range slices.Sorted(maps.Keys(m.layers)) {
		if !adapted(own) {
			continue
		}
		module, weight := m.peftNames(own, adapted)
		if m.has(own, router) || matches(own, "experts") {
			config.Parameters = append(config.Parameters, weight)
		} else {
			config.Modules = append(config.Modules, module)
		}
		c.Entries = append(c.Entries, peftEntries(module, adapterOf(m.layers[own]), peftTransposes(m.layers[own], true))...)
	}
	for _, own := range m.origin.replaced {
		c.Entries = append(c.Entries, tensorfile.Entry(m.peftWeight(own, adapted(own)), m.endWeight(own)))
	}
	if config.Parameters != nil {
		config.Dropout = 0 // PEFT refuses any with them
	}
	if c.Files, err = m.origin.companions(); err != nil {
		return c, err
	}
	data, err := json.MarshalIndent(config, "", "  ")
	c.Adapter, c.Files[safetensors.AdapterConfigName] = true, append(data, '\n')
	return c, err
}

// adapterOf returns a layer's adapter, or nil.
func adapterOf(module nn.Module) *nn.LoRA {
	switch layer := module.(type) {
	case *nn.Linear:
		return layer.Adapter
	case *expertLinear:
		return layer.adapter
	}
	return nil
}

// peftTransposes reports whether PEFT's B·A is [in, out] for a layer. See stacksAsStoredSince.
func peftTransposes(module nn.Module, stacksAsStored bool) bool {
	stack, ok := module.(*expertLinear)
	return ok && stack.layout != DeclaredInputFirst && stacksAsStored == (stack.layout == InputFirst)
}

// peftNaming is that of transformers' model in memory.
func (m *Model) peftNaming() naming {
	if m.config.family.Renamed {
		return bodyInside
	}
	return m.origin.naming
}

// peftNames returns the module under which PEFT files a layer's adapter, and the name of its weight.
func (m *Model) peftNames(own string, adapted func(own string) bool) (module, weight string) {
	if !matches(own, "experts") {
		own += ".weight"
	}
	weight = m.peftNaming().of(own)
	module = weight[:strings.LastIndexByte(weight, '.')]
	// PEFT wraps the experts once for each weight, and the wrapper of down_proj goes outside.
	if experts, inner := strings.CutSuffix(own, ".gate_up_proj"); inner && adapted(experts+".down_proj") {
		module += ".base_layer"
	}
	return module, weight
}

// peftWeight returns the name under which PEFT stores the whole weight of the embedding or the output projection.
func (m *Model) peftWeight(own string, adapted bool) string {
	if adapted {
		own += ".base_layer"
	}
	return peftPrefix + m.peftNaming().of(own) + ".weight"
}

// endWeight returns the weight of the embedding or of the output projection.
func (m *Model) endWeight(own string) *tensor.Tensor {
	if own == headName {
		return m.head.Weight
	}
	return m.embedding.Weight
}

func peftMatrices(module string) (a, b string) {
	return peftPrefix + module + ".lora_A.weight", peftPrefix + module + ".lora_B.weight"
}

// peftEntries stores an adapter as two matrices, which if transposed are the factors of its transpose. For a
// stack of n, the rows of A run over [n, rank] and the columns of B over [rank, n].
func peftEntries(module string, l *nn.LoRA, transposed bool) []safetensors.Entry {
	a, b := tensorfile.ShapeOf(l.A), tensorfile.ShapeOf(l.B)
	n, rank, in, out := 1, a[len(a)-2], a[len(a)-1], b[len(b)-2]
	if len(a) > 2 {
		n = a[0]
	}
	wholeA := func() *tensor.Tensor { return fsdp.Whole(l.A) }
	wholeB := func() *tensor.Tensor { return fsdp.Whole(l.B) }
	if transposed {
		in, out = out, in
		wholeA = func() *tensor.Tensor { return fsdp.Whole(l.B).Transpose(-2, -1) }
		wholeB = func() *tensor.Tensor { return fsdp.Whole(l.A).Transpose(-2, -1) }
	}
	nameA, nameB := peftMatrices(module)
	return []safetensors.Entry{
		tensorfile.Computed(nameA, tensor.F32, []int{n * rank, in}, func() *tensor.Tensor {
			return wholeA().To(tensor.F32).Reshape(n*rank, in).Clone()
		}),
		tensorfile.Computed(nameB, tensor.F32, []int{out, rank * n}, func() *tensor.Tensor {
			return wholeB().To(tensor.F32).Reshape(n, out, rank).Permute(1, 2, 0).Reshape(out, rank*n).Clone()
		}),
	}
}

// fromPEFT sets an adapter from the matrices that [peftEntries] stores.
func fromPEFT(l *nn.LoRA, a, b *tensor.Tensor, transposed bool) {
	rank := l.A.Dim(-2)
	a, b = a.Reshape(-1, rank, a.Dim(1)), b.Reshape(b.Dim(0), rank, -1).Permute(2, 0, 1)
	if transposed {
		a, b = b.Transpose(1, 2), a.Transpose(1, 2)
	}
	l.A.CopyFrom(a.Reshape(l.A.Shape()...))
	l.B.CopyFrom(b.Reshape(l.B.Shape()...))
}
