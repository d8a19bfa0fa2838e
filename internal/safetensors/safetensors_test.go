package safetensors

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func encode(header string, data ...byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), data)
}

func write(t *testing.T, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, data, 0o666))
	return path
}

func floats(name string, values ...float32) Entry {
	return NewEntry(name, "F32", []int{len(values)}, func(w io.Writer) error { return binary.Write(w, binary.LittleEndian, values) })
}

// checkpoint has a tensor "a", "b", ... for each value, and a shard for each tensor if sharded.
func checkpoint(sharded bool, values ...float32) Checkpoint {
	c := Checkpoint{Files: map[string][]byte{"config.json": []byte("{}")}, ShardBytes: 1 << 30}
	if sharded {
		c.ShardBytes = 4
	}
	for i, v := range values {
		c.Entries = append(c.Entries, floats(string(rune('a'+i)), v))
	}
	return c
}

func wantValues(t *testing.T, dir string, want ...float32) {
	t.Helper()
	tensors, err := ReadFolder(dir)
	check(t, err)
	var got []float32
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		data, values := make([]byte, tensors[name].size), make([]float32, tensors[name].size/4)
		check(t, tensors[name].ReadInto(data))
		_, err := binary.Decode(data, binary.LittleEndian, values)
		check(t, err)
		got = append(got, values...)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s holds %v, want %v", dir, got, want)
	}
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	var got []string
	for _, e := range entries {
		if e.Name() != manifestName {
			got = append(got, e.Name())
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the folder has %v, want %v", got, want)
	}
}

func TestBadFiles(t *testing.T) {
	entry := func(fields string) []byte { return encode(`{"w":{`+fields+`}}`, make([]byte, 8)...) }
	for name, c := range map[string]struct {
		file []byte
		want string
	}{
		"empty":         {nil, "cut off"},
		"header cut":    {encode(`{"w":{}}`)[:12], "cut off"},
		"huge header":   {binary.LittleEndian.AppendUint64(nil, 1<<63), "not a safetensors file"},
		"LFS pointer":   {[]byte("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"},
		"not JSON":      {encode(`{"w":`), "not a JSON object"},
		"data cut":      {entry(`"dtype":"F32","shape":[1000000000000],"data_offsets":[0,4000000000000]`), "cut off: tensor w"},
		"overflow":      {entry(`"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]`), "tensor w: shape"},
		"past 64 bits":  {entry(`"dtype":"F32","shape":[1],"data_offsets":[0,99999999999999999999]`), "tensor w: its entry"},
		"negative size": {entry(`"dtype":"F32","shape":[-1,-2],"data_offsets":[0,8]`), "tensor w: shape"},
		"wrong length":  {entry(`"dtype":"F32","shape":[3],"data_offsets":[0,8]`), "tensor w: F32[3] takes 12 bytes"},
		"backwards":     {entry(`"dtype":"F32","shape":[1],"data_offsets":[8,4]`), "tensor w: data_offsets"},
		"no offsets":    {entry(`"dtype":"F32","shape":[2]`), "tensor w: its entry"},
		"overlap": {
			entry(`"dtype":"F32","shape":[2],"data_offsets":[0,8]},"x":{"dtype":"F32","shape":[1],"data_offsets":[4,8]`),
			"tensor x overlaps tensor w",
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := write(t, t.TempDir(), singleName, c.file)
			_, err := ReadFile(path)
			wantError(t, err, path, c.want)
		})
	}
}

func TestDataNeedNotBeAligned(t *testing.T) {
	dir := t.TempDir()
	const header = `{"__metadata__":{"format":"pt"},"a":{"dtype":"F32","shape":[1],"data_offsets":[1,5]}}`
	if len(header)%4 == 3 {
		t.Fatal("the header's length aligns the data")
	}
	write(t, dir, singleName, encode(header, 0xff, 0, 0, 0xc0, 0x3f))
	wantValues(t, dir, 1.5)
}

func TestFailedWriteLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path, broken := filepath.Join(dir, singleName), floats("b", 3)
	broken.write = func(io.Writer) error { return errors.New("no space left") }
	check(t, WriteFile(path, []Entry{floats("a", 1)}, nil))
	wantError(t, WriteFile(path, []Entry{floats("a", 2), broken}, nil), "no space left")
	wantError(t, WriteFile(path, []Entry{floats("a", 2), floats("a", 3)}, nil), `"a" is taken twice`)
	wantValues(t, dir, 1)
	wantFiles(t, dir, singleName)
}

func TestLargeTensorIsWrittenAndCopied(t *testing.T) {
	values := make([]float32, 1<<17+3)
	for i := range values {
		values[i] = float32(i)
	}
	first, second := t.TempDir(), t.TempDir()
	check(t, Checkpoint{Entries: []Entry{floats("w", values...)}}.Save(first))
	tensors, err := ReadFolder(first)
	check(t, err)
	check(t, Checkpoint{Entries: []Entry{Copy(tensors["w"])}}.Save(second))
	wantValues(t, second, values...)
}

func TestBadFolders(t *testing.T) {
	const shard = "model-00002-of-00002.safetensors"
	for name, c := range map[string]struct {
		remove, index, want string
	}{
		"shard missing":  {remove: shard, want: shard + " is missing"},
		"index missing":  {remove: indexName, want: "listed by " + indexName},
		"index cut":      {index: `{"weight_map":`, want: indexName},
		"tensor missing": {index: `{"weight_map":{"z":"` + shard + `"}}`, want: "has no tensor z"},
		"outside":        {index: `{"weight_map":{"a":"../` + shard + `"}}`, want: "not a safetensors file of this folder"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			check(t, checkpoint(true, 1, 2).Save(dir))
			if c.remove != "" {
				check(t, os.Remove(filepath.Join(dir, c.remove)))
			} else {
				write(t, dir, indexName, []byte(c.index))
			}
			_, err := ReadFolder(dir)
			wantError(t, err, c.want)
		})
	}
}

func TestOtherFormatsAreNotMistakenForNoWeights(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "tokens.bin", nil)
	wantValues(t, dir)
	write(t, dir, "pytorch_model.bin", nil)
	_, err := ReadFolder(dir)
	wantError(t, err, "pytorch_model.bin")
}

func TestSaveReplacesItsOwnWeights(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	for i, sharded := range []bool{false, false, true, true, true, false} {
		check(t, checkpoint(sharded, float32(i), 7).Save(dir))
		wantValues(t, dir, float32(i), 7)
	}
	wantFiles(t, dir, "config.json", singleName)
}

func TestFailedSaveLeavesTheOldWeights(t *testing.T) {
	for _, sharded := range []bool{false, true} {
		dir := t.TempDir()
		check(t, checkpoint(false, 1, 2).Save(dir))
		broken := checkpoint(sharded, 3, 4)
		broken.Entries[1].write = func(io.Writer) error { return errors.New("no space left") }
		wantError(t, broken.Save(dir), "no space left")
		wantValues(t, dir, 1, 2)
		wantFiles(t, dir, "config.json", singleName)
	}
}

// The folder is laid out as in Hugging Face's cache: relative links to blobs.
func TestSaveKeepsWhatItDisplaces(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "snapshot")
	check(t, os.Mkdir(dir, 0o777))
	for name, data := range map[string][]byte{
		"part.safetensors": encode(`{"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}`, 0, 0, 0x80, 0x3f),
		indexName:          []byte(`{"weight_map":{"a":"part.safetensors"}}`),
		"config.json":      []byte(`{"mine":true}`),
		"notes.txt":        nil,
	} {
		write(t, root, name, data)
		check(t, os.Symlink(filepath.Join("..", name), filepath.Join(dir, name)))
	}
	wantValues(t, dir, 1)

	backup := filepath.Join(dir, "replaced-1")
	check(t, checkpoint(false, 2).Save(dir))
	wantValues(t, dir, 2)
	wantFiles(t, dir, "config.json", singleName, "notes.txt", "replaced-1")
	wantValues(t, backup, 1)
	wantFiles(t, backup, "config.json", indexName, "part.safetensors")
	wantValues(t, root, 1)
}
