package behaviour

import (
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/profile"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
)

// samplesOf plans fn with the profiler off, and then runs it with the profiler on.
func samplesOf(fn func() *tensor.Tensor) []runtime.Sample {
	compiled := gocompile.Compile(fn)
	compiled()
	var recording profile.Recording
	runtime.SetProfiler(&recording)
	compiled()
	runtime.SetProfiler(nil)
	compiled()
	return recording.Step(0).Samples
}

func TestSamplesCountWork(t *testing.T) {
	if !inFreshProcess(t, "GOCOMPILE_VECTORS=128") { // which fixes attention's blocks at 32 keys by 8 queries
		return
	}
	if runtime.Backend() != "llvm" {
		t.Skip("no kernels")
	}
	x, w, bias := tensor.Randn(6, 10), tensor.Randn(10, 4), tensor.Randn(10)
	table, index := tensor.Randn(100, 10), tensor.FromSlice([]int{3, 1, 4})
	q, k, v := tensor.Randn(1, 2, 64, 16), tensor.Randn(1, 2, 64, 16), tensor.Randn(1, 2, 64, 16)
	const headBytes = 4 * 2 * 64 * 16
	attention := func(scores int) cpu.Work {
		return cpu.Work{FLOPs: 2 * scores * 4 * 16, Bytes: 4*headBytes + 4*2*64 + 4} // with LSE and the scale
	}
	for _, c := range []struct {
		kind string
		want cpu.Work
		fn   func() *tensor.Tensor
	}{
		{"gemm", cpu.Work{FLOPs: 2 * 6 * 10 * 4, Bytes: 4 * (60 + 40 + 24)}, func() *tensor.Tensor { return x.MatMul(w) }},
		{"pointwise", cpu.Work{FLOPs: 2 * 60, Bytes: 4 * (60 + 10 + 60)}, func() *tensor.Tensor { return x.Add(bias).Mul(x) }},
		{"reduction", cpu.Work{FLOPs: 60 + 6, Bytes: 4 * (60 + 6)}, func() *tensor.Tensor { return x.Sum(1).Sqrt() }},
		{"gather", cpu.Work{Bytes: 3*8 + 2*4*30}, func() *tensor.Tensor { return table.IndexSelect(0, index) }},
		{"attention", attention(64 * 64), func() *tensor.Tensor { return tensor.Attention(q, k, v) }},
		{"attention", attention(32*32 + 32*64), func() *tensor.Tensor { return tensor.Attention(q, k, v, tensor.WithMask(tensor.Causal)) }},
	} {
		samples := slices.DeleteFunc(samplesOf(c.fn), func(s runtime.Sample) bool { return s.Kind != c.kind })
		if len(samples) != 1 {
			t.Errorf("%s: got %+v, want one sample", c.kind, samples)
			continue
		}
		s, here := samples[0], func(pos *graph.Pos) bool { return strings.HasSuffix(pos.File, "profile_test.go") }
		if s.Work != c.want || !slices.ContainsFunc(s.Sources, here) {
			t.Errorf("%s: got %+v, want %+v and a line of this file", c.kind, s, c.want)
		}
	}
}
