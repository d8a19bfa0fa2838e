package safetensors

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A save is written into stagingName. Renaming that to committedName is the one moment at which the
// folder goes from the old save to the new: from then on, whoever opens it finishes the moves.
const (
	stagingName   = ".gocompile-saving"
	committedName = ".gocompile-saved"
	movesName     = ".moves.json"
)

// A Stage collects the files of one save, which then enter their folder together or not at all.
type Stage struct {
	// Path is an empty folder, to be filled as the real one should be.
	Path string
	// KeepAll makes the commit keep aside the whole of the earlier save, as it does other files.
	KeepAll bool

	dir    string
	unlock func()
}

// NewStage begins a save into dir, making dir if need be. It fails if a [Hold] has the folder. It waits
// for any other save or [Pin] there to end, and removes what a killed save left.
func NewStage(dir string) (*Stage, error) {
	if hold, err := os.Open(filepath.Join(dir, holdName)); err == nil {
		if err := errors.Join(refuseHeld(dir, hold, unix.LOCK_SH), hold.Close()); err != nil {
			return nil, err
		}
	}
	return newStage(dir)
}

func newStage(dir string) (*Stage, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	unlock, err := lock(dir, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	s := &Stage{Path: filepath.Join(dir, stagingName), dir: dir, unlock: unlock}
	if err = errors.Join(finishMoves(dir), os.RemoveAll(s.Path)); err == nil {
		err = os.Mkdir(s.Path, 0o777)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return s, nil
}

// Close ends the save, and discards it unless it was committed.
func (s *Stage) Close() {
	_ = os.RemoveAll(s.Path) // the next save tries again
	s.unlock()
}

// WriteFile adds a small file to the save.
func (s *Stage) WriteFile(name string, data []byte) error {
	path := filepath.Join(s.Path, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return writeSynced(path, data)
}

// Commit replaces the folder's earlier save with the staged files. The only files that it destroys
// are those that a save wrote and nobody has changed. Any other that is in the way is kept in a new
// subfolder, whose path it returns.
//
// The moves are ordered so that other programs, too, find one whole set of weights at every moment.
func (s *Stage) Commit() (backup string, err error) {
	if backup, err = s.seal(); err != nil {
		return "", err
	}
	return backup, finishMoves(s.dir)
}

// seal is all of a commit that may need room on the disk.
func (s *Stage) seal() (backup string, err error) {
	m, backup, err := s.plan()
	if err != nil {
		return "", err
	}
	if err := writeJSON(filepath.Join(s.Path, movesName), m); err != nil {
		return "", err
	}
	for _, name := range m.Enter {
		if parent := filepath.Dir(name); parent != "." {
			if err := errors.Join(os.MkdirAll(filepath.Join(s.dir, parent), 0o777), syncFolder(filepath.Join(s.Path, parent))); err != nil {
				return "", err
			}
		}
	}
	if err := syncFolder(s.Path); err != nil {
		return "", err
	}
	if err := os.Rename(s.Path, filepath.Join(s.dir, committedName)); err != nil {
		return "", err
	}
	return backup, syncFolder(s.dir)
}

// moves is what is left to do once a save is committed. Doing any of it again does no harm.
type moves struct {
	Enter []string `json:"enter"` // from the stage into the folder, in order
	Leave []string `json:"leave"` // then out of the folder
}

// Settle finishes a save into dir that was killed after it had been committed, if there is one.
// Call it before reading any of dir's files.
func Settle(dir string) error {
	if !exists(filepath.Join(dir, committedName)) {
		return nil
	}
	unlock, err := lock(dir, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer unlock()
	if err := finishMoves(dir); err != nil {
		return fmt.Errorf("%s: finishing an interrupted save: %w", dir, err)
	}
	return nil
}

func finishMoves(dir string) error {
	// The list may have come with a download, so nothing that it names may lie outside dir.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	list := filepath.Join(committedName, movesName)
	data, err := root.ReadFile(list)
	if errors.Is(err, fs.ErrNotExist) {
		return root.RemoveAll(committedName)
	}
	var m moves
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	if err != nil {
		return err
	}
	changed := map[string]bool{}
	for _, name := range m.Enter {
		if err := root.Rename(filepath.Join(committedName, name), name); err != nil && exists(filepath.Join(dir, committedName, name)) {
			return err
		}
		changed[filepath.Dir(name)] = true
	}
	for folder := range changed {
		if err := syncFolder(filepath.Join(dir, folder)); err != nil {
			return err
		}
	}
	for _, name := range m.Leave {
		if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if parent := filepath.Dir(name); parent != "." {
			_ = root.Remove(parent) // only if that left it empty
		}
	}
	return root.RemoveAll(committedName)
}

func syncFolder(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	_ = f.Sync() // some file systems cannot sync a folder, and the save is whole without it
	return f.Close()
}
