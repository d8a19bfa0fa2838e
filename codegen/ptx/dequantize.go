package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// dequantize supplies the instruction v at every point of the patch.
func (s *site) dequantize(v kernel.Value) {
	in := s.k.Body[v]
	q := codegen.QuantizedOf(s.k, in, func(operand int) codegen.Value {
		return s.address(operand, 0).In(codegen.Global, codegen.ElemOf(s.k.Operands[operand].DType))
	})
	position := s.k.Body[in.Args[0]].Operand
	s.vectors(position, func(points []int) {
		vector := q.From(s.address(position, points[0]), len(points), codegen.Value{})
		for lane, point := range points {
			s.supply(v, point, vector.Lane(lane))
		}
	})
}

// mostWidened is the bytes of a quantized factor that the workspace holds at a time, so that they may still be in
// L2 when they are multiplied. Tests lower it.
var mostWidened = 32 << 20

// A band is whole tiles of the widest kind. No more are cut than bands of fewestIndices would make, since each reads
// all of the other factor.
const (
	bandUnit      = 4 * stripColumns
	fewestIndices = 4 * bandUnit
)

// inBands loads the factors of c and multiplies them. One that is large and quantized goes a band of its indices at a
// time, with the same workspace for each.
func (b *binder) inBands(c, original kernel.Call, load func(c kernel.Call, i int) matrixLoad, multiply func(c, original kernel.Call, loads [2]matrixLoad)) {
	for i, x := range productOf(c.Kernel).Factors {
		band := bandOf(c, x)
		if band >= c.Dims[x.Dim] {
			continue
		}
		var loads [2]matrixLoad
		loads[1-i] = load(c, 1-i)
		start, end := b.Workspace, b.Workspace
		for rest := c; rest.Dims[x.Dim] > 0; end = max(end, b.Workspace) {
			c, rest = cut(rest, x.Dim, min(band, rest.Dims[x.Dim]))
			b.Workspace = start
			loads[i] = load(c, i)
			multiply(c, c, loads)
		}
		b.Workspace = end
		return
	}
	multiply(c, original, [2]matrixLoad{load(c, 0), load(c, 1)})
}

// bandOf returns how many of x's indices to take at a time.
func bandOf(c kernel.Call, x kernel.Factor) int {
	p, indices := productOf(c.Kernel), c.Dims[x.Dim]
	if !p.isQuantized(x) || p.raggedRows() && x.Dim == p.M {
		return indices
	}
	bytes := indices * c.Dims[p.K] * p.Body[p.source(x.Value)].DType.Size()
	for _, d := range p.Varies()[x.Value].Before(p.M) {
		bytes *= c.Dims[d]
	}
	bands := min(ceilDiv(bytes, mostWidened), ceilDiv(indices, fewestIndices))
	return ceilDiv(indices, bands*bandUnit) * bandUnit
}

func (p product) isQuantized(x kernel.Factor) bool {
	needed := p.Behind(x.Value)
	return slices.ContainsFunc(inOrder(len(needed)), func(v int) bool { return needed[v] && p.Body[v].Op == graph.Dequantize })
}
