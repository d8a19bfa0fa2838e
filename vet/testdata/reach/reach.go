package reach // want package:"outlines"

import (
	"iter"
	"slices"
	"sync"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

type step func(*tensor.Tensor)

func named(x *tensor.Tensor) { x.Sum().Item() } // want `Item needs`

func recursive(x *tensor.Tensor, n int) {
	if n > 0 {
		recursive(x.Exp(), n-1)
		recursive(x.Log(), n-1)
	}
	x.Item() // want `Item needs`
}

type model[T any] struct{}

func (*model[T]) forward(x *tensor.Tensor) { x.Sum().Item() } // want `Item needs`

func compileIf[F any](wanted bool, fn F) F {
	if wanted {
		return gocompile.Compile(fn)
	}
	return fn
}

func twice(fn step) step {
	return compileIf(true, func(x *tensor.Tensor) { fn(x.Exp()); fn(x) })
}

func roots(m *model[int]) {
	gocompile.Compile(named)
	gocompile.Compile(recursive)
	gocompile.Compile(m.forward)
	local := func(x *tensor.Tensor) { x.Sum().Item() } // want `Item needs`
	gocompile.Compile[step](local)
	compileIf(true, func(x *tensor.Tensor) { x.Sum().Item() }) // want `Item needs`
	twice(func(x *tensor.Tensor) { x.Item() })                 // want `Item needs`

	var late step
	inner := gocompile.Compile(func(x *tensor.Tensor) { x.Item() }) // want `Item needs`
	gocompile.Compile(func(x *tensor.Tensor) { inner(x.Sum()); late(x.Sum()) })
	late = func(x *tensor.Tensor) { x.Item() } // want `Item needs`
}

type command struct{ run func() }

func neverCalledHere() command {
	return command{func() {
		gocompile.Compile(func(x *tensor.Tensor) { x.Sum().Item() }) // want `Item needs`
	}}
}

func powers(x *tensor.Tensor) iter.Seq2[int, *tensor.Tensor] {
	return func(yield func(int, *tensor.Tensor) bool) {
		for i := 0; x.Sum().Item() < 9 && yield(i, x.Square()); i++ { // want `Item needs`
		}
	}
}

func closures(params []*tensor.Tensor, once *sync.Once) {
	gocompile.Compile(func(x *tensor.Tensor) {
		tensor.NoGrad(func() { x.Sum().Item() }) // want `Item needs`
		y := tensor.Checkpoint(func() *tensor.Tensor {
			return tensor.Scalar(x.Sum().Item()).Exp() // want `Item needs`
		})
		once.Do(func() { y.Item() }) // want `Item needs`
		for _, power := range powers(x) {
			power.Item() // want `Item needs`
		}
		for p := range slices.Values(params) {
			p.Item()
			p.Grad().Item() // want `Item needs`
		}
	})
}

type layer interface{ forward(*tensor.Tensor) }

type (
	noisy    struct{}
	unused   struct{}
	embedder struct{ layer }
	stack    []layer
)

func (noisy) forward(x *tensor.Tensor)  { x.Sum().Item() } // want `Item needs`
func (unused) forward(x *tensor.Tensor) { x.Sum().Item() }

func (s stack) forward(x *tensor.Tensor) {
	for _, l := range s {
		l.forward(x)
	}
}

func build(l layer) (layer, error) { return stack{&embedder{l}}, nil }

func interfaces(unknown layer) {
	used, _ := build(noisy{})
	other, _ := build(unused{})
	other.forward(nil)
	gocompile.Compile(used.forward)
	gocompile.Compile(unknown.forward)
}
