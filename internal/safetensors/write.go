package safetensors

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"os"
)

// Every file written here carries this pair in its metadata. That is how a later
// save tells its own earlier output from weights that the user put there.
const writerKey, writerName = "writer", "gocompile"

// writeTensors writes entries to w as one safetensors file.
func writeTensors(w io.Writer, entries []Entry) error {
	header, err := encodeHeader(entries)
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
func encodeHeader(entries []Entry) ([]byte, error) {
	// transformers refuses a file whose metadata has no format.
	metadata, err := json.Marshal(map[string]string{"format": "pt", writerKey: writerName})
	if err != nil {
		return nil, err
	}
	fields := map[string]json.RawMessage{metadataKey: metadata}
	var offset int64
	for _, e := range entries {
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
