package endtoend

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const modulePath = "github.com/gocompile/gocompile"

// layers lists the top-level folders, from the top down. The root package is ".".
var layers = [][]string{
	{"cmd", "examples"}, {"nn", "gocompiletest", "vet"}, {"."}, {"internal"}, {"tensor"}, {"trace"}, {"runtime"}, {"codegen"},
	{"passes", "guards"}, {"graph"},
}

// TestImportsGoOneWay checks that a package imports only from its own top-level folder and from layers below it.
// Within a folder, Go itself forbids a cycle.
func TestImportsGoOneWay(t *testing.T) {
	list := exec.Command("go", "list", "-e", "-tags", "cuda,nccl", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	list.Dir = root
	out, err := list.Output()
	check(t, err)
	layerOf := func(folder string) int {
		return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, folder) })
	}
	imports := 0
	for line := range strings.Lines(string(out)) {
		var folders []string
		for _, name := range strings.Fields(line) {
			if rest, ok := strings.CutPrefix(name, modulePath); ok {
				folder, _, _ := strings.Cut(path.Clean("."+rest), "/")
				folders = append(folders, folder)
			}
		}
		own, name := folders[0], strings.Fields(line)[0]
		if layerOf(own) < 0 {
			t.Errorf("%s is in no layer", name)
		}
		for _, imported := range folders[1:] {
			if imports++; imported != own && layerOf(imported) <= layerOf(own) {
				t.Errorf("%s imports from %s, which is not below it", name, imported)
			}
		}
	}
	if imports == 0 {
		t.Error("go list named no import")
	}
}
