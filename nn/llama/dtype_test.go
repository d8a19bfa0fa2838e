package llama

import (
	"math"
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
