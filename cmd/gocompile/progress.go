package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gocompile/gocompile/internal/train"
	"github.com/gocompile/gocompile/internal/units"
)

// progress shows a run in one of three ways: JSON lines, plain lines or a bar.
type progress interface {
	train.Observer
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
	case isTerminal(lines.stdout) && isTerminal(lines.stderr):
		return &barProgress{plainProgress: lines}
	}
	return lines
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

type plainProgress struct {
	stdout, stderr io.Writer
	steps          int
}

func (p *plainProgress) Begin(_, steps int) { p.steps = steps }

func (p *plainProgress) Step(s train.Step) error {
	outcome := "skipped"
	if !s.Skipped {
		outcome = fmt.Sprintf("loss %.4f  grad norm %.3f  lr %.3g  %s", s.Loss, s.GradNorm, s.LR, throughput(s))
	}
	_, err := fmt.Fprintf(p.stdout, "step %d/%d  %s\n", s.Step, p.steps, outcome)
	return err
}

func throughput(s train.Step) string {
	return fmt.Sprintf("%.0f tokens/s", float64(s.Tokens)/s.Seconds)
}

func (p *plainProgress) Warn(message string) {
	_, _ = fmt.Fprintln(p.stderr, "gocompile: warning:", message)
}

func (p *plainProgress) notify(message string) { _, _ = fmt.Fprintln(p.stderr, "gocompile:", message) }

func (*plainProgress) stop() {}

func (p *plainProgress) summarize(s train.Summary) error {
	_, err := fmt.Fprintf(p.stdout, "%s and %s a step on %s (%s); %s, %s, %s; %.1f s compiling; %s of tensors at the peak\n",
		units.Count(s.Graphs, "graph"), units.Count(s.Kernels, "kernel"), s.Device, s.Backend,
		units.Count(s.Breaks, "break"), units.Count(s.Recompiles, "recompile"), units.Count(s.Fallbacks, "fallback"),
		s.CompileSeconds, units.Bytes(s.PeakBytes))
	return err
}

type jsonProgress struct {
	*plainProgress
	lines *json.Encoder
}

func (p jsonProgress) Step(s train.Step) error { return p.lines.Encode(s) }

func (p jsonProgress) summarize(s train.Summary) error {
	return p.lines.Encode(map[string]train.Summary{"summary": s})
}

// barProgress also prints the first step and each tenth of the run as plain lines,
// so that the loss's course stays on the screen.
type barProgress struct {
	*plainProgress
	bar *progressbar.ProgressBar // nil before the first step, which includes compiling
}

func (p *barProgress) Step(s train.Step) error {
	if s.Step == 1 || s.Step == p.steps || s.Step%max(1, p.steps/10) == 0 {
		p.stop()
		if err := p.plainProgress.Step(s); err != nil {
			return err
		}
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions(p.steps,
			progressbar.OptionSetWriter(p.stderr),
			progressbar.OptionSetWidth(20),
			progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish())
	}
	if !s.Skipped {
		p.bar.Describe(fmt.Sprintf("loss %.4f  %s", s.Loss, throughput(s)))
	}
	return p.bar.Set(s.Step)
}

func (p *barProgress) Warn(message string) {
	p.stop()
	p.plainProgress.Warn(message)
}

func (p *barProgress) stop() {
	if p.bar != nil {
		_ = p.bar.Clear() // the next write reports a broken terminal
	}
}
