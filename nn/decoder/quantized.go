package decoder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/internal/quantize"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

// This file holds matrices in a few bits: those that a checkpoint stores so, and those that are rounded to NF4.

// Quantize applies [nn.Quantize] to the weights of the linear layers inside the blocks, experts included. The
// routers, the gates of the delta rule, the embedding and the output projection stay as they are.
func (m *Model) Quantize() {
	for _, weight := range m.matrices() {
		nn.Quantize(weight)
	}
}

// LoadQuantized is [Load] and then [Model.Quantize], but has only one of those weights whole at a time.
func LoadQuantized(dir string) (*Model, error) { return loadFolder(dir, loader{inNF4: true}) }

// matrices returns the weights that can be quantized, by name.
func (m *Model) matrices() map[string]*tensor.Tensor {
	weights := map[string]*tensor.Tensor{}
	for name, module := range m.layers {
		switch layer := module.(type) {
		case *nn.Linear:
			if name != headName && !m.has(name, exact|router) {
				weights[name+".weight"] = layer.Weight
			}
		case *expertLinear:
			weights[name] = layer.weight
		}
	}
	return weights
}

// roundingToNF4 quantizes the matrices that source supplies.
func roundingToNF4(c *Config, source weightSource) weightSource {
	matrices := NewShapeOnly(c).matrices()
	return func(name string, initial Init, shape []int) *tensor.Tensor {
		weight := source(name, initial, shape)
		if matrices[name] != nil {
			nn.Quantize(weight)
		}
		return weight
	}
}

const quantizationField = "quantization_config"

// quantization is what a config's quantization_config says. A checkpoint's own tensors decide which weights
// are quantized, so the rest is only for planning without one.
type quantization struct {
	format      quantize.Stored // or nil
	expertsOnly bool
	except      []string // layers, by their names or a part of those
}

// Quantized reports whether the config says that its checkpoint has quantized weights, which [Load] leaves frozen.
func (c *Config) Quantized() bool { return c.quantization.format != nil }

func readQuantization(root Fields) (q quantization) {
	if !root.isSet(quantizationField) {
		return q
	}
	f := root.object(quantizationField)
	q.except = optional(f, "modules_to_not_convert", optional[[]string](f, "ignored_layers", nil))
	switch f.OneOf("quant_method", "fp8", "mxfp4") {
	case "mxfp4":
		q.format, q.expertsOnly = quantize.MXFP4{}, true
	case "fp8":
		if !strings.EqualFold(optional(f, "activation_scheme", "dynamic"), "dynamic") {
			f.Refuse("activation_scheme", "must be dynamic")
		}
		const tile, usual = "weight_block_size", 128
		sizes := optional(f, tile, []int{usual, usual})
		if f.isNull(tile) || len(sizes) != 2 || slices.Min(sizes) < 1 || slices.Max(sizes) > maxWidth {
			f.Refuse(tile, "must be two positive numbers")
			return q
		}
		q.format = quantize.Float8{Rows: sizes[0], Columns: sizes[1]}
	}
	return q
}

// plan makes a shape-only model's weights what its checkpoint is likely to have.
func (q quantization) plan(m *Model) {
	if q.format == nil {
		return
	}
	for name, weight := range m.matrices() {
		excepted := slices.ContainsFunc(q.except, func(layer string) bool { return strings.Contains("."+name+".", "."+ownName(layer)+".") })
		if !excepted && (!q.expertsOnly || weight.Rank() == 3) {
			quantize.Replace(weight, q.format.ShapeOnly(weight.DType(), weight.Shape()))
		}
	}
}

// isQuantized reports whether the checkpoint has the scales of a weight.
func (l *loader) isQuantized(name string) bool {
	if l.format == nil {
		return false
	}
	_, scales := l.format.Names(name)
	return l.has(scales)
}

// pairOf returns the tensors that hold a quantized weight of the given shape.
func (l *loader) pairOf(name string, shape []int) (quantize.Pair, error) {
	codes, scales := l.format.Names(name)
	pair := quantize.Pair{Codes: l.stored[codes], Scales: l.stored[scales]}
	switch {
	case !l.has(codes) || !l.has(scales):
		return pair, fmt.Errorf("%s: the weights must have both %s and %s", l.dir, codes, scales)
	case len(shape) < 2:
		return pair, fmt.Errorf("%s has tensor %s, but only matrices can be quantized", pair.Scales.Path, scales)
	}
	return pair, l.format.Check(pair, shape, configName)
}

// readQuantized gives the weight the embedding's dtype, which is the one that the model computes in.
func (l *loader) readQuantized(p placement, shape []int) (*tensor.Tensor, error) {
	if len(p.names) > 1 && !p.apart {
		return nil, fmt.Errorf("%s: tensor %s is quantized, and so cannot be tied to %s", l.dir, p.names[0], p.names[1])
	}
	pairs := make([]quantize.Pair, len(p.names))
	for i, name := range p.names {
		var err error
		if pairs[i], err = l.pairOf(name, p.shapeOfEach(shape)); err != nil {
			return nil, err
		}
	}
	dtype, _ := tensorfile.DType(l.stored[l.storedAs[embeddingWeight].names[0]])
	if torchNames[dtype] == "" {
		dtype = tensor.BF16
	}
	return l.format.Read(pairs, dtype, shape)
}
