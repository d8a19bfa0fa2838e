package codegen

import "github.com/llir/llvm/ir"

// A GPU moves a vector in one instruction only if it is known to be aligned.

// maxAlignment is the size of the widest such access, in bytes.
const maxAlignment = 16

// LoadAligned returns consecutive numbers from an address that is a multiple of their size, or of 16.
func (x Value) LoadAligned(lanes int) Value {
	t := x.Elem.Vector(lanes)
	inst := x.f.block.NewLoad(t.llvm(), x.addressOf(t))
	inst.Align = t.alignment()
	return Value{t, x.f, inst}
}

// StoreAligned writes v's lanes to such an address.
func (x Value) StoreAligned(v Value) {
	mustMatch(x.Elem.Vector(v.Lanes), v.Type)
	address := x.addressOf(v.Type)
	x.f.block.NewStore(v.ir, address).Align = v.Type.alignment()
}

func (t Type) alignment() ir.Align { return ir.Align(min(t.Lanes*t.Elem.Size(), maxAlignment)) }
