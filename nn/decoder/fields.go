package decoder

import (
	"bytes"
	"cmp"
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

// Fields reads one JSON object of a config. A field that is missing has its family's default. Fields keeps the first
// fault, with the field's name and value, and goes on with harmless values. So its callers read as a plain list of settings.
type Fields struct {
	prefix           string // the path to this object, such as "text_config."
	values, defaults map[string]json.RawMessage
	fault            *error // shared with nested objects
}

func parseFields(data []byte) (Fields, error) {
	f := Fields{fault: new(error)}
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

func (f Fields) err() error { return *f.fault }

func (f Fields) fail(name, fault string) {
	if *f.fault == nil {
		*f.fault = fmt.Errorf("%s%s %s", f.prefix, name, fault)
	}
}

// Refuse fails with the field's value as the file spells it, and then what is wanted: "NAME is VALUE, but WANTED".
func (f Fields) Refuse(name, wanted string) {
	raw, given := f.values[name]
	if !given {
		raw = f.defaults[name]
	}
	value := cmp.Or(strings.Join(strings.Fields(string(pyjson.Restore(raw))), " "), "missing")
	f.fail(name, fmt.Sprintf("is %.80s, but %s", value, wanted))
}

func (f Fields) isNull(name string) bool { return string(f.values[name]) == "null" }

// raw returns a field's value, or its default if it is missing or null, or else nil.
func (f Fields) raw(name string) json.RawMessage {
	if value := f.values[name]; value != nil && !f.isNull(name) {
		return value
	}
	return f.defaults[name]
}

// Has reports whether a field is given or has a default, and is not null.
func (f Fields) Has(name string) bool { return f.raw(name) != nil && !f.isNull(name) }

// isSet reports whether Python would take the field's value for true.
func (f Fields) isSet(name string) bool {
	value := strings.Join(strings.Fields(string(f.raw(name))), "")
	return f.Has(name) && !slices.Contains([]string{"false", "0", "0.0", `""`, "[]", "{}"}, value)
}

// isA reports whether a field can be read as a T.
func isA[T setting](f Fields, name string) bool {
	return f.Has(name) && json.Unmarshal(f.raw(name), new(T)) == nil
}

// setting is the types that a field can have.
type setting interface {
	bool | truthy | int | float64 | string | []int | []float64 | []string | map[string]json.RawMessage
}

// optional returns a field's value, or fallback if it has none.
func optional[T setting](f Fields, name string, fallback T) T {
	if f.raw(name) == nil {
		return fallback
	}
	var value T
	if json.Unmarshal(f.raw(name), &value) != nil {
		f.Refuse(name, "that is the wrong type of value")
		return fallback
	}
	return value
}

// object returns a nested object, which is empty if it is missing.
func (f Fields) object(name string) Fields {
	return Fields{prefix: f.prefix + name + ".", values: optional[map[string]json.RawMessage](f, name, nil), fault: f.fault}
}

// Either returns which of a field's two spellings to read: the second if the file has it. If it has both, they must agree.
func (f Fields) Either(name, other string) string {
	if f.values[other] == nil {
		return name
	}
	if f.values[name] != nil && !bytes.Equal(f.values[name], f.values[other]) {
		f.Refuse(other, "must agree with "+name)
	}
	return other
}

// Bool reads a switch, which may be a number. Null is false.
func (f Fields) Bool(name string) bool { return f.Has(name) && bool(optional(f, name, truthy(false))) }

// Count reads a positive number of layers, heads or experts, or the width of a head.
func (f Fields) Count(name string) int { return f.within(name, 1, maxCount) }

// Size reads the positive width of a layer.
func (f Fields) Size(name string) int { return f.within(name, 1, maxWidth) }

// Index reads the index of a layer, or another small number that may be 0.
func (f Fields) Index(name string) int { return f.within(name, 0, maxCount) }

// Span reads a positive number of positions, such as a window's. Null is 0.
func (f Fields) Span(name string) int {
	if !f.Has(name) {
		return 0
	}
	return f.within(name, 1, maxPosition)
}

func (f Fields) within(name string, least, most int) int {
	n := optional(f, name, least-1)
	if n < least || n > most {
		f.Refuse(name, fmt.Sprintf("must be from %d to %d", least, most))
		return least
	}
	return n
}

// Float reads any number.
func (f Fields) Float(name string) float64 { return optional(f, name, 0.0) }

// Positive reads a number above 0.
func (f Fields) Positive(name string) float64 {
	x := f.Float(name)
	if x <= 0 {
		f.Refuse(name, "must be a positive number")
		return 1
	}
	return x
}

// Ints reads a list of integers, which is nil if it is missing.
func (f Fields) Ints(name string) []int { return optional[[]int](f, name, nil) }

// OneOf reads a string that must be among those supported.
func (f Fields) OneOf(name string, supported ...string) string {
	value := optional(f, name, "")
	if !slices.Contains(supported, value) {
		f.Refuse(name, "must be one of "+strings.Join(supported, ", "))
	}
	return value
}

// Only checks a number of which just one value is computed. It may be missing.
func (f Fields) Only(name string, supported float64) {
	if optional(f, name, supported) != supported {
		f.Refuse(name, fmt.Sprintf("only %v is supported", supported))
	}
}

// Forbid refuses a field unless it is missing, null, false, zero or empty.
func (f Fields) Forbid(name, why string) {
	if f.isSet(name) {
		f.Refuse(name, why)
	}
}

// Layers reads num_hidden_layers.
func (f Fields) Layers() int { return f.Count("num_hidden_layers") }

// LayerTypes reads layer_types, which has one of the supported strings for each layer. Without that, usual gives them.
func (f Fields) LayerTypes(usual func(layer int) string, supported ...string) []string {
	types := perLayer(f, "layer_types", usual)
	for _, kind := range types {
		if !slices.Contains(supported, kind) {
			f.fail("layer_types", fmt.Sprintf("has %q, but must have only %s", kind, strings.Join(supported, " and ")))
		}
	}
	return types
}

// LayerSwitches reads a list with a switch for each layer. Without that, usual gives them.
func (f Fields) LayerSwitches(name string, usual func(layer int) bool) (switches []bool) {
	for _, on := range perLayer(f, name, func(i int) truthy { return truthy(usual(i)) }) {
		switches = append(switches, bool(on))
	}
	return switches
}

func perLayer[T truthy | string](f Fields, name string, usual func(layer int) T) []T {
	var listed []T
	list := make([]T, f.Layers())
	if f.isSet(name) && (json.Unmarshal(f.raw(name), &listed) != nil || len(listed) < len(list)) {
		f.Refuse(name, fmt.Sprintf("must be a list with an entry for each of the %d layers", len(list)))
	}
	for i := copy(list, listed); i < len(list); i++ {
		list[i] = usual(i)
	}
	return list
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
