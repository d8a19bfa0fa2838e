package blame

import (
	"slices"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/passes"
)

// culprit returns the pass at fault in a failing case, or "" for code generation, and the evidence.
func (c Case) culprit() (pass, evidence string) {
	if want, err := c.interpret(); err == nil {
		for _, s := range c.stages() {
			if c.judge(interpreted(s.graph), want) == nil {
				continue
			}
			if evidence = "the interpreter's results change after it"; holds(s.graph, graph.LinearLoss) {
				evidence += ", once chunk-loss has lowered what it leaves"
			}
			return s.pass, evidence
		}
	}
	// A schedule cannot be interpreted. An early pass may only set the scene for a late one's fault.
	for _, pass := range slices.Backward(c.Passes.Optional()) {
		without := c
		without.Passes.Off = append(slices.Clip(c.Passes.Off), pass)
		if s, err := without.check(); s == nil && err == nil {
			return pass, "the difference goes when it is switched off, so it is wrong or the code generated from its work is"
		}
	}
	return "", "every graph pass keeps the results, and no optional pass makes a difference"
}

// A stage is the graph that a pass left.
type stage struct {
	pass  string
	graph *graph.Graph
}

func (c Case) stages() (stages []stage) {
	o := c.Passes
	o.After = func(pass string, _ time.Duration, g *graph.Graph, _ *kernel.Program) {
		if g != nil {
			stages = append(stages, stage{pass, g})
		}
	}
	passes.Compile(passes.Prepare(c.Graph, o), o)
	return stages
}
