package vet

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"strings"
)

func field(x *expr, name string) *expr { return &expr{Op: opField, Name: name, Args: []*expr{x}} }

func anyOf(xs ...*expr) *expr { return &expr{Op: opAnyOf, Args: xs} }

func listOf(xs ...*expr) *expr {
	list := &expr{Op: opObject, Args: xs}
	for range xs {
		list.Fields = append(list.Fields, elements)
	}
	return list
}

func (l *lowerer) typeOf(t types.Type) staticType {
	s, ok := l.types[t]
	if !ok {
		s = describeType(t)
		l.types[t] = s
	}
	return s
}

func (l *lowerer) variable(v *types.Var) variable {
	if l.variables[v] == 0 {
		l.variables[v] = variable(len(l.variables) + 1)
	}
	return l.variables[v]
}

func (l *lowerer) local(v *types.Var) *expr { return &expr{Op: opLocal, Variable: l.variable(v)} }

func (l *lowerer) zero(t types.Type) *expr {
	if t != nil {
		switch t.Underlying().(type) {
		case *types.Struct, *types.Array:
			return &expr{Op: opObject, Type: l.typeOf(t)}
		case *types.Basic:
			return &expr{Op: opPlain, Type: l.typeOf(t)}
		}
	}
	return anyOf()
}

// site places a call at its function's name, which in a chain of methods is not where the call starts.
func (l *lowerer) site(e ast.Expr) *site {
	s := &site{Package: l.pass.Pkg.Path(), end: e.End()}
	if call, ok := e.(*ast.CallExpr); ok {
		s.IsCall, s.call, e = true, call, ast.Unparen(call.Fun)
	}
	if instance, ok := e.(*ast.IndexExpr); ok {
		e = instance.X
	}
	s.pos, s.Callee = e.Pos(), "a function"
	switch e := e.(type) {
	case *ast.Ident:
		s.Callee = e.Name
	case *ast.SelectorExpr:
		s.pos, s.Callee = e.Sel.Pos(), e.Sel.Name
		if x, ok := e.X.(*ast.Ident); ok {
			s.pos, s.Callee = x.Pos(), x.Name+"."+s.Callee
		}
	}
	s.Position = l.pass.Fset.Position(s.pos)
	s.Allowed = l.allowed[l.pass.Fset.PositionFor(s.pos, false).Line]
	return s
}

func (l *lowerer) exprs(list []ast.Expr) (out []*expr) {
	for _, e := range list {
		out = append(out, l.expr(e))
	}
	return out
}

// expr lowers e, which may be an absent part of a statement.
func (l *lowerer) expr(e ast.Expr) *expr {
	if e == nil {
		return &expr{Op: opPlain}
	}
	x := l.untyped(e)
	if t := l.typeOf(l.info.TypeOf(e)); t.Concrete {
		x.Type = t
	}
	return x
}

func (l *lowerer) untyped(e ast.Expr) *expr {
	switch tv := l.info.Types[e]; {
	case tv.IsNil():
		return anyOf()
	case tv.Value != nil && tv.Value.Kind() != constant.String:
		return &expr{Op: opConstant, Name: tv.Value.String()}
	case tv.Value != nil && strings.Contains(constant.StringVal(tv.Value), "%"):
		return &expr{Op: opConstant, Name: constant.StringVal(tv.Value)}
	case tv.Value != nil:
		return &expr{Op: opPlain}
	}
	switch e := e.(type) {
	case *ast.Ident:
		return l.named(e, e)
	case *ast.SelectorExpr:
		return l.selector(e)
	case *ast.CallExpr:
		return l.call(e)
	case *ast.FuncLit:
		return &expr{Op: opLiteral, Literal: l.function(l.info.TypeOf(e).(*types.Signature), e.Body), Site: l.site(e)}
	case *ast.CompositeLit:
		return l.composite(e)
	case *ast.ParenExpr:
		return l.expr(e.X)
	case *ast.StarExpr:
		return l.expr(e.X)
	case *ast.TypeAssertExpr:
		return anyOf(l.expr(e.X))
	case *ast.IndexListExpr:
		return l.expr(e.X)
	case *ast.IndexExpr:
		if l.info.Types[e.Index].IsType() {
			return l.expr(e.X)
		}
		element := field(l.expr(e.X), elements)
		element.Args = append(element.Args, l.expr(e.Index))
		return element
	case *ast.SliceExpr:
		bounds := &expr{Op: opPlain, Args: l.exprs([]ast.Expr{e.Low, e.High, e.Max})}
		return anyOf(l.expr(e.X), bounds)
	case *ast.UnaryExpr:
		switch e.Op {
		case token.AND:
			return anyOf(l.expr(e.X))
		case token.ARROW:
			return field(l.expr(e.X), elements)
		case token.NOT:
			return &expr{Op: opNot, Args: []*expr{l.expr(e.X)}}
		}
		return &expr{Op: opPlain, Args: []*expr{l.expr(e.X)}}
	case *ast.BinaryExpr:
		x := &expr{Op: opPlain, Args: []*expr{l.expr(e.X), l.expr(e.Y)}}
		switch e.Op {
		case token.LAND:
			x.Op = opAnd
		case token.LOR:
			x.Op = opOr
		}
		return x
	}
	return &expr{Op: opPlain}
}

