package float8

import (
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Config says how [Convert] changes a module. The zero value makes all its layers tensorwise.
type Config struct {
	Scaling Scaling
	// Filter, if set, chooses layers by their full names. A router and an output projection are usually
	// left out.
	Filter func(name string) bool
}

// A Stack is a module that keeps one linear layer of every expert in a single weight.
type Stack interface {
	// StackedWeight returns the weight, [experts, out, in] or [experts, in, out].
	StackedWeight() *tensor.Tensor
	// SetProducts gives it a product for each expert, to call with that expert's matrix as [out, in].
	SetProducts([]nn.Product)
}

// orientedStack is a [Stack] that says whether its matrices are [in, out].
type orientedStack interface{ InputFirst() bool }

// Layers are those that one call of [Convert] chose.
type Layers struct {
	converted []string
	skipped   []string
	weights   []*weight // of the tensorwise layers
}

// alignment is what the tensor cores need a row of float8 to be a multiple of. The backward pass reads
// a weight along its other side, so it holds for both.
const alignment = 16

// Convert makes the chosen layers of m multiply in float8: each [nn.Linear] and each [Stack]. Biases
// and LoRA adapters are left as they are, as are the weights' names and what is saved of them.
//
// A layer whose sizes are not both multiples of 16 stays as it was. [Layers.Skipped] says so, and so does
// the report of a compiled function that runs it.
//
// Package fsdp may shard m before or after. It gathers a weight in float8, unless that is tied to a layer that is not
// converted. A rowwise Stack must for that also have a method InputFirst() bool, which says whether its matrices are [in, out].
func Convert(m nn.Module, c Config) *Layers {
	c.Scaling.check("float8.Convert")
	l := &Layers{}
	otherUses := map[*tensor.Tensor]int{} // its names in m, less those in converted layers
	rowwise := map[*tensor.Tensor]trace.Encoding{}
	for name, member := range nn.NamedModules(m) {
		if len(member.Members()) == 0 {
			for _, values := range nn.NamedParameters(member) {
				otherUses[values]++
			}
		}
		if values, setProducts := linearLayer(member); values != nil && (c.Filter == nil || c.Filter(name)) {
			products, converted := l.productsOf(name, (*trace.Tensor)(values), c.Scaling)
			if setProducts(products); converted {
				otherUses[values]--
				if encoding, known := rowsOf(member); known && c.Scaling == Rowwise {
					rowwise[values] = encoding
				}
			}
		}
	}
	for _, w := range l.weights {
		if otherUses[(*tensor.Tensor)(w.values)] == 0 && w.values.IsWhole() && !w.values.IsQuantized() {
			w.values.SetEncoding(gathering{w, l})
		}
	}
	for values, encoding := range rowwise {
		if w := (*trace.Tensor)(values); otherUses[values] == 0 && w.IsWhole() && !w.IsQuantized() {
			w.SetEncoding(encoding)
		}
	}
	return l
}

// rowsOf returns how a layer's weight is gathered if it is rowwise.
func rowsOf(layer nn.Module) (_ byRows, known bool) {
	stack, oriented := layer.(orientedStack)
	if oriented && stack.InputFirst() {
		return byRows{-2}, true
	}
	_, isLinear := layer.(*nn.Linear)
	return byRows{-1}, oriented || isLinear
}

// productsOf returns one for each matrix of a layer's weight, and whether they are in float8.
func (l *Layers) productsOf(name string, values *trace.Tensor, scaling Scaling) ([]nn.Product, bool) {
	shape, w := values.WholeShape(), &weight{values: values}
	if len(shape) != 2 && len(shape) != 3 {
		trace.Failf("float8.Convert: the weight of %s is %v, not a matrix or a stack of them", nameOr(name), shape)
	}
	if values.Encoding() != nil { // from an earlier conversion
		values.SetEncoding(nil)
	}
	if shape[len(shape)-2]%alignment != 0 || shape[len(shape)-1]%alignment != 0 {
		why := fmt.Sprintf("%s is not in float8, and keeps its precision: its weight is %v, and the tensor cores take multiples of %d",
			nameOr(name), shape, alignment)
		l.skipped = append(l.skipped, why)
		return slices.Repeat([]nn.Product{noting(why)}, w.matrices()), false
	}

	l.converted = append(l.converted, name)
	if tied := slices.IndexFunc(l.weights, func(known *weight) bool { return known.values == values }); tied >= 0 {
		w = l.weights[tied]
	} else if scaling == Tensorwise {
		l.weights = append(l.weights, w)
	}
	products := make([]nn.Product, w.matrices())
	for i := range products {
		products[i] = func(x, matrix *tensor.Tensor) *tensor.Tensor { return linear(x, matrix, scaling, w.amaxOf(matrix, i)) }
	}
	return products, true
}

func nameOr(name string) string {
	if name == "" {
		return "the layer"
	}
	return name
}

// linearLayer returns m's weight and how to replace its products, or nil if it has none.
func linearLayer(m nn.Module) (*tensor.Tensor, func([]nn.Product)) {
	switch layer := m.(type) {
	case *nn.Linear:
		return layer.Weight, func(products []nn.Product) { layer.SetProduct(products[0]) }
	case Stack:
		return layer.StackedWeight(), layer.SetProducts
	}
	return nil, nil
}

// noting returns a layer's usual product, which tells the report why it is that.
func noting(why string) nn.Product {
	return func(x, weight *tensor.Tensor) *tensor.Tensor {
		trace.Note(why)
		return (&nn.Linear{Weight: weight}).Forward(x)
	}
}

// Converted returns the names of the layers that multiply in float8.
func (l *Layers) Converted() []string { return slices.Clone(l.converted) }

// Skipped returns a sentence for each layer that was chosen but stays as it was, with its name and why.
func (l *Layers) Skipped() []string { return slices.Clone(l.skipped) }
