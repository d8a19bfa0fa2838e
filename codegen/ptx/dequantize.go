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

// mostWidened is the bytes of a quantized factor that the workspace holds at a time. It is about the least that
// leaves every multiprocessor a tile of a large model's product. Tests lower it.
var mostWidened = 64 << 20

// inBands multiplies c a band of its quantized factors' indices at a time, with the same workspace for each.
func (b *binder) inBands(c kernel.Call, multiply func(kernel.Call)) {
	p := productOf(c.Kernel)
	for _, x := range p.Factors {
		if !p.isQuantized(x) || p.raggedRows() && x.Dim == p.M {
			continue
		}
		line := c.Dims[p.K] * p.Body[p.source(x.Value)].DType.Size()
		for _, d := range p.Varies()[x.Value].Before(p.M) {
			line *= c.Dims[d]
		}
		const unit = 4 * stripColumns // the widest tile
		band := ceilDiv(c.Dims[x.Dim], unit*ceilDiv(line*c.Dims[x.Dim], mostWidened)) * unit
		if band >= c.Dims[x.Dim] {
			continue
		}
		start, end := b.Workspace, b.Workspace
		for rest := c; rest.Dims[x.Dim] > 0; end = max(end, b.Workspace) {
			c, rest = cut(rest, x.Dim, min(band, rest.Dims[x.Dim]))
			b.Workspace = start
			multiply(c)
		}
		b.Workspace = end
		return
	}
	multiply(c)
}

func (p product) isQuantized(x kernel.Factor) bool {
	needed := p.Behind(x.Value)
	return slices.ContainsFunc(inOrder(len(needed)), func(v int) bool { return needed[v] && p.Body[v].Op == graph.Dequantize })
}
