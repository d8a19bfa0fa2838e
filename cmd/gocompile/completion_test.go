package main

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"train --dtype bf":           "bf16\nbf16-true\n:4\n",
		"explain --compile loss,opt": "loss,optimizer\n:4\n",
		"generate --model tiny":      "tiny-llama\ntiny-llama4\n:4\n",
		"generate --model ../":       ":16\n",
		"train --resume x":           ":16\n",
		"train --data x":             ":0\n",
		"train --steps 1":            ":4\n",
	} {
		if got := succeed(t, append([]string{cobra.ShellCompRequestCmd}, strings.Fields(line)...)...).stdout; got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, cmd := range rootCommand(io.Discard, io.Discard).Commands() {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("the help of %s has no example", cmd.Name())
		}
	}
}

func TestVersion(t *testing.T) {
	if a, b := succeed(t, "version").stdout, succeed(t, "--version").stdout; a != b || !strings.HasPrefix(a, "gocompile version ") {
		t.Errorf("version prints %q, and --version %q", a, b)
	}
}
