package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/internal/train"
)

// explainJSON explains a Llama 4 that exists only as a config.
func explainJSON(t *testing.T, layers, experts int, flags ...string) train.Explanation {
	t.Helper()
	dir := t.TempDir()
	writeFile(t, dir, "config.json", fmt.Sprintf(`{"model_type":"llama4_text","vocab_size":4096,"hidden_size":256,
		"intermediate_size":512,"num_attention_heads":4,"num_key_value_heads":2,"head_dim":64,
		"num_hidden_layers":%d,"num_local_experts":%d}`, layers, experts))
	var e train.Explanation
	check(t, json.Unmarshal([]byte(succeed(t, append([]string{"explain", "--json", "--model", dir}, flags...)...).stdout), &e))
	return e
}

func TestLoopsBecomeKernels(t *testing.T) {
	few, many := explainJSON(t, 2, 8), explainJSON(t, 2, 64)
	if few.Graphs != 1 || len(few.Breaks) > 0 {
		t.Errorf("the step has %d graphs and breaks %+v", few.Graphs, few.Breaks)
	}
	for _, kind := range []string{"foreach", "gemm", "grouped_gemm", "attention"} {
		if !slices.ContainsFunc(few.Kernels, func(k train.Kernel) bool { return k.Kind == kind }) {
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
