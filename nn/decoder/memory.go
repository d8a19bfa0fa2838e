package decoder

import "github.com/gocompile/gocompile/tensor"

// A slot is a tensor that a [Cache] keeps for one of the model's parts.
type slot struct {
	shape []int
	grows bool // it has a row of that shape for each position; those past the sequence's end are zero
}

// A history is the index of a slot that grows, such as attention's keys.
type history int

func (b Builder) history(shape ...int) history {
	b.model.slots = append(b.model.slots, slot{shape, true})
	return history(len(b.model.slots) - 1)
}

// extend writes x [1, seq, ...] to the rows at its positions, and returns all the rows in x's form. With no cache it returns x.
func (h history) extend(x *tensor.Tensor, at Positions) *tensor.Tensor {
	if at.past == nil {
		return x
	}
	rows := at.past.kept[h]
	rows.CopyFrom(rows.IndexAdd(0, at.packed.Reshape(-1), x.Squeeze(0).To(rows.DType())))
	return rows.Unsqueeze(0).To(x.DType())
}

// A state is a slot of a fixed size, in F32, that each call replaces. It starts at zero.
type state struct {
	index int
	shape []int
}

func (b Builder) state(shape ...int) state {
	b.model.slots = append(b.model.slots, slot{shape, false})
	return state{len(b.model.slots) - 1, shape}
}

// get returns the state for each row of a batch.
func (s state) get(batch int, at Positions) *tensor.Tensor {
	if at.past == nil {
		return tensor.Zeros(tensor.F32, append([]int{batch}, s.shape...)...)
	}
	return at.past.kept[s.index].Unsqueeze(0).Clone()
}

func (s state) set(value *tensor.Tensor, at Positions) {
	if at.past != nil {
		at.past.kept[s.index].CopyFrom(value.Squeeze(0))
	}
}
