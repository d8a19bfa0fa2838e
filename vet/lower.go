package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/types/typeutil"
)

// A lowerer turns a package's declarations and statements into its outline.
type lowerer struct {
	pass      *analysis.Pass
	info      *types.Info
	types     map[types.Type]staticType
	variables map[*types.Var]variable
	allowed   map[int]bool    // of the present file
	mentions  map[string]bool // of the present declaration
	results   *types.Tuple    // of the present function
}

func lower(pass *analysis.Pass) *outline {
	l := &lowerer{pass: pass, info: pass.TypesInfo, types: map[types.Type]staticType{}, variables: map[*types.Var]variable{}}
	o := &outline{Path: pass.Pkg.Path(), Promoted: promotions(pass.Pkg)}
	declare := func(name string, build func() *function) {
		l.mentions = map[string]bool{}
		f := build()
		f.Name, f.Mentions = name, slices.Sorted(maps.Keys(l.mentions))
		o.Functions = append(o.Functions, f)
	}
	for _, file := range pass.Files {
		l.allowed = allowedLines(pass.Fset, file)
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.FuncDecl); ok && decl.Body != nil {
				obj := l.info.Defs[decl.Name].(*types.Func)
				declare(funcName(obj), func() *function { return l.function(obj.Signature(), decl.Body) })
			}
			for _, spec := range variableSpecs(decl) {
				for i, name := range spec.Names {
					declare(o.Path+"."+name.Name, func() *function {
						return &function{Body: []*stmt{{Op: doReturn, X: l.initial(spec, i)}}}
					})
				}
			}
		}
	}
	return o
}

func variableSpecs(decl ast.Decl) (specs []*ast.ValueSpec) {
	if decl, ok := decl.(*ast.GenDecl); ok && decl.Tok == token.VAR {
		for _, spec := range decl.Specs {
			specs = append(specs, spec.(*ast.ValueSpec))
		}
	}
	return specs
}

func (l *lowerer) initial(spec *ast.ValueSpec, i int) *expr {
	if len(spec.Values) == 0 {
		return l.zero(l.info.TypeOf(spec.Names[i]))
	}
	return l.nth(spec.Values, i, len(spec.Names))
}

// nth returns the i-th of the n values that list gives.
func (l *lowerer) nth(list []ast.Expr, i, n int) *expr {
	if len(list) == n {
		return l.expr(list[i])
	}
	return l.component(list[0], l.expr(list[0]), i)
}

// component returns the i-th value of source, a call or a comma-ok form, which was lowered to x.
func (l *lowerer) component(source ast.Expr, x *expr, i int) *expr {
	if _, isCall := ast.Unparen(source).(*ast.CallExpr); isCall {
		x = field(x, strconv.Itoa(i))
		x.Type = l.typeOf(l.info.TypeOf(source).(*types.Tuple).At(i).Type())
	} else if i > 0 {
		return &expr{Op: opPlain}
	}
	return x
}

func (l *lowerer) function(signature *types.Signature, body *ast.BlockStmt) *function {
	defer func(outer *types.Tuple) { l.results = outer }(l.results)
	l.results = signature.Results()
	f := &function{}
	if receiver := signature.Recv(); receiver != nil {
		f.Params = append(f.Params, l.variable(receiver))
	}
	for param := range signature.Params().Variables() {
		f.Params = append(f.Params, l.variable(param))
	}
	for result := range l.results.Variables() {
		f.Body = append(f.Body, &stmt{Op: doDefine, Target: l.local(result), X: l.zero(result.Type())})
	}
	f.Body = append(f.Body, l.block(body.List)...)
	return f
}

func (l *lowerer) block(list []ast.Stmt) (out []*stmt) {
	if l.onlyFails(list) {
		return []*stmt{{Op: doJump}}
	}
	for _, s := range list {
		out = append(out, l.stmt(s)...)
	}
	return out
}

// onlyFails reports whether a block always ends in a panic or its like, so that a break in it costs nothing.
func (l *lowerer) onlyFails(list []ast.Stmt) bool {
	if len(list) == 0 || !l.fails(list[len(list)-1]) {
		return false
	}
	// A program may well end in os.Exit or log.Fatal after doing all its work.
	simple := true
	for _, s := range list {
		ast.Inspect(s, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.ReturnStmt, *ast.BranchStmt, *ast.FuncLit:
				simple = false
			case *ast.Ident:
				f, ok := l.info.Uses[n].(*types.Func)
				simple = simple && (!ok || funcName(f) != compile)
			}
			return simple
		})
	}
	return simple
}

