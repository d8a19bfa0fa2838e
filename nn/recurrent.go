package nn

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// RecurrentOptions says how an [LSTM] or a [GRU] is stacked. The zero value is PyTorch's default.
type RecurrentOptions struct {
	Layers        int     // 0 means 1
	Bidirectional bool    // each layer also runs backward in time, and its two outputs are joined
	Dropout       float64 // of each layer's output but the last, while it is training
	NoBias        bool
}

// LSTM is PyTorch's, with the batch first.
type LSTM struct{ recurrent }

// NewLSTM returns a layer initialized as PyTorch does it: uniformly within ±1/√hidden.
func NewLSTM(in, hidden int, o RecurrentOptions) *LSTM {
	return &LSTM{newRecurrent("LSTM", 4, in, hidden, o)}
}

// Forward maps x [batch, time, in] to the last layer's hidden states [batch, time, directions·hidden], and returns the
// final hidden and cell states too. States are [layers·directions, batch, hidden]. A nil h or c starts at zero.
func (l *LSTM) Forward(x, h, c *tensor.Tensor) (y, lastH, lastC *tensor.Tensor) {
	y, last := l.run(x, []*tensor.Tensor{h, c}, func(fromInput, fromHidden *tensor.Tensor, state []*tensor.Tensor) {
		gates := fromInput.Add(fromHidden).Chunk(4, 1)
		admit, forget, candidate, emit := gates[0].Sigmoid(), gates[1].Sigmoid(), gates[2].Tanh(), gates[3].Sigmoid()
		state[1] = forget.Mul(state[1]).Add(admit.Mul(candidate))
		state[0] = emit.Mul(state[1].Tanh())
	})
	return y, last[0], last[1]
}

// GRU is PyTorch's, with the batch first.
type GRU struct{ recurrent }

// NewGRU is like [NewLSTM].
func NewGRU(in, hidden int, o RecurrentOptions) *GRU {
	return &GRU{newRecurrent("GRU", 3, in, hidden, o)}
}

// Forward is [LSTM.Forward] with no cell state.
func (g *GRU) Forward(x, h *tensor.Tensor) (y, lastH *tensor.Tensor) {
	y, last := g.run(x, []*tensor.Tensor{h}, func(fromInput, fromHidden *tensor.Tensor, state []*tensor.Tensor) {
		i, h := fromInput.Chunk(3, 1), fromHidden.Chunk(3, 1)
		reset, keep := i[0].Add(h[0]).Sigmoid(), i[1].Add(h[1]).Sigmoid()
		candidate := i[2].Add(reset.Mul(h[2])).Tanh()
		state[0] = candidate.Add(keep.Mul(state[0].Sub(candidate)))
	})
	return y, last[0]
}

// recurrent is a stack of cells, of which each layer has one for each direction.
type recurrent struct {
	Mode
	name       string
	cells      []cell
	directions int
	dropout    float64
}

type cell struct{ input, hidden *Linear }

// An advance replaces a cell's states, of which the first is the hidden one, given that step's two projections.
type advance func(fromInput, fromHidden *tensor.Tensor, state []*tensor.Tensor)

func newRecurrent(name string, gates, in, hidden int, o RecurrentOptions) recurrent {
	if in < 1 || hidden < 1 || o.Layers < 0 || !(o.Dropout >= 0 && o.Dropout <= 1) {
		trace.Failf("New%s: widths of %d and %d, with %d layers and a dropout of %v", name, in, hidden, o.Layers, o.Dropout)
	}
	r := recurrent{name: name, directions: 1, dropout: o.Dropout}
	if o.Bidirectional {
		r.directions = 2
	}
	projection := func(from int) *Linear {
		l := &Linear{Weight: uniformWeight(hidden, gates*hidden, from)}
		if !o.NoBias {
			l.Bias = uniformWeight(hidden, gates*hidden)
		}
		return l
	}
	for range cmp.Or(o.Layers, 1) {
		for range r.directions {
			r.cells = append(r.cells, cell{projection(in), projection(hidden)})
		}
		in = r.directions * hidden
	}
	return r
}

// Members has "weight_ih_l0", "weight_hh_l0", "bias_ih_l0" and "bias_hh_l0", and so on for each layer. Those of the
// backward direction end in "_reverse".
func (r *recurrent) Members() Group {
	members := Group{}
	for i, c := range r.cells {
		suffix := "_l" + strconv.Itoa(i/r.directions) + [...]string{"", "_reverse"}[i%r.directions]
		members["weight_ih"+suffix], members["bias_ih"+suffix] = Parameter(c.input.Weight), Parameter(c.input.Bias)
		members["weight_hh"+suffix], members["bias_hh"+suffix] = Parameter(c.hidden.Weight), Parameter(c.hidden.Bias)
	}
	return members
}

func (r *recurrent) run(x *tensor.Tensor, first []*tensor.Tensor, step advance) (y *tensor.Tensor, last []*tensor.Tensor) {
	in, hidden := r.cells[0].input.Weight.Dim(1), r.cells[0].hidden.Weight.Dim(1)
	if x.Rank() != 3 || x.Dim(1) == 0 || x.Dim(2) != in {
		trace.Failf("%s: the input has the shape %v, where [batch time %d] is needed, with some time", r.name, x.Shape(), in)
	}
	shape := []int{len(r.cells), x.Dim(0), hidden}
	states := make([][]*tensor.Tensor, len(r.cells))
	for _, all := range first {
		if all == nil {
			all = tensor.Zeros(x.DType(), shape...)
		} else if !slices.Equal(all.Shape(), shape) {
			trace.Failf("%s: a state has the shape %v, where %v is needed", r.name, all.Shape(), shape)
		}
		for i, own := range all.Unbind(0) {
			states[i] = append(states[i], own)
		}
	}

	x = x.Transpose(0, 1) // so that each step's rows lie together
	for i := 0; i < len(r.cells); i += r.directions {
		if i > 0 && r.Training() && r.dropout > 0 {
			x = x.Dropout(r.dropout)
		}
		y = r.cells[i].scan(x, false, states[i], step)
		if r.directions == 2 {
			y = tensor.Cat(2, y, r.cells[i+1].scan(x, true, states[i+1], step))
		}
		x = y
	}
	for k := range first {
		var each []*tensor.Tensor
		for _, state := range states {
			each = append(each, state[k])
		}
		last = append(last, tensor.Stack(0, each...))
	}
	return y.Transpose(0, 1), last
}

// scan takes a cell's state through x [time, batch, in], and returns the hidden state at each time.
func (c cell) scan(x *tensor.Tensor, backward bool, state []*tensor.Tensor, step advance) *tensor.Tensor {
	steps := c.input.Forward(x).Unbind(0)
	for t := range steps {
		if backward {
			t = len(steps) - 1 - t
		}
		step(steps[t], c.hidden.Forward(state[0]), state)
		steps[t] = state[0]
	}
	return tensor.Stack(0, steps...)
}
