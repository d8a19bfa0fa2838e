package gocompiletest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/blame"
)

// A mistake returns a wrong replacement for a node, or nil to leave it alone.
type mistake func(r *graph.Rewriter, old *graph.Node, uses []int) *graph.Node

func (m mistake) pass(g *graph.Graph) *graph.Graph {
	uses := g.Uses()
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if wrong := m(r, old, uses); wrong != nil {
			return wrong
		}
		return r.Copy(old)
	})
}

func replacing(op graph.Op, with func(r *graph.Rewriter, old *graph.Node) *graph.Node) mistake {
	return func(r *graph.Rewriter, old *graph.Node, _ []int) *graph.Node {
		if old.Op != op {
			return nil
		}
		return with(r, old)
	}
}

func TestWrongPassIsNamed(t *testing.T) {
	wrongCosine := replacing(graph.Cos, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		return r.Apply(graph.Neg, r.Copy(old))
	})
	for _, test := range []struct {
		name                   string
		wrong                  mistake
		lossAlone              bool
		operation, line, phase string
		nodes                  int
	}{
		{
			name: "another-operation", operation: "tanh f32[4 16]", line: "activation", phase: "in the forward pass", nodes: 2,
			wrong: replacing(graph.Tanh, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
				return r.Apply(graph.Sigmoid, r.Args(old)...)
			}),
		},
		{
			name: "slightly-off", operation: "sin f32[4 16]", line: "wave", phase: "in the forward pass", nodes: 2,
			wrong: replacing(graph.Sin, func(r *graph.Rewriter, old *graph.Node) *graph.Node { return r.Scale(r.Copy(old), 1.001) }),
		},
		{
			name: "one-element", operation: "tanh f32[4 16]", line: "activation", phase: "in the forward pass", nodes: 2,
			wrong: replacing(graph.Tanh, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
				index := r.Emit(graph.Node{Op: graph.Iota, Type: old.Type})
				return r.Drop(r.Apply(graph.Eq, index, r.ConstInt(index.Type, int64(old.Len()-1))), r.Copy(old))
			}),
		},
		{
			name: "transposed", operation: "matmul f32[4 16]", line: "second layer", phase: "in the forward pass", nodes: 3,
			wrong: replacing(graph.MatMul, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
				if args := r.Args(old); args[1].Shape[0] == args[1].Shape[1] {
					return r.Apply(graph.MatMul, args[0], r.T(args[1]))
				}
				return nil
			}),
		},
		{
			// Making the product an output would hide this one.
			name: "only-when-fused", operation: "add f32[4 16]", line: "first layer", phase: "in the forward pass", nodes: 5,
			wrong: func(r *graph.Rewriter, old *graph.Node, uses []int) *graph.Node {
				if old.Op == graph.Add && old.Args[0].Op == graph.MatMul && uses[old.Args[0].ID] == 1 {
					return r.New(old.Args[0])
				}
				return nil
			},
		},
		{name: "gradient", operation: "cos f32[4 16]", line: "wave", phase: "in the backward pass of that line", nodes: 2, wrong: wrongCosine},
		{
			name: "gradient-of-a-part", lossAlone: true, wrong: wrongCosine,
			operation: "cos f32[4 16]", line: "wave", phase: "in the backward pass of that line", nodes: 2,
		},
		{
			// The loss, the gradients and the moments are right, and each update is 1% short.
			name: "update", operation: "sqrt f32[16]", line: "optimizer", phase: "after the backward pass", nodes: 2,
			wrong: replacing(graph.Sqrt, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
				if old.Len() != 16 {
					return nil
				}
				return r.Scale(r.Copy(old), 1.01)
			}),
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			harmless := mistake(func(*graph.Rewriter, *graph.Node, []int) *graph.Node { return nil }).pass
			extra := extraPasses{"a-harmless": harmless, test.name: test.wrong.pass, "z-harmless": harmless}
			message := failure(t, training(!test.lossAlone), []Option{withPasses(extra)},
				"compiled differs from eager after step 1",
				fmt.Sprintf("first operation that differs: %s at %s, %s", test.operation, at(t, test.line), test.phase),
				fmt.Sprintf("at fault: the pass %q", test.name))

			_, path, _ := strings.Cut(message, "--replay ")
			c, err := blame.Load(path)
			if err != nil {
				t.Fatal(err)
			}
			if len(c.Graph.Nodes) > test.nodes {
				t.Errorf("the written graph has more than %d nodes:\n%s", test.nodes, c.Graph)
			}
			if difference, err := c.Difference(); difference != "" || err != nil {
				t.Errorf("the written graph fails without the pass: %s, %v", difference, err)
			}
			c.Passes.Extra = extra
			if difference, err := c.Difference(); difference == "" {
				t.Errorf("the written graph does not fail with the pass: %v", err)
			}
		})
	}
}

func TestPassThatLosesWritesIsNamed(t *testing.T) {
	stale := func(g *graph.Graph) *graph.Graph {
		wrong := &graph.Graph{Nodes: g.Nodes, Outputs: g.Outputs}
		for _, w := range g.Writes {
			if w.Value.DType.IsFloat() {
				wrong.Writes = append(wrong.Writes, w)
			}
		}
		return wrong
	}
	failure(t, training(true), []Option{withPasses(extraPasses{"stale": stale})},
		"Optimizer.steps.taken: got 0, want 1", "differs: add i64[] at "+at(t, "optimizer"), `the pass "stale"`)
}
