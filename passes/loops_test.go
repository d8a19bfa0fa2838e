package passes_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

type T = *tensor.Tensor

// layer is what a loop over experts is given.
type layer struct {
	x, gains, chosen T // [tokens, width]; [tokens, k], twice
	w, bias          T // [experts, width, width]; [experts, width]
}

func (l layer) experts() int { return l.w.Dim(0) }
func (l layer) zeros() T     { return tensor.Zeros(l.x.DType(), l.x.Shape()...) }

func (l layer) expert(rows T, e int) T {
	return tensor.Linear(rows, l.w.Select(0, e), l.bias.Select(0, e)).Tanh()
}

// masked adds up what each expert makes of the rows that it selects.
func masked(round func(l layer, e int) (token, rows T)) func(layer) T {
	return func(l layer) T {
		out := l.zeros()
		for e := range l.experts() {
			token, rows := round(l, e)
			out = out.IndexAdd(0, token, rows)
		}
		return out
	}
}

func (l layer) sorted() (token, counts T) {
	return l.chosen.Reshape(-1).ArgSort(0).FloorDiv(tensor.Scalar(l.chosen.Dim(1))), l.chosen.Bincount(l.experts())
}

// split joins what each expert makes of its piece.
func split(round func(l layer, piece T, e int) T) func(layer) T {
	return func(l layer) T {
		token, counts := l.sorted()
		pieces := l.x.IndexSelect(0, token).SplitBy(counts)
		for e, piece := range pieces {
			pieces[e] = round(l, piece, e)
		}
		return tensor.Cat(0, pieces...)
	}
}

var loops = map[string]func(layer) T{
	"one-hot": func(l layer) T {
		out, masks := l.zeros(), l.chosen.OneHot(l.experts()).Permute(2, 1, 0)
		for e := range l.experts() {
			found := masks.Select(0, e).Nonzero()
			slot, token := found.Select(1, 0), found.Select(1, 1)
			gain := l.gains.IndexSelect(0, token).Gather(1, slot.Unsqueeze(1))
			out = out.IndexAdd(0, token, l.expert(l.x.IndexSelect(0, token), e).Mul(gain))
		}
		return out
	},
	"MaskedSelect": masked(func(l layer, e int) (_, _ T) {
		token := l.chosen.Eq(tensor.Scalar(e)).Nonzero().Select(1, 0)
		gain := l.gains.MaskedSelect(l.chosen.Eq(tensor.Scalar(e)))
		return token, l.expert(l.x.IndexSelect(0, token), e).Mul(gain.Unsqueeze(1))
	}),
	"flat": masked(func(l layer, e int) (_, _ T) {
		at := l.chosen.To(tensor.I32).Reshape(-1).Eq(tensor.Scalar(e)).Nonzero().Flatten(0, -1)
		token := at.FloorDiv(tensor.Scalar(l.chosen.Dim(1)))
		return token, l.expert(l.x.IndexSelect(0, token), e).Mul(l.gains.Take(at).Unsqueeze(1))
	}),
	"Any, with dropout": masked(func(l layer, e int) (_, _ T) {
		mask := l.chosen.Eq(tensor.Scalar(e))
		token := mask.Any(1).Nonzero().Squeeze(1)
		return token, l.expert(l.x.IndexSelect(0, token), e).Dropout(0.25).Scale(float64(e + 1))
	}),
	"a table of gains": func(l layer) T {
		out, hot := l.zeros(), l.chosen.OneHot(l.experts())
		gains, named := hot.Mul(l.gains.Unsqueeze(2)).Sum(1), hot.Sum(1)
		for e := range l.experts() {
			token := named.Select(1, e).Gt(tensor.Scalar(0)).Nonzero().Reshape(-1)
			gain := gains.Select(1, e).IndexSelect(0, token).Unsqueeze(1)
			out = out.IndexAdd(0, token, l.expert(l.x.IndexSelect(0, token), e).MulInPlace(gain))
		}
		return out
	},
	"one choice at a time": func(l layer) T {
		out := l.zeros()
		for _, chosen := range l.chosen.Unbind(1) {
			for e := range l.experts() {
				token := chosen.Eq(tensor.Scalar(e)).Nonzero().Reshape(-1)
				out = out.IndexAdd(0, token, l.expert(l.x.IndexSelect(0, token), e))
			}
		}
		return out
	},
	"masks that overlap": masked(func(l layer, e int) (_, _ T) {
		token := l.chosen.Select(1, 0).Le(tensor.Scalar(e)).Nonzero().Reshape(-1)
		return token, l.expert(l.x.IndexSelect(0, token), e)
	}),
	"IndexAdd of pieces": func(l layer) T {
		token, counts := l.sorted()
		out := l.x
		for e, own := range token.SplitBy(counts) {
			if e != 1 {
				out = out.IndexAdd(0, own, l.expert(l.x.IndexSelect(0, own), e))
			}
		}
		return out
	},
	"Einsum": split(func(l layer, p T, e int) T {
		h := tensor.Einsum("hd,td->th", l.w.Select(0, e), p)
		return tensor.Einsum("th,t,h->th", h, p.Sum(1), l.bias.Select(0, e))
	}),
	"from the left": split(func(l layer, p T, e int) T {
		h := l.w.Select(0, e).MatMul(p.T()).Add(l.bias.Select(0, e).Unsqueeze(1)).Chunk(2, 0)
		return l.w.Select(0, e).Narrow(1, 0, 3).MatMul(h[0].SiLU().Mul(h[1])).T()
	}),
	"in place": split(func(l layer, p T, e int) T {
		h := p.MatMul(l.w.Select(0, e)).AddInPlace(l.bias.Select(0, e))
		halves := h.Chunk(2, 1)
		halves[0].MulInPlace(halves[1])
		return h.Add(p.Exp().Fill(2))
	}),
	"into the pieces": func(l layer) T {
		token, counts := l.sorted()
		rows := l.x.IndexSelect(0, token)
		for e, piece := range rows.SplitBy(counts) {
			piece.CopyFrom(l.expert(piece.ScaleInPlace(0.5), e))
		}
		return rows
	},
}

