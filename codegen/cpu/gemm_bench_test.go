package cpu

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

// linearForms are the three products of a linear layer: y = x·Wᵀ, dx = dy·W and dW = dyᵀ·x.
var linearForms = []struct {
	name  string
	build func(t testing.TB, tokens, in, out int) *kerneltest.Sketch
}{
	{"y", func(t testing.TB, tokens, in, out int) *kerneltest.Sketch {
		return kerneltest.NewGEMM(t, tokens, out, in).Plain("mk", "nk", "mn")
	}},
	{"dx", func(t testing.TB, tokens, in, out int) *kerneltest.Sketch {
		return kerneltest.NewGEMM(t, tokens, in, out).Plain("mk", "kn", "mn")
	}},
	{"dW", func(t testing.TB, tokens, in, out int) *kerneltest.Sketch {
		return kerneltest.NewGEMM(t, out, in, tokens).Plain("km", "kn", "mn")
	}},
}

// measureGEMM is measure, except that a kernel with over a megabyte of operands finds them in main
// memory, as it does in a training step.
func measureGEMM(b *testing.B, s *kerneltest.Sketch) {
	l, footprint := newLaunch(b, hostTarget(b), s.Call(), s.Buffers), 0
	for _, operand := range s.Buffers {
		footprint += len(operand.Bytes)
	}
	fastest := time.Duration(math.MaxInt64)
	for b.Loop() {
		if footprint > 2<<20 {
			evictCaches()
		}
		start := time.Now()
		l.inOrder()
		fastest = min(fastest, time.Since(start))
	}
	b.ReportMetric(float64(fastest), "ns/op")
	b.ReportMetric(flopsOf(s)/float64(fastest), "GFLOP/s")
}

var evictor [96 << 20]byte

func evictCaches() {
	for i := 0; i < len(evictor); i += 64 {
		evictor[i]++
	}
}

func BenchmarkGEMM(b *testing.B) {
	for _, shape := range [][3]int{
		{1024, 512, 256}, {1024, 512, 512}, {1024, 512, 1408}, {1024, 1408, 512}, {1024, 512, 8192},
		{1024, 256, 16}, {1024, 256, 128}, {1024, 256, 256}, {1024, 256, 4096}, {256, 256, 4096},
		{2048, 64, 32}, {2048, 64, 64}, {2048, 64, 172}, {2048, 172, 64}, {2048, 64, 512},
		{16, 64, 32}, {16, 64, 64}, {16, 64, 172}, {16, 172, 64}, {16, 64, 512}, {16, 512, 1408}, {1, 512, 1408},
	} {
		for _, form := range linearForms {
			b.Run(fmt.Sprintf("%dx%dx%d/%s", shape[0], shape[1], shape[2], form.name), func(b *testing.B) {
				measureGEMM(b, form.build(b, shape[0], shape[1], shape[2]))
			})
		}
	}
}

func BenchmarkGEMMWithSwiGLU(b *testing.B) {
	for _, shape := range [][3]int{{1024, 1408, 512}, {2048, 172, 64}} {
		tokens, in, out := shape[0], shape[1], shape[2]
		b.Run(fmt.Sprintf("%dx%dx%d/y", tokens, in, out), func(b *testing.B) {
			s := kerneltest.NewGEMM(b, tokens, out, in)
			s.Store(s.Multiply(s.SwiGLU("mk"), s.Integers("nk")), s.Strides("mn"))
			measureGEMM(b, s)
		})
		b.Run(fmt.Sprintf("%dx%dx%d/dW", tokens, in, out), func(b *testing.B) {
			s := kerneltest.NewGEMM(b, out, in, tokens)
			s.Store(s.Multiply(s.Integers("km"), s.SwiGLU("kn")), s.Strides("mn"))
			measureGEMM(b, s)
		})
	}
}

var unevenGroups = []int{70, 0, 133, 41, 5, 96, 64, 18, 0, 201, 57, 83, 29, 110, 75, 42}

func BenchmarkGroupedGEMM(b *testing.B) {
	const tokens = 1024
	for _, shape := range [][2]int{{256, 1024}, {512, 256}} {
		in, out := shape[0], shape[1]
		name := fmt.Sprintf("%dx%dx%d/", tokens, in, out)
		b.Run(name+"y", func(b *testing.B) {
			measureGEMM(b, kerneltest.NewGrouped(b, kernel.RaggedM, unevenGroups, tokens, out, in).Plain("mk", "bkn", "mn"))
		})
		b.Run(name+"dx", func(b *testing.B) {
			measureGEMM(b, kerneltest.NewGrouped(b, kernel.RaggedM, unevenGroups, tokens, in, out).Plain("mk", "bnk", "mn"))
		})
		b.Run(name+"dW", func(b *testing.B) {
			measureGEMM(b, kerneltest.NewGrouped(b, kernel.RaggedK, unevenGroups, in, out, tokens).Plain("km", "kn", "bmn"))
		})
	}
}

