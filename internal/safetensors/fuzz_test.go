package safetensors

import (
	"bytes"
	"testing"
)

func FuzzHeader(f *testing.F) {
	f.Add(encode(`{"__metadata__":{"a":"b"},"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]},"x":{"dtype":"Q","shape":[],"data_offsets":[8,9]}}`, make([]byte, 9)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := parseHeader(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		end := int64(lengthBytes)
		for _, stored := range file.Tensors {
			if stored.offset < end || stored.size < 0 || stored.offset+stored.size > int64(len(data)) {
				t.Fatalf("%+v overlaps another, or is outside the file", stored)
			}
			end = stored.offset + stored.size
		}
	})
}
