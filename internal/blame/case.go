// Package blame replays a run of a graph, to find where it goes wrong: the first operation whose
// compiled value differs from the reference interpreter's, the pass at fault and a small graph that
// still fails; or the operation that made a NaN.
package blame

import (
	"cmp"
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

// Capture returns a case that takes a run's inputs over, and copies its scalars.
func Capture(g *graph.Graph, inputs [][]byte, scalars []graph.Bits) Case {
	c := Case{Graph: g, Inputs: map[int]approx.Array{}, Scalars: slices.Clone(scalars)}
	for _, n := range g.Nodes {
		if n.Op == graph.Input {
			c.Inputs[n.Index] = approx.Array{Type: n.Type, Data: inputs[n.Index][:n.Bytes()]}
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
	plan, err := runtime.CurrentDevice().NewPlan(passes.Prepare(c.Graph, c.Passes), runtime.Native, c.Passes)
	if err != nil {
		return nil, err
	} else if plan.FellBack {
		return nil, errors.New("no kernels could be generated for the graph")
	}
	return func(c Case) ([]approx.Array, error) { return c.run(plan) }, nil
}

// interpreted returns an executor for g, which may be the graph at any stage of the passes.
func interpreted(g *graph.Graph) executor {
	return func(c Case) (_ []approx.Array, err error) {
		defer catch(&err)
		plan, err := runtime.CurrentDevice().NewPlan(interpretable(g), runtime.Reference, passes.Options{})
		if err != nil {
			return nil, err
		}
		return c.run(plan)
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
	var o runtime.Operands
	var buffers []*runtime.Buffer // of the results
	bind := func(index int, data []byte) (*runtime.Buffer, error) {
		b, err := runtime.NewBuffer(len(data), func(bytes []byte) { copy(bytes, data) })
		o.Inputs = append(o.Inputs, make([]runtime.Window, max(0, index+1-len(o.Inputs)))...)
		o.Inputs[index].Buffer = b
		return b, err
	}
	for index, a := range c.Inputs {
		if _, err := bind(index, a.Data); err != nil {
			return nil, err
		}
	}
	for _, n := range c.Graph.Outputs {
		a := unwritten(n.Type)
		b, err := runtime.NewBuffer(len(a.Data), func(bytes []byte) { copy(bytes, a.Data) })
		if err != nil {
			return nil, err
		}
		o.Outputs, buffers, results = append(o.Outputs, b), append(buffers, b), append(results, a)
	}
	for _, w := range c.Graph.Writes {
		a := unwritten(w.Value.Type)
		copy(a.Data, c.Inputs[w.Input].Data)
		b, err := bind(w.Input, a.Data)
		if err != nil {
			return nil, err
		}
		buffers, results = append(buffers, b), append(results, a)
	}
	err = plan.Run(&o, c.Scalars)
	for i, a := range results {
		err = cmp.Or(err, runtime.Window{Buffer: buffers[i]}.Read(len(a.Data), func(bytes []byte) { copy(a.Data, bytes) }))
	}
	return results, err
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
