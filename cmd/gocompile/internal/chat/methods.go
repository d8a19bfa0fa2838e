package chat

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

// This file has the methods of a string that the library lacks, or whose results there are not Python's.

const (
	methodPrefix = "__str_"
	// pythonSpace is what str.isspace holds for.
	pythonSpace = "\t\n\v\f\r\x1c\x1d\x1e\x1f \u0085\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
)

type method func(text string, args []jinja.Value, named map[string]jinja.Value) jinja.Value

var methods = map[string]method{
	"strip":        stripping(strings.Trim),
	"lstrip":       stripping(strings.TrimLeft),
	"rstrip":       stripping(strings.TrimRight),
	"removeprefix": stripping(strings.TrimPrefix),
	"removesuffix": stripping(strings.TrimSuffix),
	"startswith":   matching(strings.HasPrefix),
	"endswith":     matching(strings.HasSuffix),
	"find":         finding(strings.Index),
	"rfind":        finding(strings.LastIndex),
	"split":        split,
	"rsplit": func(text string, args []jinja.Value, named map[string]jinja.Value) jinja.Value {
		if separator := argument(args, 0, named, "sep"); separator.IsString() {
			args = []jinja.Value{jinja.NewString(reversed(separator.AsString())), argument(args, 1, named, "maxsplit")}
		}
		parts := split(reversed(text), args, named)
		slices.Reverse(parts.AsList().Items)
		for i, part := range parts.AsList().Items {
			parts.AsList().Items[i] = jinja.NewString(reversed(part.AsString()))
		}
		return parts
	},
	"join": func(separator string, args []jinja.Value, _ map[string]jinja.Value) jinja.Value {
		var parts []string
		for _, item := range args[0].AsList().Items {
			parts = append(parts, item.AsString())
		}
		return jinja.NewString(strings.Join(parts, separator))
	},
}

// bind returns a function that takes a string, and returns its method.
func (m method) bind(name string) function {
	return func(self []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		if !self[0].IsString() {
			return jinja.Undefined(), fmt.Errorf("%s is called on %.40s, which is no string", name, self[0])
		}
		return jinja.NewCallable(name, func(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
			return m(self[0].AsString(), args, named), nil
		}), nil
	}
}

func stripping(trim func(text, cutset string) string) method {
	return func(text string, args []jinja.Value, named map[string]jinja.Value) jinja.Value {
		if chars := argument(args, 0, named, "chars"); chars.IsString() {
			return jinja.NewString(trim(text, chars.AsString()))
		}
		return jinja.NewString(trim(text, pythonSpace))
	}
}

// matching takes one string, or a tuple of them.
func matching(has func(text, part string) bool) method {
	return func(text string, args []jinja.Value, _ map[string]jinja.Value) jinja.Value {
		if args = args[:1]; args[0].IsList() {
			args = args[0].AsList().Items
		}
		return jinja.NewBool(slices.ContainsFunc(args, func(part jinja.Value) bool { return has(text, part.AsString()) }))
	}
}

// finding counts in characters, as slices do.
func finding(index func(text, part string) int) method {
	return func(text string, args []jinja.Value, _ map[string]jinja.Value) jinja.Value {
		from := 0
		if len(args) > 1 {
			from = len(string([]rune(text)[:min(int(args[1].AsInt()), utf8.RuneCountInString(text))]))
		}
		at := index(text[from:], args[0].AsString())
		if at >= 0 {
			at = utf8.RuneCountInString(text[:from+at])
		}
		return jinja.NewInt(int64(at))
	}
}

func split(text string, args []jinja.Value, named map[string]jinja.Value) jinja.Value {
	most := -1
	if limit := argument(args, 1, named, "maxsplit"); limit.IsInt() && limit.AsInt() >= 0 {
		most = int(limit.AsInt()) + 1
	}
	parts := jinja.NewList(nil)
	if separator := argument(args, 0, named, "sep"); separator.IsString() {
		for _, part := range strings.SplitN(text, separator.AsString(), most) {
			parts.AsList().Append(jinja.NewString(part))
		}
		return parts
	}
	for text = strings.TrimLeft(text, pythonSpace); text != ""; {
		end := strings.IndexAny(text, pythonSpace)
		if end < 0 || parts.AsList().Len() == most-1 {
			end = len(text)
		}
		parts.AsList().Append(jinja.NewString(text[:end]))
		text = strings.TrimLeft(text[end:], pythonSpace)
	}
	return parts
}

func reversed(text string) string {
	chars := []rune(text)
	slices.Reverse(chars)
	return string(chars)
}
