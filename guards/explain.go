package guards

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/graph"
)

// Failure says why a recording could not use the plan of an earlier one.
type Failure struct {
	// Guard is "dtype", "rank", "sizes", "strides", "offset", "storage" (the length of what a view is cut
	// from), "aliasing", "requires_grad", "grad" (whether a leaf has one), "device", or "operations"
	// if the function itself took another path.
	Guard    string
	Tensor   string // such as "input 3", counted in order of first use; or empty
	Was, Now string
	Pos      *graph.Pos // where it was used
}

// explain says why two recordings differ first at a node. A tensor that was seen to differ by then is
// the cause; failing that, the function itself asked for something else.
func explain(was, now *Snapshot, at int) Failure {
	old, n := was.node(at), now.node(at)
	f, found := explainUses(was, now, at)
	if !found {
		f = explainNodes(old, n)
	}
	f.Pos = cmp.Or(n, old).Pos
	return f
}

// explainDevice says why two recordings differ that have the same nodes.
func explainDevice(was, now *Snapshot) (f Failure) {
	if at := slices.IndexFunc(now.nodes, func(n graph.Node) bool { return n.Pos != nil }); at >= 0 {
		f.Pos = now.nodes[at].Pos
	}
	return f.of("device", was.device, now.device)
}

func explainUses(was, now *Snapshot, at int) (Failure, bool) {
	last := -1
	for i := range min(len(was.uses), len(now.uses)) {
		old, u := was.uses[i], now.uses[i]
		// An operand is cast and broadcast to suit later ones, so all of the operation's are suspects.
		if old.Op != u.Op || old.Began != u.Began || u.Began > at {
			break
		}
		if f, differ := explainUse(was, now, old, u); differ {
			return f, true
		}
		if u.Node <= at {
			last = i
		}
	}
	// The offsets of earlier uses may differ, and be arguments of the plan.
	if n := now.node(at); last < 0 || n == nil || now.floating[at] || n.Op != graph.Input && n.Op != graph.View && n.Op != graph.Update {
		return Failure{}, false
	}
	old, u := was.uses[last], now.uses[last]
	f := Failure{Tensor: now.name(u)}
	if old.Layout.Offset != u.Layout.Offset && (old.Elements == u.Elements || old.Layout.Strides == nil || u.Layout.Strides == nil) {
		return f.of("offset", old.Layout.Offset, u.Layout.Offset), true
	}
	return f.of("storage", fmt.Sprint(old.Elements, " elements"), fmt.Sprint(u.Elements, " elements")), old.Elements != u.Elements
}

func explainUse(was, now *Snapshot, old, u Use) (Failure, bool) {
	f := Failure{Tensor: now.name(u)}
	if u.Op == "" {
		if u.Source < 0 {
			f.Tensor = was.name(old)
		}
		return f.of("grad", presence(old.HasGrad), presence(u.HasGrad)), old.HasGrad != u.HasGrad
	}
	from, source := was.node(old.Source), now.node(u.Source)
	same := old.Source == u.Source
	if from.Op == graph.Input && source.Op == graph.Input {
		same = from.Index == source.Index
	}
	switch {
	case !same && (from.Op != graph.Input || source.Op != graph.Input):
		return f.of("operations", u.Op+" of "+was.name(old), u.Op+" of "+now.name(u)), true
	case !same:
		if old.Source == old.Node {
			f.Tensor = was.name(old)
		}
		return f.of("aliasing", was.sharing(old), now.sharing(u)), true
	case from.DType != source.DType:
		return f.of("dtype", from.DType, source.DType), true
	}
	if f, differ := f.ofLayouts(strided(old.Layout), strided(u.Layout)); differ {
		return f, true
	}
	return f.of("requires_grad", old.RequiresGrad, u.RequiresGrad), old.RequiresGrad != u.RequiresGrad
}

// explainNodes compares two nodes, either of which may be past its recording's end.
func explainNodes(old, n *graph.Node) (f Failure) {
	if old == nil || n == nil || old.Op != n.Op {
		return f.of("operations", operation(old), operation(n))
	}
	made := Failure{Tensor: resultOf(n)}
	if old.DType != n.DType {
		return made.of("dtype", old.DType, n.DType)
	}
	if f, differ := made.ofLayouts(graph.Layout{Shape: old.Shape}, graph.Layout{Shape: n.Shape}); differ {
		return f
	}
	return f.of("operations", bare(old), bare(n))
}

func (f Failure) of(guard string, was, now any) Failure {
	f.Guard, f.Was, f.Now = guard, fmt.Sprint(was), fmt.Sprint(now)
	return f
}

func (f Failure) ofLayouts(was, now graph.Layout) (Failure, bool) {
	switch {
	case len(was.Shape) != len(now.Shape):
		return f.of("rank", tuple(was.Shape), tuple(now.Shape)), true
	case !slices.Equal(was.Shape, now.Shape):
		return f.of("sizes", tuple(was.Shape), tuple(now.Shape)), true
	}
	return f.of("strides", tuple(was.Strides), tuple(now.Strides)), !slices.Equal(was.Strides, now.Strides)
}

func (s *Snapshot) name(u Use) string {
	if u.Source < 0 {
		return "a leaf of shape " + tuple(u.Layout.Shape)
	}
	if source := s.node(u.Source); source.Op != graph.Input {
		return resultOf(source)
	}
	return fmt.Sprint("input ", s.node(u.Source).Index)
}

func (s *Snapshot) sharing(u Use) string {
	if u.Source == u.Node {
		return "separate"
	}
	return "shares memory with " + s.name(u)
}

func resultOf(n *graph.Node) string { return "the result of " + n.Op.String() }

func strided(l graph.Layout) graph.Layout {
	if l.Strides == nil {
		return graph.RowMajor(l.Shape)
	}
	return l
}

func presence(present bool) string {
	if present {
		return "present"
	}
	return "absent"
}

func operation(n *graph.Node) string {
	if n == nil {
		return "the end of the graph"
	}
	return n.Op.String()
}

func tuple(numbers []int) string {
	return "(" + strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ",") + ")"
}

func bare(n *graph.Node) string {
	plain := *n
	plain.Pos = nil
	return plain.String()
}
