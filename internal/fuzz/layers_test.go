package fuzz

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/tensor"
)

// layerOperations are those that models are made of.
func layerOperations() []operation {
	return []operation{
		row("MatMul", 8, either, matMul),
		row("Linear", 2, either, func(m *machine) value {
			x, out := m.operand(isFloat, hasRank(1)), m.sizes[m.choose(4)]
			return tensor.Linear(x, m.shaped(out, x.Dim(-1)).To(x.DType()), m.shaped(out).To(x.DType()))
		}),
		row("Einsum", 2, either, func(m *machine) value {
			x := m.operand(isFloat, hasRank(2))
			equation := pick(m, "equation", "...ij,jk->...ki", "...ij,jk->k", "...ij,jk->...j")
			return tensor.Einsum(equation, x, m.shaped(x.Dim(-1), m.sizes[3]).To(x.DType()))
		}),
		row("Embedding", 2, either, func(m *machine) value {
			weight := m.operand(isFloat, hasRank(2)).Flatten(1, -1)
			o := tensor.EmbeddingOptions{}
			if weight.Dim(0) > 0 && m.flip("padding") && !m.taped {
				o.Padding = new(0)
			}
			return tensor.Embedding(weight, m.indices(weight.Dim(0), min(weight.Dim(0), 2), m.sizes[1]%5), o)
		}),
		row("Conv", 3, either, convolution),
		row("ConvTranspose", 2, either, transposedConvolution),
		row("MaxPool2d", 1, exact, pooling(tensor.MaxPool2d)),
		row("ArgMaxPool2d", 1, exact, pooling(tensor.ArgMaxPool2d)),
		row("AvgPool2d", 1, smooth, pooling(tensor.AvgPool2d)),
		row("Pool1d and 3d", 1, either, func(m *machine) value {
			x, o := m.planes(), tensor.PoolOptions{Size: []int{2}, Stride: []int{1 + m.number("stride", 2)}, Padding: []int{1}}
			pools := []func(value, tensor.PoolOptions) value{tensor.MaxPool1d, tensor.MaxPool3d, tensor.AvgPool1d, tensor.AvgPool3d}
			i := m.number("pool", 2)
			if m.numbers == smooth && m.flip("average") {
				i += 2
			}
			if i%2 == 1 {
				x = x.Unsqueeze(0)
			}
			return pools[i](x, o)
		}),
		row("FromBytes", 1, either, func(m *machine) value { return tensor.FromBytes([]byte{0, 3, byte(m.offset)}) }),
		row("AdaptiveMaxPool", 1, exact, func(m *machine) value { return tensor.AdaptiveMaxPool(m.planes(), 2, 1+m.number("size", 4)) }),
		row("AdaptiveAvgPool", 1, smooth, func(m *machine) value { return tensor.AdaptiveAvgPool(m.planes(), 2, 1+m.number("size", 4)) }),
		row("Interpolate", 1, smooth, func(m *machine) value {
			return tensor.Interpolate(m.planes(), tensor.InterpolateOptions{Size: []int{1 + m.number("size", 6)}, Mode: tensor.InterpolateMode(m.number("mode", 4))})
		}),

		row("Softmax", 3, smooth, along(value.Softmax)),
		row("LogSoftmax", 2, smooth, along(value.LogSoftmax)),
		row("RMSNorm", 2, smooth, func(m *machine) value {
			x := m.operand(isFloat, hasRank(1))
			return tensor.RMSNorm(x, 1, m.shaped(x.Dim(-1)), 0.5)
		}),
		row("LayerNorm", 2, smooth, func(m *machine) value {
			x := m.operand(isFloat, hasRank(2))
			last := x.Shape()[x.Rank()-1-m.number("dims", 2):]
			return tensor.LayerNorm(x, len(last), m.shaped(last...), m.shaped(last...), 0.5)
		}),
		row("CrossEntropy", 4, smooth, crossEntropy),
		row("Attention", 3, smooth, attention),
		row("ScaledDotProductAttention", 1, smooth, scaledDotProduct),
		row("AttentionByHand", 2, smooth, attentionByHand),
		row("Recurrence", 2, smooth, recurrence),
	}
}

