package blame

import (
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/passes"
)

// Fault is a mistake of the compiler's.
type Fault struct {
	Operation  *Operation `json:"operation"` // the first that differs; nil if the compiled graph fails
	Difference string     `json:"difference"`
	Pass       string     `json:"pass"` // "" for code generation
	Evidence   string     `json:"evidence"`
	Smallest   Case       `json:"-"`
}

func (f *Fault) String() string {
	var s strings.Builder
	if f.Operation != nil {
		fmt.Fprintf(&s, "first operation that differs: %s\n", f.Operation)
	}
	fmt.Fprintf(&s, "against the interpreter: %s\n", f.Difference)
	if f.Pass == "" {
		fmt.Fprintf(&s, "at fault: code generation, or a scheduling pass that always runs (%s)", f.Evidence)
	} else {
		fmt.Fprintf(&s, "at fault: the pass %q (%s)", f.Pass, f.Evidence)
	}
	return s.String()
}

// FindFault takes a recorded graph, and returns nil if it gives the same compiled and interpreted.
func FindFault(recorded Case) (_ *Fault, err error) {
	defer catch(&err)
	known := phases{}
	for g := range known.forms(recorded) {
		c := recorded.with(g)
		s, err := c.check()
		if _, fails := errors.AsType[*graph.Failure](err); fails {
			return nil, nil // the data fail a check, however the graph is run
		}
		if err != nil {
			return nil, err
		}
		if s == nil {
			continue
		}
		// A fault that comes and goes may be gone from the shrunken case when that is run again.
		smallest := c.shrink()
		if again, _ := smallest.check(); again != nil {
			c, s = smallest, again
		}
		f := &Fault{Difference: s.text, Smallest: c}
		if s.node != nil {
			f.Operation = known.operation(s.node)
		}
		f.Pass, f.Evidence = c.culprit()
		return f, nil
	}
	return nil, nil
}

// forms yields the graphs in which a recording's fault may show, the most telling first: once it is
// prepared its backward pass has operations of its own, but a fault of the preparation is built in.
func (p phases) forms(recorded Case) iter.Seq[*graph.Graph] {
	return func(yield func(*graph.Graph) bool) {
		prepared := p.prepare(recorded.Graph, recorded.Passes)
		if !yield(prepared) || !yield(recorded.Graph) || !holds(prepared, graph.Variable) {
			return
		}
		// A graph that is differentiated after it has run also stores values for that, and fuses otherwise.
		differentiable := make([]bool, len(prepared.Outputs))
		for i, n := range prepared.Outputs {
			differentiable[i] = n.DType.IsFloat() && p[n.Pos] == Forward
		}
		if saving, _ := passes.Partition(prepared, differentiable); len(saving.Outputs) > len(prepared.Outputs) {
			yield(saving)
		}
	}
}
