package graph_test

import (
	"testing"

	"github.com/gocompile/gocompile/graph"
)

func TestRewriteReplacesTuplesAndDropsDeadNodes(t *testing.T) {
	g := parse(t, `
		%x = input f32[2,3]
		%dead = neg f32[2,3] %x
		%call = call %x region=1 @"outer.go":1 {
			%0 = input f32[6]
			%1 = view f32[2] %0 strides=[2] offset=1
			%2 = exp f32[2] %1 @"inner.go":2
			%dead = sin f32[6] %0
			output %0
			output %2
		}
		%flat = result f32[6] %call
		%y = result f32[2] %call index=1
		%same = view f32[2,3] %flat strides=[3,1]
		output %y
		write 0 %same`)
	before := g.String()
	inlined := graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if old.Op != graph.Call {
			return r.Copy(old)
		}
		r.SetResults(old, r.Inline(old.Sub, r.Args(old)))
		return nil
	})
	want := parse(t, `
		%x = input f32[2,3]
		%0 = view f32[6] %x strides=[1] region=1 @"outer.go":1
		%1 = view f32[2] %x strides=[2] offset=1 region=1 @"outer.go":1
		%2 = exp f32[2] %1 region=1 @"inner.go":2
		output %2
		write 0 %x`)
	if inlined.String() != want.String() {
		t.Errorf("got\n%s\nwant\n%s", inlined, want)
	}
	if g.String() != before {
		t.Errorf("the old graph became\n%s", g)
	}
}
