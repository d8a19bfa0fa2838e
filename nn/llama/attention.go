package llama

import (
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

// attention is causal self-attention with grouped queries.
type attention struct {
	config                 *Config
	query, key, value, out *nn.Linear
	rope                   bool
	chunk                  int
}

func (b builder) attention(name string, layer layerConfig) *attention {
	queryWidth, keyWidth := b.heads*b.headDim, b.kvHeads*b.headDim
	return &attention{
		config: b.Config,
		query:  b.linear(name+".q_proj", b.hidden, queryWidth, b.attentionBias),
		key:    b.linear(name+".k_proj", b.hidden, keyWidth, b.attentionBias),
		value:  b.linear(name+".v_proj", b.hidden, keyWidth, b.attentionBias),
		out:    b.linear(name+".o_proj", queryWidth, b.hidden, b.attentionBias),
		rope:   layer.rope,
		chunk:  layer.chunk,
	}
}

func (a *attention) forward(x *tensor.Tensor, at Positions) *tensor.Tensor {
	c, batch, seq := a.config, x.Dim(0), x.Dim(1)
	q := a.query.Forward(x).Reshape(batch, seq, c.heads, c.headDim)
	k := a.key.Forward(x).Reshape(batch, seq, c.kvHeads, c.headDim)
	v := a.value.Forward(x).Reshape(batch, seq, c.kvHeads, c.headDim)
	if a.rope {
		q, k = at.rotate(q), at.rotate(k)
		if c.qkNorm {
			q, k = q.RMSNorm(c.normEps), k.RMSNorm(c.normEps)
		}
	} else if c.temperature.on {
		q = q.Mul(at.temperature)
	}
	q, k = q.To(v.DType()), k.To(v.DType()) // the positions are applied in F32
	if at.past != nil {
		k, v = remember(at.past.keys, k, at.packed), remember(at.past.values, v, at.packed)
	}
	mixed := tensor.Attention(q.Transpose(1, 2), k.Transpose(1, 2), v.Transpose(1, 2), tensor.WithMask(at.mask(a.chunk)))
	return a.out.Forward(mixed.Transpose(1, 2).Reshape(batch, seq, -1))
}
