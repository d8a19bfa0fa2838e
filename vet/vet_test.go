package vet_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/analysis/analysistest"

	"github.com/gocompile/gocompile/vet"
)

// TestAnalyzer checks the packages under testdata against their "want" comments and golden files. They
// are loaded as a part of this module, so they use the real tensor package, and all at once, because
// loading takes most of the time.
func TestAnalyzer(t *testing.T) {
	module, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	var patterns []string
	for _, name := range []string{"reads", "quiet", "reach", "library", "facade", "client", "fixes"} {
		patterns = append(patterns, "./vet/testdata/"+name)
	}
	results := analysistest.RunWithSuggestedFixes(t, module, vet.Analyzer, patterns...)

	var chain, categories []string
	for _, r := range results {
		for _, d := range r.Action.Diagnostics {
			categories = append(categories, d.Category)
			if !strings.Contains(d.Message, "in facade.Mean") {
				continue
			}
			for _, link := range d.Related {
				at := r.Action.Package.Fset.Position(link.Pos)
				chain = append(chain, fmt.Sprintf("%s:%d: %s", filepath.Base(at.Filename), at.Line, link.Message))
			}
		}
	}
	want := []string{
		"client.go:12: compiled here",
		"facade.go:9: calls library.Value",
		"library.go:8: Item needs the tensor's value on the host",
	}
	if !slices.Equal(chain, want) {
		t.Errorf("the chain is %q, want %q", chain, want)
	}
	slices.Sort(categories)
	if got := slices.Compact(categories); !slices.Equal(got, []string{"correction", "format", "read", "rows", "size"}) {
		t.Errorf("the categories are %q", got)
	}
}
