package gpu

import (
	"cmp"
	"slices"
	"time"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/backend"
)

// This file models the time of a plan that is only described. A grid takes as long as its arithmetic or its
// traffic, whichever is more, and then the time of a launch.

// cards has the rates that good kernels are assumed to reach: two thirds to three quarters of the SXM cards' peaks.
var cards = [...]backend.Card{
	ptx.Hopper: {Name: "H100", HalfFLOPs: 650e12, FMAFLOPs: 44e12, Bandwidth: 2.6e12},
	ptx.Ampere: {Name: "A100", HalfFLOPs: 230e12, FMAFLOPs: 14e12, Bandwidth: 1.6e12},
}

const launchTime = 2 * time.Microsecond

// estimate returns the cost of each grid. The work of calls that take several goes to the one with the most
// threads, but for attention, whose sweeps each have their own.
func estimate(target ptx.Target, grids []Grid) (costs []backend.Cost) {
	for len(grids) > 0 {
		calls := grids[0].Launch.Calls
		n := 1
		for n < len(grids) && len(calls) > 0 && len(grids[n].Launch.Calls) > 0 && grids[n].Launch.Calls[0].Kernel == calls[0].Kernel {
			n++
		}
		part := grids[:n]
		largest := slices.MaxFunc(part, func(a, b Grid) int { return cmp.Compare(a.Blocks*a.Code.Threads, b.Blocks*b.Code.Threads) })
		for _, g := range part {
			cost := backend.Cost{Time: launchTime}
			for _, c := range g.Launch.Calls {
				work, rate := assumedWork(c, g, largest), cards[target.Generation].FMAFLOPs
				if dtype, ok := target.TensorCoreType(c.Kernel); ok {
					rate = cards[target.Generation].HalfFLOPs * 2 / float64(dtype.Size())
				}
				seconds := max(float64(work.FLOPs)/rate, float64(work.Bytes)/cards[target.Generation].Bandwidth)
				cost.Add(backend.Cost{Bytes: work.Bytes, FLOPs: work.FLOPs, Time: time.Duration(seconds * float64(time.Second))})
			}
			costs = append(costs, cost)
		}
		grids = grids[n:]
	}
	return costs
}

// assumedWork returns a grid's share of a call. A grouped product's groups are taken to be of one size.
func assumedWork(c kernel.Call, g, largest Grid) cpu.Work {
	c.Args = slices.Clone(c.Args)
	for i, arg := range c.Args {
		if arg.Buffer != kernel.NoBuffer {
			c.Args[i].Offset += int(arg.Buffer) << 40 // operands are told apart by their addresses
		}
	}
	isAttention := c.Kernel.Kind == kernel.Attention || c.Kernel.Kind == kernel.AttentionGrad
	switch {
	case g.Code.Products > 0:
		scores := includedShare(c) * float64(graph.Len(c.Dims[:kernel.SourceDim+1]))
		return cpu.Work{FLOPs: 2 * g.Code.Products * c.Kernel.HeadDim * int(scores), Bytes: cpu.AttentionWork(c, 0).Bytes}
	case isAttention || g.table != largest.table:
		return cpu.Work{}
	}
	even := func(int) int { return (c.Dims[c.Kernel.Ragged] + c.Dims[0] - 1) / c.Dims[0] }
	return cpu.NewTarget("").Work(c, cpu.Aftermath{GroupSize: even})
}

// includedShare returns the share of an attention's scores that its mask may include, whatever the tensors and
// the run-time numbers hold. It samples the first head's at the points of a Fibonacci lattice.
func includedShare(c kernel.Call) float64 {
	const points, generator = 1597, 987
	included, values := 0, make([]partial, c.Kernel.Mask+1)
	for i := range points {
		query, key := (2*i+1)*c.Dims[kernel.QueryDim]/(2*points), (2*(i*generator%points)+1)*c.Dims[kernel.SourceDim]/(2*points)
		for v, in := range c.Kernel.Body[:len(values)] {
			if values[v] = fold(in, values); in.Op == graph.Iota {
				at := c.Args[in.Operand]
				values[v] = partial{int64(at.Offset + query*at.Strides[kernel.QueryDim] + key*at.Strides[kernel.SourceDim]), true}
			}
		}
		if values[c.Kernel.Mask] != (partial{0, true}) {
			included++
		}
	}
	return float64(included) / points
}

// partial is an integer or a boolean that may not be known before the run.
type partial struct {
	value int64
	known bool
}

// fold evaluates those instructions that masks are usually made of.
func fold(in kernel.Instr, values []partial) partial {
	if in.Op == graph.Const && !in.DType.IsFloat() {
		return partial{in.Bits.Int(in.DType), true}
	}
	if len(in.Args) != 2 {
		return partial{}
	}
	x, y := values[in.Args[0]], values[in.Args[1]]
	known := x.known && y.known
	truth := func(holds bool) partial {
		if holds {
			return partial{1, known}
		}
		return partial{0, known}
	}
	switch zero := (partial{0, true}); in.Op {
	case graph.Add:
		return partial{x.value + y.value, known}
	case graph.Sub:
		return partial{x.value - y.value, known}
	case graph.Lt:
		return truth(x.value < y.value)
	case graph.Le:
		return truth(x.value <= y.value)
	case graph.Eq:
		return truth(x.value == y.value)
	case graph.And:
		return partial{x.value & y.value, known || x == zero || y == zero}
	case graph.Or:
		return partial{x.value | y.value, known}
	}
	return partial{}
}
