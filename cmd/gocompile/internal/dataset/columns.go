package dataset

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Columns gives, for some of a record's keys, the column that holds it. With "", the key is not read.
type Columns map[string]string

// ParseColumns reads the value of --columns.
func ParseColumns(pairs []string) (Columns, error) {
	c := Columns{}
	for _, pair := range pairs {
		key, column, ok := strings.Cut(pair, "=")
		key, column = strings.TrimSpace(key), strings.TrimSpace(column)
		_, twice := c[key]
		switch {
		case !ok:
			return nil, fmt.Errorf("--columns has %q, but takes KEY=COLUMN, as in prompt=question,completion=answer", pair)
		case twice:
			return nil, fmt.Errorf("--columns gives %s twice", key)
		case slices.Contains(keys, key):
			c[key] = column
		case slices.Contains(keys, column):
			return nil, fmt.Errorf("--columns has %s, but takes the key first: %s=%s", pair, column, key)
		default:
			return nil, fmt.Errorf("--columns has the key %q, which is none of %s", key, strings.Join(keys, ", "))
		}
	}
	return c, nil
}

// pickColumns returns, for each key that is there, which of a row's names holds it. It fails if they make no form.
func (b *builder) pickColumns(names []string) (map[string]string, error) {
	if b.picked != nil && slices.Equal(names, b.pickedFrom) {
		return b.picked, nil
	}
	picked, taken := map[string]string{}, slices.Collect(maps.Values(b.Columns))
	// A form that is asked for by name hides the others.
	asked := slices.IndexFunc(forms, func(f form) bool {
		return slices.ContainsFunc(f.keys, func(key string) bool { return b.Columns[key] != "" })
	})
	for _, key := range keys {
		column, given := b.Columns[key]
		own := slices.IndexFunc(forms, func(f form) bool { return slices.Contains(f.keys, key) })
		if !given && !slices.Contains(taken, key) && (asked < 0 || own < 0 || own == asked) {
			column = key
		}
		if column == "" {
			continue
		}
		switch name, err := find(column, names); {
		case err != nil:
			return nil, err
		case name != "":
			picked[key], b.seen[column] = name, true
		case given && own >= 0:
			return nil, fmt.Errorf("--columns takes %s from %q, but the row has only %.200s", key, column, fmt.Sprintf("%q", names))
		}
	}
	if !slices.ContainsFunc(forms, func(f form) bool {
		return slices.ContainsFunc(f.keys, func(key string) bool { return picked[key] != "" })
	}) {
		return nil, noForm(names)
	}
	b.picked, b.pickedFrom = picked, names
	return picked, nil
}

// checkColumnsSeen refuses a column that was named and that no row had.
func (b *builder) checkColumnsSeen() error {
	for _, key := range slices.Sorted(maps.Keys(b.Columns)) {
		if column := b.Columns[key]; column != "" && !b.seen[column] {
			return fmt.Errorf("--columns takes %s from %q, which no row has", key, column)
		}
	}
	return nil
}
