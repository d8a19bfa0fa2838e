package passes_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

type value = *tensor.Tensor

// agreeWithin is agree for tensors that may hold NaN, with a tolerance relative to the largest element.
func agreeWithin(t *testing.T, tolerance float64, got, want []value) {
	t.Helper()
	for i := range want {
		scale := want[i].MaskedFill(want[i].IsNaN(), 0).Abs().Max().Item()
		g, w := tensor.ToSlice[float64](got[i]), tensor.ToSlice[float64](want[i])
		for j := range w {
			if !(math.Abs(g[j]-w[j]) <= tolerance*scale) && (!math.IsNaN(g[j]) || !math.IsNaN(w[j])) {
				t.Errorf("result %d: element %d is %v, want %v", i, j, g[j], w[j])
				break
			}
		}
	}
}

func TestAttentionByHandIsFused(t *testing.T) {
	const queries, keys = 40, 70
	tensor.Seed(1)
	future := tensor.Ones(tensor.Bool, queries, keys).Triu(1)
	blind := future.Or(tensor.Arange(queries).Eq(tensor.Scalar(35)).Unsqueeze(1)) // one row sees nothing
	bias, learned, never := tensor.Randn(2, queries, keys), tensor.Randn(keys).RequireGrad(), math.Inf(-1)
	masked := func(mask value, fill float64) func(value) value {
		return func(s value) value { return s.Scale(0.3).MaskedFill(mask, fill).Softmax(-1) }
	}
	dropped := func(s value) value { return masked(future, never)(s).Dropout(0.3) }
	for name, c := range map[string]struct {
		weigh         func(scores value) value
		spoilt        int // the operand, from 1, whose last row is NaN
		half, unfused bool
		device        string
	}{
		"causal":                  {weigh: masked(future, never)},
		"a blind row":             {weigh: masked(blind, never)},
		"a blind row, at -1e9":    {weigh: masked(blind, -1e9)},
		"a fill that is not low":  {weigh: masked(future, -2)},
		"a masked key is NaN":     {weigh: masked(future, never), spoilt: 2},
		"a masked value is NaN":   {weigh: masked(future, never), spoilt: 3},
		"an added mask":           {weigh: func(s value) value { return s.Add(blind.To(tensor.F32).Scale(-math.MaxFloat32)).Softmax(-1) }},
		"a cap and a bias":        {weigh: func(s value) value { return s.Div(tensor.Scalar(4.0)).Tanh().Scale(4).Sub(bias).Softmax(-1) }},
		"heads in the batch":      {weigh: func(s value) value { return s.Flatten(0, 1).Softmax(-1).Reshape(s.Shape()...) }},
		"dropout":                 {weigh: dropped},
		"halves":                  {weigh: dropped, half: true},
		"a learned bias":          {weigh: func(s value) value { return s.Add(learned).Softmax(-1) }, unfused: true},
		"a softmax over queries":  {weigh: func(s value) value { return s.Softmax(-2) }, unfused: true},
		"a blind row, on the GPU": {weigh: masked(blind, -1e9), device: "sim"},
		"halves on the GPU":       {weigh: masked(future, never), device: "sim", half: true},
		"dropout on the GPU":      {weigh: dropped, device: "sim", unfused: true},
	} {
		t.Run(name, func(t *testing.T) {
			tensor.Seed(2)
			operands, seed, tolerance := []value{tensor.Randn(2, 2, queries, 16), tensor.Randn(2, 2, keys, 16), tensor.Randn(2, 2, keys, 16)}, tensor.Randn(2, 2, queries, 16), 1e-5
			if c.spoilt > 0 {
				operands[c.spoilt-1].Select(2, -1).Select(0, 0).Fill(math.NaN())
			}
			dtype := tensor.F32
			if c.half {
				dtype, tolerance = tensor.BF16, 0.02
			}
			step := func() []value {
				tensor.Seed(3)
				q, k, v := operands[0].Detach().RequireGrad(), operands[1].Detach().RequireGrad(), operands[2].Detach().RequireGrad()
				out := c.weigh(q.To(dtype).MatMul(k.To(dtype).T())).MatMul(v.To(dtype)).To(tensor.F32)
				out.BackwardWith(seed)
				return []value{out, q.Grad(), k.Grad(), v.Grad()}
			}
			want := step()
			if c.device != "" {
				if err := gocompile.SetDevice(c.device); err != nil {
					t.Skip(err)
				}
				defer func() { _ = gocompile.SetDevice("cpu") }()
			}
			var report gocompile.Report
			agreeWithin(t, tolerance, gocompile.Compile(step, gocompile.Into(&report))(), want)
			if fused := slices.ContainsFunc(report.Kernels(), func(k gocompile.Kernel) bool { return k.Kind == "attention" }); fused == c.unfused || report.Fallbacks() > 0 {
				t.Errorf("the kernels are %v", report.Kernels())
			}
		})
	}
}

func TestAttentionByHandKeepsNoScores(t *testing.T) {
	const heads, length = 4, 512
	x, future := tensor.Randn(3, heads, length, 16).RequireGrad(), tensor.Ones(tensor.Bool, length, length).Triu(1)
	forward := func() value {
		qkv := x.Unbind(0)
		return qkv[0].MatMul(qkv[1].T()).MaskedFill(future, -1e4).Softmax(-1).Dropout(0.1).MatMul(qkv[2]).Sum()
	}
	if scratch := scratchOf(func() value { forward().Backward(); return nil }); scratch > heads*length*length*4/2 {
		t.Errorf("%d bytes of scratch", scratch)
	}

	// The backward pass may come after the call, too.
	var grads []value
	for _, run := range []func() value{gocompile.Compile(forward), forward} {
		x.SetGrad(nil)
		tensor.Seed(1)
		run().Backward()
		grads = append(grads, x.Grad())
	}
	agreeWithin(t, 1e-4, grads[:1], grads[1:])
}
