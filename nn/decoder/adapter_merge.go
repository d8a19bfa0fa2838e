package decoder

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// MergeInto changes the weights of a model that [Load] read, so that it computes what PEFT does with the adapter.
// Those that it adds to become F32. It takes LoRA and DoRA with any ranks and alphas, on linear layers, experts
// and the embedding, and with them trained biases, tokens and whole modules. A save has the adapter's tokenizer files.
func (a *Adapter) MergeInto(m *Model) error {
	if err := m.checkTakesAdapter(); err != nil {
		return err
	}
	release, err := safetensors.Pin(a.dir)
	if err != nil {
		return err
	}
	defer release()
	m.origin.adapterDir = a.dir
	return m.merge(a.dir)
}

// A merger takes each tensor of an adapter's file to its place. It keeps the first fault, after which, as for a
// shape-only model, it computes nothing.
type merger struct {
	*Model
	adapterConfig
	file *tensorfile.File
	err  error
}

func (m *Model) merge(dir string) (err error) {
	g := &merger{Model: m}
	if g.adapterConfig, err = readAdapterConfig(dir); err != nil {
		return err
	}
	if g.file, err = m.openAdapterFile(dir); err != nil {
		return err
	} else if len(g.file.Left()) == 0 {
		return fmt.Errorf("%s has an adapter for none of the model's layers", dir)
	}
	tensor.NoGrad(func() {
		g.resize()
		g.replaceWeights()
		g.replaceTokens()
		g.foldLayers()
	})
	if m.adapted(nn.LoRAConfig{}); g.err != nil {
		return g.err
	}
	return g.file.CheckRest()
}

func (g *merger) nameOf(own string) string { return peftPrefix + g.peftNaming().of(own) }

func (g *merger) computes() bool { return g.err == nil && !g.embedding.Weight.IsShapeOnly() }

// take returns a stored tensor, which is nil unless g computes.
func (g *merger) take(name string, shape ...int) (value *tensor.Tensor) {
	var stored safetensors.Tensor
	if g.err == nil {
		stored, g.err = g.file.Claim(wantFloats(name, shape...))
	}
	if g.computes() {
		value, g.err = tensorfile.Read(stored)
	}
	return value
}

func replace(weight, with *tensor.Tensor) {
	old := *(*trace.Tensor)(weight)
	(*trace.Tensor)(weight).Replace((*trace.Tensor)(with))
	old.Free()
}

// widened makes a weight F32, so that nothing of a change to it is rounded away.
func widened(weight *tensor.Tensor) *tensor.Tensor {
	if (*trace.Tensor)(weight).Widen(); weight.DType() != tensor.F32 {
		replace(weight, weight.To(tensor.F32))
	}
	return weight
}

// part unties the model if a change is to one of the embedding and the output projection alone.
func (g *merger) part(layer string) {
	if g.tied() && (layer == embeddingName || layer == headName) {
		g.untie()
	}
}

// wholeName returns the name under which the file has all of a layer's weight or bias, or "".
func (g *merger) wholeName(layer, member string) string {
	for _, wrapper := range []string{"", ".base_layer", ".token_adapter.base_layer"} {
		if name := g.nameOf(layer + wrapper + "." + member); g.file.Has(name) {
			return name
		}
	}
	return ""
}

// resize follows a stored embedding that has rows for other tokens than the model's. Its values come later.
func (g *merger) resize() {
	shape := g.file.ShapeOf(g.wholeName(embeddingName, "weight"))
	if len(shape) != 2 || shape[0] == g.config.vocab || shape[0] < 1 || shape[0] > maxWidth || shape[1] != g.config.hidden {
		return
	}
	if g.wholeName(headName, "weight") == "" && (!g.tied() || g.isSaved(embeddingName)) {
		g.err = fmt.Errorf("%s: the adapter has an embedding for %d tokens, but no %s for them", g.path, shape[0], headName)
		return
	}
	for _, weight := range slices.Compact([]*tensor.Tensor{g.embedding.Weight, g.head.Weight}) {
		if g.computes() {
			replace(weight, tensor.Zeros(weight.DType(), shape...))
		} else {
			(*trace.Tensor)(weight).Replace((*trace.Tensor)(tensor.ShapeOnly(weight.DType(), shape...)))
		}
	}
	g.config = g.config.amended(shape[0], g.tied())
}

// isSaved reports whether PEFT has trained a copy of a layer that it does not tie to any other.
func (g *merger) isSaved(layer string) bool {
	return !g.keepsTied && slices.ContainsFunc(g.saved, func(end string) bool { return strings.HasSuffix(layer, ownName(end)) })
}

// replaceWeights takes those that are stored whole: of modules_to_save, trained biases, and the layers at either end.
func (g *merger) replaceWeights() {
	if g.isSaved(embeddingName) || g.isSaved(headName) {
		g.part(headName)
	}
	weights := maps.Collect(nn.NamedParameters(g.Model))
	weights[headWeight] = g.head.Weight
	for _, own := range slices.Sorted(maps.Keys(weights)) {
		dot := strings.LastIndexByte(own, '.')
		if name := g.wholeName(own[:dot], own[dot+1:]); name != "" {
			if value := g.take(name, weights[own].Shape()...); value != nil {
				replace(weights[own], value.To(commonDType(value.DType(), weights[own].DType())))
			}
		}
	}
}

