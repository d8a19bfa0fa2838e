package codegen

import (
	"github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/constant"
	"github.com/llir/llvm/ir/metadata"
	"github.com/llir/llvm/ir/types"
	"github.com/llir/llvm/ir/value"
)

// At returns the pointer x moved by index elements. A vector of indices gives a vector of pointers.
func (x Value) At(index Value) Value {
	if index.is(0) && index.Lanes == 1 {
		return x
	}
	t := Type{Elem: x.Elem, Lanes: index.Lanes, Pointer: true}
	inst := &ir.InstGetElementPtr{ElemType: elems[x.Elem.stored()].llvm, Src: x.ir, Indices: []value.Value{index.ir}, Typ: t.llvm()}
	x.f.block.Insts = append(x.f.block.Insts, inst)
	return Value{t, x.f, inst}
}

// Skip returns the pointer x moved by n elements.
func (x Value) Skip(n int) Value { return x.At(x.f.Int(n)) }

// PointerTo returns the pointer or i64 address x as a pointer to e.
func (x Value) PointerTo(e Elem) Value {
	t := e.Pointer()
	switch {
	case x.Type == t:
		return x
	case x.Pointer:
		return Value{t, x.f, x.f.block.NewBitCast(x.ir, t.llvm())}
	}
	return Value{t, x.f, x.f.block.NewIntToPtr(x.ir, t.llvm())}
}

// Stack returns a pointer to n elements, aligned to 64 bytes, that last until the function returns.
func (f *Func) Stack(e Elem, n int) Value {
	inst := ir.NewAlloca(elems[e.stored()].llvm)
	inst.NElems, inst.Align = f.Int(n).ir, 64
	entry := f.ir.Blocks[0]
	entry.Insts = append(entry.Insts, inst)
	return Value{e.Pointer(), f, inst}
}

// Load returns the element that x points to.
func (x Value) Load() Value { return x.LoadVector(1, Value{}) }

// LoadVector returns consecutive elements. Lanes outside mask are zero and touch no memory.
func (x Value) LoadVector(lanes int, mask Value) Value {
	f, t := x.f, x.Elem.stored().Vector(lanes)
	switch {
	case !mask.Valid():
		inst := f.block.NewLoad(t.llvm(), x.addressOf(t))
		inst.Align = ir.Align(t.Elem.Size())
		return Value{t, f, inst}.Convert(x.Elem)
	case lanes == 1:
		loaded := f.Var(f.Const(x.Elem.Scalar(), 0))
		f.If(mask, func() { loaded.Set(x.Load()) })
		return loaded.Get()
	}
	name := overload("masked.load", t) + ".p0" + t.String()
	inst := f.intrinsic(name, t.llvm(), x.addressOf(t), x.alignment().ir, mask.Splat(lanes).ir, f.Const(t, 0).ir)
	return Value{t, f, inst}.Convert(x.Elem)
}

// Store writes v's lanes to consecutive elements.
func (x Value) Store(v Value) { x.StoreMasked(v, Value{}) }

// StoreMasked is Store for the lanes in mask alone.
func (x Value) StoreMasked(v, mask Value) {
	mustMatch(x.Elem.Vector(v.Lanes), v.Type)
	switch stored := x.Elem.stored().Vector(v.Lanes); {
	case !mask.Valid():
		data, address := v.Convert(stored.Elem), x.addressOf(stored)
		x.f.block.NewStore(data.ir, address).Align = ir.Align(stored.Elem.Size())
	case v.Lanes == 1:
		x.f.If(mask, func() { x.Store(v) })
	default:
		name := overload("masked.store", stored) + ".p0" + stored.String()
		x.f.intrinsic(name, types.Void, v.Convert(stored.Elem).ir, x.addressOf(stored), x.alignment().ir, mask.Splat(v.Lanes).ir)
	}
}

// Stream is Store for a vector of floats at an address that is aligned to its size. It hints that they
// need not stay in any cache.
func (x Value) Stream(v Value) {
	mustMatch(x.Elem.Vector(v.Lanes), v.Type)
	store := x.f.block.NewStore(v.ir, x.addressOf(v.Type))
	hint := &metadata.Tuple{MetadataID: -1, Fields: []metadata.Field{constant.NewInt(types.I32, 1)}}
	store.Align, store.Metadata = ir.Align(v.Lanes*v.Elem.Size()), ir.Metadata{{Name: "nontemporal", Node: hint}}
}

// Gather returns the elements at a vector of indices. Lanes outside mask are zero.
func (x Value) Gather(indices, mask Value) Value {
	pointers := x.At(indices)
	if indices.Lanes == 1 {
		return pointers.LoadVector(1, mask)
	}
	t := x.Elem.stored().Vector(indices.Lanes)
	name := overload("masked.gather", t, pointers.Type)
	return x.f.Intrinsic(name, t, pointers, x.alignment(), x.f.explicit(mask, t.Lanes), x.f.Const(t, 0)).Convert(x.Elem)
}

// Scatter writes the lanes of v that are in mask to the elements at a vector of indices.
func (x Value) Scatter(indices, v, mask Value) {
	pointers := x.At(indices)
	if indices.Lanes == 1 {
		pointers.StoreMasked(v, mask)
		return
	}
	v = v.Splat(indices.Lanes).Convert(x.Elem.stored())
	name := overload("masked.scatter", v.Type, pointers.Type)
	x.f.Intrinsic(name, Type{}, v, pointers, x.alignment(), x.f.explicit(mask, v.Lanes))
}

// Locality says how near to the core a prefetch brings its line.
type Locality int

// The caches that a prefetch can fill.
const (
	L2 Locality = 2
	L1 Locality = 3
)

// Prefetch asks for the cache line that x points into. The address need not be valid.
func (x Value) Prefetch(into Locality) {
	const read, dataCache = 0, 1
	f, i32, address := x.f, I32.Scalar(), x.PointerTo(I8)
	name := overload("prefetch", address.Type)
	f.Intrinsic(name, Type{}, address, f.Const(i32, read), f.Const(i32, float64(into)), f.Const(i32, dataCache))
}

// addressOf returns the pointer x as a pointer to t.
func (x Value) addressOf(t Type) value.Value {
	if t.Lanes == 1 {
		return x.ir
	}
	return x.f.block.NewBitCast(x.ir, types.NewPointer(t.llvm()))
}

func (x Value) alignment() Value { return x.f.Const(I32.Scalar(), float64(x.Elem.Size())) }

// explicit returns mask as a vector, even if it is the zero Value.
func (f *Func) explicit(mask Value, lanes int) Value {
	if !mask.Valid() {
		return f.Const(Bool.Vector(lanes), 1)
	}
	return mask.Splat(lanes)
}

// Opaque returns x, with its derivation hidden from LLVM's analysis of loops.
func (x Value) Opaque() Value {
	inst := ir.NewInstFreeze(x.ir)
	x.f.block.Insts = append(x.f.block.Insts, inst)
	return x.with(inst)
}
