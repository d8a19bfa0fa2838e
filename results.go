package gocompile

import (
	"reflect"
	"sync"
	"unsafe"

	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// keepResults marks every tensor that a function's results lead to as outliving the call.
func keepResults(results []reflect.Value) {
	var w resultWalk
	for _, result := range results {
		w.visit(result)
	}
}

type resultWalk struct{ seen map[visited]bool }

// visited is a pointer, slice or map that a walk has followed.
type visited struct {
	address unsafe.Pointer
	length  int
	of      reflect.Type
}

var tensorType = reflect.TypeFor[*tensor.Tensor]()

func (w *resultWalk) visit(v reflect.Value) {
	if !v.IsValid() || v.IsZero() && v.Kind() == reflect.Pointer {
		return
	}
	if v.Type() == tensorType {
		if t := (*trace.Tensor)(v.UnsafePointer()); !t.IsZero() { // Interface would refuse an unexported field
			t.Keep()
		}
		return
	}
	if !mayHoldTensors(v.Type()) || !w.firstVisit(v) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		w.visit(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			w.visit(v.Field(i))
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			w.visit(v.Index(i))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			w.visit(key)
			w.visit(value)
		}
	}
}

func (w *resultWalk) firstVisit(v reflect.Value) bool {
	var key visited
	switch v.Kind() {
	case reflect.Pointer, reflect.Map:
		key = visited{v.UnsafePointer(), 0, v.Type()}
	case reflect.Slice:
		key = visited{v.UnsafePointer(), v.Len(), v.Type()}
	default:
		return true
	}
	if w.seen == nil {
		w.seen = map[visited]bool{}
	}
	first := !w.seen[key]
	w.seen[key] = true
	return first
}

var holdsTensors sync.Map // reflect.Type to bool

func mayHoldTensors(t reflect.Type) bool {
	known, ok := holdsTensors.Load(t)
	if !ok {
		known, _ = holdsTensors.LoadOrStore(t, leadsToTensor(t, map[reflect.Type]bool{}))
	}
	return known.(bool)
}

func leadsToTensor(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	if t == tensorType.Elem() {
		return false // its fields lead into the tracer
	}
	switch t.Kind() {
	case reflect.Interface:
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return t == tensorType || leadsToTensor(t.Elem(), seen)
	case reflect.Map:
		return leadsToTensor(t.Key(), seen) || leadsToTensor(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if leadsToTensor(field.Type, seen) {
				return true
			}
		}
	}
	return false
}
