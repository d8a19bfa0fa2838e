package ptx

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// This file rewrites a GEMM's call into one whose factors are loads, and the loops that prepare them.

// derivation builds a call from parts of another.
type derivation struct {
	from   kernel.Call
	dims   []int // for each of the new call's dimensions, which of from's it is
	k      kernel.Kernel
	args   []kernel.Access
	copies map[kernel.Value]kernel.Value
}

func derive(from kernel.Call, kind kernel.Kind, dims []int) *derivation {
	return &derivation{from: from, dims: dims, k: kernel.Kernel{Kind: kind}, copies: map[kernel.Value]kernel.Value{}}
}

func (d *derivation) pick(byOldDim []int) []int {
	picked := make([]int, len(d.dims))
	for i, dim := range d.dims {
		picked[i] = byOldDim[dim]
	}
	return picked
}

// operand adds one, whose strides are along the old dimensions.
func (d *derivation) operand(dtype graph.DType, at kernel.Access) int {
	at.Strides = d.pick(at.Strides)
	d.k.Operands, d.args = append(d.k.Operands, kernel.Operand{DType: dtype}), append(d.args, at)
	return len(d.args) - 1
}

func (d *derivation) copyOperand(i int) int {
	return d.operand(d.from.Kernel.Operands[i].DType, d.from.Args[i])
}

func (d *derivation) instr(in kernel.Instr) kernel.Value {
	d.k.Body = append(d.k.Body, in)
	return kernel.Value(len(d.k.Body) - 1)
}

func (d *derivation) apply(op graph.Op, dtype graph.DType, args ...kernel.Value) kernel.Value {
	return d.instr(kernel.Instr{Op: op, DType: dtype, Args: args})
}

// copy adds an old instruction, after all that it depends on.
func (d *derivation) copy(v kernel.Value) kernel.Value {
	if _, ok := d.copies[v]; !ok {
		in := d.from.Kernel.Body[v]
		if in.Op == graph.Input || in.Op == graph.Iota {
			in.Operand = d.copyOperand(in.Operand)
		}
		in.Args = slices.Clone(in.Args)
		for i, arg := range in.Args {
			in.Args[i] = d.copy(arg)
		}
		d.copies[v] = d.instr(in)
	}
	return d.copies[v]
}

func (d *derivation) call() kernel.Call { return kernel.NewCall(&d.k, d.pick(d.from.Dims), d.args) }

// deriveProduct returns the GEMM c, or its transpose, with the factors that the function adds.
func deriveProduct(c kernel.Call, transposed bool, factor func(d *derivation, i int) kernel.Value) kernel.Call {
	p, dims := productOf(c.Kernel), inOrder(len(c.Dims))
	if transposed {
		dims[p.M], dims[p.N] = p.N, p.M
	}
	d := derive(c, p.Kind, dims)
	if d.k.Ragged = p.Ragged; p.grouped() {
		d.copyOperand(0)
	}
	d.copyEpilogue(d.apply(graph.MatMul, graph.F32, factor(d, 0), factor(d, 1)))
	return d.call()
}

// copyEpilogue adds the old product's stores, with a new value as its sum.
func (d *derivation) copyEpilogue(sum kernel.Value) {
	p := productOf(d.from.Kernel)
	d.copies[p.Sum] = sum
	for _, s := range p.Stores {
		d.k.Stores = append(d.k.Stores, kernel.Store{Value: d.copy(s.Value), Operand: d.copyOperand(s.Operand)})
	}
}

func inOrder(count int) []int {
	dims := make([]int, count)
	for i := range dims {
		dims[i] = i
	}
	return dims
}

// alongRows returns c, transposed if more of the bytes that it stores are then contiguous along rows.
func alongRows(c kernel.Call) kernel.Call {
	p := productOf(c.Kernel)
	contiguous := func(dim int) (bytes int) {
		for _, s := range p.Stores {
			if o := p.Operands[s.Operand]; o.Steps[dim] == kernel.Unit {
				bytes += o.DType.Size()
			}
		}
		return bytes
	}
	if p.raggedRows() || contiguous(p.N) >= contiguous(p.M) {
		return c
	}
	return deriveProduct(c, true, func(d *derivation, i int) kernel.Value { return d.copy(p.Factors[1-i].Value) })
}

// matrixLoad is a factor in memory.
type matrixLoad struct {
	dtype graph.DType
	kernel.Access
}

// withFactors returns c as the product of two loads, which need not be of one type.
func withFactors(c kernel.Call, loads [2]matrixLoad) kernel.Call {
	return deriveProduct(c, false, func(d *derivation, i int) kernel.Value {
		x := loads[i]
		return d.instr(kernel.Instr{Op: graph.Input, DType: x.dtype, Operand: d.operand(x.dtype, x.Access)})
	})
}

// forFMA returns the factor x where the plain kernel can read it.
func (b *binder) forFMA(c kernel.Call, x kernel.Factor) matrixLoad {
	p := productOf(c.Kernel)
	x.Value = p.source(x.Value)
	in := p.Body[x.Value]
	if in.Op == graph.Input {
		return matrixLoad{in.DType, c.Args[in.Operand]}
	}
	return b.stage(c, x, p.contiguousDim(x), in.DType, func(_ *derivation, v kernel.Value) kernel.Value { return v })
}

