package main

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
)

// closingPipe takes some lines and then fails, which stops a run after a save.
type closingPipe struct{ lines int }

func (p *closingPipe) Write(line []byte) (int, error) {
	if p.lines--; p.lines < 0 {
		return 0, errors.New("broken pipe")
	}
	return len(line), nil
}

// stopAfter runs train for so many more steps, and leaves its checkpoint.
func stopAfter(t *testing.T, steps int, flags ...string) {
	t.Helper()
	var stderr strings.Builder
	if status := execute(append([]string{"train"}, flags...), &closingPipe{steps - 1}, &stderr); status != exitFailed ||
		!strings.Contains(stderr.String(), "gocompile train --resume ") {
		t.Fatalf("%v: exit status %d: %s", flags, status, &stderr)
	}
}

func shortRun(model string, more ...string) []string {
	return append([]string{"--model", model, "--data", model + "/tokens.jsonl", "--batch", "2", "--seq", "16", "--steps", "4", "--lr", "1e-2"}, more...)
}

// contents reads all the files under dir.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(data)
		return err
	}))
	return files
}

func wantSameFiles(t *testing.T, got, want map[string]string) {
	t.Helper()
	if a, b := slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)); !slices.Equal(a, b) {
		t.Fatalf("the folder has %v, want %v", a, b)
	}
	for name := range want {
		if got[name] != want[name] {
			t.Errorf("%s differs", name)
		}
	}
}

func TestResumedRunEqualsAnUnbrokenOne(t *testing.T) {
	for _, line := range []string{
		"--accum 2 --warmup 2 --shuffle --validation " + llama4Tiny + "/tokens.jsonl --validate-every 3",
		"--pack --shuffle --float8 tensorwise",
		"--save-dtype f16 --compile none",
		"--dtype bf16 --save-dtype bf16",
		"--dtype bf16-true",
		"--lora 2 --lora-dropout 0.2 --save-dtype f16 --seed 7",
		"--lora 2 --lora-dropout 0.2 --lora-save adapter --dtype bf16-true",
		"llama4 --lora 2 --lora-targets experts,router",
		"llama4 --lora 2 --lora-targets experts,q_proj --quantize nf4",
	} {
		t.Run(line, func(t *testing.T) {
			model := llamaTiny
			if rest, ok := strings.CutPrefix(line, "llama4"); ok {
				model, line = llama4Tiny, rest
			}
			flags, unbroken, broken := shortRun(model, strings.Fields(line)...), t.TempDir(), t.TempDir()
			want, _ := trainJSON(t, append(flags, "--save", unbroken)...)
			stopAfter(t, 1, append(flags, "--save", broken)...)
			stopAfter(t, 1, append(flags, "--save", broken, "--resume", broken)...)
			got, _ := trainJSON(t, "--resume", broken)
			if !slices.EqualFunc(got, want[2:], func(a, b train.Step) bool { return a.Step == b.Step && a.Loss == b.Loss && a.LR == b.LR }) {
				t.Errorf("the resumed steps are\n%+v, want\n%+v", got, want[2:])
			}
			wantSameFiles(t, contents(t, broken), contents(t, unbroken))
		})
	}
}

func TestMergedLoRAResumesInItsInputFolder(t *testing.T) {
	dir, unbroken := copyModel(t, llamaTiny), t.TempDir()
	trainJSON(t, shortRun(dir, "--lora", "2", "--save", unbroken)...)
	stopAfter(t, 2, shortRun(dir, "--lora", "2", "--save", dir, "--resume", dir, "--save-every", "1")...)
	trainJSON(t, "--resume", dir)
	if !maps.EqualFunc(readWeights(t, dir), readWeights(t, unbroken), slices.Equal) {
		t.Error("the weights differ")
	}
	if backups, _ := filepath.Glob(filepath.Join(dir, "replaced-*")); len(backups) != 1 {
		t.Errorf("the backups are %v", backups)
	}
	// The folder no longer has the weights that an adapter would need.
	if r := command("train", "--resume", dir, "--lora-save", "adapter", "--save", t.TempDir()); !strings.Contains(r.stderr, "does not have the weights") {
		t.Errorf("got %+v", r)
	}
}

