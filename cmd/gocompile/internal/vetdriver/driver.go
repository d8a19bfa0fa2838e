// Package vetdriver runs the analyzer of package vet for the gocompile command, on its own or as the tool
// of go vet.
package vetdriver

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/analysis/unitchecker"
	"golang.org/x/tools/go/packages"

	"github.com/gocompile/gocompile/vet"
)

// A Note is a message about a place in the source.
type Note struct {
	Position token.Position
	Message  string
}

// A Finding is a likely graph break, and the calls that lead to it.
type Finding struct {
	Note
	Chain []Note
	edits []edit
}

// Check returns the findings in the packages that match the patterns, in order of position.
func Check(patterns []string, tests bool) ([]Finding, error) {
	pkgs, err := load(patterns, tests)
	if err != nil {
		return nil, err
	}
	graph, err := checker.Analyze([]*analysis.Analyzer{vet.Analyzer}, pkgs, nil)
	if err != nil {
		return nil, err
	}
	var findings []Finding
	for _, action := range graph.Roots {
		if action.Err != nil {
			return nil, fmt.Errorf("%s: %w", action.Package.PkgPath, action.Err)
		}
		for _, d := range action.Diagnostics {
			findings = append(findings, newFinding(action.Package.Fset, d))
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		p, q := a.Position, b.Position
		return cmp.Or(cmp.Compare(p.Filename, q.Filename), cmp.Compare(p.Offset, q.Offset), cmp.Compare(a.Message, b.Message))
	})
	// A package with tests is checked both with and without them.
	return slices.CompactFunc(findings, func(a, b Finding) bool { return a.Note == b.Note }), nil
}

func load(patterns []string, tests bool) ([]*packages.Package, error) {
	pkgs, err := packages.Load(&packages.Config{Mode: packages.LoadAllSyntax | packages.NeedModule, Tests: tests}, patterns...)
	if err != nil {
		return nil, err
	}
	if len(pkgs) == 0 {
		return nil, fmt.Errorf("no packages match %s", strings.Join(patterns, " "))
	}
	var problems []error
	for pkg := range packages.Postorder(pkgs) {
		for _, problem := range pkg.Errors {
			problems = append(problems, errors.New(strings.TrimPrefix(problem.Error(), "-: ")))
		}
	}
	return pkgs, errors.Join(problems...)
}

func newFinding(fset *token.FileSet, d analysis.Diagnostic) Finding {
	f := Finding{Note: Note{fset.Position(d.Pos), d.Message}}
	for _, related := range d.Related {
		f.Chain = append(f.Chain, Note{fset.Position(related.Pos), related.Message})
	}
	if len(d.SuggestedFixes) > 0 {
		for _, e := range d.SuggestedFixes[0].TextEdits {
			file := fset.File(e.Pos)
			f.edits = append(f.edits, edit{file.Name(), file.Offset(e.Pos), file.Offset(e.End), string(e.NewText)})
		}
	}
	return f
}

// IsToolCall reports whether args are those with which go vet runs its tool: a question about the tool,
// or flags and then one package's configuration file.
func IsToolCall(args []string) bool {
	if len(args) == 0 {
		return false
	}
	if args[0] == "-flags" || args[0] == "-V=full" {
		return true
	}
	return strings.HasSuffix(args[len(args)-1], ".cfg") && (len(args) == 1 || strings.HasPrefix(args[0], "-"))
}

// ServeToolCall answers go vet, and exits.
func ServeToolCall() { unitchecker.Main(vet.Analyzer) }
