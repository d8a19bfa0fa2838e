package decoder

import (
	"log"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

func TestFrozenWeightsKeepTheirStoredDType(t *testing.T) {
	original := smallLlama4(t)
	for _, stored := range []tensor.DType{tensor.BF16, tensor.F16, tensor.F32} {
		dir := t.TempDir()
		check(t, original.SaveAs(dir, stored))
		widened := load(t, dir)
		widened.SetDType(tensor.F32)
		want := lossOf(widened).Item()
		for trained, tolerance := range map[tensor.DType]float64{tensor.F32: 1e-6, tensor.BF16: 0.03} {
			m := load(t, dir)
			check(t, m.AddLoRA(nn.LoRAConfig{Rank: 2, Alpha: 4}, "all-linear"))
			m.SetDType(trained)
			loss := gocompile.Compile(lossOf)(m)
			if loss.Backward(); !(math.Abs(loss.Item()/want-1) < tolerance) {
				t.Errorf("%s over %s: the loss is %v, want %v", trained, stored, loss, want)
			}
			for name, w := range nn.NamedParameters(m) {
				if adapter := strings.Contains(name, "lora"); adapter && w.Grad().DType() != trained || !adapter && w.DType() != stored {
					t.Errorf("%s over %s: %s is %s", trained, stored, name, w.DType())
				}
			}
		}
	}
	wantError(t, original.SaveAs(t.TempDir(), tensor.I32), "the dtype is i32")
}

func TestDeclaredDTypeOfASave(t *testing.T) {
	config := configJSON("llama", `,"torch_dtype":"bfloat16","limit":-Infinity`)
	base := writeFolder(t, config, weightsOf(New(parse(t, config)), ""))
	for want, rank := range map[string]int{`"torch_dtype": "float32"`: 0, `"torch_dtype": "bfloat16"`: 2} {
		m, dir := load(t, base), t.TempDir()
		if rank > 0 {
			check(t, m.AddLoRA(nn.LoRAConfig{Rank: rank}))
		}
		check(t, m.Save(dir))
		saved, err := os.ReadFile(filepath.Join(dir, configName))
		if err != nil || !strings.Contains(string(saved), want) || !strings.Contains(string(saved), `"limit": -Infinity`) {
			t.Errorf("with a rank of %d the config is %s (%v), want %s", rank, saved, err, want)
		}
	}
}

func TestOverflowOfF16IsWarnedOf(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	m := smallLlama4(t)
	tensor.NoGrad(func() { weightsOf(m, "")["model.norm.weight"].Fill(70_000) })
	check(t, m.SaveAs(t.TempDir(), tensor.BF16))
	check(t, m.SaveAs(t.TempDir(), tensor.F16))
	if got := logged.String(); strings.Count(got, "overflows f16") != 1 || !strings.Contains(got, "model.norm.weight") {
		t.Errorf("the warnings are %q", got)
	}
}
