package vet

import (
	"go/token"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A printer is a function that formats its last argument, which is usually variadic.
type printer struct {
	owners string // packages and types, space-separated
	names  string
	logs   bool // its only effect is the output, so it can as well run after the step
}

var printers = []printer{
	{"fmt log log.Logger", "Print Printf Println", true},
	{"fmt", "Fprint Fprintf Fprintln Sprint Sprintf Sprintln Append Appendf Appendln Errorf", false},
	{"log/slog log/slog.Logger", "Debug Info Warn Error DebugContext InfoContext WarnContext ErrorContext Log LogAttrs", true},
	{"log/slog log/slog.Logger", "With Any AnyValue Group", false},
	{"testing.common testing.TB", "Log Logf Error Errorf", true},
}

func findPrinter(function string) (printer, bool) {
	dot := strings.LastIndexByte(function, '.')
	for _, p := range printers {
		if hasWord(p.owners, function[:max(dot, 0)]) && hasWord(p.names, function[dot+1:]) {
			return p, true
		}
	}
	return printer{}, false
}

func hasWord(words, word string) bool { return strings.Contains(" "+words+" ", " "+word+" ") }

func isPrinter(function string) bool {
	_, ok := findPrinter(function)
	return ok
}

// maxPrintDepth ends the formatting of a value that holds itself.
const maxPrintDepth = 5

func (w *walker) print(function string, args []values) {
	if !w.recording() || len(args) == 0 {
		return
	}
	var verbs map[int]string
	if strings.HasSuffix(function, "f") && len(args) > 1 {
		if format, known := args[len(args)-2].text(literal); known {
			verbs = verbsByOperand(format)
		}
	}
	last := args[len(args)-1]
	if strings.HasPrefix(function, "log/slog.Any") {
		w.format(last, 0)
		return
	}
	for _, list := range last {
		if list.kind != composite || len(list.object.items) < 2 && list.typ.Concrete {
			// A slice that was built up has no known order.
			verb := verbs[0]
			if len(verbs) != 1 || verb == "" || readsTensor(verb) {
				w.format(values{list}.load(elements), 0)
			}
			continue
		}
		for i, operand := range list.object.items {
			if verb := verbs[i]; verb == "" || readsTensor(verb) {
				w.format(operand, 0)
			}
		}
	}
}

// readsTensor reports whether any of these verbs prints a tensor's elements.
func readsTensor(verbs string) bool { return strings.Trim(verbs, "Tp#") != "" }

// verbsByOperand returns the verbs that a format applies to each operand. %#v counts as '#'.
func verbsByOperand(format string) map[int]string {
	verbs, operand := map[int]string{}, 0
	for {
		var found bool
		if _, format, found = strings.Cut(format, "%"); !found {
			return verbs
		}
		rest := strings.TrimLeft(format, "+-# 0123456789.*[]")
		if rest == "" {
			return verbs
		}
		options, verb := format[:len(format)-len(rest)], rest[:1]
		format = rest[1:]
		for i, c := range options {
			switch c {
			case '*':
				operand++
			case '[':
				index, _, _ := strings.Cut(options[i+1:], "]")
				n, _ := strconv.Atoi(index)
				operand = n - 1
			}
		}
		if verb == "v" && strings.Contains(options, "#") {
			verb = "#"
		}
		if verb != "%" {
			verbs[operand] += verb
			operand++
		}
	}
}

func (w *walker) format(operand values, depth int) {
	for _, v := range operand {
		switch {
		case v.typ.Name == tensorType:
			w.read(values{v}, formatting)
		case v.typ.Formatter != "":
			at := w.stack[len(w.stack)-1]
			w.invoke(w.methods(values{v}, v.typ.Formatter, at, 0), nil, at)
		case v.typ.Pointer && depth > 0 || depth > maxPrintDepth:
		default:
			if v.typ.PrintsTensor {
				w.read(values{v}, formatting)
			}
			if v.object == nil {
				continue
			}
			for _, name := range slices.Sorted(maps.Keys(v.object.fields)) {
				if name == elements || token.IsExported(name) {
					w.format(v.object.fields[name], depth+1)
				}
			}
		}
	}
}
