package vet

import "slices"

type valueKind int

const (
	plain     valueKind = iota // a Go value of no interest
	literal                    // a constant, whose text is known
	mode                       // a boolean that follows from IsCompiling, whose text is known
	callable                   // a function
	composite                  // a struct or a collection whose making the walk saw

	// The rest stand for a tensor, or for anything unseen that may hold tensors.

	held     // has its value already, unless its origin is written
	computed // by the compiled call that is its origin
	piece    // computed, and one group of a SplitBy
)

// An origin stands for storage: all that one compiled call computes, one of its arguments, one
// FromSlice, or all other tensors. Those are one because the walk cannot tell which an optimizer writes.
type origin int

const outsideState origin = 0

// A value is one thing that an expression may be.
type value struct {
	kind    valueKind
	origin  origin
	object  *object
	closure *closure
	text    string
	typ     staticType
	named   *site // where the function was named, or first reached the package being checked
}

// values is all that an expression may be. It is empty for nil, and is never changed in place.
type values []value

// maxValues bounds the cost of a variable that is assigned from many places.
const maxValues = 32

func (vs values) or(more values) values {
	if len(vs) == 0 {
		return more
	}
	vs = slices.Clip(vs)
	for _, v := range more {
		if len(vs) < maxValues && !slices.Contains(vs, v) {
			vs = append(vs, v)
		}
	}
	return vs
}

func (vs values) only(kind valueKind) values {
	return slices.DeleteFunc(slices.Clone(vs), func(v value) bool { return v.kind != kind })
}

// as gives the values an expression's type, which they keep when they enter an interface.
func (vs values) as(t staticType) (out values) {
	if !t.Concrete {
		return vs
	}
	if t.Basic && (len(vs) != 1 || vs[0].kind != literal && vs[0].kind != mode) {
		if text, known := vs.text(mode); known {
			return values{{kind: mode, text: text, typ: t}}
		}
		return values{{typ: t}}
	}
	if !slices.ContainsFunc(vs, func(v value) bool { return v.typ != t }) {
		return vs
	}
	for _, v := range vs {
		if v.kind != callable || t.Func || t.Pointer {
			v.typ = t
			out = append(out, v)
		}
	}
	return out
}

// text returns the text of the values, if they are all of one kind and agree on it.
func (vs values) text(kind valueKind) (text string, known bool) {
	if len(vs) == 0 || slices.ContainsFunc(vs, func(v value) bool { return v.kind != kind || v.text != vs[0].text }) {
		return "", false
	}
	return vs[0].text, true
}

type object struct {
	fields map[string]values
	items  []values // the elements of a literal or of variadic arguments, in order
}

func newObject() *object { return &object{fields: map[string]values{}} }

func heldIn(o origin) values { return values{{kind: held, origin: o, object: newObject()}} }

func (vs values) load(name string) (out values) {
	for _, v := range vs {
		switch v.kind {
		case held:
			if _, seen := v.object.fields[name]; !seen {
				v.object.fields[name] = heldIn(v.origin)
			}
			out = out.or(v.object.fields[name])
		case composite:
			out = out.or(v.object.fields[name])
		case computed, piece:
			out = out.or(values{{kind: v.kind, origin: v.origin}})
		default:
			out = out.or(values{{}})
		}
	}
	return out
}

func (vs values) store(name string, x values) {
	for _, v := range vs {
		if v.object != nil {
			v.object.fields[name] = values{v}.load(name).or(x)
		}
	}
}

type closure struct {
	name     string    // empty for a literal
	code     *function // nil if it has no outline
	outer    *frame
	receiver []values // empty, or the one that is bound
}

// A frame holds the variables of one call.
type frame struct {
	code      *function
	outer     *frame
	variables map[variable]values
	result    values
	deferred  []*expr
}

// owner returns the frame in which v was defined.
func (f *frame) owner(v variable) *frame {
	for at := f; at != nil; at = at.outer {
		if _, ok := at.variables[v]; ok {
			return at
		}
	}
	return f
}

// function returns the frame that a return or a defer in f belongs to.
func (f *frame) function() *frame {
	for f.code.LoopBody {
		f = f.outer
	}
	return f
}
