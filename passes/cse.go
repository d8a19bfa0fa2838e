package passes

import (
	"encoding/binary"

	"github.com/gocompile/gocompile/graph"
)

// shareSubexpressions computes each value once. Nodes with different recompute tags stay apart,
// as do collectives.
//
//	%1 = exp %0
//	%2 = exp %0          →    %1 = exp %0
//	%3 = add %1 %2            %2 = add %1 %1
func shareSubexpressions(g *graph.Graph) *graph.Graph {
	type identity struct {
		numbers, text string
		sub           *graph.Graph
	}
	seen := make(map[identity]*graph.Node, len(g.Nodes))
	var key []byte
	put := func(numbers ...int) {
		key = binary.AppendUvarint(key, uint64(len(numbers)))
		for _, n := range numbers {
			key = binary.AppendVarint(key, int64(n))
		}
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if old.Op.IsCollective() {
			return r.Copy(old)
		}
		args := r.Args(old)
		key = key[:0]
		put(int(old.Op), int(old.DType), old.Region, old.Index, int(old.Axes), old.Offset, int(old.Value), int(old.Flags))
		put(old.Shape...)
		put(old.Strides...)
		for _, arg := range args {
			put(arg.ID)
		}
		id := identity{string(key), old.Text, old.Sub}
		n, ok := seen[id]
		if !ok {
			n = r.Like(old, args...)
			seen[id] = n
		}
		return n
	})
}
