package cache

import (
	"bytes"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

func newCache(t *testing.T) Cache { return Cache{filepath.Join(t.TempDir(), "not", "made"), 1 << 20} }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// warnings returns what is logged for the rest of a test.
func warnings(t *testing.T) *strings.Builder {
	var logged strings.Builder
	log.SetOutput(&logged)
	t.Cleanup(func() { log.SetOutput(os.Stderr) })
	return &logged
}

func TestKeysTellPartsApart(t *testing.T) {
	if NewKey("ab", "c") == NewKey("a", "bc") || NewKey("a") == NewKey("a", "") {
		t.Error("different parts have one key")
	}
}

func TestDamagedEntriesAreMisses(t *testing.T) {
	c, key, object := newCache(t), NewKey("kernel"), []byte("object code")
	logged := warnings(t)
	c.Get(key)
	c.Put(key, object)
	if got := c.Get(key); !bytes.Equal(got, object) || logged.Len() > 0 {
		t.Fatalf("got %q, and the warning %q", got, logged)
	}
	whole, err := os.ReadFile(c.path(key))
	check(t, err)
	for i := range whole {
		altered := bytes.Clone(whole)
		altered[i] ^= 1
		for _, entry := range [][]byte{altered, whole[:i], append(bytes.Clone(whole), 0)} {
			check(t, os.WriteFile(c.path(key), entry, 0o600))
			if got := c.Get(key); got != nil {
				t.Fatalf("the entry %q gave %q", entry, got)
			}
		}
	}

	// A sound entry from another processor, LLVM or generator has another key.
	other := NewKey("kernel", "another processor")
	check(t, os.WriteFile(c.path(other), whole, 0o600))
	if got := c.Get(other); got != nil {
		t.Errorf("another key's entry gave %q", got)
	}
	if said := logged.String(); strings.Count(said, "damaged") != 1 || !strings.Contains(said, c.path(key)) {
		t.Errorf("the warnings are %q", said)
	}
}

func TestUnusableFoldersHoldNothing(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, []byte("mine"), 0o600))
	for _, folder := range []string{"", file, filepath.Join(file, "below")} {
		c, logged := Cache{folder, 1 << 20}, warnings(t)
		c.Put(NewKey("k"), []byte("object"))
		if got := c.Get(NewKey("k")); got != nil || strings.Contains(logged.String(), "cannot be written") != (folder != "") {
			t.Errorf("%q gave %q, and the warning %q", folder, got, logged)
		}
	}
}

func TestOldestEntriesGoAndOtherFilesStay(t *testing.T) {
	c := newCache(t)
	c.Limit = 10_000
	check(t, os.MkdirAll(c.Folder, 0o700))
	notes := filepath.Join(c.Folder, "notes.kernel")
	check(t, os.WriteFile(notes, make([]byte, 50_000), 0o600))
	for i := range 40 {
		key := NewKey(strconv.Itoa(i))
		c.Put(key, make([]byte, 950))
		then := time.Now().Add(time.Duration(i-100) * time.Hour)
		check(t, os.Chtimes(c.path(key), then, then))
		if c.Get(NewKey("0")) == nil {
			t.Fatalf("the entry in use was removed after %d others", i)
		}
	}
	entries, err := filepath.Glob(filepath.Join(c.Folder, "*"))
	check(t, err)
	if _, err := os.Stat(notes); err != nil || len(entries) != 11 || c.Get(NewKey("39")) == nil {
		t.Errorf("%d files are left; the user's own: %v", len(entries), err)
	}
}

func TestReadersSeeWholeEntriesWhileOthersWrite(t *testing.T) {
	c, key, object := newCache(t), NewKey("k"), bytes.Repeat([]byte("code"), 10_000)
	c.Put(key, object)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 20 {
				if c.Put(key, object); !bytes.Equal(c.Get(key), object) {
					t.Error("an entry was missing or torn")
				}
			}
		})
	}
	all.Wait()
}
