package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/gocompile/gocompile/runtime/units"
)

// WriteText writes the document for a terminal.
func (d *Document) WriteText(w io.Writer) error {
	_, err := io.WriteString(w, d.String())
	return err
}

// String returns the text form.
func (d *Document) String() string {
	var s strings.Builder
	if d.Parameters > 0 {
		fmt.Fprintf(&s, "parameters  %d, of which %d are trained\n", d.Parameters, d.Trainable)
	}
	fmt.Fprintf(&s, "graphs      %d\n", d.Graphs)
	if d.PeakBytes > 0 {
		fmt.Fprintf(&s, "memory      %s at the peak, of which %s is scratch\n", units.Bytes(d.PeakBytes), units.Bytes(d.ScratchBytes))
	}
	if d.Threads > 0 {
		fmt.Fprintf(&s, "threads     %d, on which the kernels' tasks allow %.1f times the speed of one\n", d.Threads, d.SpeedUp)
	}
	if d.Budget != nil {
		fmt.Fprintf(&s, "budget      %s\n", d.Budget)
	}
	s.WriteString(d.ranksText())
	fmt.Fprintf(&s, "breaks      %d\n", len(d.Breaks))
	for _, b := range d.Breaks {
		fmt.Fprintf(&s, "  %s (%s)\n%s", b.heading(), b.Toll(), indent(b.details(), "    "))
	}
	fmt.Fprintf(&s, "guards      %d failed\n", len(d.Failures))
	for _, g := range d.FailureGroups() {
		s.WriteString("  " + g.heading())
		if g.Count > 1 {
			fmt.Fprintf(&s, " (the latest of %d)", g.Count)
		}
		s.WriteString("\n" + indent(g.quote(), "    "))
	}
	fmt.Fprintf(&s, "recompiles  %d\n", d.RecompiledCalls)
	if d.Fallbacks > 0 {
		fmt.Fprintf(&s, "fallbacks   %d\n", d.Fallbacks)
	}
	for _, note := range d.Notes {
		fmt.Fprintf(&s, "note        %s\n", note)
	}
	fmt.Fprintf(&s, "kernels     %d\n", len(d.Kernels))
	for _, t := range d.KindTotals() {
		fmt.Fprintf(&s, "  %5d %-14s from %s\n", t.Launches, t.Kind, units.Count(t.Ops, "operation"))
	}
	s.WriteString(d.rooflineText())
	return s.String()
}

// String says what the budget saves and costs.
func (b *Budget) String() string {
	return fmt.Sprintf("to fit %s of scratch in %s, the backward pass recomputes %s, for about %.1f%% more work",
		units.Bytes(b.Unbounded), units.Bytes(b.Bytes), units.Count(b.Values, "value"), 100*b.ExtraWork)
}

// Toll says how often the break has happened, and what that has cost.
func (b Break) Toll() string { return units.Count(b.Count, "time") + ", " + units.Duration(b.Cost) }

// Callers returns the frames outside the one that broke.
func (b Break) Callers() []Frame { return b.Frames[min(1, len(b.Frames)):] }

func (b Break) heading() string { return b.prefix() + b.Reason }

func (b Break) details() string {
	text := b.quote() + "hint: " + b.Hint + "\n"
	for _, frame := range b.Callers() {
		text += fmt.Sprintf("from %s (%s:%d)\n%s", frame.Function, frame.File, frame.Line, indent(frame.quote(), "  "))
	}
	return text
}

func (f Failure) heading() string {
	subject := f.Guard
	if f.Tensor != "" {
		subject += " of " + f.Tensor
	}
	return fmt.Sprintf("%s%s: was %s, now %s", f.prefix(), subject, f.Was, f.Now)
}

// prefix starts a message in the form that editors can follow.
func (p Place) prefix() string {
	if p.File == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", p.File, p.Line)
}

func (p Place) quote() string {
	if p.Source == "" {
		return ""
	}
	return "| " + p.Source + "\n"
}

func indent(text, by string) string {
	var s strings.Builder
	for line := range strings.Lines(text) {
		s.WriteString(by + line)
	}
	return s.String()
}
