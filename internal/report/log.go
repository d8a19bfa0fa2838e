package report

import (
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"sync"

	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/runtime/units"
)

// topic is a set of the things that GOCOMPILE_LOG can ask for.
type topic uint8

const (
	breaksTopic topic = 1 << iota
	recompilesTopic
	graphsTopic
	kernelsTopic
)

var topics = map[string]topic{"breaks": breaksTopic, "recompiles": recompilesTopic, "graphs": graphsTopic, "kernels": kernelsTopic}

// logger writes events as they happen. It does not go through slog, whose handler would quote the
// listings and might drop what the user has just asked for.
type logger struct {
	topics topic

	mu      sync.Mutex
	out     io.Writer
	kernels sync.Map // the names that have been logged
}

func newLogger(list string, out io.Writer) *logger {
	l := &logger{out: out}
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		if l.topics |= topics[word]; topics[word] == 0 {
			slog.Warn("gocompile: GOCOMPILE_LOG takes breaks, recompiles, graphs and kernels", "unknown", word)
		}
	}
	return l
}

func (l *logger) wants(t topic) bool { return l.topics&t != 0 }

func (l *logger) print(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = io.WriteString(l.out, "gocompile: "+text) // a closed stderr must not stop the step
}

// broke logs a break in full the first time, and in a line on the 10th, the 100th and so on.
func (l *logger) broke(b Break) {
	switch {
	case !l.wants(breaksTopic):
	case b.Count == 1:
		l.print("break: " + b.heading() + "\n" + indent(b.details(), "    "))
	case strings.TrimRight(strconv.Itoa(b.Count), "0") == "1":
		l.print(fmt.Sprintf("break: %s (%s)\n", b.heading(), b.Toll()))
	}
}

func (l *logger) guardFailed(f guards.Failure) {
	if l.wants(recompilesTopic) {
		failure := newFailure(f, sources{})
		l.print("guard failed: " + failure.heading() + "\n" + indent(failure.quote(), "    "))
	}
}

func (l *logger) recompiled() {
	if l.wants(recompilesTopic) {
		l.print("recompiled: the call needed new kernels\n")
	}
}

// planned logs a new plan, which is filed under e.
func (l *logger) planned(e entry, p *plan) {
	if l.wants(graphsTopic) {
		text := fmt.Sprintf("graph %d: %s, %s", e.number, units.Count(len(p.launches), "launch"), units.Bytes(p.peakBytes))
		switch {
		case e.plans > 1:
			text += ", planned again\n"
		case p.stages != nil:
			text += "\n" + indent(p.stages[0].Graph.String(), "    ")
		default:
			text += "\n"
		}
		l.print(text)
	}
	if l.wants(kernelsTopic) && e.plans == 1 {
		for _, use := range p.kernels() {
			if _, again := l.kernels.LoadOrStore(use.name, true); !again {
				text := use.String() + "\n"
				for _, pos := range use.sources {
					text += fmt.Sprintf("for %s:%d\n", pos.File, pos.Line)
				}
				l.print("kernel " + use.name + "\n" + indent(text, "    "))
			}
		}
	}
}
