package guards

import (
	"cmp"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// Use is one look that a recording took at a tensor: as an operand, or to see if it has a gradient.
type Use struct {
	Op     string // the operation that it was an operand of; empty for a look at its gradient
	Began  int    // how many nodes had been recorded when that operation began
	Node   int    // and by this use
	Source int    // the node with which its storage entered the recording, or -1 if none did

	Layout       graph.Layout // with nil Strides if it is its whole storage
	Elements     int          // of its storage
	RequiresGrad bool
	HasGrad      bool
}

// Snapshot is a recording, copied.
type Snapshot struct {
	nodes    []graph.Node
	floating []bool // by node: the plan does not depend on its offset
	uses     []Use
	ordinal  int
	device   string
}

// Take copies a recording that came after the given number of breaks, to run on some device. Its windows
// are the views whose offsets are arguments of the plan.
func Take(nodes, windows []*graph.Node, uses []Use, breaks int, device string) *Snapshot {
	s := &Snapshot{make([]graph.Node, len(nodes)), make([]bool, len(nodes)), uses, breaks, device}
	for id, n := range nodes {
		own := &s.nodes[id]
		*own = *n
		own.Args, own.Sub = make([]*graph.Node, len(n.Args)), nil
		for i, arg := range n.Args {
			own.Args[i] = &s.nodes[arg.ID]
		}
	}
	for _, n := range windows {
		s.floating[n.ID] = true
	}
	return s
}

// agreement returns how many nodes at the start of two recordings have one structure, and how many
// of those have the same numbers too.
func agreement(was, now *Snapshot) (structure, numbers int) {
	for id := range min(len(was.nodes), len(now.nodes)) {
		old, n := &was.nodes[id], &now.nodes[id]
		if s := StructureOf(old); !s.Matches(n) {
			break
		}
		structure++
		if numbers == id && slices.Equal(Key{}.PutNode(old), Key{}.PutNode(n)) && (old.Offset == n.Offset || now.floating[id]) {
			numbers++
		}
	}
	return structure, numbers
}

// maxHistory leaves room for the few graphs that start at one break, such as a loop's body and what
// follows the loop.
const maxHistory = 8

// History holds the latest recordings that started at one place and needed a new plan.
type History struct{ snapshots []*Snapshot }

// Add notes a recording, and says how it differs from the one most like it. It reports false if there
// is none, or one that does not differ.
func (h *History) Add(now *Snapshot) (Failure, bool) {
	var closest, elsewhere *Snapshot
	var longest, departure int
	for _, was := range h.snapshots {
		structure, numbers := agreement(was, now)
		if numbers == len(was.nodes) && numbers == len(now.nodes) {
			if was.device == now.device {
				return Failure{}, false
			}
			elsewhere = was
		}
		if closest == nil || cmp.Or(structure-longest, closest.distance(now)-was.distance(now)) >= 0 {
			closest, longest, departure = was, structure, numbers
		}
	}
	if len(h.snapshots) == maxHistory {
		h.snapshots = slices.Delete(h.snapshots, 0, 1)
	}
	h.snapshots = append(h.snapshots, now)
	if elsewhere != nil {
		return explainDevice(elsewhere, now), true
	}
	if closest == nil {
		return Failure{}, false
	}
	return explain(closest, now, departure), true
}

// distance says how far apart in their calls two recordings were.
func (s *Snapshot) distance(other *Snapshot) int {
	return max(s.ordinal-other.ordinal, other.ordinal-s.ordinal)
}

// node returns the node with an ID, or nil past the end.
func (s *Snapshot) node(id int) *graph.Node {
	if id < len(s.nodes) {
		return &s.nodes[id]
	}
	return nil
}
