package graph

import (
	"errors"
	"fmt"
	"slices"
)

// Verify checks every invariant of the IR, and returns the first that g breaks.
func Verify(g *Graph) error {
	inputs := map[int]*Node{}
	for id, n := range g.Nodes {
		if err := verifyNode(g, id, n); err != nil {
			return fmt.Errorf("%%%d: %w", id, err)
		}
		if n.Op == Input {
			if inputs[n.Index] != nil {
				return fmt.Errorf("%%%d: input %d appears twice", id, n.Index)
			}
			inputs[n.Index] = n
		}
	}
	for i, n := range g.Outputs {
		if !g.holds(n) || !Valid(n.DType) {
			return fmt.Errorf("output %d is not a tensor of the graph", i)
		}
	}
	written := map[int]bool{}
	for _, w := range g.Writes {
		switch old := inputs[w.Input]; {
		case !g.holds(w.Value) || !Valid(w.Value.DType):
			return fmt.Errorf("what is written to input %d is not a tensor of the graph", w.Input)
		case written[w.Input]:
			return fmt.Errorf("input %d is written twice", w.Input)
		case old != nil && (old.DType != w.Value.DType || old.Len() != w.Value.Len()):
			return fmt.Errorf("input %d is %s, and is written as %s", w.Input, typeText(old.Type), typeText(w.Value.Type))
		}
		written[w.Input] = true
	}
	return nil
}

func (g *Graph) holds(n *Node) bool {
	return n != nil && n.ID >= 0 && n.ID < len(g.Nodes) && g.Nodes[n.ID] == n
}

func verifyNode(g *Graph, id int, n *Node) error {
	if n.ID != id {
		return fmt.Errorf("has the ID %d", n.ID)
	}
	if n.Op == Invalid || n.Op >= numOps {
		return errors.New("unknown operation")
	}
	if n.Rank() > MaxRank || slices.ContainsFunc(n.Shape, func(size int) bool { return size < 0 }) {
		return fmt.Errorf("no tensor has the shape %v", n.Shape)
	}
	for i, arg := range n.Args {
		if !g.holds(arg) || arg.ID >= id {
			return fmt.Errorf("operand %d is not an earlier node", i)
		}
		if Valid(arg.DType) == (n.Op == Result) {
			return fmt.Errorf("%s cannot take %s as operand %d", n.Op, arg.Op, i)
		}
	}
	if n.fields()&^table[n.Op].takes != 0 {
		return fmt.Errorf("%s takes no such attribute", n.Op)
	}
	inferred := *n
	if err := inferred.Infer(); err != nil {
		return fmt.Errorf("%s: %w", n.Op, err)
	}
	if !inferred.Is(n.Type) {
		return fmt.Errorf("%s is %s, and should be %s", n.Op, typeText(n.Type), typeText(inferred.Type))
	}
	if n.Op == View || n.Op == Update {
		for d, size := range n.Layout().Shape {
			if size == 1 && n.Strides[d] != 0 {
				return fmt.Errorf("dimension %d has size 1, and a stride", d)
			}
		}
		if l := n.Layout(); l.Len() > 0 && l.MayOverlap() {
			return fmt.Errorf("the strides %v may reach one element twice", l.Strides)
		}
	}
	if n.Sub != nil {
		if err := Verify(n.Sub); err != nil {
			return fmt.Errorf("in its sub-graph: %w", err)
		}
	}
	switch n.Op {
	case Call:
		return verifyBinding(n.Sub, typesOf(n.Args))
	case Attention, AttentionGrad, FlexAttention:
		return verifyAttentionExtras(n)
	}
	return nil
}

// verifyBinding checks that each input of sub has an operand with its dtype and number of elements.
func verifyBinding(sub *Graph, operands []Type) error {
	for _, n := range sub.Nodes {
		if i := n.Index; n.Op == Input && (i < 0 || i >= len(operands) || operands[i].DType != n.DType || operands[i].Len() != n.Len()) {
			return fmt.Errorf("no operand fits input %d of its sub-graph", i)
		}
	}
	return nil
}