// named lowers e, which is name or a package's qualification of it.
func (l *lowerer) named(e ast.Expr, name *ast.Ident) *expr {
	switch obj := l.info.ObjectOf(name).(type) {
	case *types.Func:
		return l.mention(e, obj)
	case *types.Var:
		if obj.Parent() != obj.Pkg().Scope() {
			return l.local(obj)
		}
		l.mentions[qualified(obj)] = true
		return &expr{Op: opGlobal, Name: qualified(obj)}
	}
	return &expr{Op: opPlain}
}

func (l *lowerer) mention(e ast.Expr, f *types.Func, receiver ...*expr) *expr {
	l.mentions[funcName(f)] = true
	return &expr{Op: opFunc, Name: funcName(f), Args: receiver, Site: l.site(e)}
}

func (l *lowerer) selector(e *ast.SelectorExpr) *expr {
	selection := l.info.Selections[e]
	if selection == nil || selection.Kind() == types.MethodExpr {
		return l.named(e, e.Sel)
	}
	x, t, path := l.expr(e.X), selection.Recv(), selection.Index()
	for _, index := range path[:len(path)-1] {
		embedded := pointee(t).Underlying().(*types.Struct).Field(index)
		x, t = field(x, embedded.Name()), embedded.Type()
		x.Type = l.typeOf(t)
	}
	method, isMethod := selection.Obj().(*types.Func)
	switch {
	case !isMethod:
		return field(x, e.Sel.Name)
	case types.IsInterface(t) && !isPrinter(funcName(method)):
		return &expr{Op: opMethod, Name: method.Name(), Args: []*expr{x}, Site: l.site(e)}
	}
	return l.mention(e, method, x)
}

func (l *lowerer) composite(e *ast.CompositeLit) *expr {
	fields, isStruct := pointee(l.info.TypeOf(e)).Underlying().(*types.Struct)
	x := &expr{Op: opObject}
	for i, element := range e.Elts {
		name := elements
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			if element = pair.Value; isStruct {
				name = pair.Key.(*ast.Ident).Name
			}
		} else if isStruct {
			name = fields.Field(i).Name()
		}
		x.Fields, x.Args = append(x.Fields, name), append(x.Args, l.expr(element))
	}
	return x
}

func (l *lowerer) call(e *ast.CallExpr) *expr {
	if l.info.Types[e.Fun].IsType() {
		return anyOf(l.expr(e.Args[0]))
	}
	args := l.exprs(e.Args)
	if len(args) == 1 {
		if tuple, ok := l.info.TypeOf(e.Args[0]).(*types.Tuple); ok {
			args = nil
			for i := range tuple.Len() {
				args = append(args, l.nth(e.Args, i, tuple.Len()))
			}
		}
	}
	if name, ok := ast.Unparen(e.Fun).(*ast.Ident); ok && l.info.Types[name].IsBuiltin() {
		return l.builtin(name.Name, e, args)
	}
	if signature, ok := l.info.TypeOf(e.Fun).Underlying().(*types.Signature); ok && signature.Variadic() && !e.Ellipsis.IsValid() {
		fixed := signature.Params().Len() - 1
		args = append(args[:fixed:fixed], listOf(args[fixed:]...))
	}
	return &expr{Op: opCall, Args: append([]*expr{l.expr(e.Fun)}, args...), Site: l.site(e)}
}

func (l *lowerer) builtin(name string, e *ast.CallExpr, args []*expr) *expr {
	switch name {
	case "panic":
		return anyOf()
	case "new":
		if !l.info.Types[e.Args[0]].IsType() {
			return anyOf(args[0])
		}
		return &expr{Op: opObject}
	case "make":
		return listOf(&expr{Op: opPlain, Args: args})
	case "append":
		if args[0] = field(args[0], elements); e.Ellipsis.IsValid() {
			args[1] = field(args[1], elements)
		}
		return listOf(anyOf(args...))
	}
	return &expr{Op: opPlain, Args: args}
}
