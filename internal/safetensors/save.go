package safetensors

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Checkpoint is the contents of a model's folder, ready to be written.
type Checkpoint struct {
	Entries []Entry
	Files   map[string][]byte // config.json and the like, by name
	// ShardBytes is the most data that a file holds, unless one tensor alone is larger.
	ShardBytes int64
	// Adapter says that the entries are a PEFT adapter's, which has one file of another name.
	Adapter bool
}

// Save writes c into dir through a [Stage].
func (c Checkpoint) Save(dir string) error {
	stage, err := NewStage(dir)
	if err != nil {
		return err
	}
	defer stage.Close()
	if err := c.writeWeights(stage.Path); err != nil {
		return err
	}
	for name, data := range c.Files {
		if err := stage.WriteFile(name, data); err != nil {
			return err
		}
	}
	_, err = stage.Commit()
	return err
}

func (c Checkpoint) writeWeights(dir string) error {
	write := func(name string, entries []Entry) error {
		return createSynced(filepath.Join(dir, name), func(w io.Writer) error { return writeTensors(w, entries, nil) })
	}
	if c.Adapter {
		return write(AdapterWeightsName, c.Entries)
	}
	shards := c.shards()
	if len(shards) == 1 {
		return write(singleName, c.Entries)
	}
	listed := index{WeightMap: map[string]string{}}
	for i, shard := range shards {
		name := fmt.Sprintf("model-%05d-of-%05d%s", i+1, len(shards), extension)
		if err := write(name, shard); err != nil {
			return err
		}
		for _, e := range shard {
			listed.WeightMap[e.name] = name
			listed.Metadata.TotalSize += e.size
		}
	}
	return writeJSON(filepath.Join(dir, indexName), listed)
}

func (c Checkpoint) shards() [][]Entry {
	shards, filled := [][]Entry{nil}, int64(0)
	for _, e := range c.Entries {
		if filled > 0 && filled+e.size > c.ShardBytes {
			shards, filled = append(shards, nil), 0
		}
		shards[len(shards)-1] = append(shards[len(shards)-1], e)
		filled += e.size
	}
	return shards
}

// avoidShardNames renames the staged shards if the folder has any of their names, since its own must
// outlast the index that lists them.
func (s *Stage) avoidShardNames() error {
	path := filepath.Join(s.Path, indexName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var listed index
	if err := cmp.Or(err, json.Unmarshal(data, &listed)); err != nil {
		return err
	}
	shards, stem := slices.Compact(slices.Sorted(maps.Values(listed.WeightMap))), "model"
	renamed := func(shard string) string { return stem + strings.TrimPrefix(shard, "model") }
	for version := 2; slices.ContainsFunc(shards, func(shard string) bool { return exists(filepath.Join(s.dir, renamed(shard))) }); version++ {
		stem = fmt.Sprintf("model-v%d", version)
	}
	for _, shard := range shards {
		if err := os.Rename(filepath.Join(s.Path, shard), filepath.Join(s.Path, renamed(shard))); err != nil {
			return err
		}
	}
	for name, shard := range listed.WeightMap {
		listed.WeightMap[name] = renamed(shard)
	}
	return writeJSON(path, listed)
}

// weightFiles lists the files that make up dir's weights, those that lead to others first.
func weightFiles(dir string) []string {
	weightMap, _ := readIndex(dir) // an index that cannot be read leads nowhere
	shards := slices.Compact(slices.Sorted(maps.Values(weightMap)))
	shards = slices.DeleteFunc(shards, func(name string) bool { return name == singleName })
	return slices.DeleteFunc(append([]string{singleName, indexName}, shards...), func(name string) bool {
		return !exists(filepath.Join(dir, name))
	})
}

func writeJSON[T index | moves | map[string]string](path string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return writeSynced(path, append(data, '\n'))
}
