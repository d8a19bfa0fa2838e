package dataset

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A field is a JSON value within the bytes that it was read from. A json.RawMessage would copy it.
type field []byte

func (f *field) UnmarshalJSON(data []byte) error {
	*f = data
	return nil
}

func (f field) MarshalJSON() ([]byte, error) { return json.RawMessage(f).MarshalJSON() }

func absent(f field) bool { return len(f) == 0 || string(f) == "null" }

func (f field) isList() bool { return len(f) > 0 && f[0] == '[' }

// blank reports whether an optional field says nothing. A table's cell cannot be missing, only empty.
func (f field) blank() bool {
	if len(f) > 64 {
		return false
	}
	f = f.unquoted()
	return absent(f) || len(bytes.Trim(f[1:], " \t\n")) == 1 && strings.IndexByte(`"[{`, f[0]) >= 0
}

// unquoted returns the JSON that a string spells, as lists are kept in tables. Any other field stays as it is.
func (f field) unquoted() field {
	var text string
	if len(f) > 0 && f[0] == '"' && json.Unmarshal(f, &text) == nil {
		if inner := bytes.TrimSpace([]byte(text)); json.Valid(inner) {
			return inner
		}
	}
	return f
}

func (f field) text(key string) (text string, err error) {
	if absent(f) {
		return "", fmt.Errorf("%s is missing or null", key)
	}
	if json.Unmarshal(f, &text) != nil {
		return "", fmt.Errorf("%s must be a string, not %.20s", key, f)
	}
	return text, nil
}

// optionalText is "" for a field that is absent.
func (f field) optionalText(key string) (string, error) {
	if absent(f) {
		return "", nil
	}
	return f.text(key)
}

// truth reads true, false, 1 or 0, within quotes or not.
func (f field) truth() (value, ok bool) {
	word := strings.ToLower(string(bytes.Trim(f, `" `)))
	if number, err := strconv.ParseFloat(word, 64); err == nil {
		return number == 1, number == 0 || number == 1
	}
	return word == "true", word == "true" || word == "false"
}

// An object is a JSON object whose values are not yet decoded. Unlike a struct, it tells keys apart by case.
type object map[string]field

func (o object) names() []string { return slices.Sorted(maps.Keys(o)) }

// find returns the one of names that is key, or else that is key but for case and padding, or else "".
func find(key string, names []string) (found string, err error) {
	exact := slices.Contains(names, key)
	for _, name := range names {
		if name != key && (exact || !strings.EqualFold(strings.TrimSpace(name), key)) {
			continue
		}
		if found != "" {
			return "", fmt.Errorf("both %.40q and %.40q could be %s: rename one", found, name, key)
		}
		found = name
	}
	return found, nil
}

// take removes some keys that mean the same, and returns the first that has a value. With none, key is keys[0].
func (o object) take(keys ...string) (key string, value field, err error) {
	key, names := keys[0], o.names()
	for _, k := range keys {
		name, err := find(k, names)
		if err != nil {
			return k, nil, err
		}
		if name != "" && absent(value) && !absent(o[name]) {
			key, value = k, o[name]
		}
		delete(o, name)
	}
	return key, value, nil
}
