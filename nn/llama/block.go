package llama

import (
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

// block is a pre-norm transformer layer.
type block struct {
	attentionNorm   *nn.RMSNorm
	attention       *attention
	feedForwardNorm *nn.RMSNorm
	feedForward     func(x *tensor.Tensor) *tensor.Tensor
}

func (b builder) block(name string, layer layerConfig) *block {
	blk := &block{
		attentionNorm:   b.norm(name + ".input_layernorm"),
		attention:       b.attention(name+".self_attn", layer),
		feedForwardNorm: b.norm(name + ".post_attention_layernorm"),
	}
	switch {
	case layer.experts:
		blk.feedForward = b.mixture(name + ".feed_forward").forward
	case b.llama4:
		blk.feedForward = b.swiGLU(name+".feed_forward", b.mlpWidth).forward
	default:
		blk.feedForward = b.swiGLU(name+".mlp", b.mlpWidth).forward
	}
	return blk
}

func (b *block) forward(x *tensor.Tensor, at Positions) *tensor.Tensor {
	x = x.Add(b.attention.forward(b.attentionNorm.Forward(x), at))
	return x.Add(b.feedForward(b.feedForwardNorm.Forward(x)))
}

// swiGLU is the gated feed-forward layer.
type swiGLU struct{ gate, up, down *nn.Linear }

func (b builder) swiGLU(name string, width int) *swiGLU {
	return &swiGLU{
		gate: b.linear(name+".gate_proj", b.hidden, width, b.mlpBias),
		up:   b.linear(name+".up_proj", b.hidden, width, b.mlpBias),
		down: b.linear(name+".down_proj", width, b.hidden, b.mlpBias),
	}
}

func (s *swiGLU) forward(x *tensor.Tensor) *tensor.Tensor {
	return s.down.Forward(s.gate.Forward(x).SiLU().Mul(s.up.Forward(x)))
}
