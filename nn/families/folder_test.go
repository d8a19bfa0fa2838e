package families_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/tensor"
)

func saved(t *testing.T, m *decoder.Model) string {
	dir := t.TempDir()
	check(t, m.Save(dir))
	return dir
}

func load(t *testing.T, dir string) *decoder.Model {
	t.Helper()
	m, err := decoder.Load(dir)
	check(t, err)
	return m
}

func storedIn(t *testing.T, dir string) map[string]*tensor.Tensor {
	stored, err := safetensors.ReadFolder(dir)
	check(t, err)
	values := map[string]*tensor.Tensor{}
	for name, entry := range stored {
		values[name], err = tensorfile.Read(entry)
		check(t, err)
	}
	return values
}

func written(t *testing.T, config string, weights map[string]*tensor.Tensor) string {
	c, dir := safetensors.Checkpoint{Files: map[string][]byte{"config.json": []byte(config)}, ShardBytes: 1 << 30}, t.TempDir()
	for name, weight := range weights {
		c.Entries = append(c.Entries, tensorfile.Entry(name, weight))
	}
	check(t, c.Save(dir))
	return dir
}

func weightsOf(m *decoder.Model) map[string]*tensor.Tensor {
	return maps.Collect(nn.NamedParameters(m))
}

func wantSame(t *testing.T, got, want map[string]*tensor.Tensor) {
	t.Helper()
	if g, w := slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)); !slices.Equal(g, w) {
		t.Fatalf("the tensors are %v, want %v", g, w)
	}
	for name := range want {
		wantClose(t, name, got[name], want[name])
	}
}

func TestSavesAreThoseOfTransformers(t *testing.T) {
	each(t, references(t), func(t *testing.T, r reference) {
		m := r.model(t)
		dir, sum := saved(t, m), 0.0
		for name, value := range storedIn(t, dir) {
			sum += dot(tensor.ToSlice[float64](value), pattern(name, value.Len()))
		}
		wantNear(t, "the digest of the names and values", sum, r.Saved, 1e-3)
		wantSame(t, weightsOf(load(t, dir)), weightsOf(m))
	})
}

func TestOtherLayoutsAreSavedAsLoaded(t *testing.T) {
	for _, c := range []struct{ name, wrapper, body string }{
		{"mixtral", "", "model."}, // with its experts stacked
		{"gemma3_text", "gemma3", "language_model.model."},
		{"gemma3_text", "gemma3", "model.language_model."},
		{"qwen3_5_text", "qwen3_5", "model.language_model."},
		{"mistral, a window", "mistral3", "language_model.model."},
	} {
		r := named(t, c.name)[0]
		m, config := r.model(t), string(r.Config)
		stored := map[string]*tensor.Tensor{"vision.patch": tensor.FromSlice([]float32{1})}
		for name, weight := range weightsOf(m) {
			stored[strings.Replace(name, "model.", c.body, 1)] = weight
		}
		if c.wrapper != "" {
			config = `{"model_type":"` + c.wrapper + `","text_config":` + strings.TrimSuffix(config, "}") + `,"final_logit_softcapping":null}}`
		}
		loaded := load(t, written(t, config, stored))
		wantSame(t, weightsOf(loaded), weightsOf(m))
		wantSame(t, storedIn(t, saved(t, loaded)), stored)
	}
}

func TestExpertsThatDoNotFitTheirStack(t *testing.T) {
	const name = "model.layers.1.block_sparse_moe.experts.2.w3.weight"
	r := named(t, "mixtral")[0]
	stored := storedIn(t, saved(t, r.model(t)))
	for want, value := range map[string]*tensor.Tensor{
		name + " is BF16": stored[name].To(tensor.BF16), name + " has shape [32 48]": stored[name].T().Clone(), "no tensor " + name: nil,
	} {
		if stored[name] = value; value == nil {
			delete(stored, name)
		}
		if _, err := decoder.Load(written(t, string(r.Config), stored)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %s", err, want)
		}
	}
}

func TestAdaptersAreSavedAndMerged(t *testing.T) {
	each(t, typical(t), func(t *testing.T, r reference) {
		base, adapter := saved(t, r.model(t)), t.TempDir()
		if m := load(t, base); m.AddLoRA(nn.LoRAConfig{Rank: 1}) != nil || !slices.ContainsFunc(m.Parameters(), (*tensor.Tensor).RequiresGrad) {
			t.Error("there are no default targets")
		}
		m := load(t, base)
		check(t, m.AddLoRA(nn.LoRAConfig{Rank: 2, Alpha: 1}, "all-linear"))
		for name, p := range nn.NamedParameters(m) {
			if p.RequiresGrad() {
				tensor.NoGrad(func() { p.CopyFrom(tensor.FromSlice(pattern(name, p.Len()), p.Shape()...)) })
			}
		}
		check(t, m.SaveAdapter(adapter))
		again := load(t, base)
		check(t, again.LoadAdapter(adapter))
		wantSame(t, weightsOf(again), weightsOf(m))

		merged := load(t, saved(t, m))
		if m.HasRouters() {
			wantClose(t, "the merged model's logits", logitsOf(merged)(tokens()), logitsOf(m)(tokens()))
		}
		m.MergeLoRA()
		wantSame(t, weightsOf(merged), weightsOf(m))
	})
}

// GOCOMPILE_FAMILIES names a folder of checkpoints, each with a prompt and its continuation in expected/greedy.json.
func TestGreedyDecoding(t *testing.T) {
	folders := os.Getenv("GOCOMPILE_FAMILIES")
	if folders == "" {
		t.Skip("GOCOMPILE_FAMILIES is not set")
	}
	entries, err := os.ReadDir(folders)
	check(t, err)
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) {
			dir := filepath.Join(folders, entry.Name())
			data, err := os.ReadFile(filepath.Join(dir, "expected/greedy.json"))
			check(t, err)
			var want struct{ Prompt, IDs []int }
			check(t, json.Unmarshal(data, &want))
			cache, ids := load(t, dir).NewCache(), want.Prompt
			for fed := 0; len(ids) < len(want.IDs); {
				logits, err := cache.Extend(ids[fed:]...)
				check(t, err)
				fed, ids = len(ids), append(ids, int(logits.ArgMax(0).Item()))
			}
			if !slices.Equal(ids, want.IDs) {
				t.Errorf("got %v, want %v", ids, want.IDs)
			}
		})
	}
}
