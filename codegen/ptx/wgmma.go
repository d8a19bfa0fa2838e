package ptx

import (
	"fmt"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
)

// This file spells the warpgroup's matrix instructions.
//
// One multiplies 64 rows by n columns, over 32 bytes of depth. Its sums are n/2 f32 in each thread. With
// w the warp within its group and l the lane, sum i is at
//
//	row 16·w + l/4 + 8·(i/2%2),  column 8·(i/4) + 2·(l%4) + i%2

// The rows of an instruction, and the bytes of its depth.
const (
	mmaRows       = 64
	mmaDepthBytes = 32
)

// matrix is an operand in shared memory.
type matrix struct {
	descriptor codegen.Value
	transposed bool // its rows or columns are contiguous, rather than its depth; only halves can be
}

// describe returns the descriptor of a swizzled matrix. The offsets are the PTX manual's leading and
// stride dimension byte offsets, and swizzle is 32, 64 or 128.
func describe(address codegen.Value, leading, stride, swizzle int) codegen.Value {
	mode := map[int]uint64{128: 1, 64: 2, 32: 3}[swizzle]
	fixed := uint64(leading>>4)<<16 | uint64(stride>>4)<<32 | mode<<62
	start := address.And(address.Const(0x3ffff)).Shr(address.Const(4)).Convert(codegen.I64)
	return start.Or(address.Func().FromBits(codegen.I64.Scalar(), fixed))
}

// skip returns m moved on by some bytes.
func (m matrix) skip(bytes int) matrix { return matrix{m.descriptor.Plus(bytes >> 4), m.transposed} }

// mma is a product of the given operand types. F32 stands for tf32.
type mma struct{ a, b graph.DType }

// start begins sums = a·b, plus the sums if add holds, and returns them. They must go through nothing but
// further products until [thread.awaitProducts].
func (p mma) start(sums []codegen.Value, a, b matrix, add codegen.Value) []codegen.Value {
	flags := ""
	if p.a.Size() == 2 {
		flags = fmt.Sprintf(", %d, %d", flag(a.transposed), flag(b.transposed))
	}
	return p.emit(sums, fmt.Sprint("$", len(sums)+2), flags, add, b.descriptor, a.descriptor)
}

// startFromRegisters is start for an a in four i32 registers. With halves, those are pairs in the order
// of eight consecutive sums.
func (p mma) startFromRegisters(sums, a []codegen.Value, b matrix, add codegen.Value) []codegen.Value {
	flags := ""
	if p.a.Size() == 2 {
		flags = fmt.Sprintf(", %d", flag(b.transposed))
	}
	return p.emit(sums, registers(len(sums)+2, len(a)), flags, append([]codegen.Value{add, b.descriptor}, a...)...)
}

func (p mma) emit(sums []codegen.Value, a, flags string, args ...codegen.Value) []codegen.Value {
	n := len(sums)
	text := fmt.Sprintf("wgmma.mma_async.sync.aligned.m64n%dk%d.f32.%s.%s %s, %s, $%d, $%d, 1, 1%s;",
		2*n, mmaDepthBytes/p.a.Size(), mmaType(p.a), mmaType(p.b), registers(0, n), a, n+1, n, flags)
	return sums[0].Func().Asm(codegen.Asm{Text: text, Updates: sums, Args: args})
}

func mmaType(d graph.DType) string {
	if d == graph.F32 {
		return "tf32"
	}
	return d.String()
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

// fenceProducts must come between other code's use of registers and the products that use them. The
// values pass through it, so that nothing which computes them can move below.
func (t *thread) fenceProducts(values []codegen.Value) []codegen.Value {
	return t.Asm(codegen.Asm{Text: "wgmma.fence.sync.aligned;", Updates: values})
}

// commitProducts ends a group of products.
func (t *thread) commitProducts() { do(t.Func, "wgmma.commit_group.sync.aligned;") }

// awaitProducts waits until at most pending groups are under way. The sums pass through it, so that
// nothing which reads them can move above.
func (t *thread) awaitProducts(pending int, sums []codegen.Value) []codegen.Value {
	return t.Asm(codegen.Asm{Text: fmt.Sprintf("wgmma.wait_group.sync.aligned %d;", pending), Updates: sums})
}

// setRegisters changes how many registers each of the warpgroup's threads has. To grow, it waits until another
// warpgroup has shrunk.
func (t *thread) setRegisters(from, to int) {
	if to != from {
		do(t.Func, fmt.Sprintf("setmaxnreg.%s.sync.aligned.u32 %d;", map[bool]string{true: "inc", false: "dec"}[to > from], to))
	}
}
