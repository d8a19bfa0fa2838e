package nn_test

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

type tensors = []*tensor.Tensor

// A twin is a case of testdata/make.py.
type twin struct {
	module nn.Module
	call   func(in tensors) tensors
}

func layer(l nn.Layer) twin {
	return twin{l, func(in tensors) tensors { return tensors{l.Forward(in[0])} }}
}

func pool(f func(*tensor.Tensor, tensor.PoolOptions) *tensor.Tensor, o tensor.PoolOptions) twin {
	return layer(nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return f(x, o) }))
}

func twins() map[string]twin {
	one, two, three := []int{1}, []int{2}, []int{3}
	norm, tuned := nn.NewBatchNorm(3), nn.NewBatchNorm(3)
	tuned.Eps, tuned.Momentum = 0.1, 0.3
	attention := func(o tensor.SDPAOptions) twin {
		a := nn.NewMultiheadAttention(8, 2)
		return twin{a, func(in tensors) tensors { return tensors{a.Forward(in[0], in[len(in)-1], in[len(in)-1], o)} }}
	}
	lstm := func(o nn.RecurrentOptions) twin {
		l := nn.NewLSTM(3, 2, o)
		return twin{l, func(in tensors) tensors {
			in = slices.Concat(in, tensors{nil, nil})
			y, h, c := l.Forward(in[0], in[1], in[2])
			return tensors{y, h, c}
		}}
	}
	stacked := nn.RecurrentOptions{Layers: 2, Bidirectional: true}
	gru := nn.NewGRU(3, 2, stacked)
	return map[string]twin{
		"batch_norm": {norm, func(in tensors) tensors {
			y := norm.Forward(in[0])
			nn.SetTraining(norm, false)
			return tensors{y, norm.Forward(in[0])}
		}},
		"batch_norm_1d":    layer(tuned),
		"group_norm":       layer(nn.NewGroupNorm(2, 4)),
		"conv3d":           layer(nn.NewConv3d(2, 2, 1, 2, 3, tensor.ConvOptions{Padding: one})),
		"conv_transpose1d": layer(nn.NewConvTranspose1d(4, 6, 3, tensor.ConvTransposeOptions{Stride: two, Groups: 2})),
		"conv_transpose2d": layer(nn.NewConvTranspose2d(2, 3, 3, 2, tensor.ConvTransposeOptions{Stride: two, Padding: one, OutputPadding: one})),
		"conv_transpose3d": layer(nn.NewConvTranspose3d(2, 1, 2, 1, 2, tensor.ConvTransposeOptions{Dilation: two})),
		"max_pool1d":       pool(tensor.MaxPool1d, tensor.PoolOptions{Size: three, Stride: two, Padding: one, Dilation: two, Ceil: true}),
		"max_pool3d":       pool(tensor.MaxPool3d, tensor.PoolOptions{Size: two, Stride: one, Padding: one}),
		"max_pool_wide":    layer(nn.MaxPool2d{Size: []int{6}, Stride: one}),
		"avg_pool1d":       pool(tensor.AvgPool1d, tensor.PoolOptions{Size: three, Stride: two, Padding: one, Ceil: true}),
		"avg_pool3d":       pool(tensor.AvgPool3d, tensor.PoolOptions{Size: two}),
		"adaptive_avg":     layer(nn.AdaptiveAvgPool{3, 2}),
		"adaptive_max":     layer(nn.AdaptiveMaxPool{3, 4}),
		"nearest":          layer(nn.Upsample{Scale: []float64{2, 1.7}}),
		"nearest_exact":    layer(nn.Upsample{Size: []int{5, 3}, Mode: tensor.InterpolateNearestExact}),
		"linear":           layer(nn.Upsample{Size: []int{7}, Mode: tensor.InterpolateLinear, AlignCorners: true}),
		"bilinear":         layer(nn.Upsample{Scale: []float64{1.5, 0.6}, Mode: tensor.InterpolateLinear}),
		"trilinear":        layer(nn.Upsample{Size: three, Mode: tensor.InterpolateLinear}),
		"bicubic":          layer(nn.Upsample{Size: []int{5, 6}, Mode: tensor.InterpolateCubic}),
		"sequential":       layer(nn.Sequential{nn.NewLinear(3, 4), nn.Func((*tensor.Tensor).Tanh), nn.NewLinear(4, 2)}),
		"self_attention":   attention(tensor.SDPAOptions{Causal: true}),
		"cross_attention":  attention(tensor.SDPAOptions{}),
		"lstm":             lstm(stacked),
		"lstm_plain":       lstm(nn.RecurrentOptions{NoBias: true}),
		"gru": {gru, func(in tensors) tensors {
			y, h := gru.Forward(in[0], in[1])
			return tensors{y, h}
		}},
	}
}

