package nn_test

import (
	"log"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

func floats(values []float32, shape ...int) *tensor.Tensor { return tensor.FromSlice(values, shape...) }

func wantClose(t *testing.T, what string, got *tensor.Tensor, want ...float32) {
	t.Helper()
	values := tensor.ToSlice[float32](got)
	if !slices.EqualFunc(values, want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-5 }) {
		t.Errorf("%s is %v, want %v", what, values, want)
	}
}

func TestGroupListsATiedWeightOnce(t *testing.T) {
	embedding := nn.NewEmbedding(5, 2)
	head := &nn.Linear{Weight: embedding.Weight}
	model := nn.Group{"embed": embedding, "head": head, "body": nn.Group{"mix": nn.NewLinear(2, 2), "norm": nn.NewRMSNorm(2, 0)}}
	var names []string
	for name := range nn.NamedParameters(model) {
		names = append(names, name)
	}
	if want := []string{"body.mix.bias", "body.mix.weight", "body.norm.weight", "embed.weight"}; !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
	if n := len(nn.Parameters(embedding, head)); n != 1 {
		t.Errorf("two modules that share their weight have %d parameters", n)
	}
}

func TestLayers(t *testing.T) {
	table := floats([]float32{1, 2, 3, 4, 5, 6}, 3, 2)
	linear := nn.Linear{Weight: table, Bias: floats([]float32{10, 20, 30})}
	wantClose(t, "Linear", linear.Forward(floats([]float32{1, -1, 0, 1}, 2, 1, 2)), 9, 19, 29, 12, 24, 36)

	vectors := (&nn.Embedding{Weight: table}).Forward(tensor.FromSlice([]int{2, 0}, 1, 2))
	wantClose(t, "Embedding", vectors, 5, 6, 1, 2)
	if !slices.Equal(vectors.Shape(), []int{1, 2, 2}) {
		t.Errorf("the embeddings have shape %v", vectors.Shape())
	}

	norm := nn.RMSNorm{Weight: floats([]float32{1, 2})}
	wantClose(t, "RMSNorm", norm.Forward(floats([]float32{1, 7}, 1, 2)), 0.2, 2.8)
}

func TestCrossEntropy(t *testing.T) {
	log := func(x float64) float32 { return float32(math.Log(x)) }
	logits := floats([]float32{0, 0, 5, 5, 0, log(3)}, 1, 3, 2)
	targets := tensor.FromSlice([]int{1, nn.IgnoreIndex, 0}, 1, 3)
	wantClose(t, "None", nn.CrossEntropy(logits, targets, nn.None), log(2), 0, log(4))
	wantClose(t, "Sum", nn.CrossEntropy(logits, targets, nn.Sum), log(8))
	wantClose(t, "Mean", nn.CrossEntropy(logits, targets, nn.Mean), log(8)/2)

	ignored := tensor.Full(tensor.I64, nn.IgnoreIndex, 1, 3)
	wantClose(t, "the sum of nothing", nn.CrossEntropy(logits, ignored, nn.Sum), 0)
	if mean := nn.CrossEntropy(logits, ignored, nn.Mean).Item(); !math.IsNaN(mean) {
		t.Errorf("the mean of nothing is %v, want NaN", mean)
	}
}

func TestLoRA(t *testing.T) {
	x := floats([]float32{1, 2}, 1, 2)
	layer := &nn.Linear{Weight: floats([]float32{1, 0, 0, 1}, 2, 2).RequireGrad()}
	layer.AddLoRA(nn.LoRAConfig{Rank: 2, Alpha: 4})
	wantClose(t, "the result with a new adapter", layer.Forward(x), 1, 2)

	layer.Adapter.A = floats([]float32{1, 1, 0, 1}, 2, 2).RequireGrad()
	layer.Adapter.B = floats([]float32{1, 0, 2, 1}, 2, 2).RequireGrad()
	y := layer.Forward(x)
	wantClose(t, "the adapted result", y, 1+2*3, 2+2*8)
	y.Sum().Backward()
	wantClose(t, "B's gradient", layer.Adapter.B.Grad(), 6, 4, 6, 4)
	if layer.Weight.Grad() != nil {
		t.Error("the frozen weight has a gradient")
	}

	layer.MergeLoRA()
	wantClose(t, "the merged result", layer.Forward(x), 7, 18)
}

func TestGroupPassesOverNilLayers(t *testing.T) {
	var optional struct {
		linear  *nn.Linear
		dropout *nn.Dropout
	}
	model := nn.Group{"linear": optional.linear, "dropout": optional.dropout, "inner": nn.Group(nil), "norm": nn.NewRMSNorm(2, 0)}
	nn.SetTraining(model, false)
	if n := len(nn.Parameters(model, optional.linear)); n != 1 {
		t.Errorf("%d parameters, want the norm's alone", n)
	}
}

func TestLossThatStretchesBothOperandsWarnsOnce(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	column, row := floats([]float32{0, 2}, 2, 1), floats([]float32{0, 2})
	for range 3 {
		wantClose(t, "the squared error", nn.MSE(column, row, nn.Mean), 2)
		wantClose(t, "the absolute error", nn.L1(row, column, nn.Mean), 1)
		wantClose(t, "the error from one target", nn.MSE(column, tensor.Scalar(0.0), nn.Mean), 2)
	}
	if got := logged.String(); strings.Count(got, "nn_test.go:") != 2 || !strings.Contains(got, "MSE broadcasts shapes [2 1] and [2] to [2 2]") {
		t.Errorf("the warnings are %q", got)
	}
}
