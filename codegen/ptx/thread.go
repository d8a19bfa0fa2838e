package ptx

import (
	"fmt"

	"github.com/gocompile/gocompile/codegen"
)

// The threads of a warp and of a warpgroup.
const (
	warpSize      = 32
	warpgroupSize = 128
)

// thread is an entry under construction: the code that each of a grid's threads runs.
type thread struct {
	*codegen.Func
	table  codegen.Value // an address
	status codegen.Value // a pointer
}

// args returns a reader at the start of the table.
func (t *thread) args() *reader { return &reader{start: t.table} }

// The thread's place in its block, the block's in the grid, and the grid's size, all as i32.
func (t *thread) index() codegen.Value  { return t.special("tid.x") }
func (t *thread) block() codegen.Value  { return t.special("ctaid.x") }
func (t *thread) blocks() codegen.Value { return t.special("nctaid.x") }

func (t *thread) special(register string) codegen.Value {
	return t.Intrinsic("llvm.nvvm.read.ptx.sreg."+register, codegen.I32.Scalar())
}

func (t *thread) i32(n int) codegen.Value { return t.FromBits(codegen.I32.Scalar(), uint64(n)) }

// do emits an instruction that has no result.
func do(f *codegen.Func, text string, args ...codegen.Value) {
	f.Asm(codegen.Asm{Text: text, Args: args})
}

// compute emits an instruction whose result, $0, depends on its arguments alone.
func compute(result codegen.Elem, text string, args ...codegen.Value) codegen.Value {
	return args[0].Func().Asm(codegen.Asm{Text: text, Results: []codegen.Elem{result}, Args: args, Pure: true})[0]
}

// sync waits for all of the block's threads.
func (t *thread) sync() { do(t.Func, "bar.sync 0;") }

// syncAmong waits until the given number of threads, in whole warps, has reached a barrier from 1 to 15.
func (t *thread) syncAmong(barrier codegen.Value, threads int) {
	do(t.Func, fmt.Sprintf("bar.sync $0, %d;", threads), barrier)
}

// butterfly returns the scalar x of the lane whose number differs from this one's in the given bits.
// The whole warp must take part.
func butterfly(x codegen.Value, bits int) codegen.Value {
	return shuffle(x, fmt.Sprintf("shfl.sync.bfly.b32 $0, $1, %d, 31, -1;", bits))
}

// uniform returns the first lane's x. It tells the assembler that a branch on it takes whole warps.
func uniform(x codegen.Value) codegen.Value {
	return shuffle(x, "shfl.sync.idx.b32 $0, $1, 0, 31, -1;")
}

// shuffle moves the scalar x between lanes, by an instruction on 32 bits that may take further arguments.
func shuffle(x codegen.Value, text string, args ...codegen.Value) codegen.Value {
	f := x.Func()
	word := func(x codegen.Value) codegen.Value {
		return f.Asm(codegen.Asm{Text: text, Results: []codegen.Elem{x.Elem}, Args: append([]codegen.Value{x}, args...)})[0]
	}
	switch x.Elem.Size() {
	case 4:
		return word(x)
	case 8:
		bits, half := x.Bitcast(codegen.I64), f.Int(32)
		low, high := word(bits.Convert(codegen.I32)), word(bits.Shr(half).Convert(codegen.I32))
		return high.Convert(codegen.I64).Shl(half).Or(low.Convert(codegen.I64).And(f.Int(1<<32 - 1))).Bitcast(x.Elem)
	}
	return unpack(word(pack(codegen.I32, x)), x.Elem, 0)
}
