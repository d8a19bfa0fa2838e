package graph_test

import (
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
)

// operands is what the faulty lines below are made of.
const operands = `
%x = input f32[2,3]
%y = const f32[3,2]
%w = const f32[2,3,4]
%one = const f32[]
%ids = const i64[2]
%id = const i64[]
%ok = const bool[]
%q = const f32[1,2,4,3]
%k = const f32[1,5,2,3]
%mask = const bool[1,4,2,5]
%bias = const f32[1,4,2,5]
%lse = const f32[1,4,2]
%both = attention %q %k %k %one %mask
`

func TestVerifyAppliesEachRule(t *testing.T) {
	for _, text := range []string{
		"%n = input f32[1] # want input 0 appears twice",
		"%n = input index=1 # want no dtype",
		"%n = const f32[-1] # want no tensor has the shape",
		"%n = const f32[1" + strings.Repeat(",1", graph.MaxRank) + "] # want no tensor has the shape",
		"%n = iota f32[2] # want should be i64[2]",
		"output %both # want not a tensor",
		"write 0 %both # want not a tensor",
		"write 0 %x\nwrite 0 %y # want written twice",
		"write 0 %w # want is written as f32[2,3,4]",
		"%n = const i32[2,3]\nwrite 0 %n # want is written as i32[2,3]",

		"%n = neg f32[2,3] # want 0 operands",
		"%n = neg f32[2,3] %x %x # want 2 operands",
		"%n = neg f32[3,2] %x # want should be f32[2,3]",
		"%n = neg f32[2,3] %both # want cannot take attention",
		"%n = neg bool[] %ok # want not defined on bool",
		"%n = exp i64[2] %ids # want not defined on i64",
		"%n = and f32[2,3] %x %x # want not defined on f32",
		"%n = shr bool[] %ok %ok # want not defined on bool",
		"%n = add f32[2,3] %x %y # want differ",
		"%n = lt f32[2,3] %x %x # want should be bool[2,3]",
		"%n = cast %x # want no dtype",
		"%n = where f32[2,3] %ok %x %x # want the condition is bool[]",

		"%n = sum f32[2,3] %x axes=[2] # want an axis is out of range",
		"%n = softmax f32[2,3] %x axes=[2] # want an axis is out of range",
		"%n = rms_norm f32[2,3] %x %one axes=[2] # want an axis is out of range",
		"%n = rms_norm f32[2,3] %x %x axes=[1] # want one epsilon",

		"%n = view f32[6] %x # want strides [] for shape [6]",
		"%n = view f32[6] %x strides=[1] offset=1 # want reaches elements 1 to 6",
		"%n = view f32[2] %x strides=[-1] # want reaches elements -1 to 0",
		"%n = view f32[1,6] %x strides=[6,1] # want size 1, and a stride",
		"%n = view f32[3,3] %x strides=[1,1] # want one element twice",
		"%n = update f32[2,3] %x %y strides=[3,1] # want reaches elements 0 to 7",
		"%n = update f32[2,3] %x %y strides=[1,0] # want one element twice",
		"%n = update f32[2,3] %x %y strides=[1,1] # want one element twice",
		"%n = update f32[2,3] %x %ids strides=[1] # want another dtype",
		"%n = concat f32[5,3] %x %y # want do not join",
		"%n = concat f32[2,3] %x %x index=2 # want do not join",
		"%n = gather f32[2,3] %x %id # want cannot index",
		"%n = scatter_add f32[2,3] %x %ids %y # want do not match",
		"%n = argsort i64[2] %ids # want takes a matrix",

		"%n = matmul f32[2,3] %x %x # want no product",
		"%n = matmul f32[2,4] %x %w # want no product",
		"%n = grouped_matmul f32[3,4] %y %w %ids # want no product",
		"%n = grouped_matmul f32[2,4] %x %w %id # want no product",
		"%n = grouped_outer f32[2,3,2] %x %y %ids # want no product",
		"%n = cross_entropy f32[2] %y %ids # want an i64 for each row",
		"%n = linear_loss f32[2] %x %x %ids # want no product",
		"%n = linear_loss_grad %x %y %ids %one # want does not match the losses",
		"%n = piece f32[2,3] %x %ids index=2 # want no such group",
		"%n = neg f32[2,3] %x offset=1 # want neg takes no such attribute",
		"%n = neg f32[2,3] %x to_host # want neg takes no such attribute",
		"%n = trim f32[2,3] %x index=2 offset=1 # want no such rows",
		"%n = join f32[2,3] %x %x # want takes counts first",

		"%n = attention %k %q %q %one %mask # want do not fit",
		"%n = attention %q %k %k %one %bias # want do not fit",
		"%n = attention %q %k %k %one %mask %x # want the mask's shape",
		"%n = attention %q %k %k %one %mask { # want a score and its slope\n%0 = input f32[1,4,2,5]\noutput %0\n}",
		"%n = attention %q %k %k %one %mask { # want no operand fits input 1\n%0 = input f32[1,4,2,5] index=1\noutput %0\noutput %0\n}",
		"%n = attention_grad %q %k %k %one %mask %q %lse %k # want out, lse and dout",
		"%n = flex_attention f32[1,2,4,3] %q %k %k %one %mask %bias # want a score and what replaces it",

		"%n = uniform f32[2] %ids # want the key is not one i64",
		"%n = check %id %id # want takes one bool and one i64",
		"%n = check_index %x # want takes integers",
		"%n = result f32[2,3] %x # want cannot take input",
		"%n = result f32[2,3] %both index=2 # want has no element 2",
		"%n = gradient %x %y %x # want differ",
		"%n = call %x # want no graph to call",
		"%n = call { # want no operand fits input 0\n%0 = input f32[6]\n}",
		"%n = call %x { # want no operand fits input 0\n%0 = input f32[5]\n}",
	} {
		wantFault(t, operands+text)
	}
}

func TestVerifyFindsWhatTextCannotSay(t *testing.T) {
	const text = "%0 = input f32[2]\n%1 = neg f32[2] %0\n%2 = call {\n%0 = const f32[]\n}\noutput %1\nwrite 0 %1"
	stranger := parse(t, text).Nodes[0]
	for _, c := range []struct {
		want  string
		spoil func(g *graph.Graph)
	}{
		{"%1: has the ID 5", func(g *graph.Graph) { g.Nodes[1].ID = 5 }},
		{"%1: unknown operation", func(g *graph.Graph) { g.Nodes[1].Op = graph.Invalid }},
		{"%1: unknown operation", func(g *graph.Graph) { g.Nodes[1].Op = 255 }},
		{"%1: operand 0 is not an earlier node", func(g *graph.Graph) { g.Nodes[1].Args[0] = g.Nodes[1] }},
		{"%1: operand 0 is not an earlier node", func(g *graph.Graph) { g.Nodes[1].Args[0] = stranger }},
		{"%1: operand 0 is not an earlier node", func(g *graph.Graph) { g.Nodes[1].Args[0] = nil }},
		{"%2: in its sub-graph: %0: has the ID 1", func(g *graph.Graph) { g.Nodes[2].Sub.Nodes[0].ID = 1 }},
		{"output 0 is not a tensor of the graph", func(g *graph.Graph) { g.Outputs[0] = stranger }},
		{"what is written to input 0 is not a tensor of the graph", func(g *graph.Graph) { g.Writes[0].Value = stranger }},
	} {
		g := parse(t, text)
		c.spoil(g)
		if err := graph.Verify(g); err == nil || err.Error() != c.want {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}
