package safetensors

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// This file keeps the users of one folder apart, where its file system has locks. A save locks the folder
// itself, and readers share that lock. A run locks holdName, so that its folder can be read between its saves.

const holdName = ".gocompile-held"

// Pin waits for any save into dir to end, and keeps the next one waiting until release is called. All
// that is read from dir meanwhile is then of one save. A missing folder is left for the reader to report.
func Pin(dir string) (release func(), err error) {
	for {
		if err := Settle(dir); err != nil {
			return nil, err
		}
		if release, err = lock(dir, unix.LOCK_SH); err != nil {
			return func() {}, nil
		}
		if !exists(filepath.Join(dir, committedName)) {
			return release, nil
		}
		release() // the save that it waited for was killed
	}
}

func lock(dir string, how int) (unlock func(), err error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	for errors.Is(unix.Flock(int(f.Fd()), how), unix.EINTR) {
	}
	return func() { _ = f.Close() }, nil
}

// A Hold is the sole right to save into a folder. It ends with its process at the latest.
type Hold struct {
	dir  string
	file *os.File
	made []string // folders, the deepest first
}

// NewHold takes dir, making it if need be. It fails at once if another has it.
func NewHold(dir string) (*Hold, error) {
	h := &Hold{dir: dir}
	for missing := filepath.Clean(dir); !exists(missing) && missing != filepath.Dir(missing); missing = filepath.Dir(missing) {
		h.made = append(h.made, missing)
	}
	for path := filepath.Join(dir, holdName); ; {
		err := os.MkdirAll(dir, 0o777)
		if err == nil {
			h.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot save to %s: %w", dir, errors.Unwrap(err))
		}
		if err := refuseHeld(dir, h.file, unix.LOCK_EX); err != nil {
			return nil, errors.Join(err, h.file.Close())
		}
		// The last holder may have removed the file between its opening and its locking.
		locked, err := h.file.Stat()
		if err != nil {
			return nil, errors.Join(err, h.file.Close())
		}
		if named, err := os.Stat(path); err == nil && os.SameFile(locked, named) {
			return h, nil
		}
		_ = h.file.Close()
	}
}

func refuseHeld(dir string, hold *os.File, how int) error {
	if errors.Is(unix.Flock(int(hold.Fd()), how|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return fmt.Errorf("%s is in use by a run that has not ended: wait for it, stop it, or save elsewhere", dir)
	}
	return nil
}

// NewStage is the function [NewStage] for the folder's holder.
func (h *Hold) NewStage() (*Stage, error) { return newStage(h.dir) }

// Release gives the folder up. If the hold made it and nothing was saved, it is removed.
func (h *Hold) Release() {
	_ = os.Remove(filepath.Join(h.dir, holdName)) // one that stays holds nothing
	_ = h.file.Close()
	for _, folder := range h.made {
		_ = os.Remove(folder)
	}
}
