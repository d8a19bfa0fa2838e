package report_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/internal/report"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

func step(x, w *tensor.Tensor) *tensor.Tensor {
	hidden := x.MatMul(w)
	order := hidden.ArgSort(-1)
	largest := order.Max().Item()
	return hidden.Tanh().Scale(largest)
}

func reportOfStep(options ...gocompile.Option) *gocompile.Report {
	r := new(gocompile.Report)
	compiled := gocompile.Compile(step, append(options, gocompile.Into(r))...)
	compiled(tensor.Ones(tensor.F32, 4, 8), tensor.Ones(tensor.F32, 8, 8))
	compiled(tensor.Ones(tensor.F32, 6, 8), tensor.Ones(tensor.F32, 8, 8))
	return r
}

// sourceRow selects the line of step that starts with some text.
func sourceRow(t *testing.T, start string) string {
	line := 1 + slices.IndexFunc(strings.Split(read(t, "page_test.go"), "\n"), func(text string) bool { return strings.HasPrefix(text, "\t"+start) })
	return fmt.Sprintf(`#source [data-line="%d"]`, line)
}

// wantRows checks that some rows match, that one holds want, and that none holds unwanted.
func (b browser) wantRows(selector, want, unwanted string) {
	b.t.Helper()
	if rows := strings.Join(b.texts(selector), "\n"); !strings.Contains(rows, want) || strings.Contains(rows, unwanted) {
		b.t.Errorf("%s should have %q and not %q:\n%s", selector, want, unwanted, rows)
	}
}

func TestPageLinksSourceAndKernels(t *testing.T) {
	b := open(t, reportOfStep(gocompile.KeepPasses()).WriteHTML)
	b.wait(`[data-pass=kernels] .row`)
	if headings := b.texts("h2"); !slices.Equal(headings[:3], []string{"Breaks", "Failed guards", "Graphs"}) {
		t.Errorf("the sections are %q", headings)
	}
	b.wantRows("#breaks article > pre", "largest := order.Max().Item()", "hidden")
	b.wantRows("#guards td", "(6,8)", "rank")
	b.wantRows(".head .name", " = ", "memory = kernels") // some pass changed nothing

	b.click(sourceRow(t, "hidden :="))
	b.wantRows("[data-pass=recorded] .lit", "matmul", "sort")
	b.wantRows("[data-pass=kernels] .lit", "gemm_", "sort_")

	b.click(sourceRow(t, "order :="))
	b.wantRows("[data-pass=kernels] .lit", "sort_", "gemm_")

	b.click("[data-pass=kernels] .row")
	b.wantRows("#source .lit", "x.MatMul(w)", "ArgSort")

	if len(b.texts("[data-pass=lower] .row")) > 0 {
		t.Error("a middle pass starts open")
	}
	b.click("[data-pass=lower] .name")
	b.wantRows("[data-pass=lower] .lit", "gemm", "sort")

	// The sort's result is the first thing in the arena.
	b.wantRows("#memory:not([hidden]) figcaption", "An arena of", "NaN")
	at := evaluate[[2]float64](b, `(c => {
		c.scrollIntoView();
		const box = c.getBoundingClientRect();
		return [box.left + box.width / 2, box.bottom - 5];
	})(document.querySelector("canvas"))`)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
	b.wantRows("#source .lit", "ArgSort", "MatMul")

	// This line comes after the break, and so is in another graph.
	b.click(sourceRow(t, "return hidden"))
	b.wait("[data-pass=recorded] .lit")
	b.wantRows("[data-pass=kernels] .lit", "tanh", "gemm_")

	b.click("#breaks .place")
	b.wantRows("#source .lit.broke", "Item()", "Tanh")
}

func TestPageWithoutPasses(t *testing.T) {
	var page strings.Builder
	check(t, reportOfStep().WriteHTML(&page))
	wantCounts(t, page.String(), map[string]int{"KeepPasses()</code>": 1, "<option": 0, `class="row broke"`: 1, "<td>gemm</td>": 1})
}

func TestUsersTextStaysText(t *testing.T) {
	const hostile = `"'></script></pre><img src=x onerror=document.title='taken'><script>document.title='taken'</script><!--{{.}}&amp;`
	present := filepath.Join(t.TempDir(), strings.ReplaceAll(hostile, "/", "")+".go")
	check(t, os.WriteFile(present, []byte(hostile+"\n"), 0o666))
	here, gone := graph.Pos{File: present, Line: 1}, graph.Pos{File: "javascript:" + hostile, Line: 70}
	g := &graph.Graph{Nodes: []*graph.Node{
		{Op: graph.Input, Attr: graph.Attr{Text: hostile}, Pos: &here},
		{ID: 1, Op: graph.Const, Type: graph.Type{DType: graph.F32}, Pos: &gone},
	}}

	var journal report.Journal
	var config trace.Config
	report.Attach(&config, &journal, true)
	config.Observer.Ran(&runtime.Plan{Launches: []runtime.Launch{{Kind: hostile}}, Stages: []runtime.Stage{{Pass: hostile, Graph: g}}}, 0)
	config.Observer.Broke(trace.Break{Cause: trace.Cause{Reason: hostile, Hint: hostile}, Stack: []trace.Frame{{Function: hostile, Pos: here}, {Pos: gone}}})
	config.Observer.Broke(trace.Break{})
	config.Observer.GuardFailed(guards.Failure{Guard: hostile, Tensor: hostile, Was: hostile, Now: hostile, Pos: &gone})

	b := open(t, journal.Document().WriteHTML)
	b.wait("[data-pass] .row")
	for _, selector := range []string{".reason", "article > pre", ".hint span", "li b", "#guards td", "#source .row", "[data-pass] .name", "#kinds td"} {
		if got := b.texts(selector); len(got) == 0 || got[0] != hostile {
			t.Errorf("%s holds %q", selector, got)
		}
	}
	b.click("#source .row")
	b.wantRows("[data-pass] .lit", "<img src=x", "const")

	// A file that is missing still has its lines' numbers, and they are linked.
	b.click(`#source [data-line="70"]`)
	b.wantRows("[data-pass] .lit", "const", "input")
	b.wantRows("#source details:last-child summary", "not found here", ".go")

	if title := b.texts("title"); title[0] != "gocompile report" || len(b.texts("img, script")) != 1 {
		t.Errorf("the title is %q, and there are %d images and scripts", title, len(b.texts("img, script")))
	}
}
