package fsdp_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/ranks/mpi"
	"github.com/gocompile/gocompile/tensor"
)

// Every test here holds for any number of ranks. Go runs each on one, and TestOnSeveralRanks runs them
// all again under mpirun.
func TestMain(m *testing.M) {
	runtime.Checking.Store(true)
	gocompile.SetThreads(1)
	status := m.Run()
	var failure error
	if status != 0 {
		failure = fmt.Errorf("rank %d has failed", fsdp.Rank())
	}
	_ = fsdp.Leave(failure) // the last test leaves the ranks out of step
	os.Exit(status)
}

func TestOnSeveralRanks(t *testing.T) { onRanks(t, 3, "^Test") }

// Four is the least that has groups within groups.
func TestOnFourRanks(t *testing.T) { onRanks(t, 4, "^TestLayout") }

// onRanks runs the tests that match under mpirun. They share a folder, which sharedFolder returns.
func onRanks(t *testing.T, ranks int, tests string) {
	if _, err := exec.LookPath("mpirun"); err != nil || mpi.Launched() > 0 {
		t.Skip("mpirun is missing, or has started this process")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	job := exec.CommandContext(ctx, "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", strconv.Itoa(ranks),
		os.Args[0], "-test.run", tests, "-test.failfast")
	job.Cancel = func() error { return job.Process.Signal(os.Interrupt) }
	job.Env = append(os.Environ(), "GOCOMPILE_TEST_FOLDER="+t.TempDir())
	if out, err := job.CombinedOutput(); err != nil || strings.Count(string(out), "PASS") != ranks {
		t.Errorf("%v: %s", err, out)
	}
}

func sharedFolder(t *testing.T) string {
	if dir := os.Getenv("GOCOMPILE_TEST_FOLDER"); dir != "" {
		dir = filepath.Join(dir, t.Name())
		check(t, os.MkdirAll(dir, 0o777))
		return dir
	}
	return t.TempDir()
}

// inBothModes runs a test eagerly, and compiled into one graph.
func inBothModes(t *testing.T, test func(t *testing.T, run func(step func()))) {
	t.Run("eager", func(t *testing.T) { test(t, func(step func()) { step() }) })
	t.Run("compiled", func(t *testing.T) {
		test(t, gocompile.Compile(func(step func()) { step() }, gocompile.FullGraph()))
	})
}

func wantClose(t *testing.T, what string, got, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	g, w := tensor.ToSlice[float64](got), tensor.ToSlice[float64](want)
	if !slices.Equal(got.Shape(), want.Shape()) || got.DType() != want.DType() || !slices.EqualFunc(g, w, func(a, b float64) bool {
		return math.Abs(a-b) <= tolerance*(1+math.Abs(b)) || a != a && b != b
	}) {
		t.Fatalf("rank %d: %s is %v, want %v", fsdp.Rank(), what, got, want)
	}
}

func wantError(t *testing.T, part string, fn func()) {
	t.Helper()
	defer func() {
		t.Helper()
		fault := recover()
		if err, ok := fault.(*tensor.Error); !ok || !strings.Contains(err.Message, part) {
			t.Fatalf("rank %d: got %v, want an error with %q", fsdp.Rank(), fault, part)
		}
	}()
	fn()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("rank %d: %v", fsdp.Rank(), err)
	}
}

// noise returns the same numbers on every rank for one seed, and leaves the generator alone.
func noise(seed int, shape ...int) *tensor.Tensor {
	defer tensor.RestoreRandom(tensor.SaveRandom())
	tensor.Seed(uint64(seed))
	return tensor.Randn(shape...)
}

// counted returns the collectives that fn runs.
func counted(fn func()) fsdp.Stats {
	before := fsdp.ReadStats()
	fn()
	after := fsdp.ReadStats()
	since := func(a, b fsdp.Traffic) fsdp.Traffic {
		return fsdp.Traffic{Count: a.Count - b.Count, Bytes: a.Bytes - b.Bytes}
	}
	return fsdp.Stats{
		AllGather: since(after.AllGather, before.AllGather), ReduceScatter: since(after.ReduceScatter, before.ReduceScatter),
		AllReduce: since(after.AllReduce, before.AllReduce), AllToAll: since(after.AllToAll, before.AllToAll),
	}
}
