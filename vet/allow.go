package vet

import (
	"go/ast"
	"go/token"
	"strings"
)

const allowDirective = "//gocompile:allow"

// allowedLines returns the lines of a file that allow a break. A directive after code covers its own
// line. On a line of its own it covers whatever starts below its comment, to the end of that.
func allowedLines(fset *token.FileSet, file *ast.File) map[int]bool {
	line := func(pos token.Pos) int { return fset.PositionFor(pos, false).Line }
	var reach map[int]int
	allowed := map[int]bool{}
	for _, group := range file.Comments {
		for _, comment := range group.List {
			if strings.Fields(comment.Text)[0] != allowDirective {
				continue
			}
			if reach == nil {
				reach = reachOfLines(file, line)
			}
			at := line(comment.Pos())
			allowed[at] = true
			if _, afterCode := reach[at]; !afterCode {
				below := line(group.End()) + 1
				for n := below; n <= reach[below]; n++ {
					allowed[n] = true
				}
			}
		}
	}
	return allowed
}

// reachOfLines maps each line of code to the last line of what starts on it.
func reachOfLines(file *ast.File, line func(token.Pos) int) map[int]int {
	reach := map[int]int{}
	ast.Inspect(file, func(n ast.Node) bool {
		if _, isComment := n.(*ast.CommentGroup); n == nil || isComment {
			return false
		}
		first, last := line(n.Pos()), line(n.End())
		reach[first], reach[last] = max(reach[first], last), max(reach[last], last)
		return true
	})
	return reach
}
