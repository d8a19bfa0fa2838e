package quiet // want package:"outlines"

import (
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

type batch struct {
	IDs    *tensor.Tensor
	hidden *tensor.Tensor
}

func notCompiled(x *tensor.Tensor) float64 { return x.Sum().Item() }

func logf(format string, args ...any) { log.Printf(format, args...) }

var _ = gocompile.Compile(func(x *tensor.Tensor) {
	y := x.Exp()
	fmt.Printf("%T %p %#v %v\n", y, y, y, y.Shape())
	slog.Info("step", "shape", y.Shape(), "dtype", y.DType(), "rows", y.Dim(0))
	fmt.Println(batch{hidden: y}, []*batch{{IDs: y}})
	logf("%T %d", y, 1)
})

var scale = tensor.Ones(tensor.F32, 1)

var _ = gocompile.Compile(func(b batch, data []int) {
	b.IDs.Ints()
	b.IDs.Select(0, 0).Detach().Item()
	fmt.Println(b, scale.Item())
	y := b.IDs.Exp()
	y = tensor.FromSlice(data)
	y.Reshape(-1).Ints()
})

func fail(x *tensor.Tensor) {
	message := fmt.Sprint(x)
	panic(message)
}

var _ = gocompile.Compile(func(x *tensor.Tensor) {
	y := x.Exp()
	switch y.Rank() {
	case 0:
		panic(fmt.Sprintf("a scalar: %v", y.Item()))
	case 1:
		fail(y)
	case 2:
		log.Println(y)
		log.Fatal("a matrix")
	}
})

const debug = false

func eager() bool { return !gocompile.IsCompiling() }

var _ = gocompile.Compile(func(x *tensor.Tensor, verbose bool) {
	y := x.Exp()
	compiling := gocompile.IsCompiling()
	if verbose && !compiling || eager() && y.Item() > 0 || debug {
		y.Item()
	}
	if verbose || !compiling {
		y.Item() // want `Item needs`
	}
	switch {
	case compiling:
	default:
		y.Item()
	}
	if gocompile.IsCompiling() {
		return
	}
	y.Item()
})

var round = gocompile.Custom{Forward: func(in []*tensor.Tensor) []*tensor.Tensor {
	return []*tensor.Tensor{tensor.Scalar(in[0].Sum().Item())}
}}

var _ = gocompile.Compile(func(x *tensor.Tensor) {
	y := x.Exp()
	gocompile.Observe(y, func(y *tensor.Tensor) { fmt.Println(y, y.Sum().Item()) })
	gocompile.Disable(func() { notCompiled(y) })
	gocompile.Check(y.Gt(x), "too small")
	round.Apply(y)
	time.AfterFunc(time.Second, func() { y.Item() })
	go y.Item()
	_ = func() { y.Item() }
})

//gocompile:allow the value picks a branch
func deliberate(x *tensor.Tensor) bool {
	return x.Item() > 0
}

var _ = gocompile.Compile(func(x *tensor.Tensor) {
	y := x.Exp()
	deliberate(y)
	notCompiled(y) //gocompile:allow
	y.Item()       //gocompile:allow
	y.Item()       // want `Item needs`
	//gocompile:allow
	if y.Item() > 0 {
		y.Ints()
	}
	y.Ints() // want `Ints needs`
})

func twoFunctions() {
	var last *tensor.Tensor
	gocompile.Compile(func(x *tensor.Tensor) { last = x.Sum() })
	gocompile.Compile(func() { last.Item() })
}
