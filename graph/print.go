package graph

import (
	"fmt"
	"strconv"
	"strings"
)

// String returns the text form, which [Parse] reads:
//
//	%0 = input f32[4,8]
//	%1 = view f32[8,4] %0 strides=[1,8]
//	%2 = sum f32[8,1] %1 axes=[1] @"step.go":12
//	output %2
//	write 0 %1
//
// Attributes that are zero are left out, and a sub-graph follows its node between braces.
func (g *Graph) String() string {
	var s strings.Builder
	g.print(&s, "")
	return s.String()
}

func (g *Graph) print(s *strings.Builder, indent string) {
	for _, n := range g.Nodes {
		s.WriteString(indent + n.String())
		if n.Sub != nil {
			s.WriteString(" {\n")
			n.Sub.print(s, indent+"  ")
			s.WriteString(indent + "}")
		}
		s.WriteByte('\n')
	}
	for _, n := range g.Outputs {
		fmt.Fprintf(s, "%soutput %%%d\n", indent, n.ID)
	}
	for _, w := range g.Writes {
		fmt.Fprintf(s, "%swrite %d %%%d\n", indent, w.Input, w.Value.ID)
	}
}

// String returns the node's line of the text form, without its sub-graph.
func (n *Node) String() string {
	words := []string{fmt.Sprintf("%%%d = %s", n.ID, n.Op)}
	add := func(present bool, word string) {
		if present {
			words = append(words, word)
		}
	}
	add(n.DType != None, typeText(n.Type))
	for _, arg := range n.Args {
		add(true, "%"+strconv.Itoa(arg.ID))
	}
	var axes []int
	for d := range MaxRank {
		if n.Axes.Has(d) {
			axes = append(axes, d)
		}
	}
	add(n.Index != 0, "index="+strconv.Itoa(n.Index))
	add(axes != nil, "axes="+listText(axes))
	add(len(n.Strides) > 0, "strides="+listText(n.Strides))
	add(n.Offset != 0, "offset="+strconv.Itoa(n.Offset))
	add(n.Op == Const, "value="+n.Value.Format(n.DType))
	add(n.Among.Size != 0, fmt.Sprintf("among=%dx%d", n.Among.Size, n.Among.Stride))
	add(n.Text != "", "text="+strconv.Quote(n.Text))
	for bit, name := range flagNames {
		add(n.Flags>>bit&1 != 0, name)
	}
	add(n.Region != 0, "region="+strconv.Itoa(n.Region))
	if n.Pos != nil {
		add(true, fmt.Sprintf("@%q:%d", n.Pos.File, n.Pos.Line))
	}
	return strings.Join(words, " ")
}

func typeText(t Type) string { return t.DType.String() + listText(t.Shape) }

func listText(list []int) string { return strings.ReplaceAll(fmt.Sprint(list), " ", ",") }
