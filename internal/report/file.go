package report

import (
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Repeats change only counts. The first few are written at once, so that a short test's are exact.
// Later ones wait for a pause of both a fixed time and a multiple of what the last write took.
const (
	promptRepeats = 32
	leastPause    = time.Second
	pausePerWrite = 100
)

var formats = map[string]func(*Document, io.Writer) error{
	".html": (*Document).WriteHTML,
	".json": (*Document).WriteJSON,
	".txt":  (*Document).WriteText,
}

// reportFile keeps a file up to date with a journal, since Go has no hook at a program's exit.
// A nil one does nothing.
type reportFile struct {
	path    string
	format  func(*Document, io.Writer) error
	journal *Journal
	news    atomic.Bool

	mu      sync.Mutex
	repeats int
	due     time.Time
	warned  bool
}

func newReportFile(path string, journal *Journal) *reportFile {
	if path == "" {
		return nil
	}
	format := formats[strings.ToLower(filepath.Ext(path))]
	if format == nil {
		slog.Warn("gocompile: GOCOMPILE_REPORT must name a file that ends in .html, .json or .txt; writing no report", "value", path)
		return nil
	}
	if absolute, err := filepath.Abs(path); err == nil { // the program may change its folder
		path = absolute
	}
	f := &reportFile{path: path, format: format, journal: journal}
	f.noteNews()
	return f
}

// noteNews makes the next refresh write, however recent the last was.
func (f *reportFile) noteNews() {
	if f != nil {
		f.news.Store(true)
	}
}

func (f *reportFile) refresh() {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	began := time.Now()
	if !f.news.Swap(false) {
		if f.repeats++; f.repeats > promptRepeats && began.Before(f.due) {
			return
		}
	}
	err := replace(f.path, func(w io.Writer) error { return f.format(f.journal.Document(), w) })
	if err != nil && !f.warned {
		f.warned = true
		slog.Warn("gocompile: cannot write GOCOMPILE_REPORT", "file", f.path, "cause", err)
	}
	f.due = time.Now().Add(max(leastPause, pausePerWrite*time.Since(began)))
}

// replace writes a file aside and renames it into place, so that a reader never sees part of one.
func replace(path string, write func(io.Writer) error) error {
	aside := filepath.Join(filepath.Dir(path), ".gocompile-"+rand.Text())
	file, err := os.OpenFile(aside, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return errors.Unwrap(err) // the name would only puzzle
	}
	if err = errors.Join(write(file), file.Close()); err == nil {
		err = errors.Unwrap(os.Rename(aside, path))
	}
	if err != nil {
		_ = os.Remove(aside)
	}
	return err
}
