package decoder

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

const testdata = "../../testdata/"

func wantLoss(t *testing.T, what string, m *Model, want float64) {
	t.Helper()
	if got := longLoss(m); !(math.Abs(got-want) < 1e-4) {
		t.Errorf("%s: the loss is %.6f, want %.6f", what, got, want)
	}
}

func longLoss(m *Model) float64 {
	ids := make([]int, 41)
	for i := range ids {
		ids[i] = 3 + i*37%250
	}
	x := tensor.FromSlice(ids, 1, 41)
	m.SetDType(tensor.F32)
	return nn.CrossEntropy(m.Forward(x.Narrow(1, 0, 40)), x.Narrow(1, 1, 40), nn.Mean).Item()
}

func adapted(t *testing.T, base, adapter string) *Model {
	t.Helper()
	m := load(t, base)
	check(t, m.LoadAdapter(adapter))
	return m
}

// rewritten copies an adapter, with more settings in its config and with the tensors that change returns.
func rewritten(t *testing.T, adapter, settings string, change func(name string, value *tensor.Tensor) (string, *tensor.Tensor)) string {
	t.Helper()
	config, err := os.ReadFile(filepath.Join(adapter, safetensors.AdapterConfigName))
	check(t, err)
	config = append(config[:bytes.LastIndexByte(config, '}')], settings+"}"...)
	file, err := safetensors.ReadFile(filepath.Join(adapter, safetensors.AdapterWeightsName))
	check(t, err)
	c := safetensors.Checkpoint{Adapter: true, Files: map[string][]byte{safetensors.AdapterConfigName: config}}
	for _, stored := range file.Tensors {
		value, err := tensorfile.Read(stored)
		check(t, err)
		c.Entries = append(c.Entries, tensorfile.Entry(change(stored.Name, value)))
	}
	dir := t.TempDir()
	check(t, c.Save(dir))
	return dir
}

func unchanged(name string, value *tensor.Tensor) (string, *tensor.Tensor) { return name, value }

func TestAdaptersAreLoadedAsSaved(t *testing.T) {
	small := smallLlama4(t)
	base := writeFolder(t, small.config.source, weightsOf(small, ""))
	for _, targets := range [][]string{{"experts.gate_up_proj"}, {"experts.down_proj", "lm_head"}, {"all-linear"}} {
		tuned, dir := load(t, base), t.TempDir()
		check(t, tuned.AddLoRA(nn.LoRAConfig{Rank: 2, Alpha: 3}, targets...))
		for _, p := range tuned.Parameters() {
			if p.RequiresGrad() {
				tensor.NoGrad(func() { p.CopyFrom(tensor.Randn(p.Shape()...)) })
			}
		}
		check(t, tuned.SaveAdapter(dir))
		m := adapted(t, base, dir)
		if wantSameWeights(t, m, tuned); m.lora != tuned.lora || len(m.params) != len(tuned.params) {
			t.Errorf("%v: loaded %+v with %d weights, want %+v with %d", targets, m.lora, len(m.params), tuned.lora, len(tuned.params))
		}
	}
}

// PEFT 0.20 computed the losses. For the older layout it was told that the experts are stored transposed.
func TestAdaptersThatPEFTWrote(t *testing.T) {
	const experts, head = testdata + "adapters/peft020-gate-up", testdata + "adapters/lm-head"
	prefixed := func(name string, value *tensor.Tensor) (string, *tensor.Tensor) {
		return strings.Replace(name, peftPrefix, peftPrefix+wholeInside.head, 1), value
	}
	halvedHead := func(name string, value *tensor.Tensor) (string, *tensor.Tensor) {
		if strings.Contains(name, "base_layer") {
			value = value.Scale(0.5)
		}
		return name, value
	}
	text := load(t, testdata+"llama4-tiny")
	whole := writeFolder(t, []byte(`{"model_type":"llama4","text_config":`+string(text.config.source)+`}`), weightsOf(text, wholeInside.head))
	for what, c := range map[string]struct {
		base, adapter string
		want          float64
	}{
		"experts":               {testdata + "llama4-tiny", experts, 5.948685},
		"the older layout":      {testdata + "llama4-tiny", rewritten(t, experts, `,"peft_version":"0.19.0"`, unchanged), 5.891721},
		"no version":            {testdata + "llama4-tiny", rewritten(t, experts, `,"peft_version":null`, unchanged), 5.891721},
		"a prefix in the names": {testdata + "llama4-tiny", rewritten(t, experts, `,"peft_version":"0.100.0.dev0@1a2b"`, prefixed), 5.948685},
		"a prefix in the base":  {whole, experts, 5.948685},
		"the head":              {testdata + "llama-tiny", head, 6.125867},
		"a changed head":        {testdata + "llama-tiny", rewritten(t, head, `,"target_modules":".*(head|q_proj)"`, halvedHead), 5.757270},
	} {
		m, again := adapted(t, c.base, c.adapter), t.TempDir()
		wantLoss(t, what, m, c.want)
		wantLoss(t, what+", merged", mergedWith(t, c.base, c.adapter), c.want)
		check(t, m.SaveAdapter(again))
		wantLoss(t, what+", saved again", adapted(t, c.base, again), c.want)
	}
}