func matMul(m *machine) value {
	x := m.operand(isFloat, hasRank(1))
	inner, columns := x.Dim(-1), m.sizes[m.choose(4)]
	switch kind := m.choose(6); {
	case kind == 1 && x.Rank() >= 2 && x.Len()*x.Dim(-2) <= 8*maxElements && x.Dim(-2) <= 200:
		m.note("by its transpose")
		return x.MatMul(x.T())
	case kind == 2:
		return times(x, m.shaped(inner))
	case kind == 3:
		return times(x, m.shaped(append(x.Shape()[:max(x.Rank()-2, 0)], inner, columns)...))
	}
	return x.MatMul(m.shaped(inner, columns)) // refused if the dtypes differ, but for under Autocast
}

func crossEntropy(m *machine) value {
	logits := m.operand(isFloat, hasRank(2)).Flatten(0, -2)
	if m.flip("project") {
		logits = times(logits, m.shaped(logits.Dim(1), m.sizes[2]+1))
	}
	if logits.Dim(1) == 0 {
		return nil
	}
	return tensor.CrossEntropy(logits, m.indices(logits.Dim(1), logits.Dim(0)), 1)
}

// heads returns a value as queries [1, H, S, D], or nil if they would be too many.
func (m *machine) heads() value {
	x := m.operand(isFloat, hasRank(2))
	if x.Dim(-1) == 0 || x.Dim(-1) > 8 || x.Dim(-2) > 200 {
		return nil
	}
	return x.Unsqueeze(0).Flatten(0, -3).Unsqueeze(0)
}

func attention(m *machine) value {
	q := m.heads()
	if q == nil {
		return nil
	}
	k, v := q, q
	masks := []tensor.Mask{nil, tensor.Causal, tensor.SlidingWindow(m.offset + 1), tensor.Chunked(2)}
	if m.flip("cross") {
		k, v = m.shaped(1, 1, m.sizes[2], q.Dim(-1)).To(q.DType()), m.shaped(1, 1, m.sizes[2], q.Dim(-1)).To(q.DType())
	} else {
		masks = append(masks, tensor.Documents(m.indices(2, 1, q.Dim(2))))
	}
	options := []tensor.AttentionOption{tensor.WithMask(pick(m, "mask", masks...))}
	switch m.number("cap,bias,scale", 5) {
	case 0:
		options = append(options, tensor.WithScore(func(score, _, _, _, _ value) value { return score.Tanh() }))
	case 1:
		bias := m.shaped(k.Dim(2))
		options = append(options, tensor.WithScore(func(score, _, _, _, _ value) value { return score.Add(bias.To(score.DType())) }))
	case 2:
		options = append(options, tensor.WithScale(m.factor/2))
	}
	return tensor.Attention(q, k, v, options...)
}

func scaledDotProduct(m *machine) value {
	q := m.heads()
	if q == nil {
		return nil
	}
	o := tensor.SDPAOptions{Causal: m.flip("causal")}
	if m.flip("mask") {
		o.Mask = m.fresh(pick(m, "dtype", tensor.Bool, m.usual), q.Dim(2), m.sizes[2])
	}
	return tensor.ScaledDotProductAttention(q, m.shaped(m.sizes[2], q.Dim(-1)).To(q.DType()), m.shaped(m.sizes[2], 3).To(q.DType()), o)
}

// sequence returns so many rows of a value, or nil if it has none or they are long.
func (m *machine) sequence(length int) value {
	x := m.operand(isFloat, hasRank(2)).Flatten(0, -2)
	if x.Len() == 0 || x.Dim(1) > 8 {
		return nil
	}
	return x.IndexSelect(0, m.indices(x.Dim(0), length))
}

