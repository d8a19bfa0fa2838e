package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Routine is a function that is compiled by itself. On one target, equal symbols mean equal code, so
// kernels that have a routine in common can share it.
type Routine struct {
	Symbol string

	params []codegen.Type
	body   func(f *codegen.Func)
}

// Routines returns the code of k. The first is k's own, and is named k.Name(). Only products and convolutions have more.
func (t Target) Routines(k *kernel.Kernel) (all []Routine) {
	switch {
	case k.IsProduct():
		all = t.gemmRoutines(k)
	case k.Kind == kernel.Convolution:
		all = t.newConvolution(k).routines(k)
	default:
		all = []Routine{schedules[k.Kind].generate(t, k)}
	}
	for i, r := range all {
		all[i].body = func(f *codegen.Func) {
			f.Module.Scale, f.Module.LookUp, f.Module.SlowDenormals = t.scale, t.lookUp, true
			f.Module.ModelsBF16 = t.bf16 == amxModel && !hasFeature(t.Features, "avx512bf16")
			r.body(f)
		}
	}
	return all
}

// IR returns a module of LLVM IR that exports r.
func (r Routine) IR() string { return moduleOf(r) }

// Generate returns one module of LLVM IR with all the routines of k.
func (t Target) Generate(k *kernel.Kernel) string { return moduleOf(t.Routines(k)...) }

func moduleOf(routines ...Routine) string {
	m := codegen.NewModule()
	for i, r := range routines {
		if !slices.ContainsFunc(routines[:i], func(earlier Routine) bool { return earlier.Symbol == r.Symbol }) {
			m.Export(r.Symbol, r.params, r.body)
		}
	}
	return m.String()
}

// The types of a routine's parameters.
var (
	wordType   = codegen.I64.Scalar()
	wordsType  = codegen.I64.Pointer()
	floatsType = codegen.F32.Pointer()
	bytesType  = codegen.I8.Pointer()
)
