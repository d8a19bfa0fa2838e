package llama

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/internal/pyjson"
)

// Limits on a config's numbers, far above any real model's. They keep the product
// of a weight's sizes from overflowing.
const (
	maxCount    = 1 << 14 // layers, heads, experts, a head's width
	maxWidth    = 1 << 22
	maxPosition = 1<<31 - 1
)

// required stands for the default of a number that has none.
const required = 0

// fields reads one JSON object of a config. It keeps the first fault and goes on
// with harmless values, so that its callers read as a plain list of settings.
type fields struct {
	prefix string // the path to this object, such as "text_config."
	values map[string]json.RawMessage
	fault  *error // shared with nested objects
}

func parseFields(data []byte) (fields, error) {
	f := fields{fault: new(error)}
	data = pyjson.Standard(data)
	err := json.Unmarshal(data, &f.values)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return f, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	if err != nil {
		return f, errors.New("the config is not a JSON object")
	}
	return f, nil
}

func (f fields) err() error { return *f.fault }

func (f fields) fail(name, fault string) {
	if *f.fault == nil {
		*f.fault = fmt.Errorf("%s%s %s", f.prefix, name, fault)
	}
}

// refuse fails with the field's value as the file spells it, and then what is wanted.
func (f fields) refuse(name, wanted string) {
	value := "missing"
	if raw, ok := f.values[name]; ok {
		value = strings.Join(strings.Fields(string(pyjson.Restore(raw))), " ")
	}
	f.fail(name, fmt.Sprintf("is %.80s, but %s", value, wanted))
}

func (f fields) isNull(name string) bool { return string(f.values[name]) == "null" }

func (f fields) has(name string) bool { return f.values[name] != nil && !f.isNull(name) }

// isSet reports whether Python would take the field's value for true.
func (f fields) isSet(name string) bool {
	value := strings.Join(strings.Fields(string(f.values[name])), "")
	return !slices.Contains([]string{"", "null", "false", "0", "0.0", `""`, "[]", "{}"}, value)
}

// isA reports whether a field can be read as a T.
func isA[T setting](f fields, name string) bool {
	return f.has(name) && json.Unmarshal(f.values[name], new(T)) == nil
}

// setting is the types that a field can have.
type setting interface {
	bool | truthy | int | float64 | string | []int | []string | map[string]json.RawMessage
}

// optional returns a field's value, or fallback if it is missing or null.
func optional[T setting](f fields, name string, fallback T) T {
	if !f.has(name) {
		return fallback
	}
	var value T
	if json.Unmarshal(f.values[name], &value) != nil {
		f.refuse(name, "that is the wrong type of value")
		return fallback
	}
	return value
}

// perLayer returns a list with an entry for each layer, or nil if it is missing or empty.
func perLayer[T truthy | string](f fields, name string, layers int) []T {
	var list []T
	switch {
	case !f.has(name):
	case json.Unmarshal(f.values[name], &list) != nil, len(list) > 0 && len(list) < layers:
		f.refuse(name, fmt.Sprintf("must be a list with an entry for each of the %d layers", layers))
	case len(list) > 0:
		return list
	}
	return nil
}

// object returns a nested object, which is empty if it is missing.
func (f fields) object(name string) fields {
	return fields{f.prefix + name + ".", optional[map[string]json.RawMessage](f, name, nil), f.fault}
}

func (f fields) size(name string, fallback, limit int) int {
	n := optional(f, name, fallback)
	if n < 1 || n > limit {
		f.refuse(name, fmt.Sprintf("must be from 1 to %d", limit))
		return 1
	}
	return n
}

func (f fields) positive(name string, fallback float64) float64 {
	x := optional(f, name, fallback)
	if x <= 0 {
		f.refuse(name, "must be a positive number")
	}
	return x
}

func (f fields) oneOf(name, fallback string, supported ...string) string {
	value := optional(f, name, fallback)
	if !slices.Contains(supported, value) {
		f.refuse(name, "must be one of "+strings.Join(supported, ", "))
	}
	return value
}

// only checks a setting of which just the default is computed.
func (f fields) only(name string, supported float64) {
	if optional(f, name, supported) != supported {
		f.refuse(name, fmt.Sprintf("only %v is supported", supported))
	}
}

func (f fields) forbid(name, why string) {
	if f.isSet(name) {
		f.refuse(name, why)
	}
}

// truthy is a switch that configs spell as a boolean or as a number, 0 for off.
type truthy bool

func (t *truthy) UnmarshalJSON(data []byte) error {
	var number float64
	if json.Unmarshal(data, &number) == nil {
		*t = number != 0
		return nil
	}
	return json.Unmarshal(data, (*bool)(t))
}
