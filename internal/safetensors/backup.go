package safetensors

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// BackupFolder is where the next save into dir will keep the files that it
// displaces, if there are any: the first of replaced-1, replaced-2, ... that is free.
func BackupFolder(dir string) string {
	for n := 1; ; n++ {
		if path := filepath.Join(dir, fmt.Sprintf("replaced-%d", n)); !exists(path) {
			return path
		}
	}
}

// writtenBySave reports whether the named weight files all came from [Checkpoint.Save].
func writtenBySave(dir string, names []string) bool {
	ours := false
	for _, name := range names {
		if name == indexName {
			continue
		}
		file, err := ReadFile(filepath.Join(dir, name))
		if ours = err == nil && file.Metadata[writerKey] == writerName; !ours {
			break
		}
	}
	return ours
}

// backUp gives those of the named files that exist a second name in a new backup folder.
func backUp(dir string, names []string) error {
	backup := BackupFolder(dir)
	for _, name := range names {
		// A relative link, as in Hugging Face's cache, would dangle one folder down.
		target, err := filepath.EvalSymlinks(filepath.Join(dir, name))
		if os.IsNotExist(err) {
			continue
		}
		if err != nil {
			return err
		}
		if err := os.MkdirAll(backup, 0o777); err != nil {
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
