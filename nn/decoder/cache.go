package decoder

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

// A Cache holds the attention keys and values and the recurrent states of one sequence, so that a model can go on from
// its end without computing it again. The model must not change meanwhile. Only one goroutine at a time may use it.
type Cache struct {
	model    *Model
	kept     []*tensor.Tensor // for each of the model's slots
	ids      []int
	capacity int
	step     func(ids, positions, last *tensor.Tensor) (*tensor.Tensor, error)
}

// NewCache returns the cache of an empty sequence. Its forward pass is compiled, with the given options.
func (m *Model) NewCache(options ...gocompile.Option) *Cache {
	c := &Cache{model: m, kept: make([]*tensor.Tensor, len(m.slots))}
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
	length := len(c.ids) + len(ids)
	// Past its original context, LongRoPE turns the earlier tokens anew.
	if slices.ContainsFunc(c.model.ropes, func(r rotary) bool { return r.Long != nil && len(c.ids) <= r.LongPast && length > r.LongPast }) {
		ids = slices.Concat(c.ids, ids)
		c.forget()
	}
	for piece := range slices.Chunk(ids, longestPiece) {
		c.reserve(len(c.ids) + len(piece))
		positions := make([]int, len(piece))
		for i := range positions {
			positions[i] = len(c.ids) + i
		}
		logits, err = c.step(tensor.FromSlice(piece, 1, len(piece)), tensor.FromSlice(positions, 1, len(piece)), tensor.FromSlice([]int{length - 1}))
		if err != nil {
			return nil, err
		}
		trace.Assign(&c.ids, append(c.ids, piece...))
	}
	return logits, nil
}

// forward takes the positions as data, so that all tokens within one capacity share a plan.
func (c *Cache) forward(ids, positions, last *tensor.Tensor) (logits *tensor.Tensor, _ error) {
	m := c.model
	tensor.NoGrad(func() {
		x, at := m.embed(ids), m.positions(ids.Dim(1), positions, last)
		at.past = c
		for _, block := range m.blocks {
			x = block(x, at)
		}
		logits = m.logits(x.Narrow(1, -1, 1)).Reshape(-1)
	})
	return logits, nil
}

func (c *Cache) forget() {
	if trace.Assign(&c.ids, nil); c.capacity > 0 {
		for _, t := range c.kept {
			t.Fill(0)
		}
	}
}

func (c *Cache) reserve(length int) {
	if length <= c.capacity {
		return
	}
	for c.capacity < length {
		trace.Assign(&c.capacity, max(firstCapacity, 2*c.capacity))
	}
	for i, s := range c.model.slots {
		old := c.kept[i]
		if s.grows {
			if trace.Assign(&c.kept[i], writtenZeros(c.model.dtype, append([]int{c.capacity}, s.shape...))); old != nil {
				c.kept[i].Narrow(0, 0, old.Dim(0)).CopyFrom(old)
				old.Free()
			}
		} else if old == nil {
			trace.Assign(&c.kept[i], writtenZeros(tensor.F32, s.shape))
		}
	}
}

// writtenZeros are not a constant, as [tensor.Zeros] are, which would need a plan of its own.
func writtenZeros(dtype tensor.DType, shape []int) *tensor.Tensor {
	return tensor.Zeros(dtype, shape...).Fill(0).Keep()
}
