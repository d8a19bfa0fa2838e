package decoder

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/float8"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

func TestFloat8AgreesWithEagerMode(t *testing.T) {
	checkpoint := func(block Block) Block {
		return func(x *tensor.Tensor, at Positions) *tensor.Tensor {
			return tensor.Checkpoint(func() *tensor.Tensor { return block(x, at) })
		}
	}
	for name, c := range map[string]struct {
		scaling  float8.Scaling
		products tensor.DType
		prepare  func(*Model)
		grouped  int // launches of grouped products
	}{
		"tensorwise":            {float8.Tensorwise, tensor.F32, func(*Model) {}, 6},
		"rowwise, checkpointed": {float8.Rowwise, tensor.BF16, func(m *Model) { m.WrapBlocks(checkpoint) }, 7},
		"LoRA": {float8.Tensorwise, tensor.F32, func(m *Model) {
			check(t, m.AddLoRA(nn.LoRAConfig{Rank: 2, Alpha: 4}, "q_proj"))
		}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			var report gocompile.Report
			train := func(compiled bool) (losses []float64) {
				tensor.Seed(1)
				m := New(parse(t, configJSON("llama4_text", `,"num_local_experts":16,"num_hidden_layers":1,"intermediate_size":32,
					"num_key_value_heads":2,"initializer_range":0.3`)))
				c.prepare(m)
				layers, opt := m.UseFloat8(c.scaling), optim.NewSGD(m.Parameters(), 0.1)
				if names := layers.Converted(); len(names) != 4+3+2 || slices.ContainsFunc(names, func(name string) bool { return !strings.HasSuffix(name, "_proj") }) {
					t.Fatalf("converted %v", names)
				}
				step := func() (loss *tensor.Tensor) {
					tensor.Autocast(c.products, func() { loss = lossOf(m) })
					loss.Backward()
					opt.Step()
					opt.ZeroGrad()
					layers.PrecomputeScales()
					return loss
				}
				if compiled {
					step = gocompile.Compile(step, gocompile.Into(&report), gocompile.FullGraph())
				}
				for range 3 {
					report.Mark()
					losses = append(losses, step().Item())
				}
				return losses
			}
			want, got := train(false), train(true)
			if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-2 }) || got[2] >= got[0] {
				t.Errorf("the losses are %v, and eagerly %v", got, want)
			}
			grouped := slices.DeleteFunc(report.Kernels(), func(k gocompile.Kernel) bool { return k.Kind != "grouped_gemm" })
			if len(grouped) != c.grouped || report.Recompiles() != 0 {
				t.Errorf("%d grouped products, want %d; and %d recompiles", len(grouped), c.grouped, report.Recompiles())
			}
		})
	}
}
