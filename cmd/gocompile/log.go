package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
)

// loggedProgress also writes to a file what --json prints.
type loggedProgress struct {
	progress
	file   *os.File
	failed bool
}

// openLog changes nothing in the file yet, since the run may still be refused.
func openLog(path string, o train.Options, shown progress) (*loggedProgress, error) {
	if err := o.RefuseOverwriting("log", path); err != nil {
		return nil, err
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o777) // it may be the folder to save in; opening the file says what is wrong
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write the log: %w", err)
	}
	return &loggedProgress{progress: shown, file: file}, nil
}

// Begin starts the log afresh, unless the run is a resumed one.
func (l *loggedProgress) Begin(taken, steps int) {
	if taken == 0 {
		_ = l.file.Truncate(0) // a pipe has nothing to lose
	}
	l.progress.Begin(taken, steps)
}

func (l *loggedProgress) Step(s train.Step) error {
	l.check(json.NewEncoder(l.file).Encode(s))
	return l.progress.Step(s)
}

func (l *loggedProgress) summarize(s train.Summary) error {
	l.check(json.NewEncoder(l.file).Encode(summaryLine{s}))
	return l.progress.summarize(s)
}

// check only warns, since the training is worth more than its log.
func (l *loggedProgress) check(err error) {
	if err != nil && !l.failed {
		l.failed = true
		l.Warn("the log is missing lines: " + err.Error())
	}
}
