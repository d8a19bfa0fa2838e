package vet

import (
	"go/types"
	"slices"
)

// A staticType is what the walk needs of an expression's type. It is zero for an interface, a type
// parameter or a tuple, whose values keep the type they came with.
type staticType struct {
	Concrete      bool
	Pointer, Func bool
	Basic         bool   // a number, a boolean or a string
	Name          string // "path.T" for T and *T
	Formatter     string // the method by which fmt or slog formats it, if any
	PrintsTensor  bool   // formatting it field by field reaches a tensor
}

func describeType(t types.Type) staticType {
	if _, isTuple := t.(*types.Tuple); t == nil || isTuple || types.IsInterface(t) {
		return staticType{}
	}
	s := staticType{Concrete: true, Name: typeName(t), Formatter: formatter(t)}
	switch u := t.Underlying().(type) {
	case *types.Basic:
		s.Basic = true
	case *types.Signature:
		s.Func = true
	case *types.Pointer:
		s.Pointer, t = true, u.Elem()
	}
	s.PrintsTensor = printsTensor(t, nil)
	return s
}

func pointee(t types.Type) types.Type {
	if p, ok := types.Unalias(t).(*types.Pointer); ok {
		return p.Elem()
	}
	return t
}

func typeName(t types.Type) string {
	if named, ok := types.Unalias(pointee(t)).(*types.Named); ok {
		return qualified(named.Obj())
	}
	return ""
}

func qualified(obj types.Object) string {
	if obj.Pkg() == nil {
		return obj.Name()
	}
	return obj.Pkg().Path() + "." + obj.Name()
}

func funcName(f *types.Func) string {
	if receiver := f.Signature().Recv(); receiver != nil {
		return typeName(receiver.Type()) + "." + f.Name()
	}
	return qualified(f)
}

func isTensor(t types.Type) bool { return t != nil && typeName(t) == tensorType }

func formatter(t types.Type) string {
	for _, name := range []string{"Format", "Error", "String", "LogValue"} {
		obj, _, _ := types.LookupFieldOrMethod(t, false, nil, name)
		if _, isMethod := obj.(*types.Func); isMethod {
			return name
		}
	}
	return ""
}

// printsTensor follows fmt, which prints a nested pointer as an address and calls no method of an
// unexported field.
func printsTensor(t types.Type, enclosing []types.Type) bool {
	if isTensor(t) {
		return true
	}
	if slices.Contains(enclosing, t) || formatter(t) != "" {
		return false
	}
	enclosing = append(enclosing, t)
	switch u := t.Underlying().(type) {
	case *types.Pointer, *types.Chan:
	case interface{ Elem() types.Type }:
		return printsTensor(u.Elem(), enclosing)
	case *types.Struct:
		for field := range u.Fields() {
			if field.Exported() && printsTensor(field.Type(), enclosing) {
				return true
			}
		}
	}
	return false
}

// promotions lists the methods that the package's struct types get from embedded fields.
func promotions(pkg *types.Package) (all []promotion) {
	for _, name := range pkg.Scope().Names() {
		obj, ok := pkg.Scope().Lookup(name).(*types.TypeName)
		if !ok || obj.IsAlias() {
			continue
		}
		fields, ok := obj.Type().Underlying().(*types.Struct)
		if !ok {
			continue
		}
		for method := range types.NewMethodSet(types.NewPointer(obj.Type())).Methods() {
			if path := method.Index(); len(path) > 1 {
				field := fields.Field(path[0])
				all = append(all, promotion{qualified(obj) + "." + method.Obj().Name(), field.Name(), describeType(field.Type())})
			}
		}
	}
	return all
}