func BenchmarkCompileGEMM(b *testing.B) {
	square := func() *kerneltest.Sketch { return kerneltest.NewGEMM(b, 64, 64, 64) }
	for _, form := range []struct {
		name string
		*kerneltest.Sketch
	}{
		{"y", square().Plain("mk", "nk", "mn")}, {"dx", square().Plain("mk", "kn", "mn")}, {"dW", square().Plain("km", "kn", "mn")},
		{"bf16/y", square().Mixed("mk", "NK", "mn")}, {"bf16/dx", square().Mixed("mk", "KN", "mn")}, {"bf16/dW", square().Mixed("km", "kn", "MN")},
	} {
		b.Run(form.name, func(b *testing.B) {
			lib, target, k := library(b), hostTarget(b), form.Call().Kernel
			fastest := time.Duration(math.MaxInt64)
			for b.Loop() {
				start := time.Now()
				if _, err := lib.Compile(target.Generate(k), target.Features); err != nil {
					b.Fatal(err)
				}
				fastest = min(fastest, time.Since(start))
			}
			b.ReportMetric(float64(fastest), "ns/op")
		})
	}
}

// BenchmarkBF16GEMM has the products of mixed precision: bf16 activations, and f32 weights and gradients of those.
func BenchmarkBF16GEMM(b *testing.B) {
	for _, shape := range [][3]int{
		{1024, 512, 256}, {1024, 512, 512}, {1024, 512, 1408}, {1024, 1408, 512}, {512, 512, 8192},
		{1024, 256, 16}, {1024, 256, 128}, {1024, 256, 256}, {1024, 256, 512}, {256, 256, 4096},
		{2048, 64, 32}, {2048, 64, 64}, {2048, 64, 172}, {2048, 172, 64},
		{16, 64, 32}, {16, 64, 64}, {16, 64, 172}, {16, 172, 64}, {16, 512, 1408}, {1, 512, 1408},
	} {
		tokens, in, out := shape[0], shape[1], shape[2]
		name := fmt.Sprintf("%dx%dx%d/", tokens, in, out)
		b.Run(name+"y", func(b *testing.B) { measureGEMM(b, kerneltest.NewGEMM(b, tokens, out, in).Mixed("mk", "NK", "mn")) })
		b.Run(name+"dx", func(b *testing.B) { measureGEMM(b, kerneltest.NewGEMM(b, tokens, in, out).Mixed("mk", "KN", "mn")) })
		b.Run(name+"dW", func(b *testing.B) { measureGEMM(b, kerneltest.NewGEMM(b, out, in, tokens).Mixed("km", "kn", "MN")) })
	}
}

func BenchmarkBF16GroupedGEMM(b *testing.B) {
	const tokens = 1024
	for _, shape := range [][2]int{{256, 1024}, {512, 256}} {
		in, out := shape[0], shape[1]
		name := fmt.Sprintf("%dx%dx%d/", tokens, in, out)
		b.Run(name+"y", func(b *testing.B) {
			measureGEMM(b, kerneltest.NewGrouped(b, kernel.RaggedM, unevenGroups, tokens, out, in).Mixed("mk", "BKN", "mn"))
		})
		b.Run(name+"dx", func(b *testing.B) {
			measureGEMM(b, kerneltest.NewGrouped(b, kernel.RaggedM, unevenGroups, tokens, in, out).Mixed("mk", "BNK", "mn"))
		})
		b.Run(name+"dW", func(b *testing.B) {
			measureGEMM(b, kerneltest.NewGrouped(b, kernel.RaggedK, unevenGroups, in, out, tokens).Mixed("km", "kn", "BMN"))
		})
	}
}

// BenchmarkGEMMWithEpilogue has the gate of a feed-forward layer, and its gradient, as epilogues with two stores.
func BenchmarkGEMMWithEpilogue(b *testing.B) {
	const tokens, in, out = 2048, 64, 172
	b.Run("SiLU", func(b *testing.B) {
		s := kerneltest.NewGEMM(b, tokens, out, in)
		gate := s.Multiply(s.Load(graph.F32, s.Strides("mk")), s.Load(graph.F32, s.Strides("nk")))
		s.Store(gate, s.Strides("mn"))
		s.Store(s.Op(graph.Mul, s.Op(graph.Mul, gate, s.Op(graph.Sigmoid, gate)), s.Integers("mn")), s.Strides("mn"))
		measureGEMM(b, s)
	})
	b.Run("gradient", func(b *testing.B) {
		s := kerneltest.NewGEMM(b, tokens, out, in)
		grad, gate := s.Multiply(s.Integers("mk"), s.Integers("kn")), s.Integers("mn")
		sigmoid := s.Op(graph.Sigmoid, gate)
		silu := s.Op(graph.Mul, gate, sigmoid)
		slope := s.Op(graph.Add, sigmoid, s.Op(graph.Mul, silu, s.Op(graph.Sub, s.Constant(graph.F32, 1), sigmoid)))
		s.Store(s.Op(graph.Mul, grad, silu), s.Strides("mn"))
		s.Store(s.Op(graph.Mul, s.Op(graph.Mul, grad, s.Integers("mn")), slope), s.Strides("mn"))
		measureGEMM(b, s)
	})
}

func flopsOf(s *kerneltest.Sketch) float64 {
	flops := 2.0
	for _, size := range s.Dims {
		flops *= float64(size)
	}
	if s.Kernel.Kind == kernel.GroupedGEMM {
		flops /= float64(s.Dims[0])
	}
	return flops
}
