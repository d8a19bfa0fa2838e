package decoder

import (
	"maps"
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
	return loadFolder(dir, loader{sharded: true})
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
		layers := m.within(layerName(i))
		for _, e := range m.expertsOf(i) {
			stacks := m.within(e.name)
			maps.DeleteFunc(layers, func(name string, _ nn.Module) bool { return stacks[name] != nil })
			e.parallel = fsdp.ShardExperts(stacks, m.expertRanks)
			m.keepExact(e.parallel.Unit, stacks)
		}
		m.units = append(m.units, m.keepExact(fsdp.Shard(layers), layers))
	}

	// The backward pass begins with the head, so freeing its weights would gain nothing.
	last := m.within(normName)
	last[headName] = m.head
	head := m.keepExact(fsdp.Shard(last), last)
	head.SetReshardAfterForward(false)
	m.units = append(m.units, head)
}

// ShardExperts is [Model.Shard] with expert parallelism among so many ranks: see [fsdp.ShardExperts]. The
// model may be sharded already.
func (m *Model) ShardExperts(ranks int) {
	m.expertRanks = ranks
	m.Shard()
}

// SetExpertCapacity is [fsdp.Experts.SetCapacity] for every layer, until there are new units.
func (m *Model) SetExpertCapacity(factor float64) {
	for _, e := range m.experts {
		if e.parallel != nil {
			e.parallel.SetCapacity(factor)
		}
	}
}

// expertsOf returns those of a block's that are divided among the ranks.
func (m *Model) expertsOf(block int) []*experts {
	return slices.DeleteFunc(slices.Clone(m.experts), func(e *experts) bool {
		return m.expertRanks == 0 || !strings.HasPrefix(e.name, layerName(block)+".")
	})
}

// within returns the layers that have a name, or lie within it.
func (m *Model) within(outer string) nn.Group {
	layers := maps.Clone(m.layers)
	maps.DeleteFunc(layers, func(name string, _ nn.Module) bool { return !strings.HasPrefix(name+".", outer+".") })
	return layers
}

// keepExact has a unit gather the exact ones of its layers in their own dtype, and returns it.
func (m *Model) keepExact(unit *fsdp.Unit, layers nn.Group) *fsdp.Unit {
	for name, layer := range layers {
		if m.has(name, exact) {
			unit.KeepPrecision(nn.Parameters(layer)...)
		}
	}
	return unit
}

// Units returns those that [Model.Shard] made, in the order in which they start to run.
func (m *Model) Units() (units []*fsdp.Unit) {
	for i, u := range m.units {
		units = append(units, u)
		for _, e := range m.expertsOf(i - 1) {
			units = append(units, e.parallel.Unit)
		}
	}
	return units
}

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
