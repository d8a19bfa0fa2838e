package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// A GEMM, plain or grouped, runs on the tensor cores (gemm_pipeline.go, gemm_ampere.go) or else by FMA (gemm_plain.go).
// Each multiplies two loads, so a factor that is anything else, or lies where TMA cannot take it, is first
// written to the workspace (gemm_stage.go). The kernels share their order of tiles (gemm_tiles.go) and
// their epilogue (gemm_epilogue.go). Each sum runs over K in order, whatever the tile and the grid, unless it is split
// (gemm_split.go).

// product is a GEMM's kernel.
type product struct{ kernel.Product }

// gemmVariant is all that either kernel's code depends on, beside the product.
type gemmVariant struct {
	columns  int // of a tile
	epilogue epilogue
}

func productOf(k *kernel.Kernel) product { return product{k.Product()} }

func (p product) grouped() bool     { return p.Kind == kernel.GroupedGEMM }
func (p product) raggedRows() bool  { return p.grouped() && p.Ragged == kernel.RaggedM }
func (p product) raggedDepth() bool { return p.grouped() && p.Ragged == kernel.RaggedK }

// operand returns what a factor that is a load reads.
func (p product) operand(x kernel.Factor) kernel.Operand { return p.Operands[p.Body[x.Value].Operand] }

// source returns the narrowest value of which v is an exact cast.
func (p product) source(v kernel.Value) kernel.Value {
	if in := p.Body[v]; in.Op == graph.Cast && in.DType.IsFloat() {
		from := p.source(in.Args[0])
		if d := p.Body[from].DType; d == in.DType || d.IsFloat() && d.Size() < in.DType.Size() {
			return from
		}
	}
	return v
}

func (b *binder) gemm(original kernel.Call) {
	c := alongRows(original)
	p := productOf(c.Kernel)
	types, onTensorCores := b.tensorCoreTypes(p)
	if !onTensorCores || !fitsTMA(c) {
		load := func(c kernel.Call, i int) matrixLoad { return b.forFMA(c, p.Factors[i]) }
		b.inBands(c, original, load, func(c, original kernel.Call, loads [2]matrixLoad) { b.plainGEMM(withFactors(c, loads), original) })
		return
	}
	load := func(c kernel.Call, i int) matrixLoad { return b.forTMA(c, p.Factors[i], types[i]) }
	b.inBands(c, original, load, b.tensorCoreGEMM)
}

// tensorCoreGEMM launches c, whose factors are the loads, as a part of the original call.
func (b *binder) tensorCoreGEMM(c, original kernel.Call, loads [2]matrixLoad) {
	multiply := func(c kernel.Call) {
		if b.Generation == Ampere {
			b.ampereGEMM(c, original)
		} else {
			b.pipelinedGEMM(c, original)
		}
	}
	if depth := partDepth(c); depth < c.Dims[productOf(c.Kernel).K] {
		b.splitGEMM(c, loads, depth, multiply)
	} else {
		multiply(withFactors(c, loads))
	}
}

// tensorCoreTypes returns the types in which the tensor cores can take the factors, if the product allows any.
// Ampere has no float8, and takes it as f16, which is exact.
func (t Target) tensorCoreTypes(p product) (types [2]graph.DType, ok bool) {
	for i, x := range p.Factors {
		types[i] = p.Body[p.source(x.Value)].DType
	}
	fit := func(d graph.DType) bool {
		return !slices.ContainsFunc(types[:], func(own graph.DType) bool { return own != d && !graph.IsFloat8(own) })
	}
	switch {
	case graph.IsFloat8(types[0]) && graph.IsFloat8(types[1]) && t.Generation == Hopper:
		return types, true
	case p.Body[p.Factors[0].Value].DType == graph.BF16:
		return [2]graph.DType{graph.BF16, graph.BF16}, true
	case fit(graph.F16):
		return [2]graph.DType{graph.F16, graph.F16}, true
	}
	return [2]graph.DType{graph.F32, graph.F32}, t.TF32
}

// maxBatchDims is how many dimensions a tensor map has beside a matrix's.
const maxBatchDims = 3

// fitsTMA reports whether c's indices and tiles can be counted in i32, and a tensor map has enough
// dimensions for each factor.
func fitsTMA(c kernel.Call) bool {
	const maxCount = 1 << 30
	p := productOf(c.Kernel)
	varies := c.Kernel.Varies()
	return slices.Max(c.Dims) <= maxCount && mostTiles(c, stripColumns) <= maxCount &&
		!slices.ContainsFunc(p.Factors[:], func(x kernel.Factor) bool { return len(varies[x.Value].Before(p.M)) > maxBatchDims })
}
