package passes

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
)

var update = flag.Bool("update", false, "rewrite the expected results in testdata")

const arrow = "=>\n"

// TestGolden runs each file testdata/PASS.CASE.ir: a graph, an arrow, and what the pass makes of it.
// A pass over the schedule runs after those over the schedule that come before it.
func TestGolden(t *testing.T) {
	table := slices.Concat(preparing, compiling)
	firstScheduling := slices.IndexFunc(table, func(p pass) bool { return p.schedule != nil })
	for i, p := range table {
		files, err := filepath.Glob(filepath.Join("testdata", p.name+".*.ir"))
		if err != nil || len(files) == 0 {
			t.Errorf("the pass %s has no test (%v)", p.name, err)
		}
		for _, file := range files {
			t.Run(filepath.Base(file), func(t *testing.T) {
				golden(t, file, func(g *graph.Graph) string {
					if p.rewrite != nil {
						g = removeDead(p.rewrite(g))
						if err := graph.Verify(g); err != nil {
							t.Error(err)
						}
						return g.String()
					}
					s := schedule{graph: g}
					Options{Verify: true}.run(table[firstScheduling:i+1], &s)
					return s.program().String()
				})
			})
		}
	}
}

func golden(t *testing.T, file string, run func(*graph.Graph) string) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	in, want, _ := strings.Cut(string(text), arrow)
	g, err := graph.Parse(in)
	if err != nil {
		t.Fatal(err)
	}
	for _, n := range g.Nodes {
		n.Backward = strings.Contains(in, "# All of this is a backward pass.")
	}
	got := run(g)
	if *update {
		if err := os.WriteFile(file, []byte(in+arrow+got), 0o666); err != nil {
			t.Fatal(err)
		}
	} else if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
