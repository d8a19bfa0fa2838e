// Package blame replays a run of a graph, to find where it goes wrong: the first operation whose
// compiled value differs from the reference interpreter's, the pass at fault and a small graph that
// still fails; or the operation that made a NaN.
package blame

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/internal/approx"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime"
)

// Case is a graph with all that it takes to run it and to judge the run. Nothing in it is ever changed.
type Case struct {
	Graph      *graph.Graph
	Inputs     map[int]approx.Array // by Index
	Scalars    []graph.Bits
	Passes     passes.Options
	Tolerances approx.Tolerances
}

// Capture returns a case with its own copy of a run's inputs and scalars.
func Capture(g *graph.Graph, inputs [][]byte, scalars []graph.Bits) Case {
	c := Case{Graph: g, Inputs: map[int]approx.Array{}, Scalars: slices.Clone(scalars)}
	for _, n := range g.Nodes {
		if n.Op == graph.Input {
			c.Inputs[n.Index] = approx.Array{Type: n.Type, Data: slices.Clone(inputs[n.Index][:n.Bytes()])}
		}
	}
	return c
}

func (c Case) with(g *graph.Graph) Case {
	c.Graph = g
	return c
}

// An executor returns a case's results: its outputs, and then what it writes.
type executor func(Case) ([]approx.Array, error)

// Compiles reports whether kernels can be generated for the case.
func (c Case) Compiles() bool {
	_, err := c.compiled()
	return err == nil
}

func (c Case) compiled() (_ executor, err error) {
	defer catch(&err)
	plan := runtime.NewPlan(passes.Prepare(c.Graph, c.Passes), runtime.Native, c.Passes)
	if plan.FellBack {
		return nil, errors.New("no kernels could be generated for the graph")
	}
	return func(c Case) ([]approx.Array, error) { return c.run(plan) }, nil
}

// interpreted returns an executor for g, which may be the graph at any stage of the passes.
func interpreted(g *graph.Graph) executor {
	return func(c Case) (_ []approx.Array, err error) {
		defer catch(&err)
		return c.run(runtime.NewPlan(interpretable(g), runtime.Reference, passes.Options{}))
	}
}

func (c Case) interpret() ([]approx.Array, error) { return interpreted(c.Graph)(c) }

// plainly runs only the passes that cannot be done without.
func plainly() passes.Options { return passes.Options{Off: passes.Options{}.Optional()} }

// interpretable lowers the operations that the interpreter does not have.
func interpretable(g *graph.Graph) *graph.Graph {
	o := plainly()
	g = passes.Prepare(g, o)
	if holds(g, graph.LinearLoss) || holds(g, graph.LinearLossGrad) {
		o.After = func(_ string, _ time.Duration, left *graph.Graph, _ *kernel.Program) {
			if left != nil {
				g = left
			}
		}
		passes.Compile(g, o)
	}
	return g
}

func holds(g *graph.Graph, op graph.Op) bool {
	return slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Op == op })
}

func (c Case) run(plan *runtime.Plan) (results []approx.Array, err error) {
	defer catch(&err)
	var inputs, outputs [][]byte
	bind := func(index int, data []byte) {
		inputs = append(inputs, make([][]byte, max(0, index+1-len(inputs)))...)
		inputs[index] = data
	}
	for index, a := range c.Inputs {
		bind(index, a.Data)
	}
	for _, n := range c.Graph.Outputs {
		a := unwritten(n.Type)
		outputs, results = append(outputs, a.Data), append(results, a)
	}
	for _, w := range c.Graph.Writes {
		a := unwritten(w.Value.Type)
		copy(a.Data, c.Inputs[w.Input].Data)
		bind(w.Input, a.Data)
		results = append(results, a)
	}
	return results, plan.Run(inputs, outputs, c.Scalars)
}

// unwritten returns memory in which an element that no kernel writes stands out.
func unwritten(t graph.Type) approx.Array {
	return approx.Array{Type: t, Data: slices.Repeat([]byte{0xff}, t.Bytes())}
}

// catch, when deferred, turns a panic into *err. The passes are under suspicion here, and are given
// graphs cut in places where no recording would end.
func catch(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("%v", fault)
	}
}
