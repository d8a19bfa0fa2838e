package blame

import (
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
)

const twoGradients = `
%x = input f32[2]
%y = input f32[2] index=1
%u = variable f32[2] %x
%v = variable f32[2] %y index=1
%a = exp f32[2] %u
%b = sin f32[2] %v @"step.go":7
%c = add f32[2] %a %b
%one = const f32[2] value=1
%g = gradient %c %one %u %v
%du = result f32[2] %g
%dv = result f32[2] %g index=1
output %du
output %dv
#: input 0 AAAAPwAAgD4=
#: input 1 AAAAPwAAgD4=
`

// A fault of the passes that precede differentiation shows only in the graph as it was recorded.
func TestShrinkRecordedBackwardPass(t *testing.T) {
	c, err := parse(twoGradients)
	if err != nil {
		t.Fatal(err)
	}
	if fault, err := FindFault(c); fault != nil || err != nil {
		t.Fatalf("a sound case gives %v, %v", fault, err)
	}
	c.Passes.Extra = map[string]func(*graph.Graph) *graph.Graph{"wrong": func(g *graph.Graph) *graph.Graph {
		return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
			if old.Op == graph.Cos {
				return r.Scale(r.Copy(old), 2)
			}
			return r.Copy(old)
		})
	}}
	small := c.shrink()
	if !small.fails() || holds(small.Graph, graph.Exp) || len(small.Graph.Outputs) != 1 {
		t.Errorf("shrunk to:\n%s", small.Graph)
	}
	if pass, _ := small.culprit(); pass != "wrong" {
		t.Errorf("blamed %q", pass)
	}
}

func TestDamagedFiles(t *testing.T) {
	for want, text := range map[string]string{
		"computes nothing":    "",
		"is not a node":       "hello",
		"input 1 has 0 bytes": strings.Replace(twoGradients, "#: input 1", "#", 1),
		"line 17: illegal":    twoGradients + "#: input 1 ????",
		"line 17: invalid":    twoGradients + "#: settings ?",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
