package endtoend

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/decoder"
	_ "github.com/gocompile/gocompile/nn/families"
	"github.com/gocompile/gocompile/tensor"
)

var llama4Tiny = filepath.Join(root, "testdata", "llama4-tiny")

func onLlama4(flags ...string) []string {
	return append([]string{"--model", llama4Tiny, "--data", filepath.Join(llama4Tiny, "tokens.jsonl"), "--batch", "1", "--seq", "12"}, flags...)
}

// mpirun returns a job that is ended if it hangs.
func mpirun(t *testing.T, args ...string) *exec.Cmd {
	if _, err := exec.LookPath("mpirun"); err != nil {
		t.Skip("mpirun is not installed")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	job := exec.CommandContext(ctx, "mpirun", append([]string{"--allow-run-as-root", "--oversubscribe", "--bind-to", "none"}, args...)...)
	job.Cancel = func() error {
		t.Error("the job hangs")
		return job.Process.Signal(os.Interrupt)
	}
	return job
}

func trainCommand(flags []string) []string {
	return append([]string{binary, "train", "--json", "--threads", "1"}, flags...)
}

// trainOn returns all that some ranks print, or with none, one process that does not shard.
func trainOn(t *testing.T, ranks int, flags ...string) (steps []train.Step, summary train.Summary) {
	t.Helper()
	job := exec.Command(binary, trainCommand(flags)[1:]...)
	if ranks > 0 {
		job = mpirun(t, slices.Concat([]string{"-n", strconv.Itoa(ranks)}, trainCommand(flags), []string{"--fsdp"})...)
	}
	var stderr bytes.Buffer
	job.Stderr = &stderr
	out, err := job.Output()
	if err != nil {
		t.Fatalf("%d ranks: %v: %s", ranks, err, &stderr)
	}
	for line := range strings.Lines(string(out)) {
		var parsed struct {
			train.Step
			Summary *train.Summary
		}
		if check(t, json.Unmarshal([]byte(line), &parsed)); parsed.Summary != nil {
			summary = *parsed.Summary
		} else {
			steps = append(steps, parsed.Step)
		}
	}
	return steps, summary
}

func wantSameSteps(t *testing.T, got, want []train.Step) {
	t.Helper()
	if len(want) == 0 || !slices.EqualFunc(got, want, func(a, b train.Step) bool {
		return a.Step == b.Step && a.Tokens == b.Tokens && math.Abs(a.Loss/b.Loss-1) < 1e-5 && math.Abs(a.GradNorm/b.GradNorm-1) < 1e-4
	}) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func wantSameModel(t *testing.T, gotDir, wantDir string) {
	t.Helper()
	got, err := decoder.Load(gotDir)
	check(t, err)
	want, err := decoder.Load(wantDir)
	check(t, err)
	wanted := want.Parameters()
	for name, weight := range nn.NamedParameters(got) {
		if !slices.EqualFunc(tensor.ToSlice[float64](weight), tensor.ToSlice[float64](wanted[0]), func(a, b float64) bool { return math.Abs(a-b) < 2e-5 }) {
			t.Errorf("%s differs from one process's", name)
		}
		wanted = wanted[1:]
	}
}

func TestRanksEqualOneProcess(t *testing.T) {
	const microBatches = 12
	alone := t.TempDir()
	want, _ := trainOn(t, 0, onLlama4("--steps", "2", "--accum", strconv.Itoa(microBatches), "--save", alone)...)
	for ranks, layout := range map[int][]string{2: {"--expert-parallel", "2"}, 3: {"--gather", "each"}, 4: {"--replicas", "2", "--expert-parallel", "2"}} {
		dir := t.TempDir()
		got, summary := trainOn(t, ranks, onLlama4(append(layout, "--steps", "2", "--accum", strconv.Itoa(microBatches/ranks), "--save", dir)...)...)
		wantSameSteps(t, got, want)
		wantSameModel(t, dir, alone)
		// Past four micro-batches on a rank, each is a graph.
		if graphs := map[int]int{2: 6, 3: 1, 4: 1}[ranks]; summary.Graphs != graphs || summary.Breaks+summary.Fallbacks != 0 {
			t.Errorf("%d ranks: %+v, want %d graphs and no break", ranks, summary, graphs)
		}
	}
}

// Every token is the same, so all go to one expert.
func TestABatchThatOverflowsTheExpertsIsTakenAgain(t *testing.T) {
	data := filepath.Join(t.TempDir(), "same.jsonl")
	check(t, os.WriteFile(data, bytes.Repeat([]byte(`{"input_ids":[7,7,7,7,7,7,7,7,7,7,7,7]}`+"\n"), 4), 0o666))
	flags := []string{"--model", llama4Tiny, "--data", data, "--batch", "1", "--seq", "12", "--steps", "2"}
	want, _ := trainOn(t, 0, append(flags, "--accum", "4")...)
	out, err := mpirun(t, append([]string{"-n", "4"}, trainCommand(append(flags, "--fsdp", "--expert-parallel", "4"))...)...).CombinedOutput()
	if err != nil || !bytes.Contains(out, []byte("the batch is taken again")) {
		t.Fatalf("%v: %s", err, out)
	}
	var got []train.Step
	for line := range bytes.Lines(out) {
		if step := (train.Step{}); json.Unmarshal(line, &step) == nil && step.Step > 0 {
			got = append(got, step)
		}
	}
	wantSameSteps(t, got, want)
}

func TestARankThatStopsEndsTheJob(t *testing.T) {
	stopsItself := []string{"-n", "2", "sh", "-c", `[ $OMPI_COMM_WORLD_RANK = 1 ] || exec "$@" --timeout 1s; exec "$@" --data "$0"`}
	silent := filepath.Join(t.TempDir(), "pipe.jsonl") // reading it never ends
	check(t, syscall.Mkfifo(silent, 0o600))
	out, err := mpirun(t, slices.Concat(stopsItself, []string{silent}, trainCommand([]string{"--fsdp"}))...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "rank 0 has waited for the others") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestKilledRankLeavesACheckpointForAnyNumberOfRanks(t *testing.T) {
	dir := t.TempDir()
	saved, copied := filepath.Join(dir, "saved"), filepath.Join(dir, "copied")
	notePID := []string{"-n", "2", "sh", "-c", `echo $$ >"$0/$OMPI_COMM_WORLD_RANK"; exec "$@"`, dir}
	job := mpirun(t, slices.Concat(notePID, trainCommand(onLlama4("--fsdp", "--steps", "100000", "--accum", "3", "--save", saved, "--save-every", "1")))...)
	out, err := job.StdoutPipe()
	check(t, err)
	check(t, job.Start())
	// A step is printed before its save, so the rank is likely to die in the middle of the second.
	for lines, step := json.NewDecoder(out), (train.Step{}); step.Step < 2; {
		check(t, lines.Decode(&step))
	}
	text, err := os.ReadFile(filepath.Join(dir, "1"))
	check(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	check(t, err)
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	if job.Wait() == nil {
		t.Error("the job has succeeded")
	}

	state, err := train.ReadState(saved)
	check(t, err)
	check(t, os.CopyFS(copied, os.DirFS(saved)))
	steps := strconv.Itoa(state.Step + 2)
	want, _ := trainOn(t, 0, "--resume", copied, "--steps", steps)
	got, _ := trainOn(t, 3, "--resume", saved, "--steps", steps)
	wantSameSteps(t, got, want)
	wantSameModel(t, saved, copied)
	if after, err := train.ReadState(saved); err != nil || after.Data.MicroBatches != 6*after.Step {
		t.Errorf("the state is %+v (%v), want 6 micro-batches a step", after, err)
	}
}

func TestSignalThroughTheLauncherSaves(t *testing.T) {
	saved := t.TempDir()
	job := mpirun(t, append([]string{"-n", "2"}, trainCommand(onLlama4("--fsdp", "--steps", "100000", "--accum", "3", "--save", saved))...)...)
	out, err := job.StdoutPipe()
	check(t, err)
	check(t, job.Start())
	lines, last := json.NewDecoder(out), train.Step{}
	check(t, lines.Decode(&last))
	check(t, job.Process.Signal(syscall.SIGUSR1))
	for lines.More() {
		check(t, lines.Decode(&last))
	}
	if job.Wait() == nil {
		t.Error("the job has succeeded")
	}
	if state, err := train.ReadState(saved); err != nil || state.Step != last.Step {
		t.Errorf("the state is %+v (%v), want step %d", state, err, last.Step)
	}
}

func TestRanksThatFailAlikeSaySoOnce(t *testing.T) {
	out, err := mpirun(t, append([]string{"-n", "3"}, trainCommand([]string{"--fsdp", "--model", "nowhere"})...)...).CombinedOutput()
	if err == nil || strings.Count(string(out), "gocompile:") != 1 || !strings.Contains(string(out), "nowhere: no such folder") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestOneRankIsShortOfMemory(t *testing.T) {
	rank := append([]string{"-n", "1"}, trainCommand(onLlama4("--fsdp", "--steps", "1", "--accum", "3"))...)
	if out, err := mpirun(t, slices.Concat(rank, []string{":"}, rank, []string{"--max-memory", "0.005"})...).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestBadDataOnOneRankEndsAll(t *testing.T) {
	bad := filepath.Join(t.TempDir(), "bad.jsonl")
	check(t, os.WriteFile(bad, []byte("{\"input_ids\":[1,2]}\n{\"input_ids\":[1,99999]}\n"), 0o666))
	good := append([]string{"-n", "1"}, trainCommand(onLlama4("--fsdp"))...)
	out, err := mpirun(t, slices.Concat(good, []string{":"}, good, []string{"--data", bad})...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "bad.jsonl:2") {
		t.Errorf("%v: %s", err, out)
	}
}
