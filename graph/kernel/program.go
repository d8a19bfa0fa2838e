package kernel

import (
	"fmt"
	"strings"

	"github.com/gocompile/gocompile/graph"
)

// Program is a graph as a device runs it: a list of launches over a table of buffers.
// Every check comes before the first launch that writes to an input.
type Program struct {
	Buffers  []Buffer
	Launches []Launch
	Outputs  []graph.Type

	ArenaBytes, HostArenaBytes int
}

// Buffer is a run of memory.
type Buffer struct {
	Place Place
	At    int // the index of the input or output, or the byte offset in an arena
	Bytes int
}

// Place says where a buffer lives.
type Place uint8

// The places. Scalars is the call's run-time numbers, in 8 bytes each. HostArena is scratch that a GPU
// keeps in pinned host memory; to the CPU it is more of the same.
const (
	Arena Place = iota
	Input
	Output
	Scalars
	HostArena
)

// Launch starts a kernel, makes a check, or starts or waits for a collective.
type Launch struct {
	// Calls are independent calls of one kernel, launched together. Several loops make a foreach.
	Calls       []Call
	Check       *Check
	Start, Wait *Collective
	Pos         *graph.Pos   // of the operation that it was made for
	Sources     []*graph.Pos // every line that has a part in it
}

// Check ends the run with an error unless a boolean in memory is true.
type Check struct {
	OK, Culprit Access // one bool and one i64
	Text        string
}

// Describe returns the kind of a launch as reports name it, and how many operations it stands for:
// the tensors of a foreach, or else the arithmetic in the kernel's body.
func (l Launch) Describe() (kind string, ops int) {
	k := l.Calls[0].Kernel
	for _, in := range k.Body {
		if len(in.Args) > 0 {
			ops++
		}
	}
	ops = max(ops, 1) * len(l.Calls)
	switch {
	case len(l.Calls) > 1 && k.Kind == Loop:
		return "foreach", len(l.Calls)
	case k.Kind == Loop && k.Reduced > 0:
		return "reduction", ops
	case k.Kind == Loop:
		return "pointwise", ops
	case k.Kind == AttentionGrad:
		return Attention.String(), ops
	}
	return k.Kind.String(), ops
}

// String lists each launch's kernel, and the sizes and operands of its calls.
func (p *Program) String() string {
	var s strings.Builder
	for _, launch := range p.Launches {
		if launch.Check != nil {
			fmt.Fprintf(&s, "check %s %q\n", p.accessText(launch.Check.OK), launch.Check.Text)
			continue
		}
		if launch.Start != nil {
			fmt.Fprintln(&s, "start", p.collectiveText(launch.Start))
			continue
		}
		if launch.Wait != nil {
			fmt.Fprintln(&s, "wait", launch.Wait)
			continue
		}
		fmt.Fprintln(&s, launch.Calls[0].Kernel)
		for _, call := range launch.Calls {
			fmt.Fprintf(&s, "  over %v:", call.Dims)
			for _, arg := range call.Args {
				s.WriteString(" " + p.accessText(arg))
			}
			if call.Sweeps != nil {
				fmt.Fprint(&s, " sweeps=", call.Sweeps)
			}
			s.WriteByte('\n')
		}
	}
	fmt.Fprintf(&s, "arena %d\n", p.ArenaBytes)
	if p.HostArenaBytes > 0 {
		fmt.Fprintf(&s, "host arena %d\n", p.HostArenaBytes)
	}
	return s.String()
}

func (p *Program) accessText(a Access) string {
	if a.Parts != nil {
		var names []string
		for _, part := range a.Parts {
			names = append(names, p.accessText(part))
		}
		return "{" + strings.Join(names, " ") + "}"
	}
	name := "iota"
	if a.Buffer != NoBuffer {
		b := p.Buffers[a.Buffer]
		name = fmt.Sprint([...]string{"arena@", "in", "out", "scalars", "host@"}[b.Place], b.At)
		if b.Place == Scalars {
			name = "scalars"
		}
	}
	if a.Offset != 0 {
		name += fmt.Sprintf("+%d", a.Offset)
	}
	return name
}
