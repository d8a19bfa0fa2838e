package decoder

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/internal/quantize"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

const embeddingWeight, headWeight = embeddingName + ".weight", headName + ".weight"

// origin is what a save needs to know of the folder that a model came from.
type origin struct {
	dir    string
	naming naming
	// storedAs says where the checkpoint has each weight; a tied one may have two names.
	storedAs map[string]placement
	// carried names the checkpoint's tensors that the model has no use for.
	carried []string
	// replaced names the layers whose weights an adapter's file has overwritten.
	replaced []string
	// adapterDir is that file's folder, or "".
	adapterDir string
}

// Load reads the Hugging Face folder dir: its config.json, and its weights from
// model.safetensors or from shards, each in the dtype that it is stored in: f32, bf16
// or f16. Those in MXFP4 or block-scaled float8 stay so, and are frozen. If the folder has no weights,
// they are random, as from [New].
//
// Every name and shape is checked before any weight is read. Tensors that the text
// model does not use, such as a vision model's, stay on the disk until [Model.Save].
func Load(dir string) (*Model, error) { return loadFolder(dir, loader{}) }

func loadFolder(dir string, l loader) (*Model, error) {
	release, err := safetensors.Pin(dir)
	if err != nil {
		return nil, err
	}
	defer release()
	c, err := ReadConfig(dir)
	if err != nil {
		return nil, err
	}
	stored, err := safetensors.ReadFolder(dir)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(dir, safetensors.AdapterConfigName)); err == nil {
		slog.Warn("decoder: the folder has an adapter beside its model, which transformers would apply; only the model is loaded", "folder", dir)
	}
	l.origin, l.stored, l.format = origin{dir: dir, naming: textOnly}, stored, c.quantization.format
	var m *Model
	switch {
	case len(stored) > 0:
		if m, err = l.load(c); err != nil {
			return nil, err
		}
	case c.Quantized():
		return nil, fmt.Errorf("%s has no weights, and random ones cannot follow the %s in %s", dir, quantizationField, configName)
	case l.sharded:
		m = NewSharded(c)
	default:
		m = l.build(c, initialWeights(c.dtype))
	}
	m.origin = l.origin
	m.origin.dir, err = filepath.Abs(dir)
	return m, err
}

// A loader matches a checkpoint's tensors to a model's weights.
type loader struct {
	origin
	stored map[string]safetensors.Tensor
	format quantize.Stored // of the quantized ones, or nil

	sharded, inNF4 bool
}

func (l *loader) build(c *Config, source weightSource) *Model {
	if l.inNF4 {
		source = roundingToNF4(c, source)
	}
	return build(c, source)
}

func (l *loader) load(c *Config) (*Model, error) {
	if err := l.match(c); err != nil {
		return nil, err
	}
	var err error
	m := l.build(c, func(name string, _ Init, shape []int) *tensor.Tensor {
		var weight *tensor.Tensor
		if err == nil {
			weight, err = l.read(l.storedAs[name], shape)
		}
		if err != nil {
			return tensor.ShapeOnly(c.dtype, shape...)
		}
		return weight
	})
	if l.sharded && err == nil {
		m.Shard()
	}
	return m, err
}

// match fills in storedAs and carried, from the headers alone.
func (l *loader) match(c *Config) error {
	for _, n := range namings {
		if l.has(n.of(embeddingWeight)) || l.has(n.of(normName+".weight")) {
			l.naming = n
			break
		}
	}
	l.storedAs = map[string]placement{}
	unused, m := maps.Clone(l.stored), NewShapeOnly(c)
	for own, weight := range nn.NamedParameters(m) {
		ways := m.placements(own, weight.Shape(), l.naming)
		p := ways[max(0, slices.IndexFunc(ways, func(p placement) bool { return l.has(p.names[0]) || l.isQuantized(p.names[0]) }))]
		if head := l.naming.of(headWeight); c.tied && own == embeddingWeight && l.has(head) {
			p.names = slices.DeleteFunc(append(p.names, head), func(name string) bool { return !l.has(name) })
		}
		quantized := slices.ContainsFunc(p.names, l.isQuantized)
		for _, name := range p.names {
			if quantized {
				pair, err := l.pairOf(name, p.shapeOfEach(weight.Shape()))
				if err != nil {
					return err
				}
				delete(unused, pair.Codes.Name)
				delete(unused, pair.Scales.Name)
				continue
			}
			if !l.has(name) {
				return fmt.Errorf("%s: the weights have no tensor %s, which %s calls for", l.dir, name, configName)
			}
			if err := checkWeight(l.stored[name], p.shapeOfEach(weight.Shape())); err != nil {
				return err
			}
			delete(unused, name)
		}
		l.storedAs[own] = p
	}

	l.carried = slices.Sorted(maps.Keys(unused))
	for _, name := range l.carried {
		layer, isBias := strings.CutSuffix(name, ".bias")
		if _, carried := unused[layer+".weight"]; isBias && l.has(layer+".weight") && !carried {
			return fmt.Errorf("%s has tensor %s, but %s gives that layer no bias", unused[name].Path, name, configName)
		}
	}
	if i := slices.IndexFunc(l.carried, func(name string) bool {
		return strings.HasPrefix(name, l.naming.of("model.layers.")) && strings.HasSuffix(name, ".weight")
	}); i >= 0 {
		slog.Warn("decoder: the config leaves layers of the checkpoint unused", "tensor", l.carried[i], "file", unused[l.carried[i]].Path)
	}
	return nil
}

func (l *loader) has(name string) bool {
	_, ok := l.stored[name]
	return ok
}

func checkWeight(t safetensors.Tensor, shape []int) error {
	if dtype, err := tensorfile.DType(t); err != nil || torchNames[dtype] == "" {
		return fmt.Errorf("%s: tensor %s is %s, but weights must be F32, BF16 or F16, unless they have the scales that a %s describes", t.Path, t.Name, t.DType, quantizationField)
	}
	return tensorfile.CheckShape(t, shape, configName)
}

func (l *loader) read(p placement, shape []int) (*tensor.Tensor, error) {
	stored := make([]safetensors.Tensor, len(p.names))
	for i, name := range p.names {
		stored[i] = l.stored[name]
	}
	switch {
	case l.isQuantized(p.names[0]):
		return l.readQuantized(p, shape)
	case p.apart:
		return tensorfile.ReadStack(stored, shape, l.sharded)
	case l.sharded:
		return tensorfile.ReadShard(stored...)
	}
	return tensorfile.ReadTied(stored...)
}
