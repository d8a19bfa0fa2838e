package decoder

import (
	"slices"
	"strings"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/tensor"
)

// NewSharded is [New] and then [Model.Shard], but computes only this rank's rows of each weight. They
// are the rows that one process would draw.
func NewSharded(c *Config) *Model {
	whole := initialWeights(c.dtype)
	m := build(c, func(name string, initial Init, shape []int) *tensor.Tensor {
		return fsdp.ShardOf(func() *tensor.Tensor { return whole(name, initial, shape) })
	})
	m.Shard()
	return m
}

// LoadSharded is [Load] and then [Model.Shard], but reads only this rank's rows of each weight.
func LoadSharded(dir string) (*Model, error) {
	if err := fsdp.Join(); err != nil {
		return nil, err
	}
	return loadFolder(dir, true)
}

// Shard divides the model's weights among the ranks, as [fsdp.Shard] does. The embedding is one unit,
// each block another, and the output projection with its norm the last. All ranks must then call
// [Model.Forward], [Model.Save] and the like together. Adding or merging adapters makes new units.
func (m *Model) Shard() {
	embedding := fsdp.Shard(nn.Group{embeddingName: m.embedding})
	embedding.KeepPrecision(m.embedding.Weight)
	embedding.SetUnshardInBackward(false)
	m.units = []*fsdp.Unit{embedding}

	for i := range m.blocks {
		m.units = append(m.units, m.shardWithin(layerName(i), nn.Group{}))
	}

	// The backward pass begins with the head, so freeing its weights would gain nothing.
	head := m.shardWithin(normName, nn.Group{headName: m.head})
	head.SetReshardAfterForward(false)
	m.units = append(m.units, head)
}

// shardWithin makes a unit of the given layers, and of those that have the name or lie within it.
func (m *Model) shardWithin(outer string, layers nn.Group) *fsdp.Unit {
	var unrounded []*tensor.Tensor
	for name, layer := range m.layers {
		if !strings.HasPrefix(name+".", outer+".") {
			continue
		}
		if layers[name] = layer; m.has(name, exact) {
			unrounded = append(unrounded, nn.Parameters(layer)...)
		}
	}
	unit := fsdp.Shard(layers)
	unit.KeepPrecision(unrounded...)
	return unit
}

// Units returns those that [Model.Shard] made, in the order in which they run.
func (m *Model) Units() []*fsdp.Unit { return slices.Clone(m.units) }

// reshard keeps the units, if there are any, in step with the layers.
func (m *Model) reshard() {
	if m.units != nil {
		m.Shard()
	}
}

// inUnit returns fn's result, computed with the weights of unit i whole.
func (m *Model) inUnit(i int, fn func() *tensor.Tensor) *tensor.Tensor {
	if m.units == nil {
		return fn()
	}
	return m.units[i].Run(fn)
}
