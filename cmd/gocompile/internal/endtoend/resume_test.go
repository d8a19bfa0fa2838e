package endtoend

import (
	"bufio"
	"bytes"
	"flag"
	"math/rand/v2"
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
)

var kills = flag.Int("kills", 9, "how often TestKilledRunResumesToTheSameFiles kills its run")

// restartable is a command line that starts a run in dir, or goes on with it.
func restartable(dir string, more ...string) []string {
	return append([]string{"train", "--json", "--model", llamaTiny, "--data", filepath.Join(llamaTiny, "tokens.jsonl"),
		"--seq", "32", "--threads", "1", "--shuffle", "--save", dir, "--resume", dir}, more...)
}

// startTraining returns once the run has printed a step. The function waits for its end.
func startTraining(t *testing.T, args []string) (*os.Process, func() (status int, stderr string)) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), binary, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	return cmd.Process, func() (int, string) {
		for lines.Scan() {
		}
		_ = cmd.Wait() // the status says how it went
		return cmd.ProcessState.ExitCode(), stderr.String()
	}
}

func finishTraining(t *testing.T, args []string) {
	t.Helper()
	if out, err := exec.Command(binary, args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func wantSameFolder(t *testing.T, got, want string) {
	t.Helper()
	if out, err := exec.Command("diff", "-r", got, want).CombinedOutput(); err != nil {
		t.Errorf("%v: %.1000s", err, out)
	}
}

func TestKilledRunResumesToTheSameFiles(t *testing.T) {
	unbroken, killed, random := t.TempDir(), t.TempDir(), rand.New(rand.NewPCG(1, 2))
	flags := []string{"--steps", strconv.Itoa(3 * *kills), "--save-every", "1", "--save-dtype", "bf16"}
	finishTraining(t, restartable(unbroken, flags...))

	// A kill comes at a random moment, or as soon as a save has been seen to begin or to be committed.
	moments, struck := []string{"", ".gocompile-saving/config.json", ".gocompile-saved"}, map[string]int{}
	for i := range *kills {
		moment := moments[i%len(moments)]
		reached := func() bool { _, err := os.Stat(filepath.Join(killed, moment)); return err == nil }
		process, wait := startTraining(t, restartable(killed, flags...))
		if moment == "" {
			time.Sleep(time.Duration(random.IntN(30_000)) * time.Microsecond)
		}
		for began := time.Now(); !reached() && time.Since(began) < 200*time.Millisecond; {
		}
		_ = process.Kill() // it may have finished
		if status, stderr := wait(); status > 0 {
			t.Fatalf("the run failed after %d kills: %s", i, stderr)
		}
		if reached() {
			struck[moment]++
		}
	}
	t.Log("kills at each moment:", struck)
	finishTraining(t, restartable(killed, flags...))
	wantSameFolder(t, killed, unbroken)
}

func TestSignalSavesAndExits(t *testing.T) {
	dir, previous := t.TempDir(), 0
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		process, wait := startTraining(t, restartable(dir, "--steps", "1000000"))
		check(t, process.Signal(signal))
		status, stderr := wait()
		state, err := train.ReadState(dir)
		check(t, err)
		if status != 128+int(signal) || state.Step <= previous || !strings.Contains(stderr, "gocompile train --resume "+dir) {
			t.Errorf("%v: status %d at step %d: %s", signal, status, state.Step, stderr)
		}
		previous = state.Step
	}

	// The save waits for the folder's lock, so only a second signal can end this run.
	folder, err := os.Open(dir)
	check(t, err)
	defer func() { _ = folder.Close() }()
	process, wait := startTraining(t, restartable(dir))
	check(t, syscall.Flock(int(folder.Fd()), syscall.LOCK_EX))
	go func() {
		for process.Signal(syscall.SIGINT) == nil {
			time.Sleep(100 * time.Millisecond)
		}
	}()
	if status, stderr := wait(); status != 130 || strings.Contains(stderr, "is saved") {
		t.Errorf("a second signal gave status %d: %s", status, stderr)
	}
}

// The disk is a small tmpfs in a mount namespace of the test's own, with room for one checkpoint and a half.
func TestFullDiskKeepsTheLastCheckpoint(t *testing.T) {
	disk, kept, unbroken := t.TempDir(), t.TempDir(), t.TempDir()
	const mount = `mount -t tmpfs -o size=1700k tmpfs "$0"`
	if exec.Command("unshare", "-Urm", "sh", "-c", mount, disk).Run() != nil {
		t.Skip("this user cannot mount a file system")
	}
	flags := []string{"--steps", "3", "--save-every", "1"}
	script := mount + ` && kept=$1 && shift && "$@"; echo "status $?"; cp -R "$0/." "$kept"`
	out, err := exec.Command("unshare", slices.Concat([]string{"-Urm", "sh", "-c", script, disk, kept, binary}, restartable(disk, flags...))...).CombinedOutput()
	check(t, err)
	if want := "no space left on device; " + disk + " still holds step 1\nstatus 1\n"; !strings.HasSuffix(string(out), want) {
		t.Errorf("got %s, want %s", out, want)
	}
	if left, _ := filepath.Glob(filepath.Join(kept, ".gocompile-sav*")); len(left) > 0 {
		t.Errorf("%v is left on the full disk", left)
	}
	finishTraining(t, []string{"train", "--resume", kept})
	finishTraining(t, restartable(unbroken, flags...))
	wantSameFolder(t, kept, unbroken)
}
