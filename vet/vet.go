// Package vet finds likely graph breaks without running the code.
//
// Each package that uses tensors is lowered to an outline: its calls, and where its values flow. Outlines
// travel to importers as facts. Wherever a function reaches gocompile.Compile, the analyzer walks it
// through those outlines much as the tracer would run it, keeping for each tensor only whether the call
// has computed it.
package vet

import "golang.org/x/tools/go/analysis"

// Analyzer reports reads of tensor values inside functions given to gocompile.Compile.
var Analyzer = &analysis.Analyzer{
	Name: "graphbreak",
	Doc: `find likely graph breaks in functions given to gocompile.Compile

A break is the host needing a value that the compiled call has yet to compute:
Item, Ints, ToSlice, formatting a tensor, or the row count of a piece of SplitBy.
A //gocompile:allow comment marks a deliberate one.

It also reports a call of Var or Std that seems to give a dimension where the
correction belongs.`,
	FactTypes: []analysis.Fact{new(outlines)},
	Run:       run,
}

const (
	rootPath   = "github.com/gocompile/gocompile"
	tensorPath = rootPath + "/tensor"
	tensorType = tensorPath + ".Tensor"
	compile    = rootPath + ".Compile"
)

func run(pass *analysis.Pass) (any, error) {
	// The walk knows what these two do, and must not look inside them.
	if path := pass.Pkg.Path(); path == rootPath || path == tensorPath {
		pass.ExportPackageFact(&outlines{})
		return nil, nil
	}
	imported, usesTensors := importOutlines(pass)
	if !usesTensors {
		return nil, nil
	}
	checkCorrections(pass)
	own := lower(pass)
	all := &outlines{append(imported, own)}
	p := link(all.Packages)
	r := newReporter(pass, p, own)
	for _, entry := range p.reachingCompile(own) {
		walk(p, own.Path, entry, r.add)
	}
	r.flush()
	pass.ExportPackageFact(all)
	return nil, nil
}

// importOutlines returns the outlines of the package's dependencies, and whether tensor is among them.
func importOutlines(pass *analysis.Pass) (all []*outline, usesTensors bool) {
	seen := map[string]bool{}
	for _, pkg := range pass.Pkg.Imports() {
		var fact outlines
		if !pass.ImportPackageFact(pkg, &fact) {
			continue
		}
		usesTensors = true
		for _, o := range fact.Packages {
			if !seen[o.Path] {
				seen[o.Path] = true
				all = append(all, o)
			}
		}
	}
	return all, usesTensors
}
