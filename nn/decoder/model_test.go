package decoder

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

func lossOf(m *Model) *tensor.Tensor {
	ids := tensor.FromSlice([]int{1, 5, 2, 9, 4, 4, 30, 7, 3, 1, 8, 6}, 2, 6)
	return nn.CrossEntropy(m.Forward(ids), ids.Flip(1), nn.Mean)
}

// wantClose allows an error in proportion to the largest value.
func wantClose(t *testing.T, what string, got, want []float32) {
	t.Helper()
	limit := 1e-4 * float64(max(slices.Max(want), -slices.Min(want)))
	if !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) <= limit }) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// smallLlama4 has a dense layer with RoPE, then a top-2 expert layer without.
func smallLlama4(t *testing.T) *Model {
	tensor.Seed(1)
	return New(parse(t, configJSON("llama4_text", `,"num_local_experts":3,"num_experts_per_tok":2,
		"interleave_moe_layer_step":2,"intermediate_size_mlp":24,"no_rope_layer_interval":2,
		"attention_chunk_size":4,"floor_scale":2,"initializer_range":0.3`)))
}

// The expert layer is compared with one that runs every expert on every token,
// with a gain of zero where the expert was not chosen.
func TestExpertsMatchADenseLayer(t *testing.T) {
	const name = "model.layers.1.feed_forward"
	c := smallLlama4(t).config
	m := NewShapeOnly(c)
	layer := c.architecture.Layers[1][1].Part.Build(Builder{model: m, source: initialWeights(tensor.F32)}.In(name))
	w, x, at := weightsOf(m, ""), tensor.Randn(1, 7, c.hidden), m.positions(7, nil, nil)
	project := func(x *tensor.Tensor, layer string) *tensor.Tensor { return x.MatMul(w[name+layer+".weight"].T()) }

	logits := project(x, ".router")
	gains := logits.Sigmoid().MaskedFill(logits.Eq(logits.Min(-1).Unsqueeze(-1)), 0)
	want := project(project(x, ".shared_expert.gate_proj").SiLU().Mul(project(x, ".shared_expert.up_proj")), ".shared_expert.down_proj")
	for e := range logits.Dim(-1) {
		halves := x.Mul(gains.Narrow(-1, e, 1)).MatMul(w[name+".experts.gate_up_proj"].Select(0, e)).Chunk(2, -1)
		want = want.Add(halves[0].SiLU().Mul(halves[1]).MatMul(w[name+".experts.down_proj"].Select(0, e)))
	}
	wantClose(t, "the eager result", values(layer(x, at)), values(want))
	wantClose(t, "the compiled result", values(gocompile.Compile(layer)(x, at)), values(want))
}

func TestBiasesAreTrainedAndPaddingIsNot(t *testing.T) {
	m := New(parse(t, configJSON("llama", `,"attention_bias":true,"mlp_bias":true,"head_dim":4,"pad_token_id":4`)))
	lossOf(m).Backward()
	biases := 0
	for name, p := range nn.NamedParameters(m) {
		if strings.HasSuffix(name, ".bias") && p.Grad() != nil {
			biases++
		}
	}
	if biases != 2*7 {
		t.Errorf("%d biases have a gradient, want 7 in each layer", biases)
	}
	size := m.embedding.Weight.Grad().Abs().Sum(1)
	if pad, other := size.Select(0, 4).Item(), size.Select(0, 5).Item(); pad != 0 || other == 0 {
		t.Errorf("the padding's embedding has a gradient of size %v, and another token's %v", pad, other)
	}
}

