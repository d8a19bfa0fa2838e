package decoder

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

// shardBytes is the size past which transformers, too, splits a checkpoint.
const shardBytes = 5_000_000_000

// companionNames are the files that go along with a model, where its folder has them.
var companionNames = []string{
	"tokenizer.json", "tokenizer.model", "tokenizer_config.json", "special_tokens_map.json",
	"added_tokens.json", "vocab.json", "merges.txt", "chat_template.jinja", "chat_template.json",
	"generation_config.json", "preprocessor_config.json", "processor_config.json",
}

// Save writes the model to dir as a Hugging Face folder, with its weights under the
// names that they were loaded by. The tensors that [Load] passed over, and the
// tokenizer's files, are copied from the folder that the model came from.
//
// Weights that are trained are written in F32. So are those with a LoRA adapter, which
// is merged into what is written and stays as it is in the model. Other frozen weights
// keep their dtype, to which quantized ones are widened. The config declares the dtype that transformers is to load them in: F32 after a
// full fine-tune, much of which a half would round away, and after LoRA that of the frozen model.
//
// An interrupted save leaves dir's earlier weights whole. Weights from an earlier
// Save are replaced; any other file that is in the way, such as the original weights
// when dir is the model's own folder, is kept in a subfolder named replaced-N.
func (m *Model) Save(dir string) error {
	return m.save(dir, func(weight *tensor.Tensor, trained bool) tensor.DType {
		if trained {
			return tensor.F32
		}
		return weight.DType()
	})
}

// SaveAs is [Model.Save] with all the model's weights in one dtype: F32, BF16 or F16. A number that is too
// large for it becomes infinite, with a warning.
func (m *Model) SaveAs(dir string, dtype tensor.DType) error {
	return m.save(dir, func(*tensor.Tensor, bool) tensor.DType { return dtype })
}

// A dtypeRule says which dtype a weight is saved in.
type dtypeRule func(weight *tensor.Tensor, trained bool) tensor.DType

func (m *Model) save(dir string, rule dtypeRule) error {
	checkpoint, err := m.checkpoint(rule)
	if err == nil {
		err = m.write(checkpoint, dir)
	}
	if err != nil {
		return fmt.Errorf("saving to %s: %w", dir, err)
	}
	return nil
}

func (m *Model) write(c safetensors.Checkpoint, dir string) error {
	return tensorfile.Save(m.params, c.Entries, func(entries []safetensors.Entry) error {
		c.Entries = entries
		return c.Save(dir)
	})
}

func (m *Model) checkpoint(rule dtypeRule) (c safetensors.Checkpoint, err error) {
	entries, dtype := m.weightEntries(rule)
	switch {
	case m.embedding.Weight.IsShapeOnly():
		return c, errors.New("the model's weights are shape-only")
	case torchNames[dtype] == "":
		return c, fmt.Errorf("the dtype is %s, not f32, bf16 or f16", dtype)
	}
	carried, err := m.origin.carriedEntries()
	if err != nil {
		return c, err
	}
	files, err := m.origin.companions()
	if err != nil {
		return c, err
	}
	files[configName], err = declare(m.config.source, dtype, m.tied())
	return safetensors.Checkpoint{Entries: append(entries, carried...), Files: files, ShardBytes: shardBytes}, err
}

// weightEntries also returns the dtype to declare, which holds the embedding and all that is trained.
func (m *Model) weightEntries(rule dtypeRule) (entries []safetensors.Entry, declared tensor.DType) {
	deltas := m.deltas()
	for own, weight := range nn.NamedParameters(m) {
		if strings.Contains(own, ".lora_") {
			continue
		}
		p, loaded := m.origin.storedAs[own]
		if !loaded {
			p = m.placements(own, tensorfile.ShapeOf(weight), textOnly)[0]
		}
		delta := deltas[weight]
		dtype := rule(weight, weight.RequiresGrad() || delta != nil)
		if m.has(own, buffer) {
			dtype = weight.DType()
		}
		if weight.RequiresGrad() || weight == m.embedding.Weight {
			declared = commonDType(declared, dtype)
		}
		if p.apart {
			entries = append(entries, m.layers[own].(*expertLinear).entriesApart(p, dtype)...)
			continue
		}
		for _, name := range p.names {
			entries = append(entries, weightEntry(name, weight, dtype, delta))
		}
	}
	return entries, declared
}

// weightEntry is weight in dtype, plus delta's result unless that is nil.
func weightEntry(name string, weight *tensor.Tensor, dtype tensor.DType, delta func() *tensor.Tensor) safetensors.Entry {
	if delta == nil && dtype == weight.DType() {
		return tensorfile.Entry(name, weight)
	}
	return tensorfile.Computed(name, dtype, tensorfile.ShapeOf(weight), func() *tensor.Tensor {
		value := weight
		if delta != nil {
			value = delta().AddInPlace(weight)
		}
		return tensorfile.ShardedLike(weight, rounded(name, value, dtype))
	})
}

// entriesApart cuts the stack into the tensors of p, each with its part of the adapter's change.
func (l *expertLinear) entriesApart(p placement, dtype tensor.DType) (entries []safetensors.Entry) {
	whole := tensorfile.ShapeOf(l.weight)
	shape, perExpert := p.shapeOfEach(whole), len(p.names)/whole[0]
	for i, name := range p.names {
		entries = append(entries, tensorfile.FromRow(name, dtype, shape, l.weight, i/perExpert, func(expert int) *tensor.Tensor {
			value := l.weight.Select(0, expert)
			if l.adapter != nil {
				value = l.deltaOf(expert).AddInPlace(value)
			}
			return rounded(name, value.Narrow(0, i%perExpert*shape[0], shape[0]).Clone(), dtype)
		}))
	}
	return entries
}

// rounded converts the values of a stored tensor, with a warning if they overflow.
func rounded(name string, value *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	result := value.To(dtype)
	if dtype == tensor.F16 && result.IsInf().And(value.IsFinite()).Any().Item() != 0 {
		slog.Warn("decoder: a weight overflows f16, and is saved with infinities; save it in bf16 or f32", "tensor", name)
	}
	return result
}

// carriedEntries finds the carried tensors afresh, as a save into o.dir moves them.
func (o origin) carriedEntries() ([]safetensors.Entry, error) {
	if len(o.carried) == 0 {
		return nil, nil
	}
	stored, err := safetensors.ReadFolder(o.dir)
	if err != nil {
		return nil, err
	}
	var entries []safetensors.Entry
	for _, name := range o.carried {
		t, ok := stored[name]
		if !ok {
			return nil, fmt.Errorf("%s no longer has tensor %s", o.dir, name)
		}
		if t.DType == graph.StoredName(tensor.E4M3) && !strings.HasPrefix(name, o.naming.of("model.layers.")) {
			slog.Warn("decoder: a tensor outside the text model is copied in float8, though the saved config has no "+quantizationField, "tensor", name)
		}
		entries = append(entries, safetensors.Copy(t))
	}
	return entries, nil
}

// companions returns the files of the model's folder, and over them those of any adapter's.
func (o origin) companions() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, dir := range slices.DeleteFunc([]string{o.dir, o.adapterDir}, func(dir string) bool { return dir == "" }) {
		for _, name := range companionNames {
			data, err := os.ReadFile(filepath.Join(dir, name))
			if errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return nil, err
			}
			if files[name] = data; name == "tokenizer_config.json" && bytes.Contains(data, []byte(`"chat_template"`)) {
				delete(files, "chat_template.jinja") // the earlier folder's, which would come first
			}
		}
	}
	return files, nil
}
