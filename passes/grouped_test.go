package passes_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

// experts is a user's own layer: a two-layer network for each group of rows.
type experts struct {
	params        []*tensor.Tensor
	up, down, add func(e int) *tensor.Tensor // add is nil with no bias
}

func newExperts(count, width, hidden int, stacked, bias bool) *experts {
	tensor.Seed(2)
	x := &experts{}
	weights := func(shape ...int) func(int) *tensor.Tensor {
		if stacked {
			all := tensor.Randn(append([]int{count}, shape...)...).Scale(0.3).RequireGrad()
			x.params = append(x.params, all)
			return func(e int) *tensor.Tensor { return all.Select(0, e) }
		}
		first := len(x.params)
		for range count {
			x.params = append(x.params, tensor.Randn(shape...).Scale(0.3).RequireGrad())
		}
		return func(e int) *tensor.Tensor { return x.params[first+e] }
	}
	x.up, x.down = weights(2*hidden, width), weights(hidden, width)
	if bias {
		x.add = weights(width)
	}
	return x
}

func (x *experts) forward(pieces []*tensor.Tensor) *tensor.Tensor {
	var outs []*tensor.Tensor
	for e, rows := range pieces {
		halves := rows.MatMul(x.up(e).T()).Chunk(2, 1)
		out := halves[0].SiLU().Mul(halves[1]).MatMul(x.down(e))
		if x.add != nil {
			out = out.Add(x.add(e))
		}
		outs = append(outs, out)
	}
	return tensor.Cat(0, outs...)
}

// plain computes the same from slices, which know nothing of splits.
func (x *experts) plain(rows *tensor.Tensor, sizes []int) *tensor.Tensor {
	var pieces []*tensor.Tensor
	start := 0
	for _, size := range sizes {
		pieces, start = append(pieces, rows.Narrow(0, start, size)), start+size
	}
	return tensor.Cat(0, x.forward(pieces), tensor.Zeros(tensor.F32, rows.Dim(0)-start, rows.Dim(1)))
}

// Fresh memory is full of NaN in these tests, so a row or a gradient left unwritten shows.
var routings = [][]int{
	{10, 9, 11, 7},
	{0, 20, 0, 17}, // empty experts
	{0, 0, 37, 0},  // all rows on one
	{1, 1, 1, 34},
	{5, 0, 9, 3}, // rows past the last group
	{0, 0, 0, 0},
}

func TestExpertLoopsBecomeGroupedProducts(t *testing.T) {
	for i := range 8 {
		stacked, bias, onHost := i&1 != 0, i&2 != 0, i&4 != 0
		t.Run(fmt.Sprintf("stacked=%t,bias=%t,onHost=%t", stacked, bias, onHost), func(t *testing.T) {
			ours, theirs := newExperts(4, 13, 19, stacked, bias), newExperts(4, 13, 19, stacked, bias)
			var report gocompile.Report
			step := gocompile.Compile(func(rows, routing *tensor.Tensor) *tensor.Tensor {
				counts := routing.Clone() // computed, as a router's are
				var out *tensor.Tensor
				if onHost {
					out = ours.forward(rows.Split(counts.Ints()))
				} else {
					out = ours.forward(rows.SplitBy(counts))
				}
				out.Sin().Sum().Backward()
				return out
			}, gocompile.Into(&report))

			for _, sizes := range routings {
				data := tensor.Randn(37, 13)
				if used := sizes[0] + sizes[1] + sizes[2] + sizes[3]; used < 37 {
					data.Narrow(0, used, 37-used).Fill(math.NaN())
				}
				x, y := data.Clone().RequireGrad(), data.Clone().RequireGrad()
				report.Mark()
				got, want := step(x, tensor.FromSlice(sizes)), theirs.plain(y, sizes)
				want.Sin().Sum().Backward()
				agree(t, fmt.Sprint("the result for ", sizes), got, want)
				agree(t, fmt.Sprint("the rows' gradient for ", sizes), x.Grad(), y.Grad())
				for j, p := range ours.params {
					agree(t, fmt.Sprint("gradient ", j, " for ", sizes), p.Grad(), theirs.params[j].Grad())
					p.SetGrad(nil)
					theirs.params[j].SetGrad(nil)
				}
				if launches(&report, "grouped_gemm") != 6 || launches(&report, "gemm") != 0 {
					t.Fatalf("the launches are %v", report.Kernels())
				}
			}
			breaks := report.Breaks()
			if onHost && (len(breaks) != 1 || breaks[0].Count != len(routings)) || !onHost && len(breaks) != 0 {
				t.Errorf("the breaks are %+v", breaks)
			}
			if report.Recompiles() != 0 || len(report.GuardFailures()) != 0 {
				t.Errorf("%d recompiles; guards: %+v", report.Recompiles(), report.GuardFailures())
			}
		})
	}
}

// route sends each row to its k best experts, and adds up what they return.
func route(x *experts, router, rows *tensor.Tensor, k int) *tensor.Tensor {
	gains, chosen := rows.MatMul(router).Softmax(1).TopK(k, 1)
	order := chosen.Reshape(-1).ArgSort(0)
	row := order.FloorDiv(tensor.Scalar(k))
	out := x.forward(rows.IndexSelect(0, row).SplitBy(chosen.Bincount(router.Dim(1))))
	return tensor.Zeros(tensor.F32, rows.Shape()...).IndexAdd(0, row, out.Mul(gains.Take(order).Unsqueeze(1)))
}

