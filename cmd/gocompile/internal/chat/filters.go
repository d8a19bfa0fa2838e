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
	"unicode/utf16"

	"github.com/ardanlabs/jinja"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

// This file has the filters whose results in the library are not Python's.

type function = func(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error)

// ownPrefix comes before their names, since the library's own cannot be replaced.
const ownPrefix = "__"

func filters() map[string]function {
	return map[string]function{"tojson": toJSON, "string": toString, "trim": trim, "dictsort": dictSort, "map": mapItems}
}

// argument returns one that may be given by position or by name.
func argument(args []jinja.Value, i int, named map[string]jinja.Value, name string) jinja.Value {
	if i < len(args) {
		return args[i]
	}
	return named[name]
}

func toString(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	switch v := args[0]; {
	case v.IsString():
		return v, nil
	case v.IsUndefined():
		return jinja.NewString(""), nil
	default:
		return jinja.NewString(repr(v)), nil
	}
}

func trim(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
	text, err := toString(args, nil)
	return methods["strip"](text.AsString(), args[1:], named), err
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
	dict, order := args[0].AsDict(), func(a, b string) int { return cmp.Compare(strings.ToLower(a), strings.ToLower(b)) }
	if argument(args, 1, named, "case_sensitive").IsTruthy() {
		order = cmp.Compare
	}
	var pairs []jinja.Value
	for _, key := range slices.SortedStableFunc(slices.Values(dict.Keys), order) {
		pairs = append(pairs, jinja.NewList([]jinja.Value{jinja.NewString(key), dict.Data[key]}))
	}
	if argument(args, 3, named, "reverse").IsTruthy() {
		slices.Reverse(pairs)
	}
	return jinja.NewList(pairs), nil
}

// mapItems takes an attribute of each item, or applies a filter to each.
func mapItems(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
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
	variables["items"], variables["fallback"], variables["results"] = args[0], named["default"], jinja.NewList(nil)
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

// toJSON is json.dumps, with the defaults that transformers gives it.
func toJSON(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
	w := jsonWriter{comma: ", ", colon: ": ", ascii: argument(args, 1, named, "ensure_ascii").IsTruthy(), sorted: argument(args, 4, named, "sort_keys").IsTruthy()}
	newline := ""
	if indent := argument(args, 2, named, "indent"); indent.IsInt() {
		newline, w.comma, w.indent = "\n", ",", strings.Repeat(" ", max(0, int(indent.AsInt())))
	}
	if separators := argument(args, 3, named, "separators"); separators.IsList() {
		w.comma, w.colon = separators.AsList().Get(0).AsString(), separators.AsList().Get(1).AsString()
	}
	err := w.value(args[0], newline)
	return jinja.NewString(w.String()), err
}

type jsonWriter struct {
	strings.Builder
	comma, colon, indent string
	ascii, sorted        bool
}

// value writes v. If there is to be any indentation, newline starts a line at v's depth.
func (w *jsonWriter) value(v jinja.Value, newline string) (err error) {
	items := func(brackets string, n int, item func(i int) jinja.Value) {
		w.WriteString(brackets[:1])
		for i := 0; i < n && err == nil; i++ {
			if i > 0 {
				w.WriteString(w.comma)
			}
			w.WriteString(newline + w.indent)
			err = w.value(item(i), newline+w.indent)
		}
		if n > 0 {
			w.WriteString(newline)
		}
		w.WriteString(brackets[1:])
	}
	switch {
	case v.IsList():
		items("[]", v.AsList().Len(), v.AsList().Get)
	case v.IsDict():
		keys := v.AsDict().OrderedKeys()
		if w.sorted {
			slices.Sort(keys)
		}
		items("{}", len(keys), func(i int) jinja.Value {
			w.quote(keys[i])
			w.WriteString(w.colon)
			return v.AsDict().Data[keys[i]]
		})
	case v.IsString():
		w.quote(v.AsString())
	case v.IsFloat():
		w.WriteString(formatFloat(v.AsFloat()))
	case v.IsNone():
		w.WriteString("null")
	case v.IsInt(), v.IsBool():
		w.WriteString(strings.ToLower(v.String()))
	default:
		return errors.New("tojson is given something that is undefined")
	}
	return err
}

func (w *jsonWriter) quote(text string) {
	w.WriteByte('"')
	for _, char := range text {
		switch i := strings.IndexRune("\"\\\b\f\n\r\t", char); {
		case i >= 0:
			w.WriteString(`\` + `"\bfnrt`[i:i+1])
		case char < ' ', w.ascii && char >= unicode.MaxASCII && !tokenizer.IsGuard(char):
			for _, unit := range utf16.AppendRune(nil, char) {
				fmt.Fprintf(w, `\u%04x`, unit)
			}
		default:
			w.WriteRune(char)
		}
	}
	w.WriteByte('"')
}
