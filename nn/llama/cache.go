package llama

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

const (
	// A cache's capacity doubles from this many tokens. Only a new capacity needs a new plan.
	firstCapacity = 256
	// A long prompt runs this many tokens at a time, which bounds the activations' memory.
	longestPiece = 256
)

// A Cache holds the attention keys and values of one sequence, so that a model can go on from its end
// without computing it again. The model must not change meanwhile. Only one goroutine at a time may use it.
type Cache struct {
	model            *Model
	layers           []layerCache
	length, capacity int
	step             func(ids, positions *tensor.Tensor) (*tensor.Tensor, error)
}

// A layerCache has a row [kvHeads, headDim] for each position. Those past the sequence's end are zero.
type layerCache struct{ keys, values *tensor.Tensor }

// NewCache returns the cache of an empty sequence. Its forward pass is compiled, with the given options.
func (m *Model) NewCache(options ...gocompile.Option) *Cache {
	c := &Cache{model: m, layers: make([]layerCache, len(m.blocks))}
	c.step = gocompile.Compile(c.forward, options...)
	return c
}

// Extend appends tokens to the sequence, and returns the logits [vocabulary] for the token that follows:
// the last row of what [Model.Forward] gives for the whole sequence. They have no gradient.
func (c *Cache) Extend(ids ...int) (logits *tensor.Tensor, err error) {
	if len(ids) == 0 {
		return nil, errors.New("there are no tokens to go on from")
	}
	for _, id := range ids {
		if vocab := c.model.config.vocab; id < 0 || id >= vocab {
			return nil, fmt.Errorf("token %d is outside the model's vocabulary of %d", id, vocab)
		}
	}
	for piece := range slices.Chunk(ids, longestPiece) {
		c.reserve(c.length + len(piece))
		positions := make([]int, len(piece))
		for i := range positions {
			positions[i] = c.length + i
		}
		if logits, err = c.step(tensor.FromSlice(piece, 1, len(piece)), tensor.FromSlice(positions, 1, len(piece))); err != nil {
			return nil, err
		}
		trace.Assign(&c.length, c.length+len(piece))
	}
	return logits, nil
}

// forward takes the positions as data, so that all tokens within one capacity share a plan.
func (c *Cache) forward(ids, positions *tensor.Tensor) (logits *tensor.Tensor, _ error) {
	m := c.model
	tensor.NoGrad(func() {
		x, at := m.embed(ids), m.positions(ids.Dim(1), positions)
		for i, block := range m.blocks {
			at.past = &c.layers[i]
			x = block(x, at)
		}
		logits = m.logits(x.Narrow(1, -1, 1)).Reshape(-1)
	})
	return logits, nil
}

// remember writes x [1, seq, kvHeads, headDim] to the rows at its positions, and returns all the rows in x's form.
func remember(rows, x, positions *tensor.Tensor) *tensor.Tensor {
	rows.CopyFrom(rows.IndexAdd(0, positions.Reshape(-1), x.Squeeze(0).To(rows.DType())))
	return rows.Unsqueeze(0).To(x.DType())
}

func (c *Cache) reserve(length int) {
	if length <= c.capacity {
		return
	}
	for c.capacity < length {
		trace.Assign(&c.capacity, max(firstCapacity, 2*c.capacity))
	}
	for i, old := range c.layers {
		trace.Assign(&c.layers[i], layerCache{c.grown(old.keys), c.grown(old.values)})
	}
}

// grown moves rows, which may be nil, to a tensor of the present capacity.
func (c *Cache) grown(rows *tensor.Tensor) *tensor.Tensor {
	config := c.model.config
	// Until it is written, a tensor of zeros is a constant, which would need a plan of its own.
	grown := tensor.Zeros(c.model.dtype, c.capacity, config.kvHeads, config.headDim).Fill(0)
	if rows != nil {
		grown.Narrow(0, 0, rows.Dim(0)).CopyFrom(rows)
		rows.Free()
	}
	return grown.Keep()
}
