package passes_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime/interp"
)

// The factors are positive whole numbers, so the sums are exact and no zero has a sign.
func TestUnfoldedConvolutionsKeepTheirValues(t *testing.T) {
	rng := kerneltest.Seeded()
	for range 150 {
		c := kerneltest.RandomConv(rng, 1+rng.IntN(4))
		for made := range kernel.ConvDims {
			g, inputs := c.Graph(made), make([][]byte, 2)
			for i := range inputs {
				for range g.Nodes[i].Len() {
					inputs[i] = binary.LittleEndian.AppendUint32(inputs[i], math.Float32bits(float32(1+rng.IntN(9))))
				}
			}
			var unfolded *graph.Graph
			passes.Compile(g, passes.Options{GPU: true, Verify: true, After: func(pass string, _ time.Duration, after *graph.Graph, _ *kernel.Program) {
				if pass == "unfold" {
					unfolded = after
				}
			}})
			want, _, err := interp.Run(g, inputs, nil)
			got, _, otherErr := interp.Run(unfolded, inputs, nil)
			if err != nil || otherErr != nil || !bytes.Equal(got[0], want[0]) {
				t.Fatalf("the values differ, with the errors %v and %v, in\n%s", err, otherErr, g)
			}
		}
	}
}

func TestAGPUUnfoldsAlongOneAxisOnly(t *testing.T) {
	for _, stride := range []int{1, 2} {
		s := graph.Sweep{Taps: 3, Stride: stride, Dilation: 1, Padding: 1}
		c, imageBytes := kerneltest.NewConv(32, 1, 64, 64, []int{56, 56}, s, s), 4*32*64*56*56
		for made := range kernel.ConvDims {
			if got := passes.Compile(c.Graph(made), passes.Options{GPU: true}).ArenaBytes; got > 6*imageBytes {
				t.Errorf("at a stride of %d, factor %d takes %.1f times the images' memory", stride, made, float64(got)/float64(imageBytes))
			}
		}
	}
}
