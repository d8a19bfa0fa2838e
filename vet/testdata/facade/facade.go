package facade // want package:"outlines"

import (
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/vet/testdata/library"
)

func Mean(x *tensor.Tensor) float64 {
	return library.Value(x.Mean())
}

func First(x *tensor.Tensor) float64 { return library.Value(x.Select(0, 0)) }

func Allowed(x *tensor.Tensor) float64 { return library.Allowed(x.Sum()) }

type Layer interface{ Forward(*tensor.Tensor) }

func NewLayer() Layer { return new(library.Probe) }

func Compile[F any](fn F) F { return library.Compile(fn) }

func Train() { library.Train() }

func TrainLayer(l Layer) { library.Compile(l.Forward) }