// forTMA returns the factor x as elements of the given type, where TMA and wgmma can take them.
func (b *binder) forTMA(c kernel.Call, x kernel.Factor, dtype graph.DType) matrixLoad {
	p := productOf(c.Kernel)
	x.Value = p.source(x.Value)
	in, inner := p.Body[x.Value], p.K
	// Only halves can be transposed by wgmma. A box cannot start at just any contiguous index, as a group does.
	if graph.IsHalf(dtype) && (x.Dim != p.M || !p.raggedRows()) {
		inner = p.contiguousDim(x)
	}
	if in.Op == graph.Input && in.DType == dtype && dtype != graph.F32 {
		if load := (matrixLoad{dtype, c.Args[in.Operand]}); load.suitsTMA(c.Dims, inner, x.Dim+p.K-inner) {
			return load
		}
	}
	return b.stage(c, x, inner, dtype, func(d *derivation, v kernel.Value) kernel.Value {
		if in.DType != dtype && in.DType != graph.F32 {
			v = d.apply(graph.Cast, graph.F32, v)
		}
		switch {
		case dtype == graph.F32:
			return d.roundToTF32(v)
		case in.DType != dtype:
			return d.apply(graph.Cast, dtype, v)
		}
		return v
	})
}

// contiguousDim returns K, unless more of what x is computed from is contiguous along its indices.
func (p product) contiguousDim(x kernel.Factor) int {
	lead := 0
	for v, needed := range p.Behind(x.Value) {
		in := p.Body[v]
		if !needed || in.Op != graph.Input && in.Op != graph.Iota {
			continue
		}
		if steps := p.Operands[in.Operand].Steps; steps[x.Dim] == kernel.Unit && steps[p.K] == kernel.Any {
			lead++
		} else if steps[p.K] == kernel.Unit && steps[x.Dim] == kernel.Any {
			lead--
		}
	}
	if lead > 0 {
		return x.Dim
	}
	return p.K
}

// suitsTMA reports whether a tensor map can describe x, whose matrices have the given two dimensions.
func (x matrixLoad) suitsTMA(dims []int, inner, outer int) bool {
	const maxStrideBytes = 1<<40 - 1
	size := x.dtype.Size()
	for d, stride := range x.Strides {
		if bytes := stride * size; d != inner && (bytes < 0 || bytes > maxStrideBytes || bytes%Alignment != 0) {
			return false
		}
	}
	return x.Strides[inner] == 1 && x.Strides[outer] >= dims[inner] && x.Offset*size%Alignment == 0
}

// stage appends a loop that writes x, converted to a type, to the workspace. The copy is contiguous along
// inner, and its lines are padded to suit TMA.
func (b *binder) stage(c kernel.Call, x kernel.Factor, inner int, dtype graph.DType, convert func(*derivation, kernel.Value) kernel.Value) matrixLoad {
	p, size := productOf(c.Kernel), dtype.Size()
	dims := append(c.Kernel.Varies()[x.Value].Before(p.M), x.Dim+p.K-inner, inner)
	strides, bytes := make([]int, len(c.Dims)), size
	for _, dim := range slices.Backward(dims) {
		strides[dim], bytes = bytes/size, ceilDiv(bytes*c.Dims[dim], Alignment)*Alignment
	}
	at := b.reserve(bytes)
	staged := matrixLoad{dtype, kernel.Access{Buffer: at.Buffer, Offset: at.Offset / size, Strides: strides}}

	d := derive(c, kernel.Loop, dims)
	d.k.Stores = []kernel.Store{{Value: convert(d, d.copy(x.Value)), Operand: d.operand(dtype, staged.Access)}}
	b.bind(d.call())
	return staged
}

// roundToTF32 rounds x to the nearest f32 with 10 bits of fraction, since wgmma would just drop the rest.
// It is Veltkamp's splitting, with large numbers scaled down so that it does not overflow.
func (d *derivation) roundToTF32(x kernel.Value) kernel.Value {
	number := func(x float64) kernel.Value {
		return d.instr(kernel.Instr{Op: graph.Const, DType: graph.F32, Bits: graph.FloatBits(graph.F32, x)})
	}
	op := func(op graph.Op, args ...kernel.Value) kernel.Value { return d.apply(op, graph.F32, args...) }
	size := op(graph.Abs, x)
	below := func(limit float64) kernel.Value { return d.apply(graph.Lt, graph.Bool, size, number(limit)) }

	moderate := below(0x1p64)
	scaled := op(graph.Mul, x, op(graph.Where, moderate, number(1), number(0x1p-32)))
	spread := op(graph.Mul, scaled, number(0x1p13+1))
	high := op(graph.Sub, spread, op(graph.Sub, spread, scaled))
	rounded := op(graph.Mul, high, op(graph.Where, moderate, number(1), number(0x1p32)))
	return op(graph.Where, below(math.Inf(1)), rounded, op(graph.Add, x, x)) // a quiet NaN stays one when it is cut
}
