package compare

import (
	"fmt"
	"strings"

	"github.com/gocompile/gocompile/internal/blame"
)

// Mismatch is a step after which a mode differs from eager.
type Mismatch struct {
	Step        int          `json:"step"` // from 1, or 0 for the constructor
	Mode        string       `json:"mode"` // "compiled" or "interpreted"
	Differences []Difference `json:"differences"`
	Fault       *blame.Fault `json:"fault,omitempty"` // if the compiler is shown to be wrong
	File        string       `json:"file,omitempty"`  // with the fault's smallest graph
	Note        string       `json:"note,omitempty"`  // what else is known
}

// Difference is one value that differs. Its text says "want" of the eager one.
type Difference struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

const (
	erraticNote = "two eager runs differ as well, so the step or its constructor is not deterministic. Look for state that the " +
		"constructor does not build afresh, math/rand, the order of a map, or a parallel test that draws random tensors"
	agreesNote = "compiled code agrees with the interpreter on every graph of this step, and eager runs repeat. So the step " +
		"depends on IsCompiling; or eager mode is at fault; or rounding is magnified from tensors that Model and Optimizer do not lead to"
)

func (c *comparison) mismatch(mode string, differences []Difference) *Mismatch {
	m := &Mismatch{Step: c.number, Mode: mode, Differences: differences, Note: agreesNote}
	if c.probes.have(c, 0); c.probes.erratic {
		m.Note = erraticNote
		return m
	}
	for _, run := range c.compiled.runs {
		fault, err := blame.FindFault(run)
		if err != nil {
			m.Note = "a graph of this step could not be replayed: " + err.Error()
		}
		if fault != nil {
			m.Fault, m.Note = fault, ""
			if m.File, err = fault.Smallest.Save(fault.String()); err != nil {
				m.File, m.Note = "", "the smallest failing graph could not be written: "+err.Error()
			}
			break
		}
	}
	return m
}

func (m *Mismatch) Error() string {
	const shown = 5
	lines := []string{fmt.Sprintf("%s differs from eager after %s:", m.Mode, stepName(m.Step))}
	for _, d := range m.Differences[:min(shown, len(m.Differences))] {
		lines = append(lines, fmt.Sprintf("  %s: %s", d.Path, d.Text))
	}
	if more := len(m.Differences) - shown; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	if m.Fault != nil {
		lines = append(lines, m.Fault.String())
	}
	if m.File != "" {
		lines = append(lines, fmt.Sprintf("smallest failing graph (%d nodes): gocompile compare --replay %s", len(m.Fault.Smallest.Graph.Nodes), m.File))
	}
	if m.Note != "" {
		lines = append(lines, m.Note)
	}
	return strings.Join(lines, "\n")
}

func stepName(number int) string {
	if number == 0 {
		return "the constructor"
	}
	return fmt.Sprintf("step %d", number)
}
