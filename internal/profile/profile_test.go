package profile

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sample(name string, m cpu.Multiplier, work cpu.Work, took time.Duration, dims ...int) runtime.Sample {
	line := &graph.Pos{File: "/src/" + name + ".go", Line: dims[0]}
	return runtime.Sample{Name: name, Kind: name, Calls: 1, Dims: dims, Took: took, Work: work, Multiplier: m, Pos: line, Sources: []*graph.Pos{line}}
}

func TestTable(t *testing.T) {
	product := sample("gemm", cpu.FMA, cpu.Work{FLOPs: 50e9}, time.Second, 2, 3, 4)
	table := NewTable(Step{Took: 10 * time.Second, Samples: []runtime.Sample{
		sample("copy", cpu.NoProducts, cpu.Work{FLOPs: 1e9, Bytes: 15e9}, time.Second/2, 8),
		product, product,
		sample("gemm", cpu.BF16Dot, cpu.Work{FLOPs: 200e9}, 4*time.Second, 5, 3, 4),
	}}, runtime.Peaks{Threads: 2, FMA: 100e9, BF16Dot: 200e9, Memory: 10e9})

	if want := (Floor{3.5, 300e9, 2, 15e9, 1.5}); table.Floor != want || math.Abs(table.OutsideSeconds-3.5) > 1e-9 {
		t.Errorf("got the floor %+v and %v s outside, want %+v and 3.5", table.Floor, table.OutsideSeconds, want)
	}
	var text strings.Builder
	check(t, table.WriteText(&text, 2))
	words := strings.Join(strings.Fields(text.String()), " ")
	for _, want := range []string{
		"gemm gemm 5x3x4 1 4s 40.0% 50.0 0.0 25% bf16_dot gemm.go:5 gemm gemm 2x3x4 2 2s 20.0% 50.0 0.0 50% fma gemm.go:2 1 more 1 500ms 5.0%",
		"copy 1 500ms 5.0% 30.0 300% memory*", "in cache", "floor 3.5s, 35.0%",
	} {
		if !strings.Contains(words, want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}

func TestTypicalStepHasEachLaunchsMedian(t *testing.T) {
	step := func(size int, first, second, outside time.Duration) Step {
		return Step{Took: first + second + outside, Samples: []runtime.Sample{
			sample("a", cpu.FMA, cpu.Work{}, first, size), sample("b", cpu.FMA, cpu.Work{}, second, size),
		}}
	}
	got := Typical([]Step{step(8, 900, 20, 5), step(1, 1, 1, 1), step(8, 10, 800, 6), step(8, 11, 21, 700), step(64, 5000, 5000, 5)})
	if got.Samples[0].Took != 11 || got.Samples[1].Took != 21 || got.Took != 38 {
		t.Errorf("got %+v, want launches of 11 and 21 in 38", got)
	}
}

// categories reads a trace, and returns the category of each span.
func categories(t *testing.T, path string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	var document struct{ TraceEvents []span }
	check(t, json.Unmarshal(text, &document))
	for _, s := range document.TraceEvents {
		if s.Phase == "X" {
			found = append(found, s.Category)
		}
	}
	return found
}

func TestTraceIsWholeAfterEachStepAndBounded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.json")
	trace, err := CreateTrace(path)
	check(t, err)
	step := func() {
		trace.Launched(sample(`a"b`, cpu.FMA, cpu.Work{}, 1, 8))
		check(t, trace.Step("step", time.Now(), 1, nil))
	}
	trace.Compiled(time.Now(), 1)
	step()
	want := []string{"compile", "step", "kernel"}
	if got := categories(t, path); !slices.Equal(got, want) {
		t.Errorf("before Close: got %v, want %v", got, want)
	}

	trace.Limit = 1
	for range 2 * maxWaiting {
		trace.Launched(runtime.Sample{})
	}
	if len(trace.samples) >= maxWaiting {
		t.Errorf("%d samples wait", len(trace.samples))
	}
	step()
	check(t, trace.Close())
	if got := categories(t, path); !slices.Equal(got, append(want, "step")) || trace.Dropped() != 2*maxWaiting+1 {
		t.Errorf("past the limit: got %v, and %d dropped", got, trace.Dropped())
	}
}
