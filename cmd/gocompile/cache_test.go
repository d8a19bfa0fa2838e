package main

import (
	"os"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/codegen/cache"
)

func TestCacheCleanRemovesOnlyKernels(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(cache.Variable, dir)
	cache.Default().Put(cache.NewKey("a"), []byte("code"))
	notes := writeFile(t, dir, "notes.txt", "mine")
	for _, step := range [][2]string{
		{"cache", "1 kernel (47 B) in " + dir},
		{"cache clean", "removed 1 kernel (47 B) from " + dir},
		{"cache --json", `"kernels":0,"bytes":0`},
	} {
		if got := succeed(t, strings.Fields(step[0])...).stdout; !strings.Contains(got, step[1]) {
			t.Errorf("%s: got %q, want %q", step[0], got, step[1])
		}
	}
	_, err := os.Stat(notes)
	check(t, err)

	t.Setenv(cache.Variable, "off")
	if got := succeed(t, "cache", "clean").stdout; !strings.Contains(got, "is off") {
		t.Errorf("with no cache, clean prints %q", got)
	}
}
