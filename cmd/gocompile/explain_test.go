package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/report"
)

// explainJSON explains a Llama 4 that exists only as a config.
func explainJSON(t *testing.T, layers, experts int, flags ...string) report.Document {
	t.Helper()
	dir := t.TempDir()
	writeFile(t, dir, "config.json", fmt.Sprintf(`{"model_type":"llama4_text","vocab_size":4096,"hidden_size":256,
		"intermediate_size":512,"num_attention_heads":4,"num_key_value_heads":2,"head_dim":64,
		"num_hidden_layers":%d,"num_local_experts":%d}`, layers, experts))
	var e report.Document
	check(t, json.Unmarshal([]byte(succeed(t, append([]string{"explain", "--json", "--model", dir}, flags...)...).stdout), &e))
	return e
}

func TestLoopsBecomeKernels(t *testing.T) {
	few, many := explainJSON(t, 2, 8), explainJSON(t, 2, 64)
	if few.Graphs != 1 || len(few.Breaks) > 0 {
		t.Errorf("the step has %d graphs and breaks %+v", few.Graphs, few.Breaks)
	}
	for _, kind := range []string{"foreach", "gemm", "grouped_gemm", "attention"} {
		if !slices.ContainsFunc(few.Kernels, func(k report.Kernel) bool { return k.Kind == kind }) {
			t.Errorf("no kernel is of kind %s", kind)
		}
	}
	if len(few.Kernels) != len(many.Kernels) {
		t.Errorf("8 experts take %d launches, and 64 take %d", len(few.Kernels), len(many.Kernels))
	}
}

func TestPlannedActivations(t *testing.T) {
	short := explainJSON(t, 16, 4, "--batch", "1", "--seq", "1024").ScratchBytes
	long := explainJSON(t, 16, 4, "--batch", "1", "--seq", "10240").ScratchBytes
	if short == 0 || long > 11*short {
		t.Errorf("ten times the length takes the scratch from %d to %d bytes", short, long)
	}
	if kept := explainJSON(t, 16, 4, "--batch", "1", "--seq", "10240", "--checkpoint-activations").ScratchBytes; kept > long/2 {
		t.Errorf("checkpointing takes the scratch from %d to %d bytes", long, kept)
	}
}

func TestExplainAsText(t *testing.T) {
	text := succeed(t, "explain", "--lora", "2").stdout
	for _, want := range []string{"of which 1792 are trained", "graphs      1\n", "breaks      0\n", "grouped_gemm"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

func TestExplainEmits(t *testing.T) {
	dir := t.TempDir()
	notes := writeFile(t, dir, "notes.ll", "the user's own")
	explainJSON(t, 1, 2, "--emit", dir, "--compile", "blocks,loss,optimizer")
	e := explainJSON(t, 1, 2, "--emit", dir, "--lora", "2")

	symbols := map[string]bool{}
	for _, k := range e.Kernels {
		symbols[k.Name] = true
	}
	for symbol := range symbols {
		ir, err := os.ReadFile(filepath.Join(dir, "kernels", symbol+".ll"))
		if err != nil || !strings.Contains(string(ir), "@"+symbol+"(") {
			t.Errorf("no file defines %s: %v", symbol, err)
		}
	}
	for pattern, want := range map[string]int{
		"kernels/*": len(symbols), "graph-1/00-recorded.ir": 1, "graph-1/*-fuse.ir": 1, "graph-1/*-memory.ir": 1,
		"graph-2/*": 0, filepath.Base(notes): 1,
	} {
		if names, _ := filepath.Glob(filepath.Join(dir, pattern)); len(names) != want {
			t.Errorf("%d files match %s, want %d", len(names), pattern, want)
		}
	}
	recorded, err := os.ReadFile(filepath.Join(dir, "graph-1", "00-recorded.ir"))
	check(t, err)
	_, err = graph.Parse(string(recorded))
	check(t, err)
}

func TestExplainAsPage(t *testing.T) {
	file := filepath.Join(t.TempDir(), "step.html")
	if text := succeed(t, "explain", "--html", file).stdout; !strings.Contains(text, "graphs      1\n") {
		t.Errorf("with --html, the text is:\n%s", text)
	}
	page, err := os.ReadFile(file)
	check(t, err)
	for _, want := range []string{"<option data-view=", "attention.go", "nn.CrossEntropy(logits"} {
		if !strings.Contains(string(page), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}

func TestExplainToBadPaths(t *testing.T) {
	below := filepath.Join(writeFile(t, t.TempDir(), "file", ""), "below")
	for _, flag := range []string{"--html", "--emit"} {
		if r := command("explain", flag, below); r.status != exitFailed || r.stdout != "" || !strings.Contains(r.stderr, "not a directory") {
			t.Errorf("%s below a file: got %+v", flag, r)
		}
		if r := command("explain", flag, ""); r.status != exitUsage || !strings.Contains(r.stderr, flag+" is empty") {
			t.Errorf("an empty %s: got %+v", flag, r)
		}
	}
}

func TestTasksSufficeForManyThreads(t *testing.T) {
	defer gocompile.SetThreads(0)
	dir := t.TempDir()
	writeFile(t, dir, "config.json", `{"model_type":"llama","vocab_size":8192,"hidden_size":512,"intermediate_size":1408,
		"num_attention_heads":8,"num_key_value_heads":4,"num_hidden_layers":4}`)
	for threads, least := range map[int]float64{1: 1, 64: 56} {
		var e report.Document
		out := succeed(t, "explain", "--json", "--model", dir, "--batch", "2", "--seq", "512", "--threads", fmt.Sprint(threads))
		check(t, json.Unmarshal([]byte(out.stdout), &e))
		if e.Threads != threads || e.SpeedUp < least || e.SpeedUp > float64(threads) {
			t.Errorf("%d threads allow %.1f times the speed on %d", threads, e.SpeedUp, e.Threads)
		}
	}
}
