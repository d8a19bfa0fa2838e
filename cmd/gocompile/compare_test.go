package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/internal/compare"
)

func compareTiny(model string, flags ...string) result {
	return command(append([]string{"compare", "--model", model, "--data", model + "/tokens.jsonl", "--batch", "2", "--seq", "16"}, flags...)...)
}

func TestCompareAgrees(t *testing.T) {
	for _, r := range []result{
		compareTiny(llamaTiny, "--find-nan"),
		compareTiny(llama4Tiny, "--dtype", "bf16"),
		compareTiny(llamaTiny, "--reference", "--compile", "loss"),
	} {
		if r.status != 0 || !strings.Contains(r.stdout, "compiled and eager agree") || !strings.Contains(r.stdout, "3 steps") {
			t.Errorf("%+v", r)
		}
	}
}

func TestCompareFindsNaN(t *testing.T) {
	r := compareTiny(llamaTiny, "--lr", "1e30", "--find-nan", "--json")
	var outcome struct{ NaN compare.NaN }
	check(t, json.Unmarshal([]byte(r.stdout), &outcome))
	if nan := outcome.NaN; r.status != exitFailed || nan.Step < 2 || nan.Operation == nil || !strings.Contains(nan.Operation.File, "nn/decoder") {
		t.Errorf("%+v", r)
	}
}

func TestCompareStatuses(t *testing.T) {
	file := filepath.Join(t.TempDir(), "exp.graph")
	check(t, os.WriteFile(file, []byte("%0 = input f32[2]\n%1 = exp f32[2] %0\noutput %1\n#: input 0 AACAPwAAAEA=\n"), 0o600))
	for _, test := range []struct {
		flags  []string
		status int
		text   string
	}{
		{[]string{"--replay", file}, 0, "agree"},
		{[]string{"--replay", file + ".missing"}, exitFailed, "no such file"},
		{[]string{"--replay", file, "--steps", "2"}, exitUsage, "no other flag"},
		{[]string{"--compile", "none"}, exitUsage, "nothing to compare"},
		{[]string{"--save", t.TempDir()}, exitUsage, "saves nothing"},
		{[]string{"--model", "missing"}, exitFailed, "no such folder"},
	} {
		if r := command(append([]string{"compare"}, test.flags...)...); r.status != test.status || !strings.Contains(r.stdout+r.stderr, test.text) {
			t.Errorf("%v: %+v", test.flags, r)
		}
	}
}
