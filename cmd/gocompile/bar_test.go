package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
)

func TestStatusLine(t *testing.T) {
	screen, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	check(t, err)
	defer func() { _ = screen.Close() }()
	p := &barProgress{plainProgress: &plainProgress{stdout: screen, stderr: screen}, terminal: screen}
	p.Begin(48, 100)
	check(t, p.Step(train.Step{Step: 49, Seconds: 60}))
	p.previous = time.Now().Add(-2 * time.Hour)
	check(t, p.Step(train.Step{Step: 50, Loss: 2.5, Tokens: 72_000, Seconds: 1, PeakBytes: 3 << 30}))

	written, err := os.ReadFile(screen.Name())
	check(t, err)
	status := string(written[strings.LastIndex(string(written), eraseLine)+len(eraseLine):])
	if !regexp.MustCompile(`^█{8}░{8}  50/100  loss 2.5000  10 tokens/s  100h\d+m left  3.0 GiB$`).MatchString(status) {
		t.Errorf("the status line is %q", status)
	}
}
