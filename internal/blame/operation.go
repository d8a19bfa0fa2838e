package blame

import (
	"fmt"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/internal/approx"
	"github.com/gocompile/gocompile/passes"
)

// Operation is a node, as a user would look for it.
type Operation struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	File  string `json:"file"` // for the backward pass, where the forward operation is
	Line  int    `json:"line"`
	Phase Phase  `json:"phase,omitempty"`
}

// Phase is a part of a training step. It is "" where the graph does not show which.
type Phase string

// The phases.
const (
	Forward  Phase = "forward"
	Backward Phase = "backward"
	Update   Phase = "update" // it uses gradients
)

func (o Operation) String() string {
	text := o.Name + " " + o.Type
	if o.File != "" {
		text += fmt.Sprintf(" at %s:%d", o.File, o.Line)
	}
	return text + map[Phase]string{
		Forward:  ", in the forward pass",
		Backward: ", in the backward pass of that line",
		Update:   ", after the backward pass",
	}[o.Phase]
}

// phases knows a node by its position's address, which every rewrite and every cut hands on.
type phases map[*graph.Pos]Phase

func (p phases) operation(n *graph.Node) *Operation {
	o := &Operation{Name: n.Op.String(), Type: approx.TypeText(n.Type), Phase: p[n.Pos]}
	if n.Op == graph.Result {
		o.Name = n.Args[0].Op.String()
	}
	if n.Pos != nil {
		o.File, o.Line = n.Pos.File, n.Pos.Line
	}
	return o
}

// prepare is [passes.Prepare], and notes the phase of each node that it leaves.
func (p phases) prepare(recorded *graph.Graph, o passes.Options) *graph.Graph {
	// A call is an earlier recording's backward pass, and its nodes bring positions of their own.
	own := map[*graph.Pos]bool{}
	forward := repositioned(recorded, func(_ *graph.Node, pos *graph.Pos) { own[pos] = true })
	o.After = func(pass string, _ time.Duration, g *graph.Graph, _ *kernel.Program) {
		if pass != "differentiate" {
			forward = g
		}
	}
	passes.Prepare(forward, o)

	// A gradient rule gives its nodes the position of their forward operation, which is out of order.
	order, called := map[*graph.Pos]int{}, map[*graph.Pos]bool{}
	g := passes.Prepare(repositioned(forward, func(old *graph.Node, pos *graph.Pos) {
		order[pos], called[pos] = old.ID, !own[old.Pos]
	}), plainly())
	latest := 0
	for _, n := range g.Nodes {
		phase := p.inherited(n)
		if called[n.Pos] || order[n.Pos] < latest {
			phase = Backward
		}
		latest, n.Pos = max(latest, order[n.Pos]), clonePos(n.Pos)
		p[n.Pos] = phase
	}
	return g
}

// repositioned returns a copy of g in which no two nodes share a position's address.
func repositioned(g *graph.Graph, note func(old *graph.Node, pos *graph.Pos)) *graph.Graph {
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		r.Pos = clonePos(old.Pos)
		note(old, r.Pos)
		return r.Copy(old)
	})
}

func (p phases) inherited(n *graph.Node) (phase Phase) {
	if n.Op == graph.Variable {
		return Forward
	}
	for _, arg := range n.Args {
		switch p[arg.Pos] {
		case Backward, Update:
			return Update
		case Forward:
			phase = Forward
		}
	}
	return phase
}

func clonePos(pos *graph.Pos) *graph.Pos {
	if pos == nil {
		return &graph.Pos{}
	}
	return new(*pos)
}
