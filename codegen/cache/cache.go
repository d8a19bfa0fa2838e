// Package cache keeps generated object code on disk. It is disposable: whatever goes wrong with it, the
// worst that happens is that code is built again, with one warning. It is the compiler's own.
//
// An entry is a file named after its key:
//
//	"gocompile1\n" | SHA-256 of the key and the object | the object
//
// It is written under another name and renamed into place, so any number of processes can share a
// folder, and a reader sees a whole entry or none. The checksum catches the rest.
package cache

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Variable is the environment variable that names the folder, or is "off".
const Variable = "GOCOMPILE_CACHE"

const (
	magic = "gocompile1\n"
	// defaultLimit holds some twenty thousand kernels.
	defaultLimit = 256 << 20
	// touchAfter is how stale an entry's time may get before a read renews it.
	touchAfter = time.Hour
)

// Key stands for everything that affects an object.
type Key [sha256.Size]byte

// NewKey returns the key of the object that is made from the given parts.
func NewKey(parts ...string) Key {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(binary.AppendUvarint(nil, uint64(len(part))))
		hash.Write([]byte(part))
	}
	return Key(hash.Sum(nil))
}

// Cache is a folder of entries. With no folder, it holds nothing.
type Cache struct {
	Folder string
	Limit  int64 // bytes, past which the entries used longest ago are removed
}

// Default returns the cache that [Variable] names, or else the one in the user's cache folder.
func Default() Cache {
	folder := os.Getenv(Variable)
	if folder == "off" {
		return Cache{}
	}
	if home, err := os.UserCacheDir(); folder == "" && err == nil {
		folder = filepath.Join(home, "gocompile")
	}
	return Cache{folder, defaultLimit}
}

func (c Cache) path(key Key) string {
	return filepath.Join(c.Folder, hex.EncodeToString(key[:])+".kernel")
}

// ownFile matches entries, and what a writer that was killed leaves. Nothing else is ever removed.
var ownFile = regexp.MustCompile(`^[0-9a-f]{64}\.kernel(\.[0-9]+)?$`)

func header(key Key, object []byte) []byte {
	sum := NewKey(string(key[:]), string(object))
	return append([]byte(magic), sum[:]...)
}

// Get returns the object for a key, or nil if there is no sound entry.
func (c Cache) Get(key Key) []byte {
	if c.Folder == "" {
		return nil
	}
	info, err := os.Stat(c.path(key))
	if err != nil {
		return nil // if the folder is at fault, Put tells
	}
	var entry []byte
	if info.Mode().IsRegular() && info.Size() <= c.Limit {
		entry, err = os.ReadFile(c.path(key))
	}
	const start = len(magic) + sha256.Size
	if err != nil || len(entry) <= start || !bytes.Equal(entry[:start], header(key, entry[start:])) {
		if !errors.Is(err, fs.ErrNotExist) { // another process may have trimmed it
			c.warn("has a damaged entry, whose kernel is built again", cmp.Or(err, errors.New(c.path(key)+" fails its checksum")))
		}
		return nil
	}
	if now := time.Now(); now.Sub(info.ModTime()) > touchAfter {
		_ = os.Chtimes(c.path(key), now, now) // at worst it is removed early
	}
	return entry[start:]
}

// untrimmed is the bytes that this process has written since it last trimmed a cache, plus one once it has.
var untrimmed atomic.Int64

// Put stores an object, if it can.
func (c Cache) Put(key Key, object []byte) {
	if c.Folder == "" {
		return
	}
	if err := c.write(key, object); err != nil {
		c.warn("cannot be written, so each run builds its kernels; "+Variable+" names another folder, or is off", err)
		return
	}
	if size := int64(len(object)); untrimmed.Add(size) == size || untrimmed.Load() > c.Limit/16 {
		untrimmed.Store(1)
		c.trim()
	}
}

func (c Cache) write(key Key, object []byte) error {
	if err := os.MkdirAll(c.Folder, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(c.Folder, filepath.Base(c.path(key))+".*")
	if err != nil {
		return err
	}
	_, err = file.Write(append(header(key, object), object...))
	if err = cmp.Or(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), c.path(key))
	}
	if err != nil {
		_ = os.Remove(file.Name()) // or else a trim will
	}
	return err
}

var warned sync.Map // by folder

func (c Cache) warn(fault string, cause error) {
	if _, again := warned.LoadOrStore(c.Folder, true); !again {
		slog.Warn("gocompile: the kernel cache "+fault, "cause", cause)
	}
}

// files lists what the cache has written. After an error, it has what could be listed.
func (c Cache) files() (files []os.FileInfo, total int64, err error) {
	listed, err := os.ReadDir(c.Folder)
	for _, entry := range listed {
		if !ownFile.MatchString(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			files, total = append(files, info), total+info.Size()
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return files, total, err
}

// trim removes the entries used longest ago, until the rest are within the limit.
func (c Cache) trim() {
	files, total, _ := c.files() // what could be listed is all that can be removed
	slices.SortFunc(files, func(a, b os.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for ; total > c.Limit && len(files) > 0; files = files[1:] {
		_ = os.Remove(filepath.Join(c.Folder, files[0].Name())) // another process may have been first
		total -= files[0].Size()
	}
}

// Usage is a number of entries, and the bytes that they take.
type Usage struct {
	Entries int   `json:"kernels"`
	Bytes   int64 `json:"bytes"`
}

// Usage returns what the cache holds.
func (c Cache) Usage() (Usage, error) {
	files, total, err := c.files()
	return Usage{len(files), total}, err
}

// Clean removes every entry, and returns what it removed.
func (c Cache) Clean() (removed Usage, err error) {
	files, _, err := c.files()
	for _, file := range files {
		if err := os.Remove(filepath.Join(c.Folder, file.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return removed, err
		}
		removed.Entries, removed.Bytes = removed.Entries+1, removed.Bytes+file.Size()
	}
	return removed, err
}
