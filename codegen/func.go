// Package codegen holds what the targets share: a small builder of LLVM IR with structured control
// flow and explicit vectors, the elementary functions, and the emitter of a kernel's body. It is the
// compiler's own, and not part of the users' API.
//
// The builder makes SSA form directly, so its output needs no IR pass before instruction selection.
// A generator reads like the code that it makes:
//
//	sum := f.Var(f.Const(F32.Vector(8), 0))
//	f.For(f.Int(0), n, 8, func(i Value) {
//		sum.Set(sum.Get().Add(x.At(i).LoadVector(8, n.Sub(i).FirstLanes(8))))
//	})
//	out.Store(sum.Get().Fold(Value.Add))
//
// Mixing up types is a bug in the generator, and panics.
package codegen

import (
	"strings"

	"github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"
	"github.com/llir/llvm/ir/value"
)

// Module is a unit of compilation.
type Module struct {
	// Scale, if the target sets it, returns x·2^n rounded once, for lanes of f32 with n whole.
	// It returns the zero Value for a type that the target has no instruction for.
	Scale func(x, n Value) Value
	// ConvertF16, if the target sets it, converts lanes of f16 to f32 or back, or likewise declines.
	ConvertF16 func(x Value) Value
	// ConvertFloat8, if the target sets it, converts any number of lanes of a float8 to f32 or back.
	ConvertFloat8 func(x Value, to Elem) Value
	// NarrowBF16, if the target sets it, rounds any number of lanes of f32 to bf16.
	NarrowBF16 func(x Value) Value
	// Reciprocal, if the target sets it, returns 1/x within a unit in the last place, for lanes of normal f32.
	Reciprocal func(x Value) Value
	// LookUp, if the target sets it, returns the floats that lanes of i32 pick from a table of graph.Levels, or declines.
	LookUp func(table, indices Value) Value
	// SlowDenormals has the elementary functions compute no denormal on the way to a result that is not one.
	SlowDenormals bool
	// ModelsBF16 has AVX-512's bf16 instructions computed by others, for a processor that lacks them.
	ModelsBF16 bool
	// Freestanding code has no C library to call. Its target must have a fused multiply-add.
	Freestanding bool

	ir         *ir.Module
	intrinsics map[string]*ir.Func
	helpers    map[string]*Func
}

// NewModule returns an empty module.
func NewModule() *Module {
	return &Module{ir: ir.NewModule(), intrinsics: map[string]*ir.Func{}, helpers: map[string]*Func{}}
}

// String returns the module as LLVM IR.
func (m *Module) String() string { return m.ir.String() }

// Func is a function under construction.
type Func struct {
	Module *Module
	Params []Value

	ir     *ir.Func
	block  *ir.Block // where instructions are appended
	vars   []*Var    // those in scope
	result Type
}

// Export defines a function without a result that is visible outside the module.
func (m *Module) Export(name string, params []Type, body func(f *Func)) {
	f := m.newFunc(name, Type{}, params)
	body(f)
	f.block.NewRet(nil)
}

// Helper returns the internal function called name, which body defines on first use. body returns
// the function's result, or the zero Value if result is void. A helper is never inlined.
func (m *Module) Helper(name string, result Type, params []Type, body func(f *Func) Value) *Func {
	if f, ok := m.helpers[name]; ok {
		return f
	}
	f := m.newFunc(name, result, params)
	f.ir.Linkage = enum.LinkageInternal
	f.ir.FuncAttrs = append(f.ir.FuncAttrs, enum.FuncAttrNoInline)
	m.helpers[name] = f
	returned := body(f)
	f.block.NewRet(returned.ir)
	return f
}

func (m *Module) newFunc(name string, result Type, params []Type) *Func {
	f := &Func{Module: m, result: result}
	formals := make([]*ir.Param, len(params))
	for i, t := range params {
		formals[i] = ir.NewParam("", t.llvm())
		f.Params = append(f.Params, Value{t, f, formals[i]})
	}
	f.ir = m.ir.NewFunc(name, result.llvm(), formals...)
	f.ir.FuncAttrs = append(f.ir.FuncAttrs, enum.FuncAttrNoUnwind)
	f.block = f.ir.NewBlock("")
	return f
}

// Call calls a helper.
func (f *Func) Call(helper *Func, args ...Value) Value {
	for i, param := range helper.Params {
		mustMatch(param.Type, args[i].Type)
	}
	return Value{helper.result, f, f.block.NewCall(helper.ir, operands(args)...)}
}

// Outline emits body as a helper called name, once, and calls it with args. body sees the helper's
// parameters, and must use no other value of the caller.
func (f *Func) Outline(name string, args []Value, body func(f *Func)) {
	params := make([]Type, len(args))
	for i, arg := range args {
		params[i] = arg.Type
	}
	f.Call(f.Module.Helper(name, Type{}, params, func(f *Func) Value {
		body(f)
		return Value{}
	}), args...)
}

// Intrinsic calls the LLVM intrinsic with the given full name, or a function of the C library.
func (f *Func) Intrinsic(name string, result Type, args ...Value) Value {
	return Value{result, f, f.intrinsic(name, result.llvm(), operands(args)...)}
}

func (f *Func) intrinsic(name string, result types.Type, args ...value.Value) value.Value {
	callee, ok := f.Module.intrinsics[name]
	if !ok {
		formals := make([]*ir.Param, len(args))
		for i, arg := range args {
			formals[i] = ir.NewParam("", arg.Type())
		}
		callee = f.Module.ir.NewFunc(name, result, formals...)
		f.Module.intrinsics[name] = callee
	}
	return f.block.NewCall(callee, args...)
}

// overload returns the name of an intrinsic at the given types.
func overload(name string, at ...Type) string {
	var s strings.Builder
	s.WriteString("llvm." + name)
	for _, t := range at {
		s.WriteString("." + t.String())
	}
	return s.String()
}

func operands(args []Value) []value.Value {
	values := make([]value.Value, len(args))
	for i, arg := range args {
		values[i] = arg.ir
	}
	return values
}

func mustMatch(want, got Type) {
	if want != got {
		panic("codegen: a " + got.String() + " where a " + want.String() + " is needed")
	}
}
