package endtoend

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func cacheAt(folder string) []string { return []string{"GOCOMPILE_CACHE=" + folder} }

func TestKernelCache(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "missing", "cache")
	cold := trainTiny(t, cacheAt(folder))
	entries, err := filepath.Glob(filepath.Join(folder, "*"))
	check(t, err)
	if cold.summary.Generated < 3 || len(entries) != cold.summary.Generated {
		t.Fatalf("%d kernels were generated, and the cache has %d files", cold.summary.Generated, len(entries))
	}
	rerun := func(t *testing.T, generated int, warning string, env ...string) {
		t.Helper()
		run := trainTiny(t, append(cacheAt(folder), env...))
		if warning != "" {
			if !strings.Contains(run.stderr, warning) || strings.Count(run.stderr, "\n") != 1 {
				t.Errorf("got %q, want one warning with %q", run.stderr, warning)
			}
			run.stderr = ""
		}
		if run.sameAs(t, cold); run.summary.Generated != generated {
			t.Errorf("%d kernels were generated, want %d", run.summary.Generated, generated)
		}
	}

	t.Run("a second run generates nothing", func(t *testing.T) { rerun(t, 0, "") })

	t.Run("damaged entries are rebuilt", func(t *testing.T) {
		entry, err := os.ReadFile(entries[0])
		check(t, err)
		check(t, os.WriteFile(entries[1], entry, 0o600)) // sound, but another kernel's
		entry[len(entry)/2] ^= 1
		check(t, os.WriteFile(entries[0], entry, 0o600))
		check(t, os.Truncate(entries[2], 100))
		rerun(t, 3, "damaged")
		rerun(t, 0, "")
	})

	t.Run("entries that cannot be replaced", func(t *testing.T) {
		check(t, os.Remove(entries[0]))
		check(t, os.MkdirAll(filepath.Join(entries[0], "in the way"), 0o700))
		rerun(t, 1, "kernel cache")
		check(t, os.RemoveAll(entries[0]))
	})

	t.Run("a folder that cannot be written", func(t *testing.T) {
		rerun(t, cold.summary.Generated, "kernel cache", cacheAt(filepath.Join(entries[1], "below a file"))...)
	})

	t.Run("code for other vectors is not shared", func(t *testing.T) {
		if !hasWideVectors(t) {
			t.Skip("this processor has one vector width")
		}
		narrow := []string{"GOCOMPILE_VECTORS=128"}
		shared := trainTiny(t, append(narrow, cacheAt(folder)...))
		shared.sameAs(t, trainTiny(t, append(narrow, cacheAt("off")...)))
		if shared.summary.Generated == 0 {
			t.Error("no kernel was generated")
		}
	})

	t.Run("several processes at once", func(t *testing.T) {
		check(t, os.RemoveAll(folder))
		var all sync.WaitGroup
		for range 3 {
			all.Go(func() { trainTiny(t, cacheAt(folder)).sameAs(t, cold) })
		}
		all.Wait()
		rerun(t, 0, "")
	})
}