// run returns what make.py keeps of a case, by the rest of its name.
func (c twin) run(in tensors) map[string]*tensor.Tensor {
	got, loss := map[string]*tensor.Tensor{}, tensor.Scalar(0.0)
	for i, y := range c.call(in) {
		got["out."+strconv.Itoa(i)], loss = y, loss.Add(y.Flatten(0, -1).Mul(tensor.Arange(y.Len()).Cos()).Sum())
	}
	loss.Backward()
	for i, x := range in {
		got["grad."+strconv.Itoa(i)] = x.Grad()
	}
	for name, weight := range nn.NamedParameters(c.module) {
		if weight.RequiresGrad() {
			got["grad."+name] = weight.Grad()
		} else {
			got["after."+name] = weight
		}
	}
	return got
}

func TestLayersAgreeWithPyTorch(t *testing.T) {
	path := filepath.Join("testdata", "layers.safetensors")
	for _, compiled := range []bool{false, true} {
		saved, err := nn.LoadTensors(path)
		if err != nil {
			t.Fatal(err)
		}
		for name, c := range twins() {
			missing, unused, err := nn.LoadPart(path, nn.Group{name + ".before": c.module})
			if err != nil || missing != nil {
				t.Fatalf("%s: %v, with %v missing", name, err, missing)
			}
			var in tensors
			for i := 0; saved[name+".in."+strconv.Itoa(i)] != nil; i++ {
				in = append(in, saved[name+".in."+strconv.Itoa(i)].RequireGrad())
			}
			run := c.run
			if compiled {
				run = gocompile.Compile(run, gocompile.FullGraph())
			}
			got := run(in)
			for _, key := range unused {
				part, ours := strings.CutPrefix(key, name+".")
				if !ours || strings.HasPrefix(part, "in.") {
					continue
				}
				if x, want := got[part], saved[key]; x == nil || !slices.Equal(x.Shape(), want.Shape()) || !(x.Sub(want).Abs().Max().Item() < 2e-5) {
					t.Errorf("%s, compiled %v: got %v, want %v", key, compiled, x, want)
				}
				delete(got, part)
			}
			if len(got) > 0 {
				t.Errorf("%s: PyTorch has no %v", name, slices.Sorted(maps.Keys(got)))
			}
		}
	}
}

func TestLayersRefuseWrongShapes(t *testing.T) {
	x := tensor.Zeros(tensor.F32, 1, 4)
	wantPanic(t, "has 4 channels, and the layer [1]", func() { nn.NewBatchNorm(1).Forward(x) })
	wantPanic(t, "several values for each channel", func() { nn.NewBatchNorm(4).Forward(x) })
	wantPanic(t, "4 channels do not form 3 groups", func() { nn.NewGroupNorm(3, 4) })
	wantPanic(t, "does not form 3 heads", func() { nn.NewMultiheadAttention(4, 3) })
	wantPanic(t, "[batch length 4] is needed", func() { nn.NewMultiheadAttention(4, 2).Forward(x, x, x, tensor.SDPAOptions{}) })
	wantPanic(t, "GRU: a state has the shape [1 4], where [1 1 4]", func() { nn.NewGRU(4, 4, nn.RecurrentOptions{}).Forward(x.Unsqueeze(0), x) })
}

func TestDropoutWithinALayerFollowsItsMode(t *testing.T) {
	tensor.Seed(1)
	x, gru, attention := tensor.Randn(2, 3, 4), nn.NewGRU(4, 4, nn.RecurrentOptions{Layers: 2, Dropout: 0.5}), nn.NewMultiheadAttention(4, 2)
	attention.Dropout = 0.5
	for module, forward := range map[nn.Module]func() *tensor.Tensor{
		gru:       func() *tensor.Tensor { y, _ := gru.Forward(x, nil); return y },
		attention: func() *tensor.Tensor { return attention.Forward(x, x, x, tensor.SDPAOptions{}) },
	} {
		for _, training := range []bool{true, false} {
			nn.SetTraining(module, training)
			if first := forward(); (forward().Ne(first).Any().Item() == 1) != training {
				t.Errorf("%T, training %v: two results differ, or fail to", module, training)
			}
		}
	}
}
