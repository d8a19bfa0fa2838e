package vet

import (
	"fmt"
	"go/ast"
	"go/format"
	"go/token"
	"go/types"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ast/astutil"
	"golang.org/x/tools/go/types/typeutil"
)

// enclosing returns the nodes around call, from its parent to its file.
func enclosing(pass *analysis.Pass, call *ast.CallExpr) []ast.Node {
	for _, file := range pass.Files {
		if call != nil && file.FileStart <= call.Pos() && call.Pos() < file.FileEnd {
			nodes, _ := astutil.PathEnclosingInterval(file, call.Pos(), call.End())
			return nodes[slices.Index(nodes, ast.Node(call))+1:]
		}
	}
	return nil
}

func calleeName(info *types.Info, call *ast.CallExpr) string {
	if f, ok := typeutil.Callee(info, call).(*types.Func); ok {
		return funcName(f)
	}
	return ""
}

// tensorMethod returns the selector of a call of that method directly on a tensor.
func tensorMethod(info *types.Info, n ast.Node, name string) (*ast.SelectorExpr, bool) {
	call, ok := n.(*ast.CallExpr)
	if !ok {
		return nil, false
	}
	selector, ok := call.Fun.(*ast.SelectorExpr)
	return selector, ok && selector.Sel.Name == name && info.Types[selector.X].IsValue() && isTensor(info.TypeOf(selector.X))
}

func replace(pos, end token.Pos, text string) analysis.TextEdit {
	return analysis.TextEdit{Pos: pos, End: end, NewText: []byte(text)}
}

// splitByFix turns Split(counts.Ints()) into SplitBy(counts).
func splitByFix(pass *analysis.Pass, read *ast.CallExpr) (fix analysis.SuggestedFix, ok bool) {
	nodes := enclosing(pass, read)
	if len(nodes) == 0 {
		return fix, false
	}
	ints, isInts := tensorMethod(pass.TypesInfo, read, "Ints")
	split, isSplit := tensorMethod(pass.TypesInfo, nodes[0], "Split")
	if !isInts || !isSplit {
		return fix, false
	}
	return analysis.SuggestedFix{Message: "Use SplitBy", TextEdits: []analysis.TextEdit{
		replace(split.Sel.Pos(), split.Sel.End(), "SplitBy"),
		replace(ints.X.End(), read.End(), ""),
	}}, true
}

// observeFix moves a statement that logs one tensor into gocompile.Observe.
func observeFix(pass *analysis.Pass, read *ast.CallExpr) (fix analysis.SuggestedFix, ok bool) {
	nodes := enclosing(pass, read)
	at := slices.IndexFunc(nodes, func(n ast.Node) bool { _, ok := n.(ast.Stmt); return ok })
	if at < 0 {
		return fix, false
	}
	statement, ok := nodes[at].(*ast.ExprStmt)
	if !ok {
		return fix, false
	}
	call, ok := statement.X.(*ast.CallExpr)
	if !ok || !onlyLogs(pass.TypesInfo, call) {
		return fix, false
	}
	uses, ok := loggedTensor(pass.TypesInfo, call)
	if !ok {
		return fix, false
	}
	var subject strings.Builder
	if format.Node(&subject, pass.Fset, uses[0]) != nil {
		return fix, false
	}

	file := nodes[len(nodes)-1].(*ast.File)
	root, importRoot, rootOK := importName(pass, file, rootPath, call.Pos())
	tensor, importTensor, tensorOK := importName(pass, file, tensorPath, call.Pos())
	edits, param := slices.Concat(importRoot, importTensor), subject.String()
	if !token.IsIdentifier(param) {
		param = unusedName(call)
		for _, use := range uses {
			edits = append(edits, replace(use.Pos(), use.End(), param))
		}
	}
	opening := fmt.Sprintf("%s.Observe(%s, func(%s *%s.Tensor) { ", root, &subject, param, tensor)
	edits = append(edits, replace(call.Pos(), call.Pos(), opening), replace(call.End(), call.End(), " })"))
	return analysis.SuggestedFix{Message: "Log after the step, in Observe", TextEdits: edits}, rootOK && tensorOK
}

func onlyLogs(info *types.Info, call *ast.CallExpr) bool {
	name := calleeName(info, call)
	if strings.HasPrefix(name, "fmt.Fprint") {
		stream := types.ExprString(call.Args[0])
		return stream == "os.Stdout" || stream == "os.Stderr"
	}
	p, _ := findPrinter(name)
	return p.logs
}

// loggedTensor returns the mentions of the one tensor in a log call. It fails if there are more, or if
// the call has parts whose effects must not be put off.
func loggedTensor(info *types.Info, log *ast.CallExpr) (uses []ast.Expr, ok bool) {
	ok = true
	ast.Inspect(log, func(n ast.Node) bool {
		e, isExpr := n.(ast.Expr)
		if !isExpr || !info.Types[e].IsValue() {
			return true
		}
		if isTensor(info.TypeOf(e)) {
			uses = append(uses, e)
			ok = ok && types.ExprString(e) == types.ExprString(uses[0])
			return false
		}
		switch e := e.(type) {
		case *ast.CallExpr:
			name := calleeName(info, e)
			ok = ok && (e == log || info.Types[e.Fun].IsType() || info.Types[e.Fun].IsBuiltin() ||
				strings.HasPrefix(name, tensorPath+".") || strings.HasPrefix(name, "log/slog.") ||
				strings.HasPrefix(name, "math.") || strings.HasPrefix(name, "fmt.Sprint"))
		case *ast.UnaryExpr:
			ok = ok && e.Op != token.ARROW
		}
		return true
	})
	for _, arg := range log.Args {
		t := info.TypeOf(arg)
		ok = ok && (isTensor(t) || !describeType(t).PrintsTensor)
	}
	return uses, ok && len(uses) > 0
}

func unusedName(within ast.Node) string {
	used := map[string]bool{}
	for n := range ast.Preorder(within) {
		if name, ok := n.(*ast.Ident); ok {
			used[name.Name] = true
		}
	}
	name := "value"
	for i := 2; used[name]; i++ {
		name = "value" + strconv.Itoa(i)
	}
	return name
}

// importName returns a package's name at pos, with the edit that imports it if the file does not.
// It fails if the name means something else there.
func importName(pass *analysis.Pass, file *ast.File, importPath string, pos token.Pos) (string, []analysis.TextEdit, bool) {
	lookup := func(name string) types.Object {
		_, obj := pass.Pkg.Scope().Innermost(pos).LookupParent(name, pos)
		return obj
	}
	for _, spec := range file.Imports {
		if name := pass.TypesInfo.PkgNameOf(spec); name != nil && name.Imported().Path() == importPath {
			return name.Name(), nil, lookup(name.Name()) == name
		}
	}
	name, quoted := path.Base(importPath), strconv.Quote(importPath)
	edit := replace(file.Name.End(), file.Name.End(), "\n\nimport "+quoted)
	if decl, ok := file.Decls[0].(*ast.GenDecl); ok && decl.Tok == token.IMPORT && len(decl.Specs) > 0 && decl.Rparen.IsValid() {
		last := decl.Specs[len(decl.Specs)-1].Pos()
		edit = replace(last, last, quoted+"\n\t")
	}
	return name, []analysis.TextEdit{edit}, lookup(name) == nil
}
