package fsdp_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/decoder"
	_ "github.com/gocompile/gocompile/nn/families"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/tensor"
)

const llama4Tiny = "../../testdata/llama4-tiny"

func TestRandomShardsAreRowsOfTheWhole(t *testing.T) {
	config, err := decoder.ReadConfig(llama4Tiny)
	check(t, err)
	tensor.Seed(3)
	whole := decoder.New(config)
	tensor.Seed(3)
	wantSameWeights(t, decoder.NewSharded(config), whole, 0)
}

func TestShardedAdaptersAreSavedWhole(t *testing.T) {
	saved := func(load func(string) (*decoder.Model, error), dir string) (files [][]byte) {
		m, err := load(llama4Tiny)
		check(t, err)
		tensor.Seed(4)
		check(t, m.AddLoRA(nn.LoRAConfig{Rank: 2, Alpha: 4}, "q_proj", "experts"))
		tensor.NoGrad(func() {
			for _, p := range m.Parameters() {
				if p.RequiresGrad() {
					p.AddInPlace(tensor.Scalar(0.25)) // B starts at zero
				}
			}
		})
		check(t, m.SaveAdapter(filepath.Join(dir, "adapter")))
		check(t, m.SaveAs(filepath.Join(dir, "merged"), tensor.BF16))
		m.MergeLoRA()
		check(t, m.Save(filepath.Join(dir, "folded")))
		for _, name := range []string{"adapter/adapter_model", "merged/model", "folded/model"} {
			data, err := os.ReadFile(filepath.Join(dir, name+".safetensors"))
			check(t, err)
			files = append(files, data)
		}
		return files
	}
	want := saved(decoder.Load, t.TempDir())
	for i, got := range saved(decoder.LoadSharded, sharedFolder(t)) {
		if !bytes.Equal(got, want[i]) {
			t.Errorf("rank %d: file %d is not that of one process", fsdp.Rank(), i)
		}
	}
}
