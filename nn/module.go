// Package nn has the layers and losses that models are built from.
//
// A layer is a plain struct of tensors with a Forward method. The same code runs
// eagerly and inside a compiled function.
package nn

import (
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// A Module is a layer or a model. It has only to name its members, and the functions
// of this package reach through them to every weight and every [Mode].
type Module interface {
	// Members returns the module's layers, and its own weights as [Parameter] makes them.
	Members() Group
}

// A Group is a module made of named modules. A weight's full name is the names on the
// way to it, joined by dots. An empty name adds nothing, and a nil member or layer is passed over.
type Group map[string]Module

// Members returns g.
func (g Group) Members() Group { return g }

// Parameter returns a weight as a member of a [Group], or nil for a nil weight. State
// that is saved but not trained is a weight that needs no gradient.
func Parameter(weight *tensor.Tensor) Module {
	if weight == nil {
		return nil
	}
	return parameter{weight}
}

type parameter struct{ weight *tensor.Tensor }

func (parameter) Members() Group { return nil }

// walk yields m and all that is below it, depth first and in order of name.
func walk(name string, m Module, yield func(string, Module) bool) bool {
	if isNil(m) {
		return true
	}
	if !yield(name, m) {
		return false
	}
	members := m.Members()
	for _, member := range slices.Sorted(maps.Keys(members)) {
		full := name + member
		if name != "" && member != "" {
			full = name + "." + member
		}
		if !walk(full, members[member], yield) {
			return false
		}
	}
	return true
}

// isNil sees the nil pointer within an interface, which is what an optional layer becomes in a Group.
func isNil(m Module) bool {
	value := reflect.ValueOf(m)
	return m == nil || value.Kind() == reflect.Pointer && value.IsNil()
}

// NamedModules yields m, whose name is empty, and every member below it with its full name, in the
// order of [NamedParameters]. One that is a member in several places comes once for each.
func NamedModules(m Module) iter.Seq2[string, Module] {
	return func(yield func(string, Module) bool) { walk("", m, yield) }
}

// everyName yields a tied weight under each of its names.
func everyName(m Module) iter.Seq2[string, *tensor.Tensor] {
	return func(yield func(string, *tensor.Tensor) bool) {
		walk("", m, func(name string, member Module) bool {
			p, ok := member.(parameter)
			return !ok || yield(name, p.weight)
		})
	}
}

// NamedParameters yields m's weights, frozen or not, with their full names. It goes
// depth first, through each module's members in order of name. A tied weight comes
// once, under the first of its names.
func NamedParameters(m Module) iter.Seq2[string, *tensor.Tensor] {
	return func(yield func(string, *tensor.Tensor) bool) {
		seen := map[*tensor.Tensor]bool{}
		for name, weight := range everyName(m) {
			if !seen[weight] && !yield(name, weight) {
				return
			}
			seen[weight] = true
		}
	}
}

// Parameters lists the modules' weights for an optimizer, in the order of
// [NamedParameters]. A weight that they share is listed once.
func Parameters(modules ...Module) []*tensor.Tensor {
	var weights []*tensor.Tensor
	seen := map[*tensor.Tensor]bool{}
	for _, m := range modules {
		for _, weight := range everyName(m) {
			if !seen[weight] {
				seen[weight], weights = true, append(weights, weight)
			}
		}
	}
	return weights
}

// Mode says whether a layer is training, as the zero value is, or evaluating. A layer
// that embeds it, and is a member by pointer, follows [SetTraining].
type Mode struct{ evaluating bool }

// Training reports whether the layer is training.
func (m *Mode) Training() bool { return !m.evaluating }

func (m *Mode) setTraining(on bool) { trace.Assign(&m.evaluating, !on) }

// SetTraining switches m and every layer in it to training, or else to evaluation.
// It does not turn gradients off: [tensor.NoGrad] does.
func SetTraining(m Module, on bool) {
	walk("", m, func(_ string, member Module) bool {
		if layer, ok := member.(interface{ setTraining(bool) }); ok {
			layer.setTraining(on)
		}
		return true
	})
}
