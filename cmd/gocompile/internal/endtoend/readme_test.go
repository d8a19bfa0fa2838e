package endtoend

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestReadmeExample builds the README's program as a module of its own, with no cgo, and runs it.
func TestReadmeExample(t *testing.T) {
	read := func(path ...string) string {
		text, err := os.ReadFile(filepath.Join(path...))
		check(t, err)
		return string(text)
	}
	_, program, _ := strings.Cut(read(root, "README.md"), "```go\n")
	program, _, _ = strings.Cut(program, "```")

	checkout, err := filepath.Abs(root)
	check(t, err)
	module := strings.Replace(read(root, "go.mod"), "module "+modulePath, "module example.com/fit", 1) +
		fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", modulePath, checkout)
	dir := t.TempDir()
	for name, text := range map[string]string{"main.go": program, "go.mod": module, "go.sum": read(root, "go.sum")} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}

	cmd := exec.Command("go", "run", ".")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	var losses []float64
	for line := range strings.Lines(string(out)) {
		var step int
		var loss float64
		if _, err := fmt.Sscanf(line, "step %d: loss %f", &step, &loss); err != nil {
			t.Fatalf("it printed %q", line) // such as a warning that it fell back
		}
		losses = append(losses, loss)
	}
	if len(losses) < 2 || losses[len(losses)-1] > losses[0]/20 {
		t.Errorf("the losses are %v", losses)
	}
}