// run returns a loop's result and the gradients. The router's choices are computed, and some rows make one twice.
func (l layer) run(loop func(layer) T, wrap func(func() T) func() T) (results []T) {
	tensor.Seed(3)
	leaves := []*T{&l.x, &l.gains, &l.w, &l.bias}
	for _, leaf := range leaves {
		*leaf = (*leaf).Clone().RequireGrad()
	}
	results = append(results, wrap(func() T {
		l.chosen = l.chosen.Abs()
		out := loop(l)
		out.Sin().Sum().Add(l.gains.Sum()).Add(l.bias.Sum()).Backward()
		return out
	})())
	for _, leaf := range leaves {
		results = append(results, (*leaf).Grad())
	}
	return results
}

func newLayer(experts int) layer {
	const tokens, width, k = 23, 6, 2
	chosen := tensor.Rand(tokens, k).Scale(float64(experts - 1)).To(tensor.I64) // the last expert gets none
	return layer{tensor.Randn(tokens, width), tensor.Rand(tokens, k), chosen, tensor.Randn(experts, width, width).Scale(0.4), tensor.Randn(experts, width)}
}

func (l layer) compare(t *testing.T, loop func(layer) T, options ...gocompile.Option) *gocompile.Report {
	t.Helper()
	var report gocompile.Report
	got := l.run(loop, func(f func() T) func() T { return gocompile.Compile(f, append(options, gocompile.Into(&report))...) })
	for i, want := range l.run(loop, func(f func() T) func() T { return f }) {
		agree(t, fmt.Sprint("result ", i), got[i], want)
	}
	return &report
}

func TestLoopsAreGroupedHoweverTheyAreWritten(t *testing.T) {
	for name, loop := range loops {
		t.Run(name, func(t *testing.T) {
			few, many := newLayer(5).compare(t, loop, gocompile.FullGraph()), newLayer(12).compare(t, loop, gocompile.FullGraph())
			if n := launches(few, "grouped_gemm"); n == 0 || n > 6 || launches(many, "gemm") > 0 || len(many.Kernels()) > len(few.Kernels())+2 {
				t.Errorf("5 experts take %v, and 12 take %v", few.Kernels(), many.Kernels())
			}
			if notes := few.Notes(); (len(notes) > 0) != (name == "masks that overlap") {
				t.Errorf("the notes are %q", notes)
			}
		})
	}
}

