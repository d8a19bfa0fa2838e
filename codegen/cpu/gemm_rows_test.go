package cpu

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile/graph"
)

func TestGEMMWithFewRows(t *testing.T) {
	for name, build := range map[string]func(s *gemmSketch) *gemmSketch{
		"f32":     func(s *gemmSketch) *gemmSketch { return s.plain("bmk", "bnk", "bmn") },
		"bf16":    func(s *gemmSketch) *gemmSketch { return s.mixed("bmk", "nk", "bmn") },
		"rounded": func(s *gemmSketch) *gemmSketch { return s.mixed("BMK", "NK", "BMN") },
	} {
		t.Run(name, func(t *testing.T) {
			onEachGEMMTarget(t, func(t *testing.T, target Target) {
				target = withTinyCaches(target)
				for m := 1; m <= target.Lanes+1; m++ {
					for _, size := range [][2]int{{1, 64}, {17, 65}, {64, 96}, {71, 127}, {300, 66}} {
						s := build(newGEMMSketch(t, 2, m, size[0], size[1]))
						for _, b := range s.buffers[:2] {
							b.set(s.rng.IntN(b.len()), graph.FloatBits(b.dtype, math.Inf(1)))
						}
						s.verify(target, 0)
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
		{1, 64, "nk", byDots}, {16, 64, "nk", byTransposes},
		{8, 64, "nk", byTiles}, {17, 64, "nk", byTiles}, {16, 8, "nk", byTiles}, {1, 64, "kn", byTiles},
	} {
		call := newGEMMSketch(t, c.m, 100, c.k).plain("mk", c.b, "mn").call()
		if got := target.newGEMMBinder(call).chooseMethod(); got != c.method {
			t.Errorf("%+v: got method %d", c, got)
		}
	}
}
