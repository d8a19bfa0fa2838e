package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// Every file written here carries this pair in its metadata. That is how a later
// save tells its own earlier output from weights that the user put there.
const writerKey, writerName = "writer", "gocompile"

// WriteFile makes or replaces the file at path. It writes aside and then renames, so path
// holds the old file or the new one at every moment.
func WriteFile(path string, entries []Entry, metadata map[string]string) error {
	return Replace(path, func(w io.Writer) error { return writeTensors(w, entries, metadata) })
}

// Replace is [WriteFile] for any contents.
func Replace(path string, fill func(io.Writer) error) error {
	dir := filepath.Dir(path)
	stage, err := os.MkdirTemp(dir, ".saving-")
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err) // the staging folder's name would only confuse
	}
	defer func() { _ = os.RemoveAll(stage) }()
	staged := filepath.Join(stage, filepath.Base(path))
	if err := createSynced(staged, fill); err != nil {
		return err
	}
	if err := os.Rename(staged, path); err != nil {
		return err
	}
	return syncFolder(dir)
}

// writeTensors writes entries to w as one safetensors file. The widest go first, which aligns them all.
func writeTensors(w io.Writer, entries []Entry, metadata map[string]string) error {
	entries = slices.SortedStableFunc(slices.Values(entries), func(a, b Entry) int {
		return cmp.Compare(elementBytes[b.dtype], elementBytes[a.dtype])
	})
	header, err := encodeHeader(entries, metadata)
	if err != nil {
		return err
	}
	if _, err := w.Write(header); err != nil {
		return err
	}
	for _, e := range entries {
		if err := e.write(w); err != nil {
			return err
		}
	}
	return nil
}

// encodeHeader returns all that precedes the data, padded so that the data is aligned.
func encodeHeader(entries []Entry, more map[string]string) ([]byte, error) {
	// transformers refuses a file whose metadata has no format.
	all := map[string]string{"format": "pt", writerKey: writerName}
	maps.Copy(all, more)
	metadata, err := json.Marshal(all)
	if err != nil {
		return nil, err
	}
	fields := map[string]json.RawMessage{metadataKey: metadata}
	var offset int64
	for _, e := range entries {
		if fields[e.name] != nil {
			return nil, fmt.Errorf("the name %q is taken twice", e.name)
		}
		if err := checkName(e.name); err != nil {
			return nil, err
		}
		shape := append([]int{}, e.shape...) // a scalar's shape is [], not null
		if fields[e.name], err = json.Marshal(record{e.dtype, shape, []int64{offset, offset + e.size}}); err != nil {
			return nil, err
		}
		offset += e.size
	}
	header, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	for len(header)%lengthBytes != 0 {
		header = append(header, ' ')
	}
	if len(header) > maxHeaderBytes {
		return nil, fmt.Errorf("%d tensors are too many for one file", len(entries))
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), nil
}

// createSynced makes a file, and returns once what fill wrote is on the disk.
func createSynced(path string, fill func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

func writeSynced(path string, data []byte) error {
	return createSynced(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
