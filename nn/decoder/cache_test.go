package decoder

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

// The sequence crosses the ends of chunks, of the temperature's periods, of a piece and of the first capacity.
func TestCachedLogitsAreThoseOfTheWholeSequence(t *testing.T) {
	for _, name := range []string{"llama-tiny", "llama4-tiny"} {
		t.Run(name, func(t *testing.T) {
			m := load(t, filepath.Join("../../testdata", name))
			tensor.Seed(1)
			ids := tensor.RandInt(0, m.config.vocab, 1, firstCapacity+30)
			var want *tensor.Tensor
			tensor.NoGrad(func() { want = gocompile.Compile(m.Forward)(ids).Squeeze(0) })

			var report gocompile.Report
			cache, length := m.NewCache(gocompile.Into(&report), gocompile.FullGraph()), 0
			extend := func(by, times int) {
				t.Helper()
				for range times {
					got, err := cache.Extend(ids.Ints()[length : length+by]...)
					check(t, err)
					length += by
					wantClose(t, fmt.Sprintf("the row after %d tokens", length), values(got), values(want.Select(0, length-1)))
				}
			}
			steadily := func(times int) {
				t.Helper()
				extend(1, 1)
				recompiles, planning := report.Recompiles(), gocompile.ReadStats().CompileTime
				for range times {
					_, err := cache.Extend(ids.Ints()[length])
					check(t, err)
					length++
				}
				if report.Recompiles() != recompiles || gocompile.ReadStats().CompileTime != planning {
					t.Errorf("tokens within one capacity needed new plans:\n%s", &report)
				}
			}
			extend(5, 1)
			extend(1, 30)
			steadily(20)
			extend(firstCapacity-length-2, 1)
			extend(1, 4)
			steadily(10)
			extend(7, 1)
			if report.Recompiles() > 2 || report.Fallbacks() > 0 {
				t.Errorf("%d recompiles and %d fallbacks", report.Recompiles(), report.Fallbacks())
			}

			_, err := cache.Extend(1, m.config.vocab)
			wantError(t, err, "outside the model's vocabulary")
			extend(1, 1)

			cache, length = m.NewCache(), 0
			extend(ids.Len(), 1)
		})
	}
}
