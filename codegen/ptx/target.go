// Package ptx generates LLVM IR for kernels that run on an NVIDIA GPU, and lays out the grids
// that launch them. It is the compiler's own, and not part of the users' API.
//
// Each kind of kernel has a binder, which sees a call's sizes and addresses and picks a variant of the
// code, and a generator, which sees only the kernel and the variant. They meet in a [Table].
//
// Every entry has the same two parameters:
//
//	kernel(u64 table, u64 status)
//
// All that changes from call to call or from step to step, tensor maps included, is in the table, in
// device memory. So a captured graph of launches never needs an update. A kernel does nothing unless
// the word at status is zero, which is how a failed check stops the writes after it with no host sync.
package ptx

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Target is what generated code assumes of the GPU, and may do on it.
type Target struct {
	Generation      Generation
	Multiprocessors int  // the blocks of a persistent grid; no result depends on it
	TF32            bool // products of f32 may round their operands to 10 bits of fraction
}

// The targets of plans that are only described.
var (
	H100 = Target{Generation: Hopper, Multiprocessors: 132}
	A100 = Target{Generation: Ampere, Multiprocessors: 108}
)

// TensorCoreType returns the type in which the tensor cores take k's factors, if they do.
func (t Target) TensorCoreType(k *kernel.Kernel) (graph.DType, bool) {
	switch {
	case k.IsProduct():
		types, ok := t.tensorCoreTypes(productOf(k))
		return types[0], ok
	case k.Kind == kernel.Attention || k.Kind == kernel.AttentionGrad:
		return k.Operands[kernel.Q].DType, suitsTensorCores(k)
	}
	return graph.None, false
}

// Bind returns the grids that perform a launch: independent calls of one kernel. Every buffer starts
// on a multiple of [Alignment].
func (t Target) Bind(calls []kernel.Call) Binding {
	b := binder{Target: t}
	b.bind(calls...)
	return b.Binding
}

// bind appends the grids for independent calls of one kernel.
func (b *binder) bind(calls ...kernel.Call) {
	kind := calls[0].Kernel.Kind
	if kind == kernel.Loop {
		b.loops(calls)
		return
	}
	for _, c := range calls {
		switch kind {
		case kernel.GEMM, kernel.GroupedGEMM:
			b.gemm(c)
		case kernel.Attention:
			b.attention(c)
		case kernel.AttentionGrad:
			b.attentionGrad(c)
		case kernel.Gather:
			b.gather(c)
		case kernel.ScatterAdd:
			b.scatterAdd(c)
		case kernel.Sort:
			b.sort(c, anyKey)
		case kernel.Scan:
			b.scan(c)
		}
	}
}
