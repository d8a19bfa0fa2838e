package dataset

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

const gzipMagic, zstdMagic, parquetMagic = "\x1f\x8b", "\x28\xb5\x2f\xfd", "PAR1\x15"

var (
	jsonExtensions  = []string{".jsonl", ".json", ".ndjson"}
	tableExtensions = []string{".csv", ".tsv"}
	jsonStart       = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
)

// extensionOf returns a name's extension under any that says how it is compressed.
func extensionOf(name string) string {
	name = strings.ToLower(name)
	if outer := filepath.Ext(name); outer == ".gz" || outer == ".zst" || outer == ".zstd" {
		name = strings.TrimSuffix(name, outer)
	}
	return filepath.Ext(name)
}

// A lineError is a fault in one line of a file, counted from 1.
type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }

// located puts the name of a file, and any line, before a fault in it.
func located(name string, err error) error {
	if inLine, ok := errors.AsType[*lineError](err); ok {
		return fmt.Errorf("%s:%d: %w", name, inLine.line, inLine.err)
	}
	if cause, ok := errors.AsType[*os.PathError](err); err == nil || ok && cause.Path == name {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%s: the file is cut off", name)
	}
	return fmt.Errorf("%s: %w", name, err)
}

func (b *builder) readFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	start := make([]byte, len(parquetMagic))
	if _, err := f.ReadAt(start, 0); err == nil && string(start) == parquetMagic { // a pipe cannot be read so
		return located(path, b.readParquet(f))
	}
	return located(path, b.readStream(path, f))
}

// A meter counts the bytes that are read as progress.
type meter struct{ *builder }

func (m meter) Write(read []byte) (int, error) {
	m.advance(int64(len(read)))
	return len(read), nil
}

// readStream reads any format but Parquet, compressed or not.
func (b *builder) readStream(name string, data io.Reader) (err error) {
	sum := sha256.New()
	defer func() { b.sums = append(b.sums, fmt.Sprintf("%x", sum.Sum(nil))) }()
	stored := bufio.NewReaderSize(io.TeeReader(data, io.MultiWriter(sum, meter{b})), bufferBytes)
	start, err := stored.Peek(len(zstdMagic))
	switch data = stored; {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case bytes.HasPrefix(start, []byte(gzipMagic)):
		if data, err = gzip.NewReader(stored); err != nil {
			return err
		}
	case bytes.HasPrefix(start, []byte(zstdMagic)):
		// The window is that of zstd --long=31.
		decoder, err := zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(1<<31))
		if err != nil {
			return err
		}
		defer decoder.Close()
		data = decoder
	}
	return b.readDecoded(name, tokenizer.Decoded(data))
}

// readDecoded tells the format from the file's name and its first characters.
func (b *builder) readDecoded(name string, data io.Reader) error {
	raw := bufio.NewReaderSize(data, bufferBytes)
	start, err := raw.Peek(1 << 10)
	extension := extensionOf(name)
	isJSON := jsonStart.Match(start) || slices.Contains(jsonExtensions, extension)
	isTable := slices.Contains(tableExtensions, extension) && !b.Legacy
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case bytes.HasPrefix(start, []byte("version https://git-lfs.")):
		return errors.New("this is a Git LFS pointer, not the data: run `git lfs pull`")
	case bytes.HasPrefix(start, []byte(parquetMagic)):
		return errors.New("a Parquet file cannot be read from a pipe, nor inside gzip or zstd: name the file itself")
	}
	var text io.Reader = newLineReader(raw)
	if (isJSON || isTable || !b.Bytes) && !b.Legacy {
		text = newValidReader(text)
	}
	switch lines := bufio.NewReaderSize(text, bufferBytes); {
	case isJSON:
		return b.readJSON(lines)
	case isTable:
		return b.readTable(lines, extension)
	default:
		return b.readText(lines)
	}
}
