package cpu

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

func TestGEMMWithFewRows(t *testing.T) {
	for name, build := range map[string]func(s *kerneltest.Sketch) *kerneltest.Sketch{
		"f32":     func(s *kerneltest.Sketch) *kerneltest.Sketch { return s.Plain("bmk", "bnk", "bmn") },
		"bf16":    func(s *kerneltest.Sketch) *kerneltest.Sketch { return s.Mixed("bmk", "nk", "bmn") },
		"rounded": func(s *kerneltest.Sketch) *kerneltest.Sketch { return s.Mixed("BMK", "NK", "BMN") },
	} {
		t.Run(name, func(t *testing.T) {
			onEachGEMMTarget(t, func(t *testing.T, target Target) {
				target = withTinyCaches(target)
				for _, m := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 25, 32, 33} {
					if m > 2*target.Lanes+1 {
						break
					}
					for _, size := range [][2]int{{1, 64}, {17, 65}, {64, 96}, {71, 127}, {300, 66}} {
						s := build(kerneltest.NewGEMM(t, 2, m, size[0], size[1]))
						for _, b := range s.Buffers[:2] {
							b.Set(s.Rand.IntN(b.Len()), graph.FloatBits(b.DType, math.Inf(1)))
						}
						s.Check(on(target), 0)
					}
				}
			})
		})
	}
}

func TestGEMMChoosesItsMethod(t *testing.T) {
	target := Targets("+avx512f,+avx512vl,+avx512bw,+avx512dq")[0]
	for _, c := range []struct {
		m, k   int
		b      string
		method int
	}{
		{1, 64, "nk", byDots}, {32, 64, "nk", byTransposes},
		{16, 64, "nk", byTiles}, {33, 64, "nk", byTiles}, {32, 8, "nk", byTiles}, {1, 64, "kn", byTiles},
	} {
		call := kerneltest.NewGEMM(t, c.m, 100, c.k).Plain("mk", c.b, "mn").Call()
		if got := target.fastestGEMMBinder(call).chooseMethod(); got != c.method {
			t.Errorf("%+v: got method %d", c, got)
		}
	}
}
