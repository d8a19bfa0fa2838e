package chat

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ardanlabs/jinja"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// This file has the filters whose results in the library are not Python's.

type function = func(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error)

// ownPrefix comes before their names, since the library's own cannot be replaced.
const ownPrefix = "__"

func filters() map[string]function {
	return map[string]function{"tojson": toJSON, "string": total(toString), "trim": trim, "dictsort": dictSort, "map": mapItems,
		"list": toList, "sort": sortItems, "remainder": dividing(true), "quotient": dividing(false)}
}

// total makes a filter of a conversion that cannot fail.
func total(convert func(jinja.Value) jinja.Value) function {
	return func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) { return convert(args[0]), nil }
}

// argument returns one that may be given by position or by name.
func argument(args []jinja.Value, i int, named map[string]jinja.Value, name string) jinja.Value {
	if i < len(args) {
		return args[i]
	}
	return named[name]
}

func toString(v jinja.Value) jinja.Value {
	switch {
	case v.IsString():
		return v
	case v.IsUndefined():
		return jinja.NewString("")
	}
	return jinja.NewString(repr(v))
}

// toList returns what a loop over its first argument would go through.
func toList(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	var texts []string
	switch v := args[0]; {
	case v.IsList():
		return jinja.NewList(slices.Clone(v.AsList().Items)), nil
	case v.IsDict():
		texts = v.AsDict().Keys
	case v.IsString():
		texts = strings.Split(v.AsString(), "")
	case !v.IsUndefined():
		return jinja.Undefined(), fmt.Errorf("%s is not iterable", repr(v))
	}
	items := make([]jinja.Value, len(texts))
	for i, text := range texts {
		items[i] = jinja.NewString(text)
	}
	return jinja.NewList(items), nil
}

func trim(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
	if len(args) > 2 {
		return jinja.Undefined(), errors.New("trim takes at most one argument")
	}
	return methods["strip"](toString(args[0]).AsString(), args[1:], named), nil
}

// dividing returns % or //, which round down.
func dividing(remainder bool) function {
	return func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		if !args[0].IsInt() || !args[1].IsInt() || args[1].AsInt() == 0 {
			return jinja.Undefined(), errors.New("% and // are supported for an integer and another that is not 0")
		}
		a, b := args[0].AsInt(), args[1].AsInt()
		left := (a%b + b) % b
		if remainder {
			return jinja.NewInt(left), nil
		}
		return jinja.NewInt((a - left) / b), nil
	}
}

func sortItems(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
	key := func(v jinja.Value) jinja.Value {
		if attribute := argument(args, 3, named, "attribute"); attribute.IsString() {
			for name := range strings.SplitSeq(attribute.AsString(), ".") {
				if !v.IsDict() {
					return jinja.Undefined()
				}
				v = v.AsDict().Data[name]
			}
		}
		if v.IsString() && !argument(args, 2, named, "case_sensitive").IsTruthy() {
			return jinja.NewString(strings.ToLower(v.AsString()))
		}
		return v
	}
	sorted, err := toList(args, nil)
	if err != nil {
		return sorted, err
	}
	slices.SortStableFunc(sorted.AsList().Items, func(a, b jinja.Value) int {
		if a, b = key(a), key(b); argument(args, 1, named, "reverse").IsTruthy() {
			a, b = b, a
		}
		switch {
		case a.IsString() && b.IsString():
			return cmp.Compare(a.AsString(), b.AsString())
		case a.IsInt() && b.IsInt():
			return cmp.Compare(a.AsInt(), b.AsInt())
		}
		err = errors.New("sort is supported for strings, or for integers")
		return 0
	})
	return sorted, err
}

func repr(v jinja.Value) string {
	var items []string
	switch {
	case v.IsFloat():
		return formatFloat(v.AsFloat())
	case v.IsString():
		return reprString(v.AsString())
	case v.IsList():
		for _, item := range v.AsList().Items {
			items = append(items, repr(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case v.IsDict():
		for _, key := range v.AsDict().Keys {
			items = append(items, reprString(key)+": "+repr(v.AsDict().Data[key]))
		}
		return "{" + strings.Join(items, ", ") + "}"
	}
	return v.String()
}

func reprString(text string) string {
	quote := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	out := []rune{quote}
	for _, char := range text {
		switch i := strings.IndexRune("\\\n\r\t", char); {
		case char == quote:
			out = append(out, '\\', char)
		case i >= 0:
			out = append(out, '\\', rune(`\nrt`[i]))
		case unicode.IsPrint(char), tokenizer.IsGuard(char):
			out = append(out, char)
		case char <= unicode.MaxLatin1:
			out = append(out, []rune(fmt.Sprintf(`\x%02x`, char))...)
		default:
			out = append(out, []rune(strings.Trim(strconv.QuoteRuneToASCII(char), "'"))...)
		}
	}
	return string(append(out, quote))
}

func formatFloat(x float64) string {
	if size := math.Abs(x); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(x, 'e', -1, 64)
	}
	text := strconv.FormatFloat(x, 'f', -1, 64)
	if x == math.Trunc(x) {
		text += ".0"
	}
	return text
}

func dictSort(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
	if by := argument(args, 2, named, "by"); !args[0].IsDict() || by.IsString() && by.AsString() != "key" {
		return jinja.Undefined(), errors.New("dictsort is supported for a mapping, by key")
	}
	pairs, err := sortItems([]jinja.Value{args[0], argument(args, 3, named, "reverse"), argument(args, 1, named, "case_sensitive")}, nil)
	for i, key := range pairs.AsList().Items {
		pairs.AsList().Items[i] = jinja.NewList([]jinja.Value{key, args[0].AsDict().Data[key.AsString()]})
	}
	return pairs, err
}

// mapItems takes an attribute of each item, or applies a filter to each.
func mapItems(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
	if !args[0].IsTruthy() { // as in Jinja, which does not look further
		return jinja.NewList(nil), nil
	}
	items, err := toList(args, nil)
	if err != nil {
		return items, err
	}
	var each string
	switch attribute := named["attribute"]; {
	case attribute.IsString():
		each = "item." + attribute.AsString() + " | default(fallback)"
	case len(args) == 2 && len(named) == 0 && args[1].IsString():
		if each = args[1].AsString(); filters()[each] != nil {
			each = ownPrefix + each
		}
		each = "item | " + each
	default:
		return jinja.Undefined(), errors.New("map is supported with an attribute, or with a filter that has no arguments")
	}
	loop, err := jinja.Compile("{% for item in items %}{% set _ = results.append(" + each + ") %}{% endfor %}")
	if err != nil {
		return jinja.Undefined(), err
	}
	variables := ownFunctions()
	variables["items"], variables["fallback"], variables["results"] = items, named["default"], jinja.NewList(nil)
	_, err = loop.RenderValues(variables)
	return variables["results"], err
}

// ownFunctions returns the variables through which a rewritten source finds these filters, and the methods.
func ownFunctions() map[string]jinja.Value {
	variables := map[string]jinja.Value{}
	for name, filter := range filters() {
		variables[ownPrefix+name] = jinja.NewCallable(name, filter)
	}
	for name, m := range methods {
		variables[methodPrefix+name] = jinja.NewCallable(name, m.bind(name))
	}
	return variables
}
