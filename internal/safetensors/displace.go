package safetensors

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// This file decides what a save does with the files that are already in its folder.

// manifestName lists the files that the last save put in a folder, each with its [identity].
const manifestName = ".gocompile-files.json"

// The files of an adapter in PEFT's layout. transformers applies one to any weights that lie beside it.
const AdapterConfigName, AdapterWeightsName = "adapter_config.json", "adapter_model.safetensors"

// plan lists a commit's moves. It adds to the stage a manifest, and a backup folder if one is needed.
func (s *Stage) plan() (m moves, backup string, err error) {
	if err := s.avoidShardNames(); err != nil {
		return m, "", err
	}
	staged, err := s.files()
	if err != nil {
		return m, "", err
	}
	ours, manifest := ownFiles(s.dir), map[string]string{}
	for _, name := range staged {
		if info, err := os.Lstat(filepath.Join(s.dir, name)); err == nil && info.IsDir() {
			return m, "", fmt.Errorf("%s is a folder, where a file must go", filepath.Join(s.dir, name))
		}
		id := identity(filepath.Join(s.Path, name))
		same := id != writerName && id == identity(filepath.Join(s.dir, name))
		if !same {
			m.Enter = append(m.Enter, name)
		}
		if !same || ours[name] {
			manifest[name] = id
		}
	}
	for _, name := range slices.Concat(weightFiles(s.dir), []string{AdapterConfigName, AdapterWeightsName}, slices.Sorted(maps.Keys(ours))) {
		if exists(filepath.Join(s.dir, name)) && !slices.Contains(staged, name) && !slices.Contains(m.Leave, name) {
			m.Leave = append(m.Leave, name)
		}
	}

	folder := backupName(s.dir)
	theirs := slices.DeleteFunc(slices.Concat(m.Enter, m.Leave), func(name string) bool { return ours[name] })
	if s.KeepAll && (len(weightFiles(s.dir)) > 0 || exists(filepath.Join(s.dir, AdapterWeightsName))) {
		theirs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(staged, m.Leave, []string{manifestName}))))
	}
	if err := backUp(s.dir, theirs, filepath.Join(s.Path, folder)); err != nil {
		return m, "", err
	}
	if exists(filepath.Join(s.Path, folder)) {
		m.Enter, backup = slices.Insert(m.Enter, 0, folder), filepath.Join(s.dir, folder)
	}
	m.Enter = append(m.Enter, manifestName)
	return m, backup, writeJSON(filepath.Join(s.Path, manifestName), manifest)
}

// files lists the staged files in the order in which they must enter: shards before their index, and
// weights before a config.json, which alone would mean random weights.
func (s *Stage) files() (names []string, err error) {
	err = fs.WalkDir(os.DirFS(s.Path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name != manifestName {
			names = append(names, name)
		}
		return err
	})
	turn := func(name string) int {
		switch {
		case filepath.Ext(name) == extension:
			return 0
		case name == indexName:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(turn(a), turn(b)) })
	return names, err
}

// identity tells whether a file is still what a save wrote, and is "" if it cannot be read. It is a
// hash, except that tensors are too large to read at every save, and their header names their writer.
func identity(path string) string {
	if filepath.Ext(path) == extension {
		if file, err := ReadFile(path); err == nil && file.Metadata[writerKey] == writerName {
			return writerName
		}
		return ""
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// ownFiles returns the files in dir that a save wrote.
func ownFiles(dir string) map[string]bool {
	var manifest map[string]string
	if data, err := os.ReadFile(filepath.Join(dir, manifestName)); err == nil {
		_ = json.Unmarshal(data, &manifest) // one that cannot be read claims nothing
	}
	ours := map[string]bool{}
	for name, id := range manifest {
		if filepath.IsLocal(name) && id != "" && id == identity(filepath.Join(dir, name)) {
			ours[name] = true
		}
	}
	// The weights are kept or dropped as a set, and were saved without a manifest by earlier releases.
	weights := weightFiles(dir)
	foreign := slices.Equal(weights, []string{indexName}) || slices.ContainsFunc(weights, func(name string) bool {
		return name != indexName && identity(filepath.Join(dir, name)) != writerName
	})
	for _, name := range weights {
		ours[name] = !foreign
	}
	return ours
}

// backupName is the first of replaced-1, replaced-2, ... that is free in dir.
func backupName(dir string) string {
	for n := 1; ; n++ {
		if name := fmt.Sprintf("replaced-%d", n); !exists(filepath.Join(dir, name)) {
			return name
		}
	}
}

// backUp gives those of the named files that exist a second name in the folder backup.
func backUp(dir string, names []string, backup string) error {
	for _, name := range names {
		// A relative link, as in Hugging Face's cache, would dangle one folder down.
		target, err := filepath.EvalSymlinks(filepath.Join(dir, name))
		if os.IsNotExist(err) {
			continue
		}
		if err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(filepath.Join(backup, name)), 0o777); err != nil {
			return err
		}
		if err := linkOrCopy(target, filepath.Join(backup, name)); err != nil {
			return err
		}
	}
	return nil
}

func linkOrCopy(from, to string) error {
	if os.Link(from, to) == nil {
		return nil
	}
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	return createSynced(to, func(w io.Writer) error {
		_, err := io.Copy(w, f)
		return err
	})
}
