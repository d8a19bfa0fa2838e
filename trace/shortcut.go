package trace

import "github.com/gocompile/gocompile/graph"

// A replay of an operation still promotes, broadcasts and checks, only to ask for the nodes that it got last
// time. A shortcut skips all that, if the operation and its operands are just what they were.

// Operation is all that an operation's nodes depend on, beside one or two operands and a run-time number.
type Operation struct {
	Name      string
	Op        graph.Op
	HasNumber bool
}

// shortcut is what an operation did from one entry on.
type shortcut struct {
	Operation
	noGrad   bool
	number   graph.DType
	end      int32 // the nodes that there were after it
	length   int
	operands [2]reading
	result   *view
}

// reading is an operand as an operation found it. The zero value is none.
type reading struct {
	slot           int
	view           *view
	value, through *graph.Node
}

// maxShortcut is the most nodes of one.
const maxShortcut = 8

// Shortcut returns the result of an operation if the last recording did the same at this point, and otherwise
// nil. With one operand, y is nil.
func Shortcut(op Operation, x, y *Tensor, number float64) *Tensor {
	r := current().recorder
	if r == nil || len(r.nodes) >= len(r.entries) {
		return nil
	}
	e := &r.entries[len(r.nodes)]
	c := e.shortcut
	if c == nil || c.Operation != op || int(e.region) != r.region || c.noGrad != r.mode.noGrad ||
		!r.readsAgain(x, &c.operands[0]) || !r.readsAgain(y, &c.operands[1]) {
		return nil
	}
	if r.explains() {
		r.noteOperands(op.Name, c, x, y)
	}
	if op.HasNumber {
		r.scalars = append(r.scalars, graph.FloatBits(c.number, number))
	}
	r.nodes = r.nodes[:c.end]
	t := r.hold(r.nodes[c.end-1], c.result, c.length)
	r.End()
	return t
}

func (r *Recorder) readsAgain(t *Tensor, was *reading) bool {
	if t == nil || t.view != was.view || was.slot >= len(r.slots) {
		return t == nil && was.view == nil
	}
	s := &r.slots[was.slot]
	return s.storage == t.storage && s.value == was.value && s.through() == was.through
}

// through returns the node by which gradients reach the slot's storage, if it has been read so, or else its value.
func (s *slot) through() *graph.Node {
	if s.storage.contents == &noContents || s.rebased || s.storage.sink().isNone() {
		return s.value
	}
	return s.variable
}

func (r *Recorder) noteOperands(op string, c *shortcut, operands ...*Tensor) {
	r.op, r.began = op, len(r.nodes)
	for i, t := range operands {
		if t != nil {
			r.noteOperand(t, &r.slots[c.operands[i].slot], r.began)
		}
	}
}

// ResultOf is [Recorder.Result] for an operation that tries [Shortcut] first.
func (r *Recorder) ResultOf(op Operation, x, y *Tensor, n *graph.Node) *Tensor {
	t := r.tensor(n, n.Shape)
	if !r.single {
		r.makeShortcut(op, t, x, y)
	}
	r.End()
	return t
}

// makeShortcut notes the operation that has just ended, unless it did more than add nodes and its number.
func (r *Recorder) makeShortcut(op Operation, result *Tensor, operands ...*Tensor) {
	own, number := r.entries[r.began:len(r.nodes)], graph.None
	for i := range own {
		switch e := &own[i]; {
		case e.op == graph.Scalar && op.HasNumber:
			number = e.node.DType
		case e.op == graph.Scalar, e.op == graph.Input, e.op == graph.Variable, i >= maxShortcut:
			return
		}
	}
	c := shortcut{Operation: op, noGrad: r.mode.noGrad, number: number, end: int32(len(r.nodes)), length: result.storage.length, result: result.view}
	for i, t := range operands {
		if t == nil {
			continue
		}
		if t.layout.Strides != nil || t.piece != nil {
			return // such a view is seldom the same one twice, and may slide
		}
		s := r.find(t.storage)
		c.operands[i] = reading{int(s.index), t.view, s.value, s.through()}
	}
	if own[0].shortcut == nil {
		own[0].shortcut = new(shortcut)
	}
	*own[0].shortcut = c
}

// dropShortcuts forgets the shortcuts that lead past the last entry.
func (t *transcript) dropShortcuts() {
	for i := max(0, len(t.entries)-maxShortcut); i < len(t.entries); i++ {
		if c := t.entries[i].shortcut; c != nil && int(c.end) > len(t.entries) {
			t.entries[i].shortcut = nil
		}
	}
}
