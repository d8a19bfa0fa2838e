package nn_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

func wantPanic(t *testing.T, text string, fn func()) {
	t.Helper()
	defer func() {
		if err, ok := recover().(*tensor.Error); !ok || !strings.Contains(err.Message, text) || !strings.HasSuffix(err.File, "_test.go") {
			t.Errorf("got the error %v, want %q at the caller's line", err, text)
		}
	}()
	fn()
}

func TestLayerNorm(t *testing.T) {
	x, norm := floats([]float32{1, 3, 8, 0}, 2, 2), nn.NewLayerNorm(2, 0)
	wantClose(t, "a new layer's result", norm.Forward(x), -1, 1, 1, -1)
	norm.Weight, norm.Bias = floats([]float32{2, 3}), floats([]float32{10, 20})
	wantClose(t, "the result", norm.Forward(x), 8, 23, 12, 17)
}

func TestConvolutionsAndPools(t *testing.T) {
	line := nn.Conv1d{Weight: floats([]float32{1, -1}, 1, 1, 2), Bias: floats([]float32{10}), Options: tensor.ConvOptions{Padding: []int{1}}}
	wantClose(t, "Conv1d", line.Forward(floats([]float32{1, 4}, 1, 1, 2)), 9, 7, 14)

	image := floats([]float32{1, 2, 3, 4, 8, 7, 6, 9}, 1, 1, 2, 4)
	plane := nn.Conv2d{Weight: floats([]float32{1, 0, 0, 2}, 1, 1, 2, 2), Options: tensor.ConvOptions{Stride: []int{2}}}
	wantClose(t, "Conv2d", plane.Forward(image), 15, 21)
	wantClose(t, "MaxPool2d", nn.MaxPool2d{Size: []int{2}}.Forward(image), 8, 9)
	wantClose(t, "AvgPool2d", nn.AvgPool2d{Size: []int{2}}.Forward(image), 4.5, 5.5)
}

func TestInitialization(t *testing.T) {
	tensor.Seed(1)
	grouped := tensor.ConvOptions{Groups: 2}
	for _, c := range []struct {
		layer nn.Module
		shape []int
	}{
		{nn.NewLinear(25, 200), []int{200, 25}},
		{nn.NewConv1d(10, 200, 5, grouped), []int{200, 5, 5}},
		{nn.NewConv2d(10, 200, 1, 5, grouped), []int{200, 5, 1, 5}},
	} {
		weights := maps.Collect(nn.NamedParameters(c.layer))
		if !slices.Equal(weights["weight"].Shape(), c.shape) || weights["bias"].Len() != 200 {
			t.Errorf("%T has the weights %v", c.layer, weights)
		}
		for name, w := range weights {
			if low, high := w.Min().Item(), w.Max().Item(); !w.RequiresGrad() || math.Abs(low+0.19) > 0.01 || math.Abs(high-0.19) > 0.01 {
				t.Errorf("the %s of %T spans %v to %v, want nearly ±0.2", name, c.layer, low, high)
			}
		}
	}
	wantPanic(t, "NewConv1d: 3 input and 4 output channels do not form 2 groups", func() { nn.NewConv1d(3, 4, 1, grouped) })
}

// noisy is a user's own layer that has a mode, and another layer inside it.
type noisy struct {
	nn.Mode
	inner nn.Module
}

func (n *noisy) Members() nn.Group { return nn.Group{"inner": n.inner} }

func TestSetTrainingReachesNestedLayers(t *testing.T) {
	drop, adapted := nn.NewDropout(0.5), nn.NewLinear(64, 1)
	adapted.AddLoRA(nn.LoRAConfig{Rank: 1, Alpha: 1, Dropout: 0.5})
	adapted.Adapter.B = tensor.Ones(tensor.F32, 1, 1)
	own := &noisy{inner: nn.Group{"drop": drop, "adapted": adapted, "absent": nil}}
	x := tensor.Ones(tensor.F32, 1, 64)
	for _, forward := range []func(*tensor.Tensor) *tensor.Tensor{drop.Forward, adapted.Forward, gocompile.Compile(drop.Forward)} {
		for _, training := range []bool{true, false, true} {
			nn.SetTraining(nn.Group{"own": own}, training)
			varies := !slices.Equal(tensor.ToSlice[float32](forward(x)), tensor.ToSlice[float32](forward(x)))
			if varies != training || own.Training() != training {
				t.Errorf("with training %v, that the result varies is %v", training, varies)
			}
		}
	}
}

func TestNamedParametersStopsWhenAsked(t *testing.T) {
	for name := range nn.NamedParameters(nn.Group{"a": nn.NewLinear(1, 1), "b": nn.NewLinear(1, 1)}) {
		if name != "a.bias" {
			t.Errorf("the first name is %s", name)
		}
		break
	}
}

func TestSetDTypeConvertsWhatIsTrained(t *testing.T) {
	layer := &nn.Linear{Weight: floats([]float32{1, 2}, 1, 2).To(tensor.F16), Bias: floats([]float32{3}).RequireGrad()}
	bias := layer.Bias
	nn.SetDType(layer, tensor.BF16)
	if layer.Weight.DType() != tensor.F16 || layer.Bias != bias || bias.DType() != tensor.BF16 {
		t.Errorf("the weights are %v and %v", layer.Weight, layer.Bias)
	}
	for _, dtype := range []tensor.DType{tensor.F32, tensor.BF16, tensor.F16} {
		y := layer.Forward(floats([]float32{1, 4}, 1, 2).To(dtype))
		if y.Sum().Backward(); y.DType() != dtype || y.Item() != 12 {
			t.Errorf("for an input of %s the result is %v", dtype, y)
		}
	}
	wantClose(t, "the bias's gradient", bias.Grad(), 3)
	tensor.Autocast(tensor.BF16, func() {
		if y := layer.Forward(floats([]float32{1, 4}, 1, 2)); y.DType() != tensor.BF16 {
			t.Errorf("under Autocast the result is %v", y)
		}
	})
	wantPanic(t, "not a float", func() { nn.SetDType(layer, tensor.I32) })
	wantPanic(t, "outside the compiled function", gocompile.Compile(func() { nn.SetDType(layer, tensor.F32) }))
}

func TestLinearWithAProductCanBeCompared(t *testing.T) {
	layer := nn.Linear{Weight: tensor.FromSlice([]float32{2}, 1, 1)}
	plain, x := layer, tensor.FromSlice([]float32{3}, 1, 1)
	layer.SetProduct(func(x, weight *tensor.Tensor) *tensor.Tensor { return x.Add(weight) })
	if got := layer.Forward(x).Item(); got != 5 || layer == plain {
		t.Errorf("with a product of its own, the layer gives %v", got)
	}
	layer.SetProduct(nil)
	if got := layer.Forward(x).Item(); got != 6 || layer != plain {
		t.Errorf("without it, the layer gives %v", got)
	}
}
