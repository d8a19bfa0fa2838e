package interp

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/ranks"
)

// together performs a collective with the other ranks.
func together(n *graph.Node, parts []value) (value, error) {
	exchange, types := kernel.ExchangeOf(n), n.Results()
	in, out := make([][]byte, len(parts)), make([][]byte, len(parts))
	for i, part := range parts {
		in[i], out[i] = part.encode(), make([]byte, types[i].Bytes())
	}
	if err := ranks.Start(&exchange, in, out).Wait(); err != nil {
		return value{}, err
	}
	var results value
	for i, t := range types {
		results.tuple = append(results.tuple, decode(t, out[i]))
	}
	return results, nil
}
