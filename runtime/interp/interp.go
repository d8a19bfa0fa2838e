// Package interp runs a graph in plain Go. It is the oracle in tests, and the fallback on a machine without
// libLLVM. It shares no code with the generated kernels, and computes each operation from its definition:
// floats in float64, rounded once to the operation's dtype, and integers exactly. It is the compiler's own.
package interp

import (
	"fmt"

	"github.com/gocompile/gocompile/graph"
)

// Run evaluates the live nodes of g, and returns fresh memory for each of g.Outputs and g.Writes.
//
// Inputs and scalars are indexed by their nodes' Index. An input is little-endian and row-major, is
// never changed, and may be nil if nothing uses it. The first Check that does not hold ends the run
// with a [graph.Failure]. Operations that only a pass can lower are errors.
func Run(g *graph.Graph, inputs [][]byte, scalars []graph.Bits) (outputs, writes [][]byte, err error) {
	if err := graph.Verify(g); err != nil {
		return nil, nil, fmt.Errorf("interp: %w", err)
	}
	values, err := machine{scalars}.run(g, func(n *graph.Node) (value, error) {
		var memory []byte
		if n.Index >= 0 && n.Index < len(inputs) {
			memory = inputs[n.Index]
		}
		if len(memory) != n.Bytes() {
			return value{}, fmt.Errorf("interp: %s: is given %d bytes, and takes %d", n, len(memory), n.Bytes())
		}
		return decode(n.Type, memory), nil
	})
	if err != nil {
		return nil, nil, err
	}
	for _, n := range g.Outputs {
		outputs = append(outputs, values[n.ID].encode())
	}
	for _, w := range g.Writes {
		writes = append(writes, values[w.Value.ID].encode())
	}
	return outputs, writes, nil
}

// machine holds what a graph shares with its sub-graphs.
type machine struct {
	scalars []graph.Bits
}

// run returns values by node ID. It keeps only those that g outputs or writes.
func (m machine) run(g *graph.Graph, input func(*graph.Node) (value, error)) ([]value, error) {
	values, uses := make([]value, len(g.Nodes)), g.Uses()
	for _, n := range g.LiveNodes() {
		args := make([]value, len(n.Args))
		for i, arg := range n.Args {
			args[i] = values[arg.ID]
			if uses[arg.ID]--; uses[arg.ID] == 0 {
				values[arg.ID] = value{}
			}
		}
		var err error
		if n.Op == graph.Input {
			values[n.ID], err = input(n)
		} else {
			values[n.ID], err = m.evaluate(n, args)
		}
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (m machine) evaluate(n *graph.Node, args []value) (value, error) {
	switch n.Op {
	case graph.Scalar:
		if n.Index < 0 || n.Index >= len(m.scalars) {
			return value{}, fmt.Errorf("interp: %s: is given only %d scalars", n, len(m.scalars))
		}
		return filled(n.Type, m.scalars[n.Index]), nil
	case graph.Const:
		return filled(n.Type, n.Value), nil
	case graph.Iota:
		return tabulate(n.Type, func(i int) graph.Bits { return graph.Bits(i) }), nil
	case graph.Variable, graph.Detach, graph.Attach, graph.Depend, graph.Tap, graph.Float8Attach:
		return args[0], nil
	case graph.Unshard:
		return value{tuple: args}, nil
	case graph.Result:
		return args[0].tuple[n.Index], nil
	case graph.Check:
		if args[0].ints()[0] == 0 {
			return value{}, graph.NewFailure(n.Text, args[1].ints()[0], n.Pos)
		}
		return value{}, nil
	case graph.Attention:
		return m.attention(n, args)
	case graph.AttentionGrad:
		return m.attentionGrad(n, args)
	}
	if n.Op.IsCollective() {
		return together(n, args)
	}
	if operation := operations[n.Op]; operation != nil {
		return operation(n, args), nil
	}
	if n.Op.IsPointwise() {
		return elementwise(n, args), nil
	}
	return value{}, fmt.Errorf("interp: %s: a pass must lower this operation first", n)
}

// operations holds the operations that have a function to themselves, and cannot fail.
var operations = map[graph.Op]func(n *graph.Node, args []value) value{
	graph.Cast:           cast,
	graph.Where:          where,
	graph.Lerp:           lerp,
	graph.Sum:            reduce,
	graph.ReduceMax:      reduce,
	graph.ReduceMin:      reduce,
	graph.CumSum:         cumSum,
	graph.Softmax:        softmax,
	graph.LogSoftmax:     logSoftmax,
	graph.RMSNorm:        rmsNorm,
	graph.CrossEntropy:   crossEntropy,
	graph.View:           view,
	graph.Update:         update,
	graph.Concat:         concat,
	graph.MoveRows:       moveRows,
	graph.Gather:         byColumnsToo(gather),
	graph.ScatterAdd:     byColumnsToo(scatterAdd),
	graph.Dequantize:     dequantize,
	graph.ArgSort:        argSort,
	graph.Conv:           convolution,
	graph.ConvTransposed: convolution,
	graph.ConvFilters:    convolution,
	graph.MatMul:         matMul,
	graph.GroupedMatMul:  groupedMatMul,
	graph.GroupedOuter:   groupedOuter,
}