func TestLaunchesDoNotGrowWithTheExperts(t *testing.T) {
	for _, stacked := range []bool{true, false} {
		for _, k := range []int{1, 2} {
			var counts []int
			for _, n := range []int{8, 64} {
				ours, theirs := newExperts(n, 12, 10, stacked, true), newExperts(n, 12, 10, stacked, true)
				router, rows := tensor.Randn(12, n), tensor.Randn(50, 12)
				step := func(x *experts) *tensor.Tensor {
					out := route(x, router, rows, k)
					out.Sin().Sum().Backward()
					return out
				}
				var report gocompile.Report
				agree(t, "the result", gocompile.Compile(step, gocompile.Into(&report), gocompile.FullGraph())(ours), step(theirs))
				for j, p := range ours.params {
					agree(t, "a gradient", p.Grad(), theirs.params[j].Grad())
				}
				counts = append(counts, len(report.Kernels()))
			}
			if len(slices.Compact(slices.Clone(counts))) != 1 {
				t.Errorf("stacked=%t, k=%d: 8 and 64 experts take %v launches", stacked, k, counts)
			}
		}
	}
}

func TestTwoSplitsByTheSameCountsAreGroupedTogether(t *testing.T) {
	for _, onHost := range []bool{false, true} {
		x, rows, gains := newExperts(4, 13, 19, true, false), tensor.Randn(37, 13), tensor.Randn(37, 1)
		var report gocompile.Report
		step := gocompile.Compile(func(counts *tensor.Tensor) *tensor.Tensor {
			var pieces, factors []*tensor.Tensor
			if counts = counts.Abs(); onHost {
				sizes := counts.Ints()
				pieces, factors = rows.Split(sizes), gains.Split(sizes)
			} else {
				pieces, factors = rows.SplitBy(counts), gains.SplitBy(counts)
			}
			for e := range pieces {
				pieces[e] = pieces[e].Mul(factors[e])
			}
			return x.forward(pieces)
		}, gocompile.Into(&report))
		for _, sizes := range routings {
			report.Mark()
			agree(t, fmt.Sprint("the result for ", sizes), step(tensor.FromSlice(sizes)), x.plain(rows.Mul(gains), sizes))
			if launches(&report, "grouped_gemm") != 2 || !onHost && len(report.Breaks()) > 0 {
				t.Fatalf("the launches are %v, and the breaks %v", report.Kernels(), report.Breaks())
			}
		}
	}
}

func TestSeparateWeightsAreNotStacked(t *testing.T) {
	const count, width, hidden = 16, 64, 32
	for _, products := range []tensor.DType{tensor.F32, tensor.BF16} {
		ours, theirs := newExperts(count, width, hidden, false, false), newExperts(count, width, hidden, false, false)
		rows, counts := tensor.Randn(24, width), tensor.Arange(count).Remainder(tensor.Scalar(3))
		backward := func(x *experts) {
			tensor.Autocast(products, func() { x.forward(rows.SplitBy(counts)).Sum().Backward() })
		}
		var report gocompile.Report
		gocompile.Compile(backward, gocompile.Into(&report))(ours)
		backward(theirs)
		for i, p := range ours.params {
			got, want := p.Grad(), theirs.params[i].Grad()
			if off := got.Sub(want).Abs().Max().Item(); !(off <= 0.02*want.Abs().Max().Item()) {
				t.Errorf("%s: gradient %d is off by %v", products, i, off)
			}
		}
		if smallestStack := count * width * hidden * products.Size(); report.ScratchBytes() >= smallestStack {
			t.Errorf("%s: the scratch is %d bytes, which would hold a stack", products, report.ScratchBytes())
		}
	}
}

// A copy of each token for each of its experts would be larger than all the rest.
func TestTokensAreNotCopiedForTheirExperts(t *testing.T) {
	const tokens, width, k = 64, 512, 8
	ours, theirs := newExperts(16, width, 4, true, false), newExperts(16, width, 4, true, false)
	chosen, data := tensor.Rand(tokens*k).Scale(16).To(tensor.I64), tensor.Randn(tokens, width).Scale(0.1)
	step := func(x *experts, rows *tensor.Tensor) *tensor.Tensor {
		token := chosen.ArgSort(0).FloorDiv(tensor.Scalar(k))
		out := rows.IndexAdd(0, token, x.forward(rows.IndexSelect(0, token).SplitBy(chosen.Bincount(16))))
		out.Sin().Mean().Backward()
		return out
	}
	var report gocompile.Report
	x, y := data.Clone().RequireGrad(), data.Clone().RequireGrad()
	agree(t, "the result", gocompile.Compile(step, gocompile.Into(&report))(ours, x), step(theirs, y))
	agree(t, "the rows' gradient", x.Grad(), y.Grad())
	for j, p := range ours.params {
		agree(t, "a gradient", p.Grad(), theirs.params[j].Grad())
	}
	if copies := tokens * k * width * 4; report.ScratchBytes() >= copies {
		t.Errorf("the scratch is %d bytes, and the copies would take %d", report.ScratchBytes(), copies)
	}
}