func (l *lowerer) fails(s ast.Stmt) bool {
	statement, ok := s.(*ast.ExprStmt)
	if !ok {
		return false
	}
	call, ok := ast.Unparen(statement.X).(*ast.CallExpr)
	if !ok {
		return false
	}
	switch callee := typeutil.Callee(l.info, call).(type) {
	case *types.Builtin:
		return callee.Name() == "panic"
	case *types.Func:
		name := funcName(callee)
		return name == "os.Exit" || (strings.HasPrefix(name, "log.") || strings.HasPrefix(name, "testing.")) &&
			(strings.HasPrefix(callee.Name(), "Fatal") || strings.HasPrefix(callee.Name(), "Panic"))
	}
	return false
}

func (l *lowerer) stmt(s ast.Stmt) []*stmt {
	switch s := s.(type) {
	case *ast.ExprStmt:
		return []*stmt{{Op: doEval, X: l.expr(s.X)}}
	case *ast.DeferStmt:
		return []*stmt{{Op: doDefer, X: l.expr(s.Call)}}
	case *ast.GoStmt:
		return []*stmt{{Op: doGo, X: l.expr(s.Call)}}
	case *ast.SendStmt:
		return []*stmt{{Op: doAssign, Target: field(l.expr(s.Chan), elements), X: l.expr(s.Value)}}
	case *ast.LabeledStmt:
		return l.stmt(s.Stmt)
	case *ast.BlockStmt:
		return l.block(s.List)
	case *ast.BranchStmt:
		if s.Tok == token.BREAK || s.Tok == token.CONTINUE {
			return []*stmt{{Op: doJump}}
		}
	case *ast.ReturnStmt:
		return []*stmt{{Op: doReturn, X: l.returned(s.Results)}}
	case *ast.DeclStmt:
		var out []*stmt
		for _, spec := range variableSpecs(s.Decl) {
			for i, name := range spec.Names {
				out = append(out, l.assign(name, l.initial(spec, i)))
			}
		}
		return out
	case *ast.AssignStmt:
		return l.assignment(s)
	case *ast.IfStmt:
		return append(l.stmt(s.Init), &stmt{Op: doIf, X: l.expr(s.Cond), Body: l.block(s.Body.List), Else: l.stmt(s.Else)})
	case *ast.ForStmt:
		body := append([]*stmt{{Op: doBlock, Body: l.block(s.Body.List)}}, l.stmt(s.Post)...)
		return append(l.stmt(s.Init), &stmt{Op: doIf, X: l.expr(s.Cond), Body: body})
	case *ast.RangeStmt:
		return []*stmt{l.rangeLoop(s)}
	case *ast.SwitchStmt:
		return append(l.stmt(s.Init), l.switchCases(s))
	case *ast.TypeSwitchStmt:
		return append(l.stmt(s.Init), l.typeCases(s)...)
	case *ast.SelectStmt:
		var out []*stmt
		for _, clause := range s.Body.List {
			clause := clause.(*ast.CommClause)
			out = append(out, &stmt{Op: doBlock, Body: append(l.stmt(clause.Comm), l.block(clause.Body)...)})
		}
		return out
	}
	return nil
}

func (l *lowerer) returned(list []ast.Expr) *expr {
	results := l.exprs(list)
	if len(list) == 0 {
		for result := range l.results.Variables() {
			results = append(results, l.local(result))
		}
	}
	if len(results) == 1 {
		return results[0]
	}
	tuple := &expr{Op: opObject, Args: results}
	for i := range results {
		tuple.Fields = append(tuple.Fields, strconv.Itoa(i))
	}
	return tuple
}

