package behaviour

import (
	"bytes"
	"fmt"
	"iter"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func TestReadingInTheMiddleOfAStep(t *testing.T) {
	for reads := 1; reads < 1<<4; reads++ {
		t.Run(fmt.Sprintf("%04b", reads), func(t *testing.T) {
			matchesEager(t, func(r *trial) {
				l := newLearner()
				read := func(place int, t *tensor.Tensor) {
					if reads&(1<<place) != 0 {
						r.see(t.Detach())
					}
				}
				step := jit(r, func(x *tensor.Tensor) *tensor.Tensor {
					hidden := l.forward(x)
					read(0, hidden)
					loss := l.loss(hidden).Add(hidden.Sum())
					read(1, loss)
					loss.Backward()
					read(2, l.w.Grad())
					l.update()
					read(3, l.w)
					return loss
				})
				for i := range 3 {
					r.see(step(rowsOf(i)))
					r.see(l.state()...)
				}
			})
		})
	}
}

func TestLoopThatEndsOnAValue(t *testing.T) {
	matchesEager(t, func(r *trial) {
		rate := vector(0.9).RequireGrad()
		f := jit(r, func(x *tensor.Tensor) *tensor.Tensor {
			for x.Sum().Item() > 1 {
				x = x.Mul(rate)
			}
			if x.RequiresGrad() {
				x.Sum().Backward()
			}
			return x
		})
		for _, start := range []float64{1.5, 0.5, 3, 1.05, 2e6, 3} {
			r.see(f(vector(start)), rate.Grad())
		}
	})
}

// mixture sends groups of rows through experts, and is written twice: with breaks, and as their hints say.
type mixture struct {
	experts []*tensor.Tensor
	logger  *slog.Logger
}

func (m mixture) parameters() iter.Seq[*tensor.Tensor] { return slices.Values(m.experts) }

func (m mixture) learn(groups []*tensor.Tensor) *tensor.Tensor {
	for i, rows := range groups {
		groups[i] = rows.MatMul(m.experts[i])
	}
	loss := tensor.Cat(0, groups...).Square().Sum()
	loss.Backward()
	for p := range m.parameters() {
		tensor.NoGrad(func() { p.SubInPlace(p.Grad().Scale(0.01)) })
		p.SetGrad(nil)
	}
	m.logger.Info("stepped", "experts", len(groups), "shape", loss.Shape())
	return loss
}

func (m mixture) stepWithBreaks(x, routes *tensor.Tensor) {
	counts := routes.Bincount(len(m.experts))
	loss := m.learn(x.Split(counts.Ints())) // want "Ints needs .* SplitBy"
	m.logger.Info("step", "loss", loss)     // want "String needs .* gocompile.Observe"
}

func (m mixture) stepInOneGraph(x, routes *tensor.Tensor) {
	counts := routes.Bincount(len(m.experts))
	loss := m.learn(x.SplitBy(counts))
	gocompile.Observe(loss, func(loss *tensor.Tensor) { m.logger.Info("step", "loss", loss) })
}

func TestBreaksAreReportedAtTheirLines(t *testing.T) {
	const calls = 3
	train := func(step func(mixture, *tensor.Tensor, *tensor.Tensor)) *gocompile.Report {
		return matchesEager(t, func(r *trial) {
			var logged bytes.Buffer
			m := mixture{[]*tensor.Tensor{wave(1, 4, 4).RequireGrad(), wave(2, 4, 4).RequireGrad()}, slog.New(slog.NewJSONHandler(&logged, nil))}
			f := jit(r, step)
			for i := range calls {
				f(m, rowsOf(i), tensor.FromSlice([]int{0, i % 2, 1}))
				r.see(m.experts...)
			}
			wantCount(t, "losses logged", strings.Count(logged.String(), `"loss":"f32[] `), calls)
		})
	}
	wantBreaks(t, train(mixture.stepWithBreaks), "breaks_test.go", calls)

	hinted := train(mixture.stepInOneGraph)
	wantCount(t, "breaks with the hints applied", len(hinted.Breaks()), 0)
	wantCount(t, "graphs with the hints applied", hinted.Graphs(), calls)
}

var expectation = regexp.MustCompile(`// want "(.*)"$`)

// wantBreaks compares a report with a file's expectations: comments that hold a pattern for the reason
// and the hint of a break on their line.
func wantBreaks(t *testing.T, report *gocompile.Report, file string, count int) {
	t.Helper()
	source, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	patterns := map[int]*regexp.Regexp{}
	for i, line := range strings.Split(string(source), "\n") {
		if match := expectation.FindStringSubmatch(line); match != nil {
			patterns[i+1] = regexp.MustCompile(match[1])
		}
	}
	for _, b := range report.Breaks() {
		text := b.Reason + "; " + b.Hint
		if pattern := patterns[b.Line]; filepath.Base(b.File) != file || pattern == nil || !pattern.MatchString(text) {
			t.Errorf("%s:%d: unexpected break: %s", b.File, b.Line, text)
			continue
		}
		wantCount(t, text, b.Count, count)
		delete(patterns, b.Line)
	}
	for line, pattern := range patterns {
		t.Errorf("%s:%d: no break matches %q", file, line, pattern)
	}
}

func TestBreaksInLoggersAreAtTheUsersLines(t *testing.T) {
	var report gocompile.Report
	logger := log.New(new(strings.Builder), "", 0)
	gocompile.Compile(func(x *tensor.Tensor) {
		logger.Printf("%v", x.Sum())
		logger.Printf("%.3f", x.Max())
		logger.Println(x.Min())
		logger.Print(x.Neg())
	}, gocompile.Into(&report))(vector(1, 2))
	breaks := report.Breaks()
	wantCount(t, "places", len(breaks), 4)
	for i, b := range breaks {
		if !strings.HasSuffix(b.File, "breaks_test.go") || b.Line != breaks[0].Line+i {
			t.Errorf("break %d is at %s:%d", i, b.File, b.Line)
		}
	}
}
