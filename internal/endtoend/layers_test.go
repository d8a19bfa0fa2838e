package endtoend

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const modulePath = "github.com/gocompile/gocompile"

// rows lists every package, from the top down. The root package is ".".
var rows = [][]string{
	{"internal/endtoend", "internal/fuzz"},
	{"cmd/gocompile", "internal/standin"},
	{"internal/train", "internal/generate", "internal/doctor", "internal/vetdriver"},
	{"nn/llama"},
	{"nn/fsdp", "nn/float8"},
	{"nn", "nn/optim", "gocompiletest", "vet"},
	{".", "internal/compare", "internal/tensorfile"},
	{"tensor", "internal/profile", "internal/report"},
	{"trace", "internal/blame"},
	{"runtime"},
	{"runtime/gpu", "runtime/cuda"},
	{"runtime/sim"},
	{"runtime/sim/machine"},
	{"runtime/sim/memory", "runtime/sim/syntax"},
	{"codegen", "codegen/cpu", "codegen/ptx", "internal/interp"},
	{"passes", "guards", "internal/ranks", "internal/approx"},
	{"graph", "graph/kernel", "internal/dataset"},
	{"internal/cache", "internal/driver", "internal/hostmem", "internal/llvm", "internal/mpi", "internal/nccl", "internal/safetensors", "internal/threads", "internal/tokenizer", "internal/units"},
}

// TestImportsGoOneWay checks that a package imports only its parent and packages in rows below its own.
func TestImportsGoOneWay(t *testing.T) {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	list.Dir = root
	out, err := list.Output()
	check(t, err)
	rowOf := func(name string) int {
		return slices.IndexFunc(rows, func(row []string) bool { return slices.Contains(row, name) })
	}
	packages := 0
	for line := range strings.Lines(string(out)) {
		var own []string
		for _, name := range strings.Fields(line) {
			if rest, ok := strings.CutPrefix(name, modulePath); ok {
				own = append(own, path.Clean("."+rest))
			}
		}
		if packages++; rowOf(own[0]) < 0 {
			t.Errorf("%s has no row", own[0])
		}
		for _, imported := range own[1:] {
			if rowOf(imported) <= rowOf(own[0]) && (imported != path.Dir(own[0]) || imported == ".") {
				t.Errorf("%s imports %s, which is not below it", own[0], imported)
			}
		}
	}
	if listed := len(slices.Concat(rows...)); packages != listed {
		t.Errorf("the rows name %d packages, and there are %d", listed, packages)
	}
}
