// Package nn has the layers and losses that models are built from.
//
// A layer is a plain struct of tensors with a Forward method. Nothing here knows
// about the compiler: the same code runs eagerly and inside a compiled function.
package nn

import (
	"maps"
	"slices"

	"github.com/gocompile/gocompile/tensor"
)

// A Parameter is one of a module's weights, under the name that a checkpoint gives it.
type Parameter struct {
	Name   string
	Tensor *tensor.Tensor
}

// A Module is a layer or a model: anything that has weights.
type Module interface {
	// NamedParameters lists each weight once, frozen or not, always in the same order.
	NamedParameters() []Parameter
}

// Parameters lists the modules' weights for an optimizer. A tied weight is listed once.
func Parameters(modules ...Module) []*tensor.Tensor {
	var named []Parameter
	for _, m := range modules {
		named = append(named, m.NamedParameters()...)
	}
	var tensors []*tensor.Tensor
	for _, p := range distinct(named) {
		tensors = append(tensors, p.Tensor)
	}
	return tensors
}

// A Group is a module made of named modules. A model's NamedParameters is usually
// that of a Group of its layers.
type Group map[string]Module

// NamedParameters lists the members' weights in order of the members' names, as
// "member.weight". A weight with no name takes its member's, and a tied weight
// keeps only the first of its names.
func (g Group) NamedParameters() []Parameter {
	var all []Parameter
	for _, member := range slices.Sorted(maps.Keys(g)) {
		for _, p := range g[member].NamedParameters() {
			name := member
			if p.Name != "" {
				name += "." + p.Name
			}
			all = append(all, Parameter{name, p.Tensor})
		}
	}
	return distinct(all)
}

// distinct drops, in place, each later mention of a tensor.
func distinct(params []Parameter) []Parameter {
	seen := make(map[*tensor.Tensor]bool, len(params))
	return slices.DeleteFunc(params, func(p Parameter) bool {
		repeated := seen[p.Tensor]
		seen[p.Tensor] = true
		return repeated
	})
}