func TestTheReportSaysWhyALoopIsNotGrouped(t *testing.T) {
	unlike := func(rows T, e int) T {
		if e == 2 {
			return rows.Sin()
		}
		return rows.Tanh()
	}
	for _, c := range []struct {
		why  string
		loop func(layer) T
	}{
		{"through tanh at", split(func(l layer, p T, e int) T { return unlike(l.expert(p, e), e) })},
		{"another through sin at", masked(func(l layer, e int) (_, _ T) {
			token := l.chosen.Eq(tensor.Scalar(e)).Nonzero().Select(1, 0)
			return token, unlike(l.expert(l.x.IndexSelect(0, token), e), e)
		})},
		{"something uses it between them", func(l layer) T {
			for e := range l.experts() {
				token := l.chosen.Eq(tensor.Scalar(e)).Nonzero().Select(1, 0)
				l.x = l.x.IndexAdd(0, token, l.expert(l.x.IndexSelect(0, token), e))
			}
			return l.x
		}},
	} {
		notes := newLayer(3).compare(t, c.loop, gocompile.FullGraph()).Notes()
		if len(notes) != 1 || !strings.Contains(notes[0], c.why) || !strings.Contains(notes[0], "loops_test.go:") {
			t.Errorf("the notes are %q, want one with a line and %q", notes, c.why)
		}
	}
}

func TestSelectionsHaveEagersSizesAndValues(t *testing.T) {
	for name, c := range map[string]struct {
		breaks int
		of     func(x, mask T) T
	}{
		"returned":      {0, func(_, mask T) T { return mask.Nonzero() }},
		"mean":          {0, func(x, mask T) T { return x.Log().MaskedSelect(mask).Sqrt().Mean() }},
		"sum of rows":   {0, func(x, mask T) T { return x.IndexSelect(0, mask.Nonzero().Select(1, 0)).Exp().Sum(0) }},
		"concatenated":  {1, func(x, mask T) T { return tensor.Cat(0, x.MaskedSelect(mask)) }},
		"transposed":    {1, func(x, mask T) T { return mask.Nonzero().T().To(tensor.F32).Dropout(0.5) }},
		"in two shapes": {1, func(x, mask T) T { return x.MaskedSelect(mask).Add(x.MaskedSelect(mask).Unsqueeze(1)) }},
	} {
		var report gocompile.Report
		f := func(x T) T { tensor.Seed(1); return c.of(x, x.Gt(tensor.Scalar(1.0))) }
		compiled := gocompile.Compile(f, gocompile.Into(&report))
		for _, x := range []T{tensor.Rand(3, 2, 4).AddScalar(0.5), tensor.Rand(3, 2, 4).AddScalar(2), tensor.Rand(3, 2, 4)} {
			got, want := compiled(x), f(x)
			if !slices.Equal(got.Shape(), want.Shape()) {
				t.Fatalf("%s: the shape is %v, want %v", name, got.Shape(), want.Shape())
			}
			if want.Rank() > 0 || !math.IsNaN(got.Item()) || !math.IsNaN(want.Item()) {
				agree(t, name, got, want)
			}
		}
		if len(report.Breaks()) != c.breaks {
			t.Errorf("%s: the breaks are %v", name, report.Breaks())
		}
	}
}

func TestAnIndexOutOfRangeInAGroupedLoopFails(t *testing.T) {
	l := newLayer(4)
	step := gocompile.Compile(func() (T, error) {
		return masked(func(l layer, e int) (_, _ T) {
			token := l.chosen.Eq(tensor.Scalar(e)).Nonzero().Select(1, 0)
			return token, l.expert(l.x.Narrow(0, 0, 22).IndexSelect(0, token), e)
		})(l), nil
	})
	if _, err := step(); err == nil || !strings.Contains(err.Error(), "IndexSelect: index 22 is out of range") {
		t.Errorf("got %v", err)
	}
}

func TestScratchDoesNotGrowWithTheExperts(t *testing.T) {
	for _, name := range []string{"MaskedSelect", "Any, with dropout", "in place"} {
		scratch := func(experts int) int {
			var report gocompile.Report
			shaped := func(shape ...int) T { return tensor.ShapeOnly(tensor.BF16, shape...).RequireGrad() }
			l := layer{shaped(4096, 16), shaped(4096, 2), tensor.ShapeOnly(tensor.I64, 4096, 2), shaped(experts, 16, 16), shaped(experts, 16)}
			gocompile.Compile(func() { loops[name](l).Square().Sum().Backward() }, gocompile.Into(&report))()
			return report.ScratchBytes()
		}
		if few, many := scratch(4), scratch(128); many > few*5/4 {
			t.Errorf("%s: 4 experts take %d bytes, and 128 take %d", name, few, many)
		}
	}
}
