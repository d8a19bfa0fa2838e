package guards

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/graph"
)

// Failure says why a recording could not use the plan of the one before it.
type Failure struct {
	// Guard is "dtype", "rank", "sizes", "strides", "offset", "aliasing", "requires_grad", or
	// "operations" if the function itself took another path.
	Guard    string
	Tensor   string // such as "input 3", counted in order of first use; or empty
	Was, Now string
	Pos      *graph.Pos // where it was used
}

// Snapshot is a recording's nodes, copied.
type Snapshot []graph.Node

// Take copies the nodes of a recording.
func Take(nodes []*graph.Node) Snapshot {
	s := make(Snapshot, len(nodes))
	for id, n := range nodes {
		s[id] = *n
		s[id].Args, s[id].Sub = make([]*graph.Node, len(n.Args)), nil
		for i, arg := range n.Args {
			s[id].Args[i] = &s[arg.ID]
		}
	}
	return s
}

// Explain returns the first difference between two recordings, if they have one.
func Explain(was, now Snapshot) (Failure, bool) {
	for id := range min(len(was), len(now)) {
		old, n := &was[id], &now[id]
		if f, differ := explainNode(was, now, old, n); differ {
			f.Pos = n.Pos
			return f, true
		}
	}
	f := Failure{Guard: "operations", Was: fmt.Sprint(len(was), " operations"), Now: fmt.Sprint(len(now), " operations")}
	return f, len(was) != len(now)
}

func explainNode(was, now Snapshot, old, n *graph.Node) (Failure, bool) {
	structure := StructureOf(old)
	switch {
	case old.Op == graph.Input && n.Op == graph.Input:
		f, differ := explainLayout(old.DType, n.DType, was.entry(old), now.entry(n))
		f.Tensor = inputName(n)
		return f, differ
	case old.Op == graph.Variable && n.Op != graph.Variable:
		return Failure{Guard: "requires_grad", Tensor: inputName(old.Args[0]), Was: "true", Now: "false"}, true
	case n.Op == graph.Variable && old.Op != graph.Variable:
		return Failure{Guard: "requires_grad", Tensor: inputName(n.Args[0]), Was: "false", Now: "true"}, true
	case old.Op == graph.Input && was.sameUse(old, now, n.ID):
		return Failure{Guard: "aliasing", Tensor: inputName(old), Was: "separate", Now: "shares memory with an earlier tensor"}, true
	case n.Op == graph.Input && now.sameUse(n, was, old.ID):
		return Failure{Guard: "aliasing", Tensor: inputName(n), Was: "shares memory with an earlier tensor", Now: "separate"}, true
	case old.Op != n.Op:
		return Failure{Guard: "operations", Was: old.Op.String(), Now: n.Op.String()}, true
	}
	if f, differ := explainLayout(old.DType, n.DType, layoutOf(old), layoutOf(n)); differ {
		return f, true
	}
	f := Failure{Guard: "operations", Was: bare(old), Now: bare(n)}
	return f, !structure.Matches(n) || old.Index != n.Index || old.Value != n.Value
}

// entry returns the layout through which an input was first read.
func (s Snapshot) entry(input *graph.Node) graph.Layout {
	for n := input; n.ID+1 < len(s) && slices.Equal(s[n.ID+1].Args, []*graph.Node{n}); {
		switch n = &s[n.ID+1]; {
		case n.Op == graph.View && n.Layout().Broadcasts() == 0 && n.Rank() <= input.Rank():
			return n.Layout()
		case n.Op != graph.Variable:
			return graph.RowMajor(input.Shape)
		}
	}
	return graph.RowMajor(input.Shape)
}

// sameUse reports whether the operation that first uses input also comes next in the other
// recording, from id on, without a new tensor.
func (s Snapshot) sameUse(input *graph.Node, other Snapshot, id int) bool {
	next := func(s Snapshot, id int) graph.Op {
		for ; id < len(s); id++ {
			if s[id].Op != graph.View && s[id].Op != graph.Variable {
				return s[id].Op
			}
		}
		return graph.Invalid
	}
	return next(s, input.ID+1) == next(other, id)
}

func layoutOf(n *graph.Node) graph.Layout {
	if n.Op == graph.View || n.Op == graph.Update {
		return n.Layout()
	}
	return graph.RowMajor(n.Shape)
}

func explainLayout(oldType, newType graph.DType, was, now graph.Layout) (Failure, bool) {
	switch {
	case oldType != newType:
		return Failure{Guard: "dtype", Was: oldType.String(), Now: newType.String()}, true
	case len(was.Shape) != len(now.Shape):
		return Failure{Guard: "rank", Was: tuple(was.Shape), Now: tuple(now.Shape)}, true
	case !slices.Equal(was.Shape, now.Shape):
		return Failure{Guard: "sizes", Was: tuple(was.Shape), Now: tuple(now.Shape)}, true
	case !slices.Equal(was.Strides, now.Strides):
		return Failure{Guard: "strides", Was: tuple(was.Strides), Now: tuple(now.Strides)}, true
	}
	return Failure{Guard: "offset", Was: fmt.Sprint(was.Offset), Now: fmt.Sprint(now.Offset)}, was.Offset != now.Offset
}

func tuple(numbers []int) string {
	return "(" + strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ",") + ")"
}

func inputName(n *graph.Node) string {
	if n.Op != graph.Input {
		return ""
	}
	return fmt.Sprint("input ", n.Index)
}

func bare(n *graph.Node) string {
	plain := *n
	plain.Pos = nil
	return plain.String()
}
