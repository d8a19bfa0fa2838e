package gocompiletest

import (
	"fmt"

	"github.com/google/go-cmp/cmp"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/approx"
	"github.com/gocompile/gocompile/internal/compare"
	"github.com/gocompile/gocompile/tensor"
)

// EquateTensors returns an option under which two *tensor.Tensor are equal if they have one dtype and
// shape and their elements agree, within the default tolerances or those given. Strides and gradients
// play no part. A diff shows the elements that differ, each with its index.
func EquateTensors(tolerances ...Tolerance) cmp.Option {
	var o options
	Within(tolerances...)(&o)
	agree := func(x, y *tensor.Tensor) bool {
		if x == nil || y == nil || x.IsShapeOnly() || y.IsShapeOnly() {
			return false
		}
		a, b := compare.Read(x), compare.Read(y)
		return o.Tolerances.Difference(a, b, nil) == "" && o.Tolerances.Difference(b, a, nil) == ""
	}
	// Tensors that agree are spared go-cmp's reflection over each element.
	return cmp.Options{
		cmp.FilterValues(agree, cmp.Comparer(func(_, _ *tensor.Tensor) bool { return true })),
		cmp.FilterValues(func(x, y *tensor.Tensor) bool { return !agree(x, y) },
			cmp.Transformer("Tensor", func(t *tensor.Tensor) *contents { return contentsOf(t, o.Tolerances) })),
	}
}

// contents is a tensor as a diff shows it.
type contents struct {
	Type     string
	Elements []element
}

func contentsOf(t *tensor.Tensor, tolerances approx.Tolerances) *contents {
	if t == nil {
		return nil
	}
	c := &contents{Type: approx.TypeText(graph.Type{DType: t.DType(), Shape: t.Shape()})}
	if !t.IsShapeOnly() {
		a := compare.Read(t)
		slack := tolerances.Slack(a)
		for i := range a.Len() {
			c.Elements = append(c.Elements, element{&a, i, slack(i)})
		}
	}
	return c
}

type element struct {
	of    *approx.Array
	at    int
	slack float64
}

// Equal minds the position, so that a diff never pairs an element with another that has its value.
func (e element) Equal(f element) bool {
	return e.at == f.at && e.of.DType == f.of.DType && approx.Close(e.of.DType, e.of.At(e.at), f.of.At(f.at), max(e.slack, f.slack))
}

func (e element) String() string {
	return fmt.Sprintf("%v = %s", e.of.Index(e.at), e.of.At(e.at).Format(e.of.DType))
}
