package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/internal/profile"
)

func needKernels(t *testing.T) {
	if gocompile.ReadStats().Backend != "llvm" {
		t.Skip("libLLVM cannot be loaded")
	}
}

func TestBenchAccountsForEveryLaunch(t *testing.T) {
	needKernels(t)
	var b train.Benchmark
	check(t, json.Unmarshal([]byte(succeed(t, "bench", "--json", "--steps", "1", "--batch", "2", "--seq", "16").stdout), &b))
	if b.Steps != 1 || b.Eager.Launches <= b.Compiled.Launches || b.Speedup != b.Eager.Seconds/b.Compiled.Seconds {
		t.Errorf("got %d steps, %+v, %+v and a speedup of %v", b.Steps, b.Eager, b.Compiled, b.Speedup)
	}
	if p := b.Peaks; p.FMA == 0 || p.Memory == 0 || p.BF16Dot != 0 {
		t.Errorf("an f32 run has the peaks %+v", p)
	}
	for _, rows := range [][]profile.Row{b.Kinds, b.Kernels} {
		calls, flops, bytes, grouped := 0, 0, 0, 0
		for _, r := range rows {
			if calls += r.Calls; r.Peak == "memory" {
				bytes += r.Bytes
			} else {
				flops += r.FLOPs
			}
			if r.Kind == "grouped_gemm" {
				grouped += r.FLOPs
			}
		}
		if calls != b.Compiled.Launches || flops != b.Floor.ProductFLOPs || bytes != b.Floor.OtherBytes {
			t.Errorf("the rows have %d calls, %d operations and %d bytes; the step %+v and %+v", calls, flops, bytes, b.Compiled, b.Floor)
		}
		// In each of two layers, a token meets its one expert's three matrices in three products.
		if want := 2 * 32 * 3 * 3 * 2 * 64 * 64; grouped != want {
			t.Errorf("the experts have %d operations, want %d", grouped, want)
		}
	}
}

func TestBenchText(t *testing.T) {
	needKernels(t)
	out := succeed(t, "bench", "--steps", "1", "--batch", "2", "--seq", "16", "--top", "0").stdout
	for _, want := range []string{"speedup", "f32 FMA", "grouped_gemm", "experts.go:", "outside kernels", "floor"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}

func TestProfileHasStepsCompilingAndKernels(t *testing.T) {
	needKernels(t)
	path, flags := filepath.Join(t.TempDir(), "trace.json"), []string{"--steps", "3", "--batch", "2", "--seq", "16"}
	plain, _ := trainJSON(t, flags...)
	steps, summary := trainJSON(t, append(flags, "--profile", path)...)
	if steps[2].Loss != plain[2].Loss {
		t.Errorf("the loss is %v, and %v without a profile", steps[2].Loss, plain[2].Loss)
	}

	text, err := os.ReadFile(path)
	check(t, err)
	var trace struct {
		TraceEvents []struct {
			Cat  string
			Args struct{ Sources []string }
		}
	}
	check(t, json.Unmarshal(text, &trace))
	counts, lastStep := map[string]int{}, 0
	for _, e := range trace.TraceEvents {
		if counts[e.Cat]++; e.Cat == "kernel" && counts["step"] == 3 { // a step's kernels follow it in the file
			if lastStep++; len(e.Args.Sources) == 0 {
				t.Errorf("launch %d of the last step has no source", lastStep)
			}
		}
	}
	if counts["step"] != 3 || counts["compile"] == 0 || lastStep != summary.Kernels {
		t.Errorf("got %v and %d kernels in the last step, which launched %d", counts, lastStep, summary.Kernels)
	}
}

func TestProfilingRefusals(t *testing.T) {
	needKernels(t)
	dir := t.TempDir()
	data := writeFile(t, dir, "words.txt", "some words")
	unlabelled := writeFile(t, dir, "ids.jsonl", `{"input_ids":[1,2,3],"labels":[-100,-100,3]}`)
	for _, c := range []struct {
		status int
		want   string
		args   []string
	}{
		{exitUsage, "--profile is empty", []string{"train", "--profile="}},
		{exitFailed, "cannot write the profile", []string{"train", "--profile", filepath.Join(dir, "absent", "trace.json")}},
		{exitFailed, "is a directory", []string{"train", "--profile", dir}},
		{exitFailed, "would overwrite the data", []string{"train", "--profile", data, "--data", data}},
		{exitUsage, "saves nothing", []string{"bench", "--save", dir}},
		{exitUsage, "nothing to time", []string{"bench", "--compile", "none"}},
		{exitUsage, "--top is -1", []string{"bench", "--top", "-1"}},
		{exitFailed, "targets", []string{"bench", "--data", unlabelled, "--seq", "2"}},
	} {
		if r := command(c.args...); r.status != c.status || r.stdout != "" || !strings.Contains(r.stderr, c.want) {
			t.Errorf("%v: got %+v, want status %d and %s", c.args, r, c.status, c.want)
		}
	}
}
