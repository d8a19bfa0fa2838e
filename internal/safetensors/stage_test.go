package safetensors

import (
	"bytes"
	"encoding/binary"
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

func TestHeldFolderRefusesOtherSaves(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "out")
	hold, err := NewHold(dir)
	check(t, err)
	_, second := NewHold(dir)
	for _, err := range []error{second, checkpoint(false, 1).Save(dir)} {
		if err == nil || !strings.Contains(err.Error(), "is in use") {
			t.Errorf("got %v", err)
		}
	}
	if hold.Release(); exists(filepath.Dir(dir)) {
		t.Error("a hold that saved nothing left its folders")
	}
	check(t, checkpoint(false, 1).Save(dir))
}

func TestReadsAreOfOneSave(t *testing.T) {
	dir, saved := t.TempDir(), make(chan error)
	check(t, checkpoint(false, 1).Save(dir))
	release, err := Pin(dir)
	check(t, err)
	go func() { saved <- checkpoint(false, 2).Save(dir) }()
	for range 100 {
		wantValues(t, dir, 1)
	}
	stale, err := ReadFolder(dir)
	check(t, err)
	release()
	check(t, <-saved)
	for _, tensor := range stale {
		if err := tensor.ReadInto(make([]byte, tensor.size)); err == nil || !strings.Contains(err.Error(), "was replaced") {
			t.Errorf("a tensor of the earlier save gave %v", err)
		}
	}
}

func TestHeaderIsBoundedAndItsNamesArePrintable(t *testing.T) {
	const entry = `{"dtype":"F32","shape":[0],"data_offsets":[0,0]}`
	for header, want := range map[string]string{
		`{"\u001b[2J":` + entry + `}`:                          `the name "\x1b[2J" has a control character`,
		`{"a":` + entry + `,"a":` + entry + `}`:                "has a twice",
		`{"a":{"shape":[` + strings.Repeat("1,", 1e4) + `1]}}`: "its entry has 20013 bytes",
		"{}" + strings.Repeat(" ", maxHeaderBytes):             "and the limit is",
	} {
		data := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
		if _, err := parseHeader(bytes.NewReader(data), int64(len(data))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %s", header, err, want)
		}
	}
}
