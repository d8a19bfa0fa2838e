package client // want package:"outlines"

import (
	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/vet/testdata/facade"
)

// The reads are two imports away.
func calls() {
	layer := facade.NewLayer()
	gocompile.Compile(func(x *tensor.Tensor) {
		facade.Mean(x) // want `graph break in facade.Mean: Item needs`
		facade.First(x)
		facade.First(x.Exp()) // want `graph break in facade.First: Item needs`
		facade.Allowed(x)
		layer.Forward(x) // want `graph break in layer.Forward: Ints needs`
	})
	facade.Compile(func(x *tensor.Tensor) { x.Sum().Item() }) // want `graph break: Item needs`
	facade.Compile(layer.Forward)                             // want `graph break in layer.Forward: Ints needs`
	facade.TrainLayer(layer)                                  // want `graph break in facade.TrainLayer: Ints needs`
	facade.Train()
}
