package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
)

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
				_, _ = fmt.Fprintf(w, `\u%04x`, unit)
			}
		default:
			w.WriteRune(char)
		}
	}
	w.WriteByte('"')
}
