package train

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func TestStepThatIsNotFiniteLeavesTheWeights(t *testing.T) {
	for _, mode := range []string{"all", "none", "blocks", "model,loss,optimizer,scale_grads"} {
		for _, clip := range []float64{0, 1} {
			parts, err := ParseParts(mode)
			if err != nil {
				t.Fatal(err)
			}
			r := &run{Options: Options{Model: "../../../../testdata/llama-tiny", Steps: 2, Batch: 2, Seq: 16, Accum: 1, LR: 0.01, Clip: clip, DType: "f32", Compile: parts}}
			if err := r.prepare(gocompile.Into(&r.report)); err != nil {
				t.Fatal(err)
			}
			if _, err := r.takeStep(); err != nil {
				t.Fatal(err)
			}
			params := r.model.Parameters()
			tensor.NoGrad(func() { params[len(params)-1].ScaleInPlace(math.Inf(1)) })
			before := tensor.ToSlice[float32](params[1])

			if _, err = r.takeStep(); err == nil || !strings.HasPrefix(err.Error(), "step 2: "+notFinite) {
				t.Errorf("%s: got error %v", mode, err)
			}
			if !slices.Equal(tensor.ToSlice[float32](params[1]), before) || len(r.report.Breaks()) > 0 {
				t.Errorf("%s: the weights have changed, or the check is among the breaks %v", mode, r.report.Breaks())
			}
		}
	}
}
