package codegen

import (
	"strconv"
	"strings"

	"github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/constant"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/metadata"
	"github.com/llir/llvm/ir/types"
)

// This file holds what only LLVM's NVPTX back end understands.

// Entry defines a GPU kernel, whose blocks have at most the given threads, and of which at least the
// given blocks must fit on a multiprocessor at once. The two bound the registers of a thread.
func (m *Module) Entry(name string, threads, resident int, params []Type, body func(f *Func)) {
	if m.ir.NamedMetadataDefs == nil {
		m.ir.NamedMetadataDefs = map[string]*metadata.NamedDef{}
	}
	m.Export(name, params, func(f *Func) {
		f.ir.CallingConv = enum.CallingConvPTXKernel
		bounds := &metadata.Tuple{MetadataID: -1, Fields: []metadata.Field{
			f.ir,
			&metadata.String{Value: "maxntidx"}, constant.NewInt(types.I32, int64(threads)),
			&metadata.String{Value: "minctasm"}, constant.NewInt(types.I32, int64(resident)),
		}}
		m.ir.MetadataDefs = append(m.ir.MetadataDefs, bounds)
		m.ir.NamedMetadataDefs["nvvm.annotations"] = &metadata.NamedDef{Name: "nvvm.annotations", Nodes: []metadata.Node{bounds}}
		body(f)
	})
}

// Space is one of a GPU's address spaces.
type Space types.AddrSpace

// The address spaces.
const (
	Global Space = 1
	Shared Space = 3
)

// In returns the integer address x in a space as a pointer to e. LLVM follows it from there, and
// uses the space's own instructions.
func (x Value) In(space Space, e Elem) Value {
	spaced := types.NewPointer(elems[e.stored()].llvm)
	spaced.AddrSpace = types.AddrSpace(space)
	return Value{e.Pointer(), x.f, x.f.block.NewAddrSpaceCast(x.f.block.NewIntToPtr(x.ir, spaced), e.Pointer().llvm())}
}

// Address is the inverse of In.
func (x Value) Address(space Space) Value {
	spaced := types.NewPointer(elems[x.Elem.stored()].llvm)
	spaced.AddrSpace = types.AddrSpace(space)
	return Value{I64.Scalar(), x.f, x.f.block.NewPtrToInt(x.f.block.NewAddrSpaceCast(x.ir, spaced), types.I64)}
}

// SharedMemory returns the i32 address of the block's dynamic shared memory. It is declared as aligned
// to 16 bytes only, since the driver promises no more.
func (f *Func) SharedMemory() Value {
	m := f.Module.ir
	if len(m.Globals) == 0 {
		g := m.NewGlobal("dynamic_shared", types.NewArray(0, types.I8))
		g.Linkage, g.Align = enum.LinkageExternal, 16
		g.AddrSpace, g.Typ.AddrSpace = types.AddrSpace(Shared), types.AddrSpace(Shared)
	}
	return Value{I32.Scalar(), f, f.block.NewPtrToInt(m.Globals[0], types.I32)}
}

// Asm is a piece of inline PTX. In its text $0, $1, ... are the results, then the updated values, and
// then the arguments. All are scalars.
type Asm struct {
	Text    string
	Results []Elem
	Updates []Value // both read and written, in the same registers
	Args    []Value
	// Pure code depends on its arguments alone. Other code keeps its place among memory accesses, and
	// is never made conditional.
	Pure bool
}

// Asm emits a, and returns its results and then its updated values.
func (f *Func) Asm(a Asm) []Value {
	outs := a.Results[:len(a.Results):len(a.Results)]
	for _, x := range a.Updates {
		outs = append(outs, x.Elem)
	}
	var constraints []string
	var fields, params []types.Type
	for _, e := range outs {
		constraints, fields = append(constraints, "="+registerClass(e.Scalar())), append(fields, elems[e].llvm)
	}
	for _, x := range a.Args {
		constraints, params = append(constraints, registerClass(x.Type)), append(params, x.llvm())
	}
	for i, x := range a.Updates {
		constraints, params = append(constraints, strconv.Itoa(len(a.Results)+i)), append(params, x.llvm())
	}
	if !a.Pure {
		constraints = append(constraints, "~{memory}")
	}

	var result types.Type = types.NewStruct(fields...)
	if len(fields) == 0 {
		result = types.Void
	} else if len(fields) == 1 {
		result = fields[0]
	}
	asm := ir.NewInlineAsm(types.NewPointer(types.NewFunc(result, params...)), a.Text, strings.Join(constraints, ","))
	asm.SideEffect = !a.Pure
	call := f.block.NewCall(asm, append(operands(a.Args), operands(a.Updates)...)...)
	if call.FuncAttrs = []ir.FuncAttribute{enum.FuncAttrNoUnwind, enum.FuncAttrConvergent}; a.Pure {
		call.FuncAttrs[1] = enum.FuncAttrReadNone
	}

	values := make([]Value, len(outs))
	for i, e := range outs {
		if values[i] = (Value{e.Scalar(), f, call}); len(outs) > 1 {
			values[i].ir = f.block.NewExtractValue(call, uint64(i))
		}
	}
	return values
}

func registerClass(t Type) string {
	classes := map[string]string{"i1": "b", "i16": "h", "i32": "r", "i64": "l", "f32": "f", "f64": "d"}
	if t.Pointer {
		return "l"
	} else if classes[t.String()] == "" {
		panic("codegen: no PTX register holds a " + t.String())
	}
	return classes[t.String()]
}
