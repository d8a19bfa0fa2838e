package vetdriver

import (
	"cmp"
	"fmt"
	"go/format"
	"maps"
	"os"
	"slices"
)

// An edit replaces the bytes of a file from start up to end.
type edit struct {
	file       string
	start, end int
	text       string
}

func (e edit) overlaps(other edit) bool {
	return e != other && e.start < other.end && other.start < e.end
}

// Fix applies the findings' suggested edits to their files, and returns how many findings had them.
func Fix(findings []Finding) (fixed int, err error) {
	byFile := map[string][]edit{}
	for _, f := range findings {
		conflicts := func(e edit) bool { return slices.ContainsFunc(byFile[e.file], e.overlaps) }
		if len(f.edits) == 0 || slices.ContainsFunc(f.edits, conflicts) {
			continue
		}
		fixed++
		for _, e := range f.edits {
			// Findings may share an edit, such as a new import.
			if !slices.Contains(byFile[e.file], e) {
				byFile[e.file] = append(byFile[e.file], e)
			}
		}
	}
	for _, file := range slices.Sorted(maps.Keys(byFile)) {
		if err := rewrite(file, byFile[file]); err != nil {
			return 0, err
		}
	}
	return fixed, nil
}

func rewrite(file string, edits []edit) error {
	source, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	for _, e := range slices.Backward(edits) {
		if e.end > len(source) {
			return fmt.Errorf("%s changed while it was being checked", file)
		}
		source = slices.Replace(source, e.start, e.end, []byte(e.text)...)
	}
	if source, err = format.Source(source); err != nil {
		return fmt.Errorf("cannot fix %s: %w", file, err)
	}
	return os.WriteFile(file, source, 0o666)
}
