package safetensors

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A folder's weights are in singleName if that exists, as transformers has it,
// and otherwise in the shards that indexName lists.
const (
	singleName = "model.safetensors"
	indexName  = "model.safetensors.index.json"
	extension  = ".safetensors"
)

// weightExtensions mark a file as weights, in a format that can be read or not.
var weightExtensions = []string{".safetensors", ".bin", ".pth", ".pt", ".gguf", ".h5", ".msgpack"}

type index struct {
	Metadata struct {
		TotalSize int64 `json:"total_size"`
	} `json:"metadata"`
	WeightMap map[string]string `json:"weight_map"` // tensor name to file name
}

// ReadFolder reads the headers of a model's weights and returns its tensors by
// name. There are none if the folder holds no weights. Weights that it holds in
// some other form are an error, lest they be mistaken for none.
func ReadFolder(dir string) (map[string]Tensor, error) {
	if err := Settle(dir); err != nil {
		return nil, err
	}
	switch {
	case exists(filepath.Join(dir, singleName)):
		return readTensors(filepath.Join(dir, singleName))
	case exists(filepath.Join(dir, indexName)):
		return readShards(dir)
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		if isWeights(f.Name()) {
			return nil, fmt.Errorf("%s has %s, but weights must be in %s, or in shards listed by %s",
				dir, f.Name(), singleName, indexName)
		}
	}
	return nil, nil
}

// isWeights goes by the name's start as well, since token files often end in .bin or .pt.
func isWeights(name string) bool {
	ending := filepath.Ext(name)
	named := strings.Contains(name, "model") || strings.HasPrefix(name, "consolidated")
	return ending == extension || ending == ".gguf" || named && slices.Contains(weightExtensions, ending)
}

func readTensors(path string) (map[string]Tensor, error) {
	file, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(file.Tensors) == 0 {
		return nil, fmt.Errorf("%s holds no tensors", path)
	}
	tensors := make(map[string]Tensor, len(file.Tensors))
	for _, t := range file.Tensors {
		tensors[t.Name] = t
	}
	return tensors, nil
}

func readShards(dir string) (map[string]Tensor, error) {
	weightMap, err := readIndex(dir)
	if err != nil {
		return nil, err
	}
	tensors, shards := map[string]Tensor{}, map[string]map[string]Tensor{}
	for _, name := range slices.Sorted(maps.Keys(weightMap)) {
		path := filepath.Join(dir, weightMap[name])
		if shards[path] == nil {
			if !exists(path) {
				return nil, fmt.Errorf("%s is missing, though %s puts tensor %s there", path, indexName, name)
			}
			if shards[path], err = readTensors(path); err != nil {
				return nil, err
			}
		}
		t, ok := shards[path][name]
		if !ok {
			return nil, fmt.Errorf("%s has no tensor %s, though %s puts it there", path, name, indexName)
		}
		tensors[name] = t
	}
	return tensors, nil
}

// readIndex returns the name of each tensor's shard, which is a file of dir itself.
func readIndex(dir string) (map[string]string, error) {
	path := filepath.Join(dir, indexName)
	if info, err := os.Stat(path); err == nil && info.Size() > maxHeaderBytes {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", path, info.Size(), maxHeaderBytes)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// Other writers' metadata takes many forms, so it is left undecoded.
	var listed struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(data, &listed); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(listed.WeightMap) == 0 {
		return nil, fmt.Errorf("%s: weight_map is missing or empty", path)
	}
	for name, shard := range listed.WeightMap {
		if err := cmp.Or(checkName(name), checkName(shard)); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if shard != filepath.Base(shard) || filepath.Ext(shard) != extension {
			return nil, fmt.Errorf("%s: tensor %s is in %q, which is not a safetensors file of this folder", path, name, shard)
		}
	}
	return listed.WeightMap, nil
}

// exists counts a dangling link, so that opening it fails rather than being skipped.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
