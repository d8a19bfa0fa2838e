package families_test

import (
	"math"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/nn/float8"
	"github.com/gocompile/gocompile/tensor"
)

// backward takes the gradients that make.py does.
func (r reference) backward(m *decoder.Model) (loss, balance *tensor.Tensor) {
	ids := tokens()
	if r.Balance == 0 {
		loss = nn.CrossEntropy(m.Forward(ids), ids.Flip(1), nn.Mean)
		loss.Backward()
		return loss, tensor.Scalar(0.0)
	}
	logits, balance := m.ForwardBalanced(ids, nil, tensor.Arange(rows*width).Lt(tensor.Scalar(rows*width-padding)).Reshape(rows, width))
	loss = nn.CrossEntropy(logits, ids.Flip(1), nn.Mean)
	loss.Add(balance).Backward()
	return loss, balance
}

func (r reference) wantResults(t *testing.T, m *decoder.Model, loss, balance *tensor.Tensor) {
	t.Helper()
	wantNear(t, "the loss", loss.Item(), r.Loss, 1e-5)
	wantNear(t, "the balancing loss", balance.Item(), r.Balance, 1e-5)
	sum := 0.0
	for name, weight := range nn.NamedParameters(m) {
		if weight.RequiresGrad() {
			g, p := tensor.ToSlice[float64](weight.Grad()), pattern("d"+name, weight.Len())
			sum += math.Log(dot(g, g))/2 + dot(g, p)/math.Sqrt(dot(g, g)*dot(p, p))
		}
	}
	wantNear(t, "the gradients' digest", sum, r.Gradients, 1e-3)
}

func TestLossesAndGradientsAreThoseOfTransformers(t *testing.T) {
	each(t, references(t), func(t *testing.T, r reference) {
		m := r.model(t)
		loss, balance := gocompile.Compile(r.backward, gocompile.FullGraph())(m)
		r.wantResults(t, m, loss, balance)
	})
}

// The routers' statistics leave each block beside its result.
func TestBalancingLossThroughWrappedBlocks(t *testing.T) {
	r := named(t, "mixtral")[0]
	checkpointed := func(block decoder.Block) decoder.Block {
		return func(x *tensor.Tensor, at decoder.Positions) *tensor.Tensor {
			return tensor.Checkpoint(func() *tensor.Tensor { return block(x, at) })
		}
	}
	compiled := func(block decoder.Block) decoder.Block { return gocompile.Compile(block, gocompile.FullGraph()) }
	for name, c := range map[string]struct {
		wrap     func(decoder.Block) decoder.Block
		backward func(*decoder.Model) (loss, balance *tensor.Tensor)
	}{
		"checkpointed":         {checkpointed, gocompile.Compile(r.backward, gocompile.FullGraph())},
		"checkpointed eagerly": {checkpointed, r.backward},
		"compiled one by one":  {compiled, r.backward},
	} {
		t.Run(name, func(t *testing.T) {
			m := r.model(t)
			m.WrapBlocks(c.wrap)
			for range 2 {
				loss, balance := c.backward(m)
				r.wantResults(t, m, loss, balance)
				for _, p := range m.Parameters() {
					p.SetGrad(nil)
				}
			}
		})
	}
}

func logitsOf(m *decoder.Model) func(ids *tensor.Tensor) *tensor.Tensor {
	return gocompile.Compile(func(ids *tensor.Tensor) (logits *tensor.Tensor) {
		tensor.NoGrad(func() { logits = m.Forward(ids) })
		return logits
	})
}

// Documents end inside the delta rule's chunks and at their edge, and go on across it.
func TestPackedDocumentsAreAsIfAlone(t *testing.T) {
	each(t, named(t, "qwen3_5_text", "gpt_oss"), func(t *testing.T, r reference) {
		m, ids := r.model(t), tokens()
		forward := logitsOf(m)
		var alone []*tensor.Tensor
		var positions []int
		for _, length := range []int{2, 30, 38, 64, 6} {
			// What follows a document in its row does not change it.
			alone = append(alone, forward(ids.Roll([]int{-len(positions)})).Select(0, 0).Narrow(0, 0, length))
			positions = append(positions, tensor.Arange(length).Ints()...)
		}
		tensor.NoGrad(func() {
			wantClose(t, "the logits", gocompile.Compile(m.ForwardPacked)(ids, tensor.FromSlice(positions, rows, width)), tensor.Cat(0, alone...))
		})
	})
}

