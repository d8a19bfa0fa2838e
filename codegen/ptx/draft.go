package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// draft is a call that a binder makes up, for one stage of another.
type draft struct {
	k    kernel.Kernel
	args []kernel.Access
}

func (d *draft) operand(dtype graph.DType, at kernel.Access) int {
	d.k.Operands, d.args = append(d.k.Operands, kernel.Operand{DType: dtype}), append(d.args, at)
	return len(d.args) - 1
}

func (d *draft) instr(in kernel.Instr) kernel.Value {
	d.k.Body = append(d.k.Body, in)
	return kernel.Value(len(d.k.Body) - 1)
}

// input returns the elements of a new operand, or its offsets if it has no buffer.
func (d *draft) input(dtype graph.DType, at kernel.Access) kernel.Value {
	op := graph.Input
	if at.Buffer == kernel.NoBuffer {
		op = graph.Iota
	}
	return d.instr(kernel.Instr{Op: op, DType: dtype, Operand: d.operand(dtype, at)})
}

// apply returns an operation whose result has the type of its first argument.
func (d *draft) apply(op graph.Op, args ...kernel.Value) kernel.Value {
	return d.instr(kernel.Instr{Op: op, DType: d.k.Body[args[0]].DType, Args: args})
}

func (d *draft) cast(v kernel.Value, to graph.DType) kernel.Value {
	if d.k.Body[v].DType == to {
		return v
	}
	return d.instr(kernel.Instr{Op: graph.Cast, DType: to, Args: []kernel.Value{v}})
}

func (d *draft) store(v kernel.Value, at kernel.Access) {
	d.k.Stores = append(d.k.Stores, kernel.Store{Operand: d.operand(d.k.Body[v].DType, at), Value: v})
}

// call returns the draft over dims, of which the last few form a row.
func (d *draft) call(dims []int, reduced int) kernel.Call {
	d.k.Reduced = reduced
	return kernel.NewCall(&d.k, dims, d.args)
}

// array reserves a row-major array in the workspace.
func (b *binder) array(dtype graph.DType, dims ...int) kernel.Access {
	strides, size := make([]int, len(dims)), 1
	for d, n := range slices.Backward(dims) {
		strides[d] = size
		size *= n
	}
	return kernel.Access{Buffer: Workspace, Offset: b.reserve(size*dtype.Size()).Offset / dtype.Size(), Strides: strides}
}

// strided returns an access that starts where another does.
func strided(at kernel.Access, strides ...int) kernel.Access {
	at.Strides = strides
	return at
}

// inStages runs bind, and credits the calls with all the grids that it appends.
func (b *binder) inStages(calls []kernel.Call, bind func()) {
	first := len(b.Grids)
	bind()
	for i := first; i < len(b.Grids); i++ {
		b.Grids[i].Calls = calls
	}
}
