package decoder

import (
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

type weights map[string]*tensor.Tensor

func weightsOf(m *Model, prefix string) weights {
	w := weights{}
	for name, weight := range nn.NamedParameters(m) {
		w[prefix+name] = weight
	}
	return w
}

func values(t *tensor.Tensor) []float32 { return tensor.ToSlice[float32](t) }

func writeFolder(t *testing.T, config []byte, w weights, more ...safetensors.Entry) string {
	t.Helper()
	c := safetensors.Checkpoint{Entries: more, Files: map[string][]byte{configName: config}, ShardBytes: shardBytes}
	for name, weight := range w {
		c.Entries = append(c.Entries, tensorfile.Entry(name, weight))
	}
	dir := t.TempDir()
	check(t, c.Save(dir))
	return dir
}

func load(t *testing.T, dir string) *Model {
	t.Helper()
	m, err := Load(dir)
	check(t, err)
	return m
}

func storedIn(t *testing.T, dir string) map[string]safetensors.Tensor {
	t.Helper()
	stored, err := safetensors.ReadFolder(dir)
	check(t, err)
	return stored
}

func wantSameWeights(t *testing.T, got, want *Model) {
	t.Helper()
	same := func(a, b *tensor.Tensor) bool { return slices.Equal(values(a), values(b)) }
	if !maps.EqualFunc(weightsOf(got, ""), weightsOf(want, ""), same) {
		t.Error("the models' weights differ")
	}
}

func wantSameNames(t *testing.T, saved, input string) {
	t.Helper()
	got, want := slices.Sorted(maps.Keys(storedIn(t, saved))), slices.Sorted(maps.Keys(storedIn(t, input)))
	if !slices.Equal(got, want) {
		t.Errorf("the save has %v, and the input %v", got, want)
	}
}

func TestTiedWeightUnderEitherName(t *testing.T) {
	config := configJSON("llama", `,"tie_word_embeddings":true`)
	original := New(parse(t, config))
	for _, names := range [][]string{{embeddingWeight}, {headWeight}, {embeddingWeight, headWeight}} {
		w := weightsOf(original, "")
		delete(w, embeddingWeight)
		for _, name := range names {
			w[name] = original.embedding.Weight
		}
		input, saved := writeFolder(t, config, w), t.TempDir()
		m := load(t, input)
		wantSameWeights(t, m, original)
		tensor.NoGrad(func() { m.embedding.Weight.ScaleInPlace(2) })
		check(t, m.Save(saved))

		reloaded := load(t, saved)
		wantSameWeights(t, reloaded, m)
		wantSameNames(t, saved, input)
		if reloaded.head.Weight != reloaded.embedding.Weight {
			t.Errorf("stored as %v, the weight is no longer tied", names)
		}
	}
}

func TestWeightsThatContradictTheConfig(t *testing.T) {
	w := weightsOf(New(parse(t, configJSON("llama", `,"mlp_bias":true`))), "")
	for settings, want := range map[string]string{
		`,"mlp_bias":true,"head_dim":4`:               "k_proj.weight has shape [8 16], but config.json calls for [4 16]",
		`,"mlp_bias":true,"num_hidden_layers":3`:      "no tensor model.layers.2.",
		`,"mlp_bias":true,"tie_word_embeddings":true`: "lm_head.weight differs from model.embed_tokens.weight",
		``: "has tensor model.layers.0.mlp.down_proj.bias",
	} {
		_, err := Load(writeFolder(t, configJSON("llama", settings), w))
		wantError(t, err, want)
	}
}

func TestReleasedLlama4Layout(t *testing.T) {
	const vision, header = "vision_model.patch", `{"vision_model.patch":{"dtype":"BF16","shape":[1],"data_offsets":[0,2]}}`
	visionFile := filepath.Join(t.TempDir(), "vision.safetensors")
	check(t, os.WriteFile(visionFile, append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+"\xc0\x3f"...), 0o666))
	file, err := safetensors.ReadFile(visionFile)
	check(t, err)

	text := configJSON("llama4_text", `,"num_local_experts":2,"torch_dtype":"bfloat16"`)
	config := []byte(`{"model_type":"llama4","vision_config":{"patch_size":14},"text_config":` + string(text) + `}`)
	original := New(parse(t, config))
	input := writeFolder(t, config, weightsOf(original, wholeInside.head), safetensors.Copy(file.Tensors[0]))
	check(t, os.WriteFile(filepath.Join(input, "tokenizer.json"), []byte("{}"), 0o666))

	m, saved := load(t, input), t.TempDir()
	check(t, m.Save(input))
	check(t, m.Save(saved))
	wantSameWeights(t, load(t, saved), original)
	wantSameNames(t, saved, input)

	carried := storedIn(t, saved)[vision]
	if patch, err := tensorfile.Read(carried); err != nil || carried.DType != "BF16" || !slices.Equal(values(patch), []float32{1.5}) {
		t.Errorf("the vision weight became %s %v (%v)", carried.DType, patch, err)
	}
	_, err = os.Stat(filepath.Join(saved, "tokenizer.json"))
	check(t, err)
	written, err := os.ReadFile(filepath.Join(saved, configName))
	check(t, err)
	if !strings.Contains(string(written), `"torch_dtype": "float32"`) || !strings.Contains(string(written), `"patch_size": 14`) {
		t.Errorf("the saved config is %s", written)
	}
}

func TestFolderWithNoWeights(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, configName), configJSON("llama", ""), 0o666))
	tensor.Seed(1)
	m := load(t, dir)
	tensor.Seed(1)
	wantSameWeights(t, m, New(m.config))
	check(t, m.Save(dir))
	wantSameWeights(t, load(t, dir), m)
}