func TestLoRATrainsOnlyTheAdapters(t *testing.T) {
	m, untouched := smallLlama4(t), smallLlama4(t)
	base, before := weightsOf(m, ""), lossOf(m).Item()
	check(t, m.AddLoRA(nn.LoRAConfig{Rank: 2, Alpha: 4}, "all-linear"))
	opt := optim.NewSGD(m.Parameters(), 0.05)
	backward := gocompile.Compile(func() { lossOf(m).Backward() })
	for range 3 {
		opt.ZeroGrad()
		backward()
		opt.Step()
	}

	for name, want := range weightsOf(untouched, "") {
		if base[name].Grad() != nil || !slices.Equal(values(base[name]), values(want)) {
			t.Errorf("%s has changed, or has a gradient", name)
		}
	}
	trained := lossOf(m).Item()
	if trained >= before {
		t.Errorf("the loss went from %v to %v", before, trained)
	}

	saved := t.TempDir()
	check(t, m.Save(saved))
	wantClose(t, "the saved model's loss", values(lossOf(load(t, saved))), []float32{float32(trained)})
	m.MergeLoRA()
	wantSameWeights(t, m, load(t, saved))
}

func TestLoRAGradientsAgreeInEveryMode(t *testing.T) {
	gradients := func(prepare func(m *Model, backward func()) func()) weights {
		m := smallLlama4(t)
		check(t, m.AddLoRA(nn.LoRAConfig{Rank: 2, Alpha: 4, Dropout: 0.25}, "experts", "v_proj"))
		adapters := weights{}
		for name, w := range weightsOf(m, "") {
			if w.RequiresGrad() {
				adapters[name] = w
				tensor.NoGrad(func() { w.Fill(0.1) })
			}
		}
		prepare(m, func() { lossOf(m).Backward() })()
		for name, w := range adapters {
			adapters[name] = w.Grad()
		}
		return adapters
	}
	checkpoint := func(block Block) Block {
		return func(x *tensor.Tensor, at Positions) *tensor.Tensor {
			return tensor.Checkpoint(func() *tensor.Tensor { return block(x, at) })
		}
	}
	eager := gradients(func(_ *Model, backward func()) func() { return backward })
	for mode, prepare := range map[string]func(*Model, func()) func(){
		"compiled": func(_ *Model, backward func()) func() { return gocompile.Compile(backward) },
		"checkpointed": func(m *Model, backward func()) func() {
			m.WrapBlocks(checkpoint)
			return gocompile.Compile(backward)
		},
		"by block": func(m *Model, backward func()) func() {
			m.WrapBlocks(func(block Block) Block { return gocompile.Compile(block) })
			return backward
		},
	} {
		t.Run(mode, func(t *testing.T) {
			for name, got := range gradients(prepare) {
				wantClose(t, "the gradient of "+name, values(got), values(eager[name]))
			}
		})
	}
}

func TestLoRATargets(t *testing.T) {
	adapt := func(settings string, targets ...string) ([]string, error) {
		m := NewShapeOnly(parse(t, configJSON("llama4_text", `,"num_hidden_layers":1`+settings)))
		err := m.AddLoRA(nn.LoRAConfig{Rank: 1}, targets...)
		var layers []string
		for name := range nn.NamedParameters(m) {
			if layer, ok := strings.CutSuffix(name, ".lora_A.weight"); ok {
				layers = append(layers, strings.TrimPrefix(layer, "model.layers.0."))
			}
		}
		return layers, err
	}
	for targets, want := range map[string]string{
		"":                             "self_attn.q_proj self_attn.v_proj",
		"up_proj lm_head":              "lm_head feed_forward.shared_expert.up_proj",
		"down_proj":                    "feed_forward.experts.down_proj feed_forward.shared_expert.down_proj",
		"experts experts.gate_up_proj": "feed_forward.experts.down_proj feed_forward.experts.gate_up_proj",
	} {
		if got, err := adapt("", strings.Fields(targets)...); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q adapts %v (%v), want %s", targets, got, err, want)
		}
	}
	_, err := adapt("", "q_proj", "proj")
	wantError(t, err, `"proj" matches no linear layer`)
	_, err = adapt(`,"tie_word_embeddings":true`, "lm_head")
	wantError(t, err, "tied")
}
