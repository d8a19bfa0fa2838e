package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/runtime/units"
)

const (
	eraseLine   = "\r\x1b[K"
	barCells    = 16
	redrawEvery = 100 * time.Millisecond
	// The speed is a mean over about this many steps.
	speedSteps = 20
)

// barProgress keeps one status line at the foot of a terminal. Above it go, as plain lines, the first step,
// each tenth of the run and each validation, so that the loss's course stays on the screen.
type barProgress struct {
	*plainProgress
	terminal *os.File

	mu    sync.Mutex // notify comes from another goroutine
	drawn time.Time
	// status is the line that other work takes the place of, for as long as that lasts.
	status []string
	// Sums over the steps after the first, which compiles. Older steps count for less.
	seen, tokens, seconds float64
	previous              time.Time
}

func (p *barProgress) Begin(taken, steps int) {
	p.plainProgress.Begin(taken, steps)
	p.status = append(p.bar(taken), "compiling")
	p.draw(p.status)
}

func (p *barProgress) Progress(task string, done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case done == total:
		p.draw(p.status)
	case done == 0 || time.Since(p.drawn) > redrawEvery:
		p.draw([]string{cells(done, total), share(done, total), printable(strings.ReplaceAll(task, "\n", " "))})
	}
}

func (p *barProgress) Step(s train.Step) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := p.previous.IsZero()
	if !first { // by the clock, so that saves and validation count
		const kept = 1 - 1.0/speedSteps
		p.seen, p.tokens, p.seconds = kept*p.seen+1, kept*p.tokens+float64(s.Tokens), kept*p.seconds+time.Since(p.previous).Seconds()
	}
	p.previous = time.Now()
	if first || s.Step == p.steps || s.Step%max(1, p.steps/10) == 0 || s.ValLoss != 0 {
		p.draw(nil)
		if err := p.plainProgress.Step(s); err != nil {
			return err
		}
	} else if time.Since(p.drawn) < redrawEvery {
		return nil
	}
	fields := append(p.bar(s.Step), fmt.Sprintf("loss %.4f", s.Loss))
	if !first {
		left := time.Duration(float64(p.steps-s.Step) * p.seconds / p.seen * float64(time.Second))
		fields = append(fields, throughput(p.tokens, p.seconds), roughly(left)+" left")
	}
	p.status = append(fields, units.Bytes(s.PeakBytes))
	p.draw(p.status)
	return nil
}

func (p *barProgress) bar(step int) []string {
	return []string{cells(int64(step), int64(p.steps)), fmt.Sprintf("%d/%d", step, p.steps)}
}

func cells(done, total int64) string {
	filled := 0
	if done <= total {
		filled = int(barCells * done / max(1, total))
	}
	return strings.Repeat("█", filled) + strings.Repeat("░", barCells-filled)
}

func roughly(d time.Duration) string {
	if d >= time.Hour {
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	}
	return d.Round(time.Second).String()
}

// draw replaces the status line. One that wrapped could not be erased, so on a narrow terminal it loses
// the bar, and then fields from the end.
func (p *barProgress) draw(fields []string) {
	width, _, err := term.GetSize(int(p.terminal.Fd()))
	if err != nil || width == 0 {
		width = 80
	}
	tooWide := func() bool { return len(fields) > 0 && len([]rune(strings.Join(fields, "  "))) >= width }
	if tooWide() {
		fields = fields[1:]
	}
	for tooWide() {
		fields = fields[:len(fields)-1]
	}
	_, _ = p.terminal.WriteString(eraseLine + strings.Join(fields, "  ")) // the next plain line reports a broken terminal
	p.drawn = time.Now()
}

func (p *barProgress) Warn(message string) { p.notify("warning: " + message) }

func (p *barProgress) notify(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draw(nil)
	p.plainProgress.notify(message)
}

func (p *barProgress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draw(nil)
}
