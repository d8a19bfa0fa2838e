package trace_test

import (
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

// BenchmarkReplay measures what a compiled call costs for each operation that it records. The operations'
// results are unused, so no kernel runs for them.
func BenchmarkReplay(b *testing.B) {
	const rounds, perRound = 250, 4
	x, w, bias := tensor.Randn(8, 16), tensor.Randn(16, 16), tensor.Randn(16)
	step := gocompile.Compile(func() {
		for h, i := x, 0; i < rounds; i++ {
			h = h.MatMul(w).Add(bias).Scale(0.5).Tanh()
		}
	})
	step()
	b.ReportAllocs()
	for b.Loop() {
		step()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*rounds*perRound), "ns/operation")
}