func TestFinishedRunIsSavedInAnotherForm(t *testing.T) {
	merged, adapter, again := t.TempDir(), t.TempDir(), t.TempDir()
	trainJSON(t, shortRun(llamaTiny, "--lora", "2", "--save", merged)...)
	trainJSON(t, "--resume", merged, "--lora-save", "adapter", "--save", adapter)
	weights := readWeights(t, filepath.Join(adapter, "adapter_model.safetensors"))
	if len(weights["base_model.model.model.layers.1.self_attn.v_proj.lora_A.weight"]) != 2*64 {
		t.Errorf("the adapter has %v", slices.Sorted(maps.Keys(weights)))
	}
	trainJSON(t, "--resume", adapter, "--lora-save", "merged", "--save", again)
	wantSameFiles(t, contents(t, again), contents(t, merged))
}

func TestResumeWithSomethingChanged(t *testing.T) {
	saved := t.TempDir()
	stopAfter(t, 2, shortRun(llamaTiny, "--save", saved)...)
	before := contents(t, saved)
	moved := writeFile(t, t.TempDir(), "moved.jsonl", contents(t, llamaTiny)["tokens.jsonl"])
	changed := func(name string, change func(string) string) string {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(saved)))
		writeFile(t, dir, name, change(before[name]))
		return dir
	}
	flipped := func(data string) string { return data[:len(data)-99] + "~" + data[len(data)-98:] }
	const state = "training_state/state.json"

	for _, c := range []struct {
		flags  []string
		status int
		want   string
	}{
		{[]string{"--batch", "3"}, exitUsage, "--batch is 3, but"},
		{[]string{"--lora", "2"}, exitUsage, "--lora is 2, but"},
		{[]string{"--steps", "1"}, exitFailed, "is at step 2, past"},
		{[]string{"--data", writeFile(t, t.TempDir(), "other.jsonl", `{"input_ids":[1,2]}`)}, exitFailed, "other.jsonl is not the data"},
		{[]string{"--resume", llamaTiny}, exitFailed, "no checkpoint to resume"},
		{[]string{"--resume", changed("model.safetensors", flipped)}, exitFailed, "are damaged"},
		{[]string{"--resume", changed("training_state/optimizer.safetensors", flipped)}, exitFailed, "optimizer.safetensors is damaged"},
		{[]string{"--resume", changed(state, func(s string) string { return s[:50] })}, exitFailed, "state.json: the file is damaged"},
		{[]string{"--resume", changed(state, strings.NewReplacer(`"version":`, `"version":9`).Replace)}, exitFailed, "upgrade gocompile"},
		{[]string{"--steps", "5"}, 0, "--steps is now 5, and was 4 up to step 2"},
		{[]string{"--model", llama4Tiny}, 0, "is not read"},
		{[]string{"--data", moved, "--threads", "1"}, 0, ""},
	} {
		r := command(slices.Concat([]string{"train", "--resume", saved, "--save", t.TempDir()}, c.flags)...)
		if r.status != c.status || !strings.Contains(r.stderr, c.want) || c.want == "" && r.stderr != "" {
			t.Errorf("%v: got %+v, want status %d and %q", c.flags, r, c.status, c.want)
		}
	}
	if r := command(append([]string{"train", "--save", saved}, shortRun(llamaTiny)...)...); !strings.Contains(r.stderr, "unfinished run, at step 2 of 4") {
		t.Errorf("a new run into the folder gave %+v", r)
	}
	wantSameFiles(t, contents(t, saved), before)

	later := changed(state, strings.NewReplacer(`"version":`, `"version":9`).Replace)
	if r := command(append([]string{"train", "--save", later}, shortRun(llamaTiny)...)...); !strings.Contains(r.stderr, "may hold an unfinished run") {
		t.Errorf("a new run into a later release's folder gave %+v", r)
	}
}

