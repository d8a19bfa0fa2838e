package interp

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime/backend"
)

// Backend is the interpreter as a [backend.Backend].
type Backend struct{ backend.Host }

// Name implements [backend.Backend].
func (Backend) Name() (string, error) { return "reference", nil }

// Plan implements [backend.Backend]. It never fails.
func (Backend) Plan(g *graph.Graph, _ backend.Options) (*backend.Plan, error) {
	return &backend.Plan{Executable: executable{graph: passes.Interpretable(g)}}, nil
}

type executable struct {
	backend.Host
	graph *graph.Graph
}

func (x executable) Run(o *backend.Operands, scalars []graph.Bits) error {
	return o.OnHost(func(inputs, outputs [][]byte) error {
		exact := make([][]byte, len(inputs)) // a window comes with the rest of its buffer
		for _, n := range x.graph.Nodes {
			if n.Op == graph.Input {
				exact[n.Index] = inputs[n.Index][:n.Bytes()]
			}
		}
		results, writes, err := Run(x.graph, exact, scalars)
		if err != nil {
			return err
		}
		for i, result := range results {
			copy(outputs[i], result)
		}
		for i, w := range x.graph.Writes {
			copy(inputs[w.Input], writes[i])
		}
		return nil
	})
}
