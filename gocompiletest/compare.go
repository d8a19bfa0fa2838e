// Package gocompiletest checks that compiling a training step does not change its numbers.
//
// [Compare] runs a step compiled and eagerly, and on a mismatch names the first operation that differs,
// its source line and the compiler pass at fault. [EquateTensors] lets go-cmp compare tensors.
package gocompiletest

import (
	"testing"

	"github.com/gocompile/gocompile/internal/compare"
)

// Setup is one copy of what is under test.
type Setup struct {
	// Model and Optimizer may be any values, or nil. Every tensor that they lead to is compared, with its
	// gradient: through pointers, interfaces, slices, maps and fields, exported or not, but not closures.
	Model, Optimizer any

	// Step takes step n, counted from 0. It must call a function from gocompile.Compile, on its own
	// goroutine. The tensors, numbers and booleans that its result leads to are compared.
	Step func(n int) any
}

// Compare builds a setup for each mode, takes three steps in each, and fails the test unless the results,
// gradients, weights and optimizer state agree after every step. It also fails if nothing ran compiled.
//
// Build must make everything that a step changes afresh, and take its randomness from package tensor or
// from fixed seeds. Compare calls tensor.Seed before build and before each step, so tests that run in
// parallel with it must not draw random tensors. Calls of Compare take turns.
//
// After each step the other modes are given the eager state, so that rounding errors do not add up.
// Where a difference exceeds its [Tolerance], Compare builds further eager setups, changes the last bits
// of their state, and accepts the difference only if that moves the element about as far. So Adam,
// which magnifies the rounding errors of tiny gradients, needs no looser tolerance.
//
// Only the gradients that a step leaves are seen. To compare all of them, clear them at the start of
// the step rather than at its end.
//
// If the compiler is at fault, a small graph that still fails is left in a file in os.TempDir.
func Compare(t testing.TB, build func() Setup, opts ...Option) {
	t.Helper()
	o := options{Steps: 3}
	for _, opt := range opts {
		opt(&o)
	}
	_, err := compare.Run(func() (compare.Setup, error) { return compare.Setup(build()), nil }, compare.Options(o))
	if err != nil {
		t.Errorf("gocompiletest: %v", err)
	}
}
