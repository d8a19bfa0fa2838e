package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
	"github.com/gocompile/gocompile/runtime/units"
)

// progress shows a run in one of three ways: JSON lines, plain lines or a bar.
type progress interface {
	train.Observer
	// Progress follows work that is not a step. A total of 0 is unknown.
	Progress(task string, done, total int64)
	// notify may be called from any goroutine.
	notify(message string)
	// stop leaves the terminal ready for a last message.
	stop()
	summarize(train.Summary) error
}

func newProgress(cmd *cobra.Command, asJSON bool) progress {
	lines := &plainProgress{stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr()}
	switch {
	case asJSON:
		return jsonProgress{lines, json.NewEncoder(lines.stdout)}
	case terminalOf(lines.stdout) != nil && terminalOf(lines.stderr) != nil && os.Getenv("TERM") != "dumb":
		return &barProgress{plainProgress: lines, terminal: terminalOf(lines.stderr)}
	}
	return lines
}

// newStatus is for a command that takes no steps, and whose stdout is for its result alone.
func newStatus(cmd *cobra.Command) progress {
	lines := &plainProgress{stdout: io.Discard, stderr: cmd.ErrOrStderr()}
	if terminal := terminalOf(lines.stderr); terminal != nil && os.Getenv("TERM") != "dumb" {
		return &barProgress{plainProgress: lines, terminal: terminal}
	}
	return lines
}

// reportEvery is the time between plain lines about work that is not a step.
const reportEvery = 5 * time.Second

type plainProgress struct {
	stdout, stderr io.Writer
	steps          int

	task     string
	reported time.Time // or when the task began
}

func (p *plainProgress) Progress(task string, done, total int64) {
	switch {
	case task != p.task || done == 0:
		p.task, p.reported = task, time.Now()
	case time.Since(p.reported) > reportEvery:
		p.reported = time.Now()
		p.notify(task + ": " + share(done, total))
	}
}

// share spells how far some work is. Only that of reading has no total.
func share(done, total int64) string {
	if total < done {
		return units.Bytes(int(done))
	}
	return fmt.Sprintf("%d%%", 100*done/max(1, total))
}

func (p *plainProgress) Begin(_, steps int) { p.steps = steps }

func (p *plainProgress) Step(s train.Step) error {
	before, outcome := "", "skipped"
	if s.InitialValLoss != 0 {
		before = fmt.Sprintf("step 0/%d  validation loss %.4f\n", p.steps, s.InitialValLoss)
	}
	if !s.Skipped {
		outcome = fmt.Sprintf("loss %.4f  grad norm %.3f  lr %.3g  %s", s.Loss, s.GradNorm, s.LR, throughput(float64(s.Tokens), s.Seconds))
	}
	if s.ValLoss != 0 {
		outcome += fmt.Sprintf("  validation loss %.4f", s.ValLoss)
	}
	_, err := fmt.Fprintf(p.stdout, "%sstep %d/%d  %s\n", before, s.Step, p.steps, outcome)
	return err
}

func throughput(tokens, seconds float64) string { return fmt.Sprintf("%.0f tokens/s", tokens/seconds) }

func (p *plainProgress) Warn(message string) {
	_, _ = fmt.Fprintln(p.stderr, "gocompile: warning:", message)
}

func (p *plainProgress) notify(message string) { _, _ = fmt.Fprintln(p.stderr, "gocompile:", message) }

func (*plainProgress) stop() {}

func (p *plainProgress) summarize(s train.Summary) error {
	_, err := fmt.Fprintf(p.stdout, "%s and %s a step on %s (%s); %s, %s, %s; %.1f s compiling; %s of tensors at the peak\n%s\n",
		units.Count(s.Graphs, "graph"), units.Count(s.Kernels, "kernel"), s.Device, s.Backend,
		units.Count(s.Breaks, "break"), units.Count(s.Recompiles, "recompile"), units.Count(s.Fallbacks, "fallback"),
		s.CompileSeconds, units.Bytes(s.PeakBytes), outcome(s))
	return err
}

// outcome says where a run is saved, and how long it took.
func outcome(s train.Summary) string {
	took := roughly(time.Duration(s.Seconds * float64(time.Second)))
	if s.Seconds < 10 {
		took = fmt.Sprintf("%.1fs", s.Seconds)
	}
	switch {
	case s.Saved == "":
		return "took " + took + "; nothing is saved, without --save DIR"
	case s.Best == "":
		return fmt.Sprintf("took %s; saved in %s", took, s.Saved)
	}
	return fmt.Sprintf("took %s; saved in %s, and step %d, with the best validation loss of %.4f, in %s", took, s.Saved, s.BestStep, s.BestValLoss, s.Best)
}

type summaryLine struct {
	Summary train.Summary `json:"summary"`
}

type jsonProgress struct {
	*plainProgress
	lines *json.Encoder
}

func (p jsonProgress) Step(s train.Step) error { return p.lines.Encode(s) }

func (p jsonProgress) summarize(s train.Summary) error {
	return p.lines.Encode(summaryLine{s})
}
