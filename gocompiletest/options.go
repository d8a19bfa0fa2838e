package gocompiletest

import (
	"fmt"
	"math"

	"github.com/gocompile/gocompile/internal/approx"
	"github.com/gocompile/gocompile/internal/compare"
	"github.com/gocompile/gocompile/tensor"
)

// Option changes what [Compare] does.
type Option func(*options)

type options compare.Options

// Steps sets how many steps are taken. The default is 3. It panics if n is less than 1.
func Steps(n int) Option {
	if n < 1 {
		panic(fmt.Sprintf("gocompiletest: Steps(%d): there must be at least one", n))
	}
	return func(o *options) { o.Steps = n }
}

// Seed sets the seed of the constructor's and the steps' random tensors. The default is 0.
func Seed(seed uint64) Option { return func(o *options) { o.Seed = seed } }

// Reference also runs the compiled functions in the reference interpreter. That is slow, but shares no
// kernel with the other two modes, and so catches a mistake that both of them make.
func Reference() Option { return func(o *options) { o.Reference = true } }

// FindNaN fails the test at the first step that leaves a NaN in what is compared, and names the first
// operation that made one from operands that had none. Without it, NaN simply equals NaN.
func FindNaN() Option { return func(o *options) { o.FindNaN = true } }

// Within replaces the default tolerances of the dtypes that it is given.
func Within(tolerances ...Tolerance) Option {
	for _, t := range tolerances {
		if !t.DType.IsFloat() || !(min(t.Relative, t.Absolute) >= 0) || math.IsInf(t.Relative+t.Absolute, 0) {
			panic(fmt.Sprintf("gocompiletest: the tolerance %+v needs a float dtype, and finite bounds of at least 0", t))
		}
	}
	return func(o *options) {
		if o.Tolerances == nil {
			o.Tolerances = approx.Tolerances{}
		}
		for _, t := range tolerances {
			o.Tolerances[t.DType] = approx.Tolerance{Relative: t.Relative, Absolute: t.Absolute}
		}
	}
}

// Tolerance lets an element x of a float dtype be off by Absolute + Relative·max(|x|, r), where r is the
// root mean square of its tensor. For F32 the default is a Relative of 1e-5 and no Absolute.
//
// NaN equals NaN. Infinities, integers and booleans must be equal. A function that is given a tolerance
// with any other dtype, or with a bound that is negative or not finite, panics.
type Tolerance struct {
	DType              tensor.DType
	Relative, Absolute float64
}
