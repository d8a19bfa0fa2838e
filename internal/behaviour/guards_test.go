package behaviour

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

func wantGuardFailures(t *testing.T, report *gocompile.Report, line int, want ...string) {
	t.Helper()
	var got []string
	for _, f := range report.GuardFailures() {
		got = append(got, fmt.Sprintf("%s of %s: %s -> %s", f.Guard, f.Tensor, f.Was, f.Now))
		if filepath.Base(f.File) != "guards_test.go" || f.Line != line {
			t.Errorf("%s is at %s:%d, want line %d", got[len(got)-1], f.File, f.Line, line)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the guard failures %q, want %q", got, want)
	}
}

func TestGuardFailuresNameTheTensor(t *testing.T) {
	type calls = []*tensor.Tensor
	x, long := wave(0, 4, 4), wave(0, 9, 4)
	for name, c := range map[string]struct {
		calls calls
		want  []string
	}{
		"none":  {calls{wave(1, 4), wave(2, 4), wave(3, 2, 2).Reshape(4)}, nil},
		"dtype": {calls{wave(1, 4), tensor.Arange(4)}, []string{"dtype of input 1: f32 -> i64"}},
		"rank": {
			calls{wave(1), wave(1, 1, 1), wave(1, 1), wave(1)},
			[]string{"rank of input 1: () -> (1,1)", "rank of input 1: (1,1) -> (1)"},
		},
		"rank of views": {
			calls{long.Select(0, 0).Select(0, 0), long.Narrow(0, 0, 1).Narrow(1, 0, 1)},
			[]string{"rank of input 1: () -> (1,1)"},
		},
		"sizes":          {calls{wave(1, 1, 4), wave(1, 4, 1)}, []string{"sizes of input 1: (1,4) -> (4,1)"}},
		"sizes of views": {calls{long.Narrow(0, 0, 4), long.Narrow(0, 2, 1)}, []string{"sizes of input 1: (4,4) -> (1,4)"}},
		"strides":        {calls{wave(1, 4, 4), wave(1, 4, 4).T()}, []string{"strides of input 1: (4,1) -> (1,4)"}},
		"expanded":       {calls{wave(1, 4, 4), wave(1, 4).Expand(4, 4)}, []string{"strides of input 1: (4,1) -> (0,1)"}},
		"offset": {
			calls{long.Select(0, 1), long.Select(0, 2), long.Select(0, 5)},
			[]string{"offset of input 1: 4 -> 8"},
		},
		"whole, then sliced": {calls{wave(1, 4), long.Select(0, 2)}, []string{"offset of input 1: 0 -> 8"}},
		"storage": {
			calls{long.Select(0, 1), wave(1, 2, 4).Select(0, 1)},
			[]string{"storage of input 1: 36 elements -> 8 elements"},
		},
		"aliased":    {calls{wave(1, 4, 4), x}, []string{"aliasing of input 1: separate -> shares memory with input 0"}},
		"overlapped": {calls{wave(1, 4), x.Select(0, 1)}, []string{"aliasing of input 1: separate -> shares memory with input 0"}},
		"separated":  {calls{x, wave(1, 4, 4)}, []string{"aliasing of input 1: shares memory with input 0 -> separate"}},
		"thawed":     {calls{wave(1, 4), wave(1, 4).RequireGrad()}, []string{"requires_grad of input 1: false -> true"}},
		"frozen":     {calls{wave(1, 4).RequireGrad(), wave(1, 4)}, []string{"requires_grad of input 1: true -> false"}},
	} {
		t.Run(name, func(t *testing.T) {
			var report gocompile.Report
			var line int
			f := gocompile.Compile(func(y *tensor.Tensor) *tensor.Tensor {
				h := x.Neg()
				line = nextLine()
				h = h.Mul(y)
				return h.Add(wave(0, 4))
			}, gocompile.Into(&report))
			for _, y := range c.calls {
				f(y)
			}
			wantGuardFailures(t, &report, line, c.want...)
		})
	}
}

func TestMovingOffsetIsNotBlamedForAnotherGuard(t *testing.T) {
	var report gocompile.Report
	data, line := wave(0, 9, 4), nextLine()
	f := gocompile.Compile(func(x, y *tensor.Tensor) *tensor.Tensor { return x.Mul(y) }, gocompile.Into(&report))
	f(data.Select(0, 0), wave(0, 2, 4))
	f(data.Select(0, 1), wave(0, 2, 4))
	f(data.Select(0, 2), wave(0, 3, 4))
	wantGuardFailures(t, &report, line, "offset of input 0: 0 -> 4", "sizes of input 1: (2,4) -> (3,4)")
}

func TestPromotedOperandIsNotBlamed(t *testing.T) {
	var report gocompile.Report
	x, line := tensor.Arange(4), nextLine()
	f := gocompile.Compile(func(y *tensor.Tensor) *tensor.Tensor { return x.Mul(y) }, gocompile.Into(&report))
	f(tensor.Arange(4))
	f(wave(0, 4))
	wantGuardFailures(t, &report, line, "dtype of input 1: i64 -> f32")
}

func TestGuardOnAGradientsPresence(t *testing.T) {
	a, b := wave(0, 4).RequireGrad(), wave(1, 4).RequireGrad()
	t.Run("accumulated", func(t *testing.T) {
		var report gocompile.Report
		line := nextLine()
		f := gocompile.Compile(func() { a.Mul(b).Sum().Backward() }, gocompile.Into(&report))
		f()
		a.SetGrad(nil)
		f()
		wantGuardFailures(t, &report, line, "grad of input 1: absent -> present")
	})
	t.Run("skipped", func(t *testing.T) {
		var report gocompile.Report
		opt := optim.NewSGD([]*tensor.Tensor{a, b}, 0.1)
		line := nextLine()
		f := gocompile.Compile(func() { opt.Step() }, gocompile.Into(&report))
		f()
		b.SetGrad(nil)
		f()
		// Before b come the count of steps and its increment, and a with its gradient, and b's gradient.
		wantGuardFailures(t, &report, line, "grad of input 5: present -> absent")
	})
}

func TestGuardOnTheFunctionsOwnChoices(t *testing.T) {
	x := wave(0, 4)
	line := nextLine()
	ways := []func() *tensor.Tensor{func() *tensor.Tensor { return x.Neg() }, func() *tensor.Tensor { return x.Exp() }}
	var report gocompile.Report
	f := gocompile.Compile(func(way int) *tensor.Tensor { return ways[way]() }, gocompile.Into(&report))
	f(0)
	f(1)
	f(0)
	wantGuardFailures(t, &report, line, "operations of : neg -> exp")

	var made gocompile.Report
	line = nextLine()
	count := gocompile.Compile(func(n int) *tensor.Tensor { return tensor.Arange(n) }, gocompile.Into(&made))
	count(2)
	count(3)
	wantGuardFailures(t, &made, line, "sizes of the result of iota: (2) -> (3)")
}

func TestGraphsOfOneCallFailNoGuard(t *testing.T) {
	var report gocompile.Report
	var line int
	l := newLearner()
	step := gocompile.Compile(func(last *tensor.Tensor) {
		for _, x := range []*tensor.Tensor{rowsOf(0), wave(0, 2, 4), last} {
			line = nextLine()
			loss := l.loss(x.Neg())
			loss.Backward()
			loss.Item()
		}
		l.update()
	}, gocompile.Into(&report))
	step(wave(0, 5, 4))
	step(wave(1, 5, 4))
	wantNoPlanning(t, func() { step(wave(2, 5, 4)) })
	wantGuardFailures(t, &report, line)

	step(wave(2, 6, 4))
	wantGuardFailures(t, &report, line, "sizes of input 0: (5,4) -> (6,4)")
}