// replaceTokens takes the rows of trainable_token_indices, which a tied output projection shares.
func (g *merger) replaceTokens() {
	for _, own := range []string{embeddingName, headName} {
		name := g.nameOf(own + ".token_adapter.trainable_tokens_delta")
		for end, ids := range g.tokens {
			if !g.file.Has(name) || !strings.HasSuffix(own, ownName(end)) && (end != embeddingName || !g.tied()) {
				continue
			}
			if i := slices.IndexFunc(ids, func(id int) bool { return id < 0 || id >= g.config.vocab }); i >= 0 && g.err == nil {
				g.err = fmt.Errorf("%s: trainable_token_indices has %d, but the model has %d tokens", g.path, ids[i], g.config.vocab)
			}
			if rows := g.take(name, len(ids), g.config.hidden); rows != nil {
				for i, id := range ids {
					widened(g.endWeight(own)).Select(0, id).CopyFrom(rows.Select(0, i).To(tensor.F32))
				}
			}
		}
	}
}

func (g *merger) foldLayers() {
	layers := g.Members()
	layers[headName] = g.head
	for _, own := range slices.Sorted(maps.Keys(layers)) {
		switch layer := layers[own].(type) {
		case *nn.Embedding:
			g.fold(own, "lora_embedding_%s", nil, layer.Weight.Dim(1), layer.Weight.Dim(0), func() *tensor.Tensor { return widened(layer.Weight).T() })
		case *nn.Linear:
			for _, name := range g.storedNames(own + ".weight") {
				g.fold(strings.TrimSuffix(name, ".weight"), linearFactor, layer.Bias, layer.Weight.Dim(0), layer.Weight.Dim(1),
					func() *tensor.Tensor { return widened(layer.Weight) })
			}
		case *expertLinear:
			g.foldStack(own, layer)
			g.foldExperts(own, layer)
		}
	}
}

const linearFactor = "lora_%s.weight"

// storedNames returns what a checkpoint, and so an older transformers, may call a linear layer's weight.
func (g *merger) storedNames(own string) (names []string) {
	for _, p := range g.placements(own, nil, textOnly) {
		names = append(names, p.names...)
	}
	return slices.Compact(names)
}

// fold merges any adapter of one matrix [out, in], which weight returns as a view.
func (g *merger) fold(module, factor string, bias *tensor.Tensor, out, in int, weight func() *tensor.Tensor) {
	name := func(member string) string { return g.nameOf(module + "." + member) }
	if g.err != nil || !g.file.Has(name(fmt.Sprintf(factor, "A"))) {
		return
	}
	if g.err = g.checkSelected(module); module == headName && g.keepsTied {
		g.err = nil // PEFT adds this one unasked
	}
	g.part(module)
	rank, scale := g.of(slices.Concat(spellings(module), spellings(module+".weight"))...)
	a, b := g.take(name(fmt.Sprintf(factor, "A")), rank, in), g.take(name(fmt.Sprintf(factor, "B")), out, rank)
	if g.computes() {
		delta := (&nn.LoRA{A: a.To(tensor.F32), B: b.To(tensor.F32), Scale: scale}).Delta()
		weight().AddInPlace(delta)
		delta.Free()
	}
	if g.dora { // each row gets the length that was learned
		if lengths := g.take(name("lora_magnitude_vector"), out); lengths != nil {
			w := weight()
			w.MulInPlace(lengths.To(tensor.F32).Div(w.Square().Sum(1).Sqrt()).Unsqueeze(1))
		}
	}
	if g.biased && factor == linearFactor {
		if bias == nil && g.err == nil {
			g.err = fmt.Errorf("%s: lora_bias is true, but %s has no bias to merge it into", g.path, module)
		}
		if added := g.take(name("lora_B.bias"), out); added != nil {
			widened(bias).AddInPlace(added.To(tensor.F32).Scale(scale))
		}
	}
}

// foldExperts merges adapters from before transformers 5, in which each expert's layers were modules.
func (g *merger) foldExperts(own string, l *expertLinear) {
	p := g.placements(own, l.weight.Shape(), textOnly)[0]
	if !p.apart {
		return
	}
	shape, perExpert := p.shapeOfEach(l.weight.Shape()), len(p.names)/l.weight.Dim(0)
	for i, name := range p.names {
		g.fold(strings.TrimSuffix(name, ".weight"), linearFactor, nil, shape[0], shape[1], func() *tensor.Tensor {
			return widened(l.weight).Select(0, i/perExpert).Narrow(0, i%perExpert*shape[0], shape[0])
		})
	}
}

// foldStack merges the adapter of one of target_parameters.
func (g *merger) foldStack(own string, l *expertLinear) {
	module, _ := g.peftNames(own, g.listed)
	nameA, nameB := peftMatrices(module)
	if !g.listed(own) || !g.file.Has(nameA) {
		return
	}
	rank, scale := g.of(spellings(own)...)
	in, out := l.sizes()
	n, transposed := l.weight.Dim(0), peftTransposes(l, g.stacksAsStored)
	storedIn, storedOut := in, out
	if transposed {
		storedIn, storedOut = out, in
	}
	if a, b := g.take(nameA, n*rank, storedIn), g.take(nameB, storedOut, rank*n); g.computes() {
		lora := &nn.LoRA{A: tensor.Zeros(tensor.F32, n, rank, in), B: tensor.Zeros(tensor.F32, n, out, rank), Scale: scale}
		fromPEFT(lora, a, b, transposed)
		delta := lora.Delta()
		l.outputFirst(widened(l.weight)).AddInPlace(delta)
		delta.Free()
	}
}
