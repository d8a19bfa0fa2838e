package cpu

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// linearForms are the three products of a linear layer: y = x·Wᵀ, dx = dy·W and dW = dyᵀ·x.
var linearForms = []struct {
	name  string
	build func(t testing.TB, tokens, in, out int) *gemmSketch
}{
	{"y", func(t testing.TB, tokens, in, out int) *gemmSketch {
		return newGEMMSketch(t, tokens, out, in).plain("mk", "nk", "mn")
	}},
	{"dx", func(t testing.TB, tokens, in, out int) *gemmSketch {
		return newGEMMSketch(t, tokens, in, out).plain("mk", "kn", "mn")
	}},
	{"dW", func(t testing.TB, tokens, in, out int) *gemmSketch {
		return newGEMMSketch(t, out, in, tokens).plain("km", "kn", "mn")
	}},
}

// measureGEMM is measure, except that a kernel with over a megabyte of operands finds them in main
// memory, as it does in a training step.
func measureGEMM(b *testing.B, s *gemmSketch) {
	l, footprint := newLaunch(b, hostTarget(b), s.call(), s.buffers), 0
	for _, operand := range s.buffers {
		footprint += len(operand.bytes)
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
	b.ReportMetric(s.flops()/float64(fastest), "GFLOP/s")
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
			s := newGEMMSketch(b, tokens, out, in)
			s.store(s.multiply(s.swiGLU("mk"), s.integers("nk")), s.strides("mn"))
			measureGEMM(b, s)
		})
		b.Run(fmt.Sprintf("%dx%dx%d/dW", tokens, in, out), func(b *testing.B) {
			s := newGEMMSketch(b, out, in, tokens)
			s.store(s.multiply(s.integers("km"), s.swiGLU("kn")), s.strides("mn"))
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
			measureGEMM(b, newGroupedSketch(b, kernel.RaggedM, unevenGroups, tokens, out, in).plain("mk", "bkn", "mn"))
		})
		b.Run(name+"dx", func(b *testing.B) {
			measureGEMM(b, newGroupedSketch(b, kernel.RaggedM, unevenGroups, tokens, in, out).plain("mk", "bnk", "mn"))
		})
		b.Run(name+"dW", func(b *testing.B) {
			measureGEMM(b, newGroupedSketch(b, kernel.RaggedK, unevenGroups, in, out, tokens).plain("km", "kn", "bmn"))
		})
	}
}

func BenchmarkCompileGEMM(b *testing.B) {
	square := func() *gemmSketch { return newGEMMSketch(b, 64, 64, 64) }
	for _, form := range []struct {
		name string
		*gemmSketch
	}{
		{"y", square().plain("mk", "nk", "mn")}, {"dx", square().plain("mk", "kn", "mn")}, {"dW", square().plain("km", "kn", "mn")},
		{"bf16/y", square().mixed("mk", "NK", "mn")}, {"bf16/dx", square().mixed("mk", "KN", "mn")}, {"bf16/dW", square().mixed("km", "kn", "MN")},
	} {
		b.Run(form.name, func(b *testing.B) {
			lib, target, k := library(b), hostTarget(b), form.call().Kernel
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
		b.Run(name+"y", func(b *testing.B) { measureGEMM(b, newGEMMSketch(b, tokens, out, in).mixed("mk", "NK", "mn")) })
		b.Run(name+"dx", func(b *testing.B) { measureGEMM(b, newGEMMSketch(b, tokens, in, out).mixed("mk", "KN", "mn")) })
		b.Run(name+"dW", func(b *testing.B) { measureGEMM(b, newGEMMSketch(b, out, in, tokens).mixed("km", "kn", "MN")) })
	}
}

func BenchmarkBF16GroupedGEMM(b *testing.B) {
	const tokens = 1024
	for _, shape := range [][2]int{{256, 1024}, {512, 256}} {
		in, out := shape[0], shape[1]
		name := fmt.Sprintf("%dx%dx%d/", tokens, in, out)
		b.Run(name+"y", func(b *testing.B) {
			measureGEMM(b, newGroupedSketch(b, kernel.RaggedM, unevenGroups, tokens, out, in).mixed("mk", "BKN", "mn"))
		})
		b.Run(name+"dx", func(b *testing.B) {
			measureGEMM(b, newGroupedSketch(b, kernel.RaggedM, unevenGroups, tokens, in, out).mixed("mk", "BNK", "mn"))
		})
		b.Run(name+"dW", func(b *testing.B) {
			measureGEMM(b, newGroupedSketch(b, kernel.RaggedK, unevenGroups, in, out, tokens).mixed("km", "kn", "BMN"))
		})
	}
}

// BenchmarkGEMMWithEpilogue has the gate of a feed-forward layer, and its gradient, as epilogues with two stores.
func BenchmarkGEMMWithEpilogue(b *testing.B) {
	const tokens, in, out = 2048, 64, 172
	b.Run("SiLU", func(b *testing.B) {
		s := newGEMMSketch(b, tokens, out, in)
		gate := s.multiply(s.load(graph.F32, s.strides("mk")), s.load(graph.F32, s.strides("nk")))
		s.store(gate, s.strides("mn"))
		s.store(s.op(graph.Mul, s.op(graph.Mul, gate, s.op(graph.Sigmoid, gate)), s.integers("mn")), s.strides("mn"))
		measureGEMM(b, s)
	})
	b.Run("gradient", func(b *testing.B) {
		s := newGEMMSketch(b, tokens, out, in)
		grad, gate := s.multiply(s.integers("mk"), s.integers("kn")), s.integers("mn")
		sigmoid := s.op(graph.Sigmoid, gate)
		silu := s.op(graph.Mul, gate, sigmoid)
		slope := s.op(graph.Add, sigmoid, s.op(graph.Mul, silu, s.op(graph.Sub, s.constant(graph.F32, 1), sigmoid)))
		s.store(s.op(graph.Mul, grad, silu), s.strides("mn"))
		s.store(s.op(graph.Mul, s.op(graph.Mul, grad, s.integers("mn")), slope), s.strides("mn"))
		measureGEMM(b, s)
	})
}
