package safetensors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// A Checkpoint is the contents of a model's folder, ready to be written.
type Checkpoint struct {
	Entries []Entry
	Files   map[string][]byte // config.json and the like, by name
	// ShardBytes is the most data that a file holds, unless one tensor alone is larger.
	ShardBytes int64
}

// Save writes c into dir, making dir if need be.
//
// Everything is first written to a staging folder, and one rename or removal then
// switches dir from its old weights to the new, so dir holds a whole set at every
// moment. The only files that Save destroys are weights that it wrote itself:
// whatever else is in the way is kept in [BackupFolder].
func (c Checkpoint) Save(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	stage, err := os.MkdirTemp(dir, ".saving-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(stage) }()

	weights, err := c.stageWeights(stage, dir)
	if err != nil {
		return err
	}
	files, err := c.stageFiles(stage, dir)
	if err != nil {
		return err
	}
	old := weightFiles(dir)
	displaced := files
	if !writtenBySave(dir, old) {
		displaced = slices.Concat(old, files)
	}
	if err := backUp(dir, displaced); err != nil {
		return err
	}

	// The weights go first: a config.json that stood alone would mean random weights.
	for _, name := range slices.Concat(weights, files) {
		if err := os.Rename(filepath.Join(stage, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	if err := syncFolder(dir); err != nil {
		return err
	}
	for _, name := range old {
		if !slices.Contains(weights, name) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return err
}

// stageWeights returns the names of the files that it wrote, an index last.
func (c Checkpoint) stageWeights(stage, dir string) ([]string, error) {
	shards := c.shards()
	names := []string{singleName}
	if len(shards) > 1 {
		names = unusedShardNames(dir, len(shards))
	}
	listed := index{WeightMap: map[string]string{}}
	for i, shard := range shards {
		err := createSynced(filepath.Join(stage, names[i]), func(w io.Writer) error { return writeTensors(w, shard, nil) })
		if err != nil {
			return nil, err
		}
		for _, e := range shard {
			listed.WeightMap[e.name] = names[i]
			listed.Metadata.TotalSize += e.size
		}
	}
	if len(shards) == 1 {
		return names, nil
	}
	data, err := json.MarshalIndent(listed, "", "  ")
	if err != nil {
		return nil, err
	}
	return append(names, indexName), writeSynced(filepath.Join(stage, indexName), append(data, '\n'))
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

// unusedShardNames avoids the shards in dir, which must outlast the index that lists them.
func unusedShardNames(dir string, count int) []string {
	names, stem := make([]string, count), "model"
	for version := 2; ; version++ {
		for i := range names {
			names[i] = fmt.Sprintf("%s-%05d-of-%05d.safetensors", stem, i+1, count)
		}
		if !slices.ContainsFunc(names, func(name string) bool { return exists(filepath.Join(dir, name)) }) {
			return names
		}
		stem = fmt.Sprintf("model-v%d", version)
	}
}

// stageFiles writes those of c.Files that dir does not already have, and returns their names.
func (c Checkpoint) stageFiles(stage, dir string) ([]string, error) {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(c.Files)) {
		if old, err := os.ReadFile(filepath.Join(dir, name)); err == nil && bytes.Equal(old, c.Files[name]) {
			continue
		}
		if err := writeSynced(filepath.Join(stage, name), c.Files[name]); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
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

func syncFolder(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	_ = f.Sync() // some file systems cannot sync a folder, and the save is whole without it
	return f.Close()
}
