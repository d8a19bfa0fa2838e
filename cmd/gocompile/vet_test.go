package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const brokenStep = `package main

import (
	"fmt"

	"example.com/user/experts"
	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func main() {
	var report gocompile.Report
	step := gocompile.Compile(func(x, ids *tensor.Tensor) {
		loss := experts.Run(x, ids).Sum()
		fmt.Println("loss", loss.Item())
	}, gocompile.Into(&report))
	step(tensor.Ones(tensor.F32, 3, 2), tensor.FromSlice([]int{0, 1, 1}))
	fmt.Println("breaks", len(report.Breaks()))
}
`

const brokenExperts = `package experts

import "github.com/gocompile/gocompile/tensor"

func Run(x, ids *tensor.Tensor) *tensor.Tensor {
	counts := ids.Bincount(2)
	return tensor.Cat(0, x.Split(counts.Ints())...)
}
`

// enterUserModule makes a module that uses this one, and has two breaks, the working directory.
func enterUserModule(t *testing.T) {
	t.Helper()
	repository, err := filepath.Abs("../..")
	check(t, err)
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "experts"), 0o777))
	writeFile(t, dir, "go.mod", "module example.com/user\n\ngo 1.26\n")
	writeFile(t, dir, "main.go", brokenStep)
	writeFile(t, dir, "experts/experts.go", brokenExperts)
	t.Chdir(dir)
	t.Setenv("GOWORK", "")
	goCommand(t, "work", "init", ".", repository)
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command("go", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, output)
	}
	return string(output)
}

func wantFindings(t *testing.T, output string) {
	t.Helper()
	for _, want := range []string{
		"main.go:14:11: graph break in experts.Run: Ints needs",
		"experts.go:7:31: ",
		"main.go:15:23: graph break: Item needs",
	} {
		if !strings.Contains(output, want) {
			t.Errorf("no %q in:\n%s", want, output)
		}
	}
}

func TestVetAgreesWithTheTracer(t *testing.T) {
	enterUserModule(t)
	r := command("vet", "./...")
	if wantFindings(t, r.stdout); r.status != exitFailed {
		t.Errorf("got %+v, want status 1", r)
	}
	// The break in the other package has no edit.
	r = command("vet", "--fix", "./...")
	if r.status != exitFailed || !strings.Contains(r.stderr, "fixed: 1") || strings.Count(r.stdout, "graph break") != 1 {
		t.Errorf("got %+v, want one break fixed and one left", r)
	}
	if got := goCommand(t, "run", "."); !strings.HasSuffix(got, "loss 6\nbreaks 1\n") {
		t.Errorf("the fixed program prints %q", got)
	}
}

func TestVetAsTheToolOfGoVet(t *testing.T) {
	tool := filepath.Join(t.TempDir(), "gocompile")
	goCommand(t, "build", "-o", tool, ".")
	enterUserModule(t)
	output, err := exec.Command("go", "vet", "-vettool="+tool, "./...").CombinedOutput()
	if wantFindings(t, string(output)); err == nil {
		t.Error("go vet succeeded")
	}
}

func TestVetFindsNothingInThisRepository(t *testing.T) {
	t.Chdir("../..")
	if r := command("vet", "./..."); r != (result{}) {
		t.Errorf("got %+v", r)
	}
}

func TestVetBadInput(t *testing.T) {
	for line, want := range map[string]int{"vet": exitUsage, "vet --mend .": exitUsage, "vet ./nowhere": exitFailed} {
		if r := command(strings.Fields(line)...); r.status != want || r.stdout != "" || r.stderr == "" {
			t.Errorf("%s: got %+v, want status %d", line, r, want)
		}
	}
}
