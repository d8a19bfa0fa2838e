package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// gemmPart is what a GEMM evaluates over two of its dimensions: a factor, or the epilogue. Its routine
// knows nothing of the rest, so that the packing of a factor serves every product that has its like:
//
//	void part(i64 *operands, i64 rows, i64 columns, float *matrix, i64 stride)
//
// Each operand has three words: its address at the corner of the rectangle, and its two strides.
type gemmPart struct {
	dims     [2]int
	roots    []kernel.Value
	stores   []kernel.Store
	operands []int // of the GEMM
}

// The dimensions of a part. A factor has its indices down the rows, and K along the columns.
const (
	partRows = iota
	partColumns
)

func newPart(k *kernel.Kernel, rows, columns int, roots []kernel.Value, stores []kernel.Store) gemmPart {
	p := gemmPart{dims: [2]int{rows, columns}, roots: roots, stores: stores}
	use := func(operand int) {
		if !slices.Contains(p.operands, operand) {
			p.operands = append(p.operands, operand)
		}
	}
	for v, needed := range k.Behind(p.roots...) {
		if in := k.Body[v]; needed && (in.Op == graph.Input || in.Op == graph.Iota) {
			use(in.Operand)
		}
	}
	for _, store := range stores {
		use(store.Operand)
	}
	return p
}

// extract returns p as a kernel of rank 2. A factor is its last instruction, and the product has no arguments.
func (p gemmPart) extract(k *kernel.Kernel) *kernel.Kernel {
	part := &kernel.Kernel{Rank: len(p.dims)}
	for _, operand := range p.operands {
		o := k.Operands[operand]
		o.Steps = []kernel.Step{o.Steps[p.dims[partRows]], o.Steps[p.dims[partColumns]]}
		part.Operands = append(part.Operands, o)
	}
	values := make([]kernel.Value, len(k.Body))
	for v, needed := range k.Behind(p.roots...) {
		if !needed {
			continue
		}
		in := k.Body[v]
		in.Args = slices.Clone(in.Args)
		switch in.Op {
		case graph.MatMul:
			in.Args = nil
		case graph.Input, graph.Iota:
			in.Operand = slices.Index(p.operands, in.Operand)
		}
		for i, arg := range in.Args {
			in.Args[i] = values[arg]
		}
		values[v], part.Body = kernel.Value(len(part.Body)), append(part.Body, in)
	}
	for _, store := range p.stores {
		own := kernel.Store{Operand: slices.Index(p.operands, store.Operand), Value: values[store.Value]}
		for _, arg := range store.Args {
			own.Args = append(own.Args, values[arg])
		}
		part.Stores = append(part.Stores, own)
	}
	return part
}

// partFrame is the routine of a part, with its parameters unpacked.
type partFrame struct {
	*codegen.Func
	*gemm
	k *kernel.Kernel // the part's

	corner        *codegen.Body
	rows, columns value // neither is 0
	matrix        gemmMatrix
}

func (g *gemm) definePart(symbol string, k *kernel.Kernel, body func(f partFrame)) Routine {
	return Routine{symbol, []codegen.Type{wordsType, wordType, wordType, floatsType, wordType}, func(f *codegen.Func) {
		operands := make([]codegen.Operand, len(k.Operands))
		for i := range operands {
			words := f.Params[0].Skip(3 * i)
			operands[i] = operandAt(k, i, words.Load(), func(d int) value { return words.Skip(1 + d).Load() })
		}
		body(partFrame{f, g, k, codegen.NewBody(f, k, operands), f.Params[1], f.Params[2], gemmMatrix{f.Params[3], f.Params[4]}})
	}}
}

// gemmMatrix is row-major memory, in generated code.
type gemmMatrix struct{ start, stride value }

func (m gemmMatrix) row(i value) value { return m.start.At(i.Mul(m.stride)) }

// rowsFrom returns n of the count rows of m, from first on. Those that do not exist repeat the last.
func (m gemmMatrix) rowsFrom(first value, n int, count value) []value {
	rows := make([]value, n)
	for i := range rows {
		rows[i] = m.row(first.Plus(i).Min(count.Plus(-1))).Opaque()
	}
	return rows
}

// forSpans covers [0, n) with vectors of so many lanes. Where masks are free, body is emitted only once.
func (g *gemm) forSpans(n value, lanes int, body func(first, mask value)) {
	f := n.Func()
	if g.MaskRegisters {
		f.Loop(f.Int(0), n, lanes, func(first value) { body(first, n.Sub(first).FirstLanes(lanes)) })
	} else {
		f.ForVectors(f.Int(0), n, lanes, body)
	}
}