func mergedWith(t *testing.T, base, adapter string) *Model {
	t.Helper()
	m := load(t, base)
	a, err := ReadAdapter(adapter, m.config)
	check(t, err)
	if check(t, a.MergeInto(m)); len(NewShapeOnly(a.Config).params) != len(m.params) || a.Config.vocab != m.head.Weight.Dim(0) {
		t.Errorf("%s: the config is not that of the merged model", adapter)
	}
	return m
}

func TestMergesWhatPEFTComputes(t *testing.T) {
	const variants = testdata + "adapters/variants/"
	recorded, err := os.ReadFile(variants + "losses.json")
	check(t, err)
	var losses map[string]float64
	if check(t, json.Unmarshal(recorded, &losses)); len(losses) == 0 {
		t.Fatal("there are no cases")
	}
	for name, want := range losses {
		base, _, _ := strings.Cut(name, "-")
		m, saved := mergedWith(t, variants+base, variants+name), t.TempDir()
		check(t, m.Save(saved))
		wantLoss(t, name, m, want)
		wantLoss(t, name+", saved", load(t, saved), want)
	}
	_, err = ReadAdapter(variants+"tied-patterns", load(t, variants+"experts").config)
	wantError(t, err, "mlp.down_proj.lora_A.weight, for which the model has no place")
	_, err = ReadAdapter(rewritten(t, variants+"tied-patterns", `,"rank_pattern":{}`, unchanged), load(t, variants+"tied").config)
	wantError(t, err, "o_proj.lora_A.weight has shape")
}

func TestAdapterOnATiedHead(t *testing.T) {
	untied := load(t, testdata+"llama-tiny")
	w := weightsOf(untied, "")
	delete(w, headWeight)
	config := append(bytes.TrimRight(untied.config.source, "}\n "), `,"tie_word_embeddings":true}`...)
	m, merged := adapted(t, writeFolder(t, config, w), testdata+"adapters/lm-head"), t.TempDir()
	wantLoss(t, "adapted", m, 6.267887)
	check(t, m.Save(merged))
	wantLoss(t, "merged", load(t, merged), 6.267887)
}

func TestRefusedAdapters(t *testing.T) {
	m := load(t, testdata+"llama-tiny")
	for settings, want := range map[string]string{
		`"r":3`:                               "lora_A.weight has shape",
		`"alpha_pattern":{"q_proj":1}`:        "alpha_pattern is",
		`"init_lora_weights":"pissa_niter_4"`: `init_lora_weights is "pissa_niter_4"`,
		`"init_lora_weights":"OLoRA"`:         "init_lora_weights is",
		`"use_dora":true`:                     "use_dora is true",
		`"arrow_config":{"top_k":3}`:          "arrow_config is",
		`"modules_to_save":["norm"]`:          "modules_to_save is",
		`"target_modules":["q_proj"]`:         "target_modules leaves out lm_head",
		`"exclude_modules":".*1.self_attn.*"`: "exclude_modules leaves out model.layers.1.self_attn.q_proj",
		`"layers_to_transform":1`:             "layers_to_transform leaves out model.layers.0.self_attn.q_proj",
	} {
		wantError(t, m.LoadAdapter(rewritten(t, testdata+"adapters/lm-head", ","+settings, unchanged)), want)
	}
	wantSameWeights(t, m, load(t, testdata+"llama-tiny"))
}
