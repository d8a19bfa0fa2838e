package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ebitengine/purego"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/doctor"
	"github.com/gocompile/gocompile/internal/report"
	"github.com/gocompile/gocompile/runtime"
)

func TestMain(m *testing.M) {
	doctor.ServeIfWorker()
	m.Run()
}

// needPTX skips a test without libLLVM's NVPTX back end, and puts the process back on the CPU after it.
func needPTX(t *testing.T) {
	t.Cleanup(func() { check(t, runtime.SetDevice("cpu")) })
	if check(t, runtime.DescribeFor("cuda")); runtime.Backend() != "ptx" {
		t.Skip("needs libLLVM, with its NVPTX back end")
	}
}

func TestExplainEmitsPTXWithNoGPU(t *testing.T) {
	needPTX(t)
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "kernels"), 0o777))
	stale := writeFile(t, filepath.Join(dir, "kernels"), "gemm_0123456789abcdef.ptx", "of another model")
	var e struct{ Kernels []struct{ Name string } }
	out := succeed(t, "explain", "--json", "--model", llamaTiny, "--batch", "1", "--seq", "8", "--device", "cuda", "--emit", dir)
	check(t, json.Unmarshal([]byte(out.stdout), &e))
	for _, k := range e.Kernels {
		for extension, want := range map[string]string{".ll": "@" + k.Name + "(", ".ptx": ".entry " + k.Name + "("} {
			if text, err := os.ReadFile(filepath.Join(dir, "kernels", k.Name+extension)); !strings.Contains(string(text), want) {
				t.Errorf("no %s file defines %s: %v", extension, k.Name, err)
			}
		}
	}
	if _, err := os.Stat(stale); err == nil || len(e.Kernels) == 0 {
		t.Errorf("there are %d kernels, or an older run's file is left", len(e.Kernels))
	}
}

func TestExplainModelsTheTimeOnAGPU(t *testing.T) {
	needPTX(t)
	const layers, width, inner, vocabulary, tokens = 2, 512, 1024, 4096, 2048
	dir := t.TempDir()
	writeFile(t, dir, "config.json", fmt.Sprintf(`{"model_type": "llama", "num_hidden_layers": %d, "hidden_size": %d, "intermediate_size": %d,
		"vocab_size": %d, "num_attention_heads": 4, "max_position_embeddings": %d}`, layers, width, inner, vocabulary, tokens))
	line := []string{"explain", "--model", dir, "--batch", "1", "--seq", fmt.Sprint(tokens), "--device", "cuda", "--dtype", "bf16"}
	var d report.Document
	check(t, json.Unmarshal([]byte(succeed(t, append(line, "--json")...).stdout), &d))
	flops := map[string]float64{}
	for _, k := range d.Kernels {
		flops[k.Kind] += float64(k.FLOPs)
		if least := max(float64(k.FLOPs)/d.Roofline.HalfFLOPs, float64(k.Bytes)/d.Roofline.Bandwidth); k.Time.Seconds() <= least {
			t.Errorf("%+v is faster than the card", k)
		}
	}
	// A weight has three products. Attention has nine at each score, and a causal mask leaves half of those.
	for kind, want := range map[string]float64{
		"gemm": 3 * 2 * tokens * width * (layers*(4*width+3*inner) + vocabulary), "attention": 9 * layers * tokens * tokens * width,
	} {
		if math.Abs(flops[kind]/want-1) > 0.01 {
			t.Errorf("%s has %g operations, not %g", kind, flops[kind], want)
		}
	}
	if r := d.Roofline; r.LoopBytes == 0 || math.Abs(r.TokensPerSecond*r.Time.Seconds()-tokens) > 1e-6 {
		t.Errorf("the totals are %+v", r)
	}
	if text := succeed(t, line...).stdout; !strings.Contains(text, "tokens/s: a model, not a measurement") {
		t.Errorf("the text does not say what its times are:\n%s", text)
	}
}

func TestDoctorChecksEachKindOfKernel(t *testing.T) {
	needPTX(t)
	var d diagnosis
	check(t, json.Unmarshal([]byte(succeed(t, "doctor", "--device", "sim", "--json", "--timeout", "10m").stdout), &d))
	for _, name := range []string{
		"foreach", "gemm bf16", "gemm tf32", "gemm float8, and backward", "grouped gemm, and backward", "attention bf16, heads of 16", "sort",
	} {
		if !slices.ContainsFunc(d.Kernels, func(v doctor.Verdict) bool { return v.Name == name && v.Fault == "" && v.Seconds == 0 }) {
			t.Errorf("%s did not pass, or a simulator was timed: %+v", name, d.Kernels)
		}
	}
}

func TestAMachineWithNoDriverSaysHowToGetOne(t *testing.T) {
	needPTX(t)
	if _, err := purego.Dlopen("libcuda.so.1", purego.RTLD_LAZY); err == nil {
		t.Skip("this machine has the driver")
	}
	for line, status := range map[string]int{"doctor": 0, "doctor --device cuda": exitFailed, "train --device cuda:1": exitFailed} {
		if r := command(strings.Fields(line)...); r.status != status || !strings.Contains(r.stdout+r.stderr, "install NVIDIA's driver") {
			t.Errorf("%s: got %+v", line, r)
		}
	}
}
