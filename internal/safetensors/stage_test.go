package safetensors

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// stage stages two values, and a state that names the first.
func stage(t *testing.T, dir string, sharded bool, value float32) *Stage {
	t.Helper()
	s, err := NewStage(dir)
	check(t, err)
	check(t, checkpoint(sharded, value, 7).Save(s.Path))
	check(t, s.WriteFile("state/step", []byte{byte(value)}))
	return s
}

func commit(t *testing.T, s *Stage) {
	t.Helper()
	_, err := s.Commit()
	check(t, err)
	s.Close()
}

func wantContents(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestKilledCommitIsFinishedByTheNextReader(t *testing.T) {
	for _, sharded := range [][2]bool{{false, false}, {false, true}, {true, true}, {true, false}} {
		for done, last := 0, 0; done <= last; done++ {
			dir := t.TempDir()
			commit(t, stage(t, dir, sharded[0], 1))
			s := stage(t, dir, sharded[1], 2)
			_, err := s.seal()
			check(t, err)
			s.unlock()

			var m moves
			data, err := os.ReadFile(filepath.Join(dir, committedName, movesName))
			check(t, err)
			check(t, json.Unmarshal(data, &m))
			last = len(m.Enter)
			for _, name := range m.Enter[:done] {
				check(t, os.Rename(filepath.Join(dir, committedName, name), filepath.Join(dir, name)))
			}
			// Another program knows nothing of the moves.
			if _, err := readShards(dir); err != nil && !exists(filepath.Join(dir, singleName)) {
				t.Errorf("after %v of %v the folder has no whole weights: %v", m.Enter[:done], m, err)
			}
			wantValues(t, dir, 2, 7)
			wantContents(t, filepath.Join(dir, "state/step"), "\x02")
			if exists(filepath.Join(dir, committedName)) || exists(filepath.Join(dir, "replaced-1")) {
				t.Errorf("after %v something is left over", m.Enter[:done])
			}
		}
	}
}

func TestKilledStageIsIgnoredAndRemoved(t *testing.T) {
	dir := t.TempDir()
	commit(t, stage(t, dir, false, 1))
	stage(t, dir, true, 2).unlock()
	wantValues(t, dir, 1, 7)
	commit(t, stage(t, dir, false, 3))
	wantFiles(t, dir, "config.json", singleName, "state")
}

func TestOnlyChangedFilesOfASaveAreKept(t *testing.T) {
	dir := t.TempDir()
	commit(t, stage(t, dir, false, 1))
	write(t, dir, "state/step", []byte("edited"))
	write(t, dir, AdapterConfigName, []byte("theirs"))
	commit(t, stage(t, dir, false, 2))
	wantContents(t, filepath.Join(dir, "replaced-1/state/step"), "edited")
	wantFiles(t, filepath.Join(dir, "replaced-1"), AdapterConfigName, "state")

	// Weights alone must not be left beside the state of others.
	check(t, checkpoint(false, 3).Save(dir))
	wantFiles(t, dir, "config.json", singleName, "replaced-1")
}

func TestMovesStayInsideTheFolder(t *testing.T) {
	root := t.TempDir()
	outside, dir := write(t, root, "notes.txt", []byte("mine")), filepath.Join(root, "model")
	check(t, os.MkdirAll(filepath.Join(dir, committedName), 0o777))
	write(t, dir, filepath.Join(committedName, movesName), []byte(`{"leave":["../notes.txt"]}`))
	if err := Settle(dir); err == nil || !strings.Contains(err.Error(), "notes.txt") {
		t.Errorf("got %v", err)
	}
	wantContents(t, outside, "mine")
}