// Phi-3's sequence outgrows its original context, after which all of it has other frequencies.
func TestCachedLogitsAreThoseOfTheWholeSequence(t *testing.T) {
	each(t, named(t, "qwen3_5_text", "gpt_oss", "deepseek_v3", "phi3"), func(t *testing.T, r reference) {
		m, ids := r.model(t), tokens()
		forward, cache, length := logitsOf(m), m.NewCache(gocompile.FullGraph()), 0
		short, long := forward(ids.Narrow(1, 0, 20)), forward(ids)
		for _, by := range []int{19, 1, 1, 1, 19, 1} {
			got, err := cache.Extend(ids.Ints()[length : length+by]...)
			check(t, err)
			want := long
			if length += by; length <= 20 {
				want = short
			}
			wantClose(t, "the logits", got, want.Select(0, 0).Select(0, length-1))
		}
	})
}

// Whatever cannot bear float8 is left out, and nothing else.
func TestFloat8TakesEveryProjection(t *testing.T) {
	each(t, typical(t), func(t *testing.T, r reference) {
		config, err := decoder.ParseConfig(r.Config)
		check(t, err)
		m := decoder.NewShapeOnly(config)
		layers := m.UseFloat8(float8.Rowwise)
		converted := strings.Join(layers.Converted(), " ") + " "
		for name := range m.Members() {
			last := name[strings.LastIndexByte(name, '.')+1:]
			want := strings.Contains(last, "proj") && !strings.HasSuffix(last, "_bias") && last != "in_proj_a" && last != "in_proj_b"
			if strings.Contains(converted, name+" ") != want {
				t.Errorf("%s is in float8: %v, want %v; skipped %v", name, !want, want, layers.Skipped())
			}
		}
	})
}

func TestRefusedSettings(t *testing.T) {
	for _, c := range []struct{ name, settings, want string }{
		{"mixtral", `"router_jitter_noise":0.01`, "router_jitter_noise is 0.01"},
		{"mixtral", `"num_experts":5`, "num_experts is 5"},
		{"mixtral", `"sliding_window":0`, "sliding_window is 0"},
		{"qwen3_moe", `"num_experts_per_tok":5`, "num_experts_per_tok is 5"},
		{"qwen2, late windows", `"use_sliding_window":false,"layer_types":["sliding_attention","full_attention"]`, "layer_types is"},
		{"qwen3_5_text", `"linear_num_key_heads":3`, "linear_num_key_heads is 3"},
		{"qwen3_5_text", `"layer_types":["linear_attention","sliding_attention"]`, `layer_types has "sliding_attention"`},
		{"qwen3_5_text", `"partial_rotary_factor":0.2`, "partial_rotary_factor is 0.2"},
		{"phi3", `"resid_pdrop":0.1`, "resid_pdrop is 0.1"},
		{"phi3", `"partial_rotary_factor":1`, "rope_scaling.short_factor is"},
		{"gemma3_text", `"use_bidirectional_attention":true`, "use_bidirectional_attention is true"},
		{"gemma3_text", `"attn_logit_softcapping":50`, "attn_logit_softcapping is 50"},
		{"gemma3_text", `"rope_parameters":{"rope_theta":5}`, "rope_parameters.rope_theta is 5"},
		{"gemma3_text", `"rope_scaling":{"type":"linear","factor":2}`, `rope_scaling.type is "linear"`},
		{"gpt_oss", `"swiglu_limit":9`, "swiglu_limit is 9"},
		{"deepseek_v3", `"scoring_func":"softmax"`, `scoring_func is "softmax"`},
		{"deepseek_v3", `"n_group":3`, "n_group is 3"},
		{"deepseek_v3", `"num_experts_per_tok":5`, "topk_group is 1"},
		{"deepseek_v3", `"num_key_value_heads":1`, "num_key_value_heads is 1"},
	} {
		config := named(t, c.name)[0].Config
		_, err := decoder.ParseConfig([]byte(string(config[:len(config)-1]) + "," + c.settings + "}"))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %s: got error %v, want one with %s", c.name, c.settings, err, c.want)
		}
	}
}