func (l *lowerer) assignment(s *ast.AssignStmt) []*stmt {
	if s.Tok != token.ASSIGN && s.Tok != token.DEFINE {
		return []*stmt{{Op: doEval, X: l.expr(s.Rhs[0])}}
	}
	if len(s.Lhs) == 1 {
		return []*stmt{l.assign(s.Lhs[0], l.expr(s.Rhs[0]))}
	}
	// Every value is computed before any is stored.
	var compute, store []*stmt
	for _, source := range s.Rhs {
		temporary := l.local(types.NewVar(token.NoPos, nil, "", l.info.TypeOf(source)))
		compute = append(compute, &stmt{Op: doDefine, Target: temporary, X: l.expr(source)})
	}
	for i, target := range s.Lhs {
		if len(s.Rhs) > 1 {
			store = append(store, l.assign(target, compute[i].Target))
		} else {
			store = append(store, l.assign(target, l.component(s.Rhs[0], compute[0].Target, i)))
		}
	}
	return append(compute, store...)
}

func (l *lowerer) assign(target ast.Expr, x *expr) *stmt {
	if name, ok := ast.Unparen(target).(*ast.Ident); ok {
		switch v, _ := l.info.ObjectOf(name).(*types.Var); {
		case v == nil || name.Name == "_":
			return &stmt{Op: doEval, X: x}
		case l.info.Defs[name] != nil:
			return &stmt{Op: doDefine, Target: l.local(v), X: x}
		case v.Parent() == l.pass.Pkg.Scope().Innermost(name.Pos()):
			return &stmt{Op: doReplace, Target: l.local(v), X: x}
		}
	}
	return &stmt{Op: doAssign, Target: l.expr(target), X: x}
}

// rangeLoop makes the body a literal, as the compiler does for a range over a function.
func (l *lowerer) rangeLoop(s *ast.RangeStmt) *stmt {
	body := &function{LoopBody: true}
	for _, target := range []ast.Expr{s.Key, s.Value} {
		if target == nil {
			continue
		}
		param := l.local(types.NewVar(token.NoPos, nil, "", l.info.TypeOf(target)))
		body.Params = append(body.Params, param.Variable)
		body.Body = append(body.Body, l.assign(target, param))
	}
	body.Body = append(body.Body, l.block(s.Body.List)...)

	loop := &stmt{Op: doRange, X: l.expr(s.X), Element: 1}
	loop.Target = &expr{Op: opLiteral, Literal: body, Site: l.site(s.X)}
	switch t := l.info.TypeOf(s.X).Underlying().(type) {
	case *types.Chan:
		loop.Element = 0
	case *types.Signature:
		if yield, ok := t.Params().At(0).Type().Underlying().(*types.Signature); ok {
			loop.Element = yield.Params().Len() - 1
		}
	}
	return loop
}

// switchCases returns a chain of ifs.
func (l *lowerer) switchCases(s *ast.SwitchStmt) *stmt {
	var chain []*stmt
	for _, clause := range s.Body.List {
		if clause := clause.(*ast.CaseClause); clause.List == nil {
			chain = l.block(clause.Body)
		}
	}
	for _, clause := range slices.Backward(s.Body.List) {
		if clause := clause.(*ast.CaseClause); clause.List != nil {
			cond := &expr{Op: opPlain, Args: l.exprs(clause.List)}
			if s.Tag == nil && len(cond.Args) == 1 {
				cond = cond.Args[0]
			}
			chain = []*stmt{{Op: doIf, X: cond, Body: l.block(clause.Body), Else: chain}}
		}
	}
	return &stmt{Op: doBlock, Body: append([]*stmt{{Op: doEval, X: l.expr(s.Tag)}}, chain...)}
}

func (l *lowerer) typeCases(s *ast.TypeSwitchStmt) (out []*stmt) {
	var guard ast.Expr
	switch assign := s.Assign.(type) {
	case *ast.AssignStmt:
		guard = assign.Rhs[0]
	case *ast.ExprStmt:
		guard = assign.X
	}
	operand := ast.Unparen(guard).(*ast.TypeAssertExpr).X
	subject := l.local(types.NewVar(token.NoPos, nil, "", l.info.TypeOf(operand)))
	out = append(out, &stmt{Op: doDefine, Target: subject, X: l.expr(operand)})
	for _, clause := range s.Body.List {
		if v, ok := l.info.Implicits[clause].(*types.Var); ok {
			out = append(out, &stmt{Op: doDefine, Target: l.local(v), X: subject})
		}
		out = append(out, &stmt{Op: doBlock, Body: l.block(clause.(*ast.CaseClause).Body)})
	}
	return out
}
