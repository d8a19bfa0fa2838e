package dataset

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/runtime/units"
)

var (
	dataExtensions = slices.Concat(jsonExtensions, tableExtensions, []string{".parquet", ".txt", ".md"})
	// These describe a data set, and are no part of it.
	describing = regexp.MustCompile(`(?i)^(readme|license)(\.|$)|^(dataset_(infos?|dict)|state)\.json$`)
	// A download from the Hub has its splits side by side.
	trainSplit = regexp.MustCompile(`(^|[/_.-])train([/_.-]|$)`)
	otherSplit = regexp.MustCompile(`(^|[/_.-])(test|validation|valid|val|dev|eval)([/_.-]|$)`)
)

// Files returns the files that some paths stand for, in order. A path may be a folder, or a pattern with *.
func Files(paths []string, warn func(string)) (files []string, err error) {
	for _, path := range paths {
		matches := []string{path}
		if _, err := os.Lstat(path); err != nil {
			if found, _ := filepath.Glob(path); found != nil { // else opening it says what is wrong
				matches = found
			}
		}
		for _, match := range matches {
			within := []string{match}
			if info, err := os.Stat(match); err == nil && info.IsDir() {
				if within, err = inFolder(match, warn); err != nil {
					return nil, err
				}
			}
			files = append(files, within...)
		}
	}
	return files, nil
}

// inFolder returns the data files in and under dir, by name.
func inFolder(dir string, warn func(string)) (files []string, err error) {
	var names, unknown []string
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && entry != nil && entry.Name()[0] == '.'
		switch {
		case err != nil:
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden, entry.IsDir(), describing.MatchString(entry.Name()):
		case slices.Contains(dataExtensions, extensionOf(name)):
			names, files = append(names, name), append(files, filepath.Join(dir, name))
		default:
			unknown = append(unknown, name)
		}
		return err
	})
	train := slices.IndexFunc(names, trainSplit.MatchString)
	other := slices.IndexFunc(names, func(name string) bool { return otherSplit.MatchString(name) && !trainSplit.MatchString(name) })
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", dir, err)
	case files == nil:
		return nil, fmt.Errorf("%s is a directory with no file that ends in %s", dir, strings.Join(dataExtensions, ", "))
	case train >= 0 && other >= 0:
		return nil, fmt.Errorf("%s has several splits, as in %s and %s: name one, with a pattern such as '%s*'",
			dir, names[train], names[other], filepath.Join(dir, names[train][:strings.LastIndex(names[train], "train")]+"train"))
	case unknown != nil:
		warn(fmt.Sprintf("%s: passing over %s of unknown format, such as %s", dir, units.Count(len(unknown), "file"), unknown[0]))
	}
	return files, nil
}
