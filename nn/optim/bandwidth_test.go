package optim_test

import (
	goruntime "runtime"
	"sync"
	"testing"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// transformerShapes returns the 291 parameters of a 32-layer transformer that is 256 wide.
func transformerShapes() [][]int {
	const width, keys, inner, vocabulary = 256, 64, 896, 8192
	shapes := [][]int{{vocabulary, width}, {width}, {vocabulary, width}}
	for range 32 {
		shapes = append(shapes, []int{width}, []int{width, width}, []int{keys, width}, []int{keys, width}, []int{width, width},
			[]int{width}, []int{inner, width}, []int{inner, width}, []int{width, inner})
	}
	return shapes
}

// BenchmarkForeach times scaling, clipping and AdamW as one compiled call, in turns with a plain copy
// that moves as many bytes on as many threads. Each element of a parameter costs nine transfers of four
// bytes: the gradient is read for the norm, and then it, the weight and both moments are read and written.
func BenchmarkForeach(b *testing.B) {
	var params []*tensor.Tensor
	bytes := 0
	for _, shape := range transformerShapes() {
		p := tensor.Randn(shape...).RequireGrad()
		p.SetGrad(tensor.Randn(shape...))
		params, bytes = append(params, p), bytes+9*4*p.Len()
	}
	opt := optim.NewAdamW(params, 1e-4)
	step := gocompile.Compile(func() {
		optim.ScaleGrads(params, 2)
		optim.ClipGradNorm(params, 1)
		opt.Step()
	})
	from, to := make([]byte, bytes/2), make([]byte, bytes/2)
	plainCopy := func(to, from []byte) {
		var threads sync.WaitGroup
		for i, n := 0, goruntime.GOMAXPROCS(0); i < n; i++ {
			threads.Go(func() { copy(to[len(to)*i/n:len(to)*(i+1)/n], from[len(to)*i/n:]) })
		}
		threads.Wait()
	}
	step()
	plainCopy(to, from)
	plainCopy(from, to)

	var ours, copying time.Duration
	for b.Loop() {
		began := time.Now()
		step()
		ours += time.Since(began)
		began = time.Now()
		plainCopy(to, from)
		copying += time.Since(began)
	}
	b.ReportMetric(float64(bytes*b.N)/float64(ours), "GB/s")
	b.ReportMetric(float64(bytes*b.N)/float64(copying), "copy-GB/s")
	b.ReportMetric(100*float64(copying)/float64(ours), "%-of-copy")
}