// attentionByHand has enough positions for a pass to fuse it.
func attentionByHand(m *machine) value {
	q := m.sequence(17)
	if q == nil {
		return nil
	}
	k, v := m.shaped(16, q.Dim(1)), m.shaped(16, q.Dim(1))
	scores := times(q, k.T()).Scale(0.25)
	switch m.number("causal,cap,bias,none", 4) {
	case 0:
		scores = scores.MaskedFill(tensor.Ones(tensor.Bool, 17, 16).Triu(1), math.Inf(-1))
	case 1:
		scores = scores.Tanh().MaskedFill(m.fresh(tensor.Bool, 17, 1), -1e4)
	case 2:
		scores = scores.Add(m.shaped(16))
	}
	weights := scores.Softmax(-1)
	if m.flip("factor") {
		weights = weights.Mul(m.fresh(tensor.Bool, 17, 16))
	}
	if m.number("leak", 6) == 1 {
		m.values = append(m.values, weights)
	}
	return times(weights, v)
}

// recurrence has enough steps for passes to join their products.
func recurrence(m *machine) value {
	xs := m.sequence(10)
	if xs == nil {
		return nil
	}
	width := xs.Dim(1)
	in, again, bias, h := m.shaped(width, width), m.shaped(width, width), m.shaped(width), m.shaped(2, width)
	var outputs []value
	for _, x := range xs.SplitEvery(2, 0) {
		h = times(x, in).Add(times(h, again.T())).Add(bias).Scale(0.25).Tanh()
		outputs = append(outputs, times(h, in))
	}
	return tensor.Cat(0, outputs...)
}

// planes returns a value as [C, H, W].
func (m *machine) planes() value { return m.operand(isFloat, hasRank(2)).Unsqueeze(0).Flatten(0, -3) }

func convolution(m *machine) value {
	x := m.planes()
	o := tensor.ConvOptions{Stride: []int{1 + m.number("stride", 2)}, Padding: []int{m.offset}, Dilation: []int{1 + m.number("dilation", 3)/2}}
	convolve, kernel, channels := tensor.Conv2d, []int{2, 1 + m.number("taps", 3)}, x.Dim(0)
	switch m.number("planes,lines,volumes", 3) {
	case 1:
		convolve, kernel, channels = tensor.Conv1d, kernel[1:], x.Dim(1)
	case 2:
		convolve, kernel, x = tensor.Conv3d, append(kernel, 1), x.Unsqueeze(-1)
	}
	if channels > 40 {
		return nil
	}
	if o.Groups = 1; channels%2 == 0 && m.flip("groups") {
		o.Groups = 2
	}
	weight := m.shaped(slices.Concat([]int{2, channels / o.Groups}, kernel)...)
	return convolve(x, weight.To(x.DType()), m.shaped(2).To(x.DType()), o)
}

func transposedConvolution(m *machine) value {
	x, stride := m.planes(), 1+m.number("stride", 2)
	o := tensor.ConvTransposeOptions{
		Stride: []int{stride}, Padding: []int{m.offset / 2}, Dilation: []int{1 + m.number("dilation", 3)/2}, OutputPadding: []int{m.number("more", stride)},
	}
	convolve, kernel, channels := tensor.ConvTranspose2d, []int{2, 1 + m.number("taps", 3)}, x.Dim(0)
	switch m.number("planes,lines,volumes", 3) {
	case 1:
		convolve, kernel, channels = tensor.ConvTranspose1d, kernel[1:], x.Dim(1)
	case 2:
		convolve, kernel, x = tensor.ConvTranspose3d, append(kernel, 3), x.Unsqueeze(-1)
	}
	if channels > 40 || x.Len() > maxElements/8 {
		return nil
	}
	if o.Groups = 1; channels%2 == 0 && m.flip("groups") {
		o.Groups = 2
	}
	weight := m.shaped(slices.Concat([]int{channels, 2 / o.Groups}, kernel)...)
	return convolve(x, weight.To(x.DType()), m.shaped(2).To(x.DType()), o)
}

func pooling(op func(value, tensor.PoolOptions) value) func(*machine) value {
	return func(m *machine) value {
		return op(m.planes(), tensor.PoolOptions{
			Size: []int{2, 2 + m.number("taps", 2)}, Stride: []int{1 + m.number("stride", 2)}, Padding: []int{m.offset % 2}, Ceil: m.flip("ceil"),
		})
	}
}
