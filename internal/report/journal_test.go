package report

import (
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/trace"
)

func observe(j *Journal) trace.Observer {
	var config trace.Config
	Attach(&config, j, true)
	return config.Observer
}

func stagedPlan(symbol string) *runtime.Plan {
	return &runtime.Plan{
		Launches: []runtime.Launch{{Name: symbol, Kind: "pointwise", Ops: 1}},
		Stages:   []runtime.Stage{{Pass: "recorded", Graph: &graph.Graph{}}},
	}
}

func breakAt(line int, cost time.Duration) trace.Break {
	return trace.Break{
		Cause: trace.Cause{Reason: "a value is read", Hint: "read it later"}, Cost: cost,
		Stack: []trace.Frame{{Function: "main.step", Pos: graph.Pos{File: "/gone/step.go", Line: line}}, {Function: "main.main", Pos: graph.Pos{File: "/gone/main.go", Line: 3}}},
	}
}

func TestText(t *testing.T) {
	var j Journal
	o, p := observe(&j), stagedPlan("a")
	for size := range 3 {
		o.Ran(p, 2048)
		o.Broke(breakAt(7, time.Millisecond))
		o.GuardFailed(guards.Failure{Guard: "sizes", Tensor: "input 0", Was: fmt.Sprint(size), Now: fmt.Sprint(size + 1), Pos: &graph.Pos{File: "/gone/step.go", Line: 5}})
		o.Called(size == 1, false)
	}
	const want = `graphs      1
memory      2.0 KiB at the peak, of which 0 B is scratch
breaks      1
  /gone/step.go:7: a value is read (3 times, 3ms)
    hint: read it later
    from main.main (/gone/main.go:3)
guards      3 failed
  /gone/step.go:5: sizes of input 0: was 2, now 3 (the latest of 3)
recompiles  1
kernels     1
      1 pointwise      from 1 operation
`
	if got := j.Document().String(); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	j.Mark()
	o.Ran(p, 2048)
	o.Ran(p, 2048)
	if d := j.Document(); d.Graphs != 2 || len(d.Kernels) != 2 {
		t.Errorf("two runs after a mark give %d graphs and the kernels %v", d.Graphs, d.Kernels)
	}
}

func TestPlansOfOneSignatureAreOneGraph(t *testing.T) {
	var j Journal
	for _, bytes := range []int{10, 30, 20} {
		observe(&j).Ran(stagedPlan("a"), bytes)
	}
	if entries := j.Document().entries; len(entries) != 1 || entries[0].plans != 3 || entries[0].peakBytes != 30 {
		t.Errorf("got %+v", entries)
	}
}

func TestOnlyTheLatestGraphsKeepStages(t *testing.T) {
	var j Journal
	o, steady := observe(&j), stagedPlan("steady")
	for i := range maxGraphs + 10 {
		o.Ran(steady, 0)
		o.Ran(stagedPlan(fmt.Sprint(i)), 0)
	}
	entries, staged := j.Document().entries, 0
	for _, e := range entries {
		if e.stages != nil {
			staged++
		}
	}
	if len(entries) != maxGraphs || staged != maxStaged || entries[0].number != 1 || entries[0].stages == nil || steady.Stages != nil {
		t.Errorf("%d graphs are kept and %d staged; the first is %+v", len(entries), staged, entries[0])
	}
}

func TestConcurrentUse(t *testing.T) {
	var j Journal
	var callers sync.WaitGroup
	o, p := observe(&j), stagedPlan("a")
	for range 4 {
		callers.Go(func() {
			for range 10 {
				o.Ran(p, 0)
				o.Broke(breakAt(7, 0))
				if err := j.Document().WriteHTML(io.Discard); err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	if d := j.Document(); d.Breaks[0].Count != 40 || d.entries[0].runs != 40 || d.entries[0].plans != 1 {
		t.Errorf("got %+v", d)
	}
}

func TestRepeatsAreThrottled(t *testing.T) {
	f, writes := newReportFile(filepath.Join(t.TempDir(), "report.txt"), new(Journal)), 0
	f.format = func(*Document, io.Writer) error { writes++; return nil }
	for range 1000 {
		f.due = time.Now().Add(time.Hour)
		f.refresh()
	}
	if writes != 1+promptRepeats {
		t.Errorf("1000 steady calls wrote %d times", writes)
	}
	f.noteNews()
	f.refresh()
	f.due = time.Time{}
	f.refresh()
	if writes != 3+promptRepeats {
		t.Errorf("news, and then the end of the pause, wrote %d times", writes-1-promptRepeats)
	}
}

func TestRepeatedBreaksAreLoggedSeldom(t *testing.T) {
	var out strings.Builder
	w := watcher{log: newLogger("breaks", &out)}
	for range 150 {
		w.broke(breakAt(7, 0))
	}
	if got := out.String(); strings.Count(got, "gocompile: break: ") != 3 || strings.Count(got, "hint") != 1 || !strings.Contains(got, "(100 times") {
		t.Errorf("got:\n%s", got)
	}
}

func TestTimeline(t *testing.T) {
	launch := func(buffers ...kernel.BufferID) kernel.Launch {
		var call kernel.Call
		for _, id := range buffers {
			call.Args = append(call.Args, kernel.Access{Buffer: id})
		}
		return kernel.Launch{Calls: []kernel.Call{call}}
	}
	// Buffer 2 overwrites 1 in place, 4 reuses their memory later, and 5 was fused away.
	p := &kernel.Program{
		Buffers:  []kernel.Buffer{{Place: kernel.Input, Bytes: 999}, {Bytes: 64}, {Bytes: 64}, {At: 64, Bytes: 128}, {Bytes: 32}, {Bytes: 999}},
		Launches: []kernel.Launch{launch(0, 1), launch(1, 2), launch(2, 3), launch(3, 4, kernel.NoBuffer), launch(4)},
	}
	got := (&view{tagOf: map[string]int{"": 0}}).timelineOf(p)
	want := timeline{
		Live:   []int{64, 64, 192, 160, 32},
		Blocks: []block{{Bytes: 64, Last: 2}, {Bytes: 32, First: 3, Last: 4}, {At: 64, Bytes: 128, First: 2, Last: 3}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
