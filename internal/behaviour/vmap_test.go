package behaviour

import (
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

// each is VMap for one input and one result.
func each(x *tensor.Tensor, fn func(*tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	return tensor.VMap(func(xs ...*tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{fn(xs[0])} }, x)[0]
}

func TestEachSampleHasItsOwnGradient(t *testing.T) {
	inEveryCut(t, func() ([]func(), func()) {
		w, x := vector(1, 2).RequireGrad(), vector(1, 0, 1, 1, 0, 3).Reshape(3, 2)
		var shared, grads *tensor.Tensor
		return []func(){
				func() { shared = w.Square().Keep() },
				func() {
					grads = each(x, func(row *tensor.Tensor) *tensor.Tensor { return slopeOf(row.Mul(shared), w) }).Keep() // 2wx
				},
				func() { grads.Square().Sum().Backward() },
			}, func() {
				wantValues(t, grads, 2, 0, 2, 4, 0, 12)
				wantValues(t, w.Grad(), 16, 160)
			}
	})
}

func TestMapsNest(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		x := vector(1, 2, 3, 4).Reshape(2, 2).RequireGrad()
		hessians := jit(r, func() *tensor.Tensor {
			return each(x, func(p *tensor.Tensor) *tensor.Tensor {
				slope := slopeOf(p.Select(0, 0).Square().Mul(p.Select(0, 1)), p) // of a²b
				return each(vector(1, 0, 0, 1).Reshape(2, 2), func(direction *tensor.Tensor) *tensor.Tensor {
					return slopeOf(slope.Mul(direction), p)
				})
			})
		}, gocompile.FullGraph())()
		wantValues(t, hessians, 4, 2, 2, 0, 8, 6, 6, 0)
		hessians.Sum().Backward()
		wantValues(t, x.Grad(), 4, 2, 4, 2)
	})
}

func TestSamplesShareTheirLaunches(t *testing.T) {
	l := newLearner()
	launches := func(samples int) int {
		var report gocompile.Report
		gocompile.Compile(each, gocompile.Into(&report))(wave(0, samples, 3, 4), func(x *tensor.Tensor) *tensor.Tensor {
			return slopeOf(l.loss(x), l.w).Detach()
		})
		wantCount(t, "graphs", report.Graphs(), 1)
		return len(report.Kernels())
	}
	wantCount(t, "launches for 100 samples", launches(100), launches(2))
}

func TestMapTakesAnyNumberOfSamples(t *testing.T) {
	matchesEager(t, func(r *trial) {
		l := newLearner()
		slope := func(x *tensor.Tensor) *tensor.Tensor { return slopeOf(l.loss(x), l.w) }
		slopes := jit(r, func(x *tensor.Tensor) *tensor.Tensor { return each(x, slope) })
		for _, samples := range []int{3, 1, 0, 3, 5} {
			x := wave(samples, samples, 3, 4)
			all := slopes(x)
			if r.see(all); !slices.Equal(all.Shape(), []int{samples, 4, 4}) {
				t.Errorf("%d samples give the shape %v", samples, all.Shape())
			}
			for i := range samples {
				wantValues(t, all.Select(0, i), floatsOf(slope(x.Select(0, i)))...)
			}
		}
	})
}

func TestSamplesShareOutOneDraw(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		ones := tensor.Ones(tensor.F32, 2, 3, 5)
		for _, draw := range []func(*tensor.Tensor) *tensor.Tensor{
			func(x *tensor.Tensor) *tensor.Tensor { return x.Dropout(0.5) },
			func(x *tensor.Tensor) *tensor.Tensor { return tensor.Randn(x.Shape()...) },
			func(x *tensor.Tensor) *tensor.Tensor { return tensor.RandInt(0, 1000, x.Shape()...) },
		} {
			tensor.Seed(1)
			want := floatsOf(draw(ones))
			tensor.Seed(1)
			wantValues(t, jit(r, each)(ones, func(x *tensor.Tensor) *tensor.Tensor { return each(x, draw) }), want...)
		}
	})
}

func TestMapChecksEachSample(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		mapped := jit(r, each)
		wantFailure(t, "must be positive", func() {
			mapped(vector(1, -1, 2), func(x *tensor.Tensor) *tensor.Tensor {
				gocompile.Check(x.Gt(tensor.Scalar(0.0)), "must be positive")
				return x
			})
		})
		// The index would be another sample's element.
		wantFailure(t, "index 2", func() {
			mapped(tensor.FromSlice([]int{2, 0, 1, 0}, 2, 2), func(x *tensor.Tensor) *tensor.Tensor { return x.Take(x) })
		})
	})
}

func TestMapRefusesWhatHasNoMeaningForOneSample(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		w, total := vector(1, 2).RequireGrad(), vector(0, 0)
		var leaked *tensor.Tensor
		for _, c := range []struct {
			text string
			use  func(x *tensor.Tensor)
		}{
			{"a break in the mapped function", func(x *tensor.Tensor) { x.Sum().Item() }},
			{"a break in the mapped function", func(x *tensor.Tensor) { cube.Apply(x) }},
			{"use tensor.Gradients", func(x *tensor.Tensor) { x.Mul(w).Sum().Backward() }},
			{"can be written only", func(x *tensor.Tensor) { total.AddInPlace(x) }},
			{"return it from the mapped function", func(x *tensor.Tensor) { x.Neg().Keep() }},
			{"return it from the mapped function", func(x *tensor.Tensor) { w.SetGrad(x) }},
			{"return it from the mapped function", func(x *tensor.Tensor) { gocompile.Observe(x, func(*tensor.Tensor) {}) }},
		} {
			wantFailure(t, c.text, func() {
				jit(r, each)(vector(1, 2, 3, 4).Reshape(2, 2), func(x *tensor.Tensor) *tensor.Tensor { c.use(x); return x })
			})
		}
		if wantValues(t, total, 0, 0); w.Grad() != nil {
			t.Error("a failed map left a gradient")
		}
		leak := func() { each(total, func(x *tensor.Tensor) *tensor.Tensor { leaked = x.Neg(); return x }) }
		jit(r, leak)()
		wantFailure(t, "a VMap that has returned", func() { leaked.Neg() })
		wantFailure(t, "a VMap that has returned", jit(r, func() { leak(); leaked.Neg() }))
		identity := func(xs ...*tensor.Tensor) []*tensor.Tensor { return xs }
		wantFailure(t, "differ in their first dimension", func() { tensor.VMap(identity, total, vector(1)) })
		wantFailure(t, "no dimension to map over", func() { tensor.VMap(identity, total.Sum()) })
		wantFailure(t, "at least one input", func() { tensor.VMap(identity) })
	})
}
