package library // want package:"outlines"

import (
	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func Value(x *tensor.Tensor) float64 { return x.Item() }

func Allowed(x *tensor.Tensor) float64 { return x.Item() } //gocompile:allow

func Compile[F any](fn F) F { return gocompile.Compile(fn) }

type Probe struct{}

func (*Probe) Forward(x *tensor.Tensor) { x.Sum().Ints() }

func Train() {
	gocompile.Compile(func(x *tensor.Tensor) { x.Sum().Item() }) // want `Item needs`
}
