package vet

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/token"

	"golang.org/x/tools/go/analysis"
)

// checkCorrections reports calls such as x.Std(-1), which in PyTorch name a dimension.
func checkCorrections(pass *analysis.Pass) {
	for _, file := range pass.Files {
		allowed := allowedLines(pass.Fset, file)
		for n := range ast.Preorder(file) {
			for _, name := range []string{"Var", "Std"} {
				method, ok := tensorMethod(pass.TypesInfo, n, name)
				if !ok || allowed[pass.Fset.PositionFor(method.Sel.Pos(), false).Line] || !takesDimensionFirst(pass, n.(*ast.CallExpr)) {
					continue
				}
				pass.Report(analysis.Diagnostic{Pos: method.Sel.Pos(), End: n.End(), Category: "correction", Message: fmt.Sprintf(
					"the first argument of %[1]s is the correction, not a dimension; write %[1]s(1, dim), or %[1]s(1.0) to reduce everything", name)})
			}
		}
	}
}

// takesDimensionFirst reports whether a call begins with a negative constant, or with an integer literal and no dimension.
func takesDimensionFirst(pass *analysis.Pass, call *ast.CallExpr) bool {
	if len(call.Args) == 0 {
		return false
	}
	if value := pass.TypesInfo.Types[call.Args[0]].Value; value != nil && constant.Sign(value) < 0 {
		return true
	}
	last, _ := call.Args[len(call.Args)-1].(*ast.SelectorExpr)
	reducesAll := len(call.Args) == 1 || len(call.Args) == 2 && last != nil && last.Sel.Name == "KeepDims"
	literal, ok := call.Args[0].(*ast.BasicLit)
	return reducesAll && ok && literal.Kind == token.INT
}
