package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

type value = codegen.Value

// newBlock returns the argument block of c. Every kind of kernel lays it out alike:
//
//	a word for each operand | the sizes | each operand's strides of class Any | own
func newBlock(c kernel.Call, own ...int) []int64 {
	block := make([]int64, len(c.Args), 2*len(c.Args)+len(c.Dims)+len(own))
	for _, size := range c.Dims {
		block = append(block, int64(size))
	}
	for i, arg := range c.Args {
		if arg.Buffer == kernel.NoBuffer {
			block[i] = int64(arg.Offset)
		}
		for d, step := range c.Kernel.Operands[i].Steps {
			if step == kernel.Any {
				block = append(block, int64(arg.Strides[d]))
			}
		}
	}
	for _, word := range own {
		block = append(block, int64(word))
	}
	return block
}

// frame is a function of a kernel, with the kernel's parameters and its argument block unpacked.
type frame struct {
	*codegen.Func
	k *kernel.Kernel

	block, phase, begin, end value
	workspace, scratch       value // pointers to bytes

	dims     []value
	operands []codegen.Operand
	firstOwn int
}

// define returns the routine of k, which body emits.
func define(k *kernel.Kernel, body func(f *frame)) Routine {
	params := []codegen.Type{wordsType, wordType, wordType, wordType, bytesType, bytesType}
	return Routine{k.Name(), params, func(f *codegen.Func) { body(newFrame(f, k)) }}
}

// outline emits body as a helper called name, once, and calls it. The helper has a frame of its own,
// and may use no value of the caller but the extra ones, which end its parameters.
func (f *frame) outline(name string, body func(f *frame), extra ...value) {
	params := append([]value{f.block, f.phase, f.begin, f.end, f.workspace, f.scratch}, extra...)
	f.Outline(name, params, func(helper *codegen.Func) { body(newFrame(helper, f.k)) })
}

func newFrame(fn *codegen.Func, k *kernel.Kernel) *frame {
	p := fn.Params
	f := &frame{Func: fn, k: k, block: p[0], phase: p[1], begin: p[2], end: p[3], workspace: p[4], scratch: p[5]}
	next := func() value {
		f.firstOwn++
		return f.own(-1)
	}
	starts := make([]value, len(k.Operands))
	for i := range starts {
		starts[i] = next()
	}
	for range k.Rank {
		f.dims = append(f.dims, next())
	}
	for i, start := range starts {
		f.operands = append(f.operands, operandAt(k, i, start, func(int) value { return next() }))
	}
	return f
}

// operandAt returns operand i of k, given its word. It asks in order for the strides of class Any.
func operandAt(k *kernel.Kernel, i int, start value, stride func(dim int) value) codegen.Operand {
	o := codegen.Operand{Start: start, Steps: k.Operands[i].Steps, Strides: make([]value, k.Rank)}
	if k.InMemory(i) {
		o.Start = start.PointerTo(codegen.ElemOf(k.Operands[i].DType))
	}
	for d, step := range o.Steps {
		if step == kernel.Any {
			o.Strides[d] = stride(d)
		} else {
			o.Strides[d] = start.Func().Int(int(step))
		}
	}
	return o
}

// own loads word i of those that the binder passed to newBlock.
func (f *frame) own(i int) value { return f.block.Skip(f.firstOwn + i).Load() }

// body returns the kernel's body with no index fixed.
func (f *frame) body() *codegen.Body { return codegen.NewBody(f.Func, f.k, f.operands) }

// forTasks runs body for each task of the range that the function was called with.
func (f *frame) forTasks(body func(task value)) { f.For(f.begin, f.end, 1, body) }

// unravel returns the row-major indices of position in a space of the given sizes.
func unravel(position value, sizes ...value) []value {
	indices := make([]value, len(sizes))
	for d := len(sizes) - 1; d > 0; d-- {
		position, indices[d] = position.DivMod(sizes[d])
	}
	if len(sizes) > 0 {
		indices[0] = position
	}
	return indices
}
