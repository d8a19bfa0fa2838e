package compare

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"unsafe"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/approx"
	"github.com/gocompile/gocompile/tensor"
)

// A walk finds the tensors that a Go value leads to, and names each by the first path to it. Values
// that were built alike give the same names.
type walk struct {
	numbers bool // Go's own numbers and booleans count too
	found   []entry
	paths   map[reference]string
	// byAddress holds the maps whose keys are pointers. A key is named by its own path, so they go last.
	byAddress []pathTo
	err       error
}

// A reference is a pointer, slice or map that a walk has followed.
type reference struct {
	address unsafe.Pointer
	length  int
	of      reflect.Type
}

type pathTo struct {
	path  string
	value reflect.Value
}

func (w *walk) from(name string, root any) {
	w.visit(name, reflect.ValueOf(root))
	for ; len(w.byAddress) > 0; w.byAddress = w.byAddress[1:] {
		w.visitMap(w.byAddress[0].path, w.byAddress[0].value)
	}
}

func (w *walk) visit(path string, v reflect.Value) {
	if !v.IsValid() || !w.firstVisit(path, v) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.Type() == reflect.TypeFor[*tensor.Tensor]() {
			w.addTensor(path, (*tensor.Tensor)(v.UnsafePointer())) // Interface would refuse an unexported field
		} else {
			w.visit(path, v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			w.visit(path+"."+v.Type().Field(i).Name, v.Field(i))
		}
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && (w.numbers || !isPlain(v.Type().Elem())); i++ {
			w.visit(fmt.Sprintf("%s[%d]", path, i), v.Index(i))
		}
	case reflect.Map:
		if isPlain(v.Type().Key()) {
			w.visitMap(path, v)
		} else {
			w.byAddress = append(w.byAddress, pathTo{path, v})
		}
	default:
		if number, ok := numberIn(v); ok && w.numbers {
			w.found = append(w.found, entry{path: path, number: number})
		}
	}
}

func (w *walk) addTensor(path string, t *tensor.Tensor) {
	w.found = append(w.found, entry{path: path, tensor: t})
	if grad := t.Grad(); grad != nil {
		w.found = append(w.found, entry{path: path + ".Grad()", tensor: grad})
	}
}

func (w *walk) visitMap(path string, v reflect.Value) {
	values := map[string]reflect.Value{}
	for key, value := range v.Seq2() {
		if name, ok := w.keyName(key); ok {
			values[name] = value
			continue
		}
		before := len(w.found)
		if w.visit(path, value); len(w.found) > before {
			w.err = fmt.Errorf("%s has a key that nothing else in Model or Optimizer points to, so its entries cannot be paired between runs", path)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		w.visit(path+"["+name+"]", values[name])
	}
}

func (w *walk) keyName(key reflect.Value) (string, bool) {
	if key.Kind() == reflect.Interface && !key.IsNil() {
		key = key.Elem()
	}
	if key.Kind() == reflect.Pointer {
		name, ok := w.paths[reference{key.UnsafePointer(), 0, key.Type()}]
		return name, ok
	}
	if key.Kind() == reflect.String {
		return fmt.Sprintf("%q", key.String()), true
	}
	return fmt.Sprint(key), true
}

func (w *walk) firstVisit(path string, v reflect.Value) bool {
	var r reference
	switch v.Kind() {
	case reflect.Pointer, reflect.Map:
		r = reference{v.UnsafePointer(), 0, v.Type()}
	case reflect.Slice:
		r = reference{v.UnsafePointer(), v.Len(), v.Type()}
	default:
		return true
	}
	if _, seen := w.paths[r]; seen || v.IsNil() {
		return false
	}
	if w.paths == nil {
		w.paths = map[reference]string{}
	}
	w.paths[r] = path
	return true
}

// isPlain reports whether t is a boolean, a number or a string.
func isPlain(t reflect.Type) bool {
	return t.Kind() <= reflect.Complex128 || t.Kind() == reflect.String
}

// numberIn gives a float64 the precision of the tensor that it was most likely read from.
func numberIn(v reflect.Value) (approx.Array, bool) {
	switch {
	case v.CanFloat():
		return approx.Scalar(graph.F32, graph.FloatBits(graph.F32, v.Float())), true
	case v.CanInt():
		return approx.Scalar(graph.I64, graph.Bits(v.Int())), true
	case v.CanUint():
		return approx.Scalar(graph.I64, graph.Bits(v.Uint())), true
	case v.Kind() == reflect.Bool && v.Bool():
		return approx.Scalar(graph.Bool, 1), true
	}
	return approx.Scalar(graph.Bool, 0), v.Kind() == reflect.Bool
}