func TestResumingAFinishedRunSaysSo(t *testing.T) {
	saved := t.TempDir()
	trainJSON(t, shortRun(llamaTiny, "--save", saved)...)
	if r := succeed(t, "train", "--resume", saved); !strings.Contains(r.stderr, "ended with step 4") {
		t.Errorf("got %+v", r)
	}
}

// The checkpoints were written by the release that brought in their format. They are never rewritten.
func TestCheckpointsOfEarlierReleasesResume(t *testing.T) {
	t.Chdir("../../testdata/checkpoints")
	recorded, err := os.ReadFile("losses.json")
	check(t, err)
	var losses map[string][]float64
	check(t, json.Unmarshal(recorded, &losses))
	for dir, want := range losses {
		steps, _ := trainJSON(t, "--resume", dir, "--save", t.TempDir())
		if !slices.EqualFunc(steps, want, func(s train.Step, loss float64) bool { return within(s.Loss, loss, 1e-4) }) {
			t.Errorf("%s: the steps are %+v, want the losses %v", dir, steps, want)
		}
	}
	if len(losses) < 3 {
		t.Errorf("only %v were tried", losses)
	}
}

func TestDivergedRunKeepsItsLastCheckpoint(t *testing.T) {
	for _, mode := range []string{"all", "none", "model,loss,optimizer,scale_grads"} {
		saved := t.TempDir()
		r := command(append([]string{"train"}, shortRun(llamaTiny, "--lr", "1e30", "--compile", mode, "--save", saved, "--save-every", "1")...)...)
		state, err := train.ReadState(saved)
		check(t, err)
		if r.status != exitFailed || !strings.Contains(r.stderr, "is not finite") || state.Step != strings.Count(r.stdout, "\n") {
			t.Errorf("%s: the checkpoint has step %d after %+v", mode, state.Step, r)
		}
	}
}

func TestRunHoldsItsFolder(t *testing.T) {
	saved, second := t.TempDir(), result{}
	flags := append([]string{"train"}, shortRun(llamaTiny, "--save", saved)...)
	meanwhile := writerFunc(func() { second = command(flags...) })
	if status := execute(flags, meanwhile, io.Discard); status != 0 || second.status != exitFailed || !strings.Contains(second.stderr, "is in use") {
		t.Errorf("the first run ended with %d, and the second with %+v", status, second)
	}
}

// A writerFunc is called for each step's line.
type writerFunc func()

func (f writerFunc) Write(line []byte) (int, error) {
	if strings.HasPrefix(string(line), "step ") {
		f()
	}
	return len(line), nil
}

func TestAnotherModelIsKeptAside(t *testing.T) {
	saved := t.TempDir()
	aside := func(n string) string { return filepath.Join(saved, "replaced-"+n) }
	trainJSON(t, shortRun(llamaTiny, "--save", saved)...)
	if r := succeed(t, append([]string{"train"}, shortRun(llamaTiny, "--save", saved)...)...); !strings.Contains(r.stderr, "will replace") {
		t.Errorf("a second run of the model gave %+v", r)
	}
	first := contents(t, saved)
	trainJSON(t, shortRun(copyModel(t, llamaTiny), "--save", saved, "--save-every", "2", "--lr", "1e-3")...)
	wantSameFiles(t, contents(t, aside("1")), first)

	// With its state deleted, nothing says which model a save was.
	check(t, os.RemoveAll(filepath.Join(saved, "training_state")))
	second := contents(t, saved)["model.safetensors"]
	trainJSON(t, shortRun(llamaTiny, "--save", saved)...)
	if contents(t, aside("2"))["model.safetensors"] != second {
		t.Error("the second model is lost")
	}
}
