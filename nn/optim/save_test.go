package optim_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

type savable interface {
	optim.Optimizer
	Save(path string) error
	Load(path string) error
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// kinds makes each optimizer, with its defaults or with every field changed.
var kinds = map[string]func(params []*tensor.Tensor, tuned bool) savable{
	"adamw": func(params []*tensor.Tensor, tuned bool) savable {
		opt := optim.NewAdamW(params, 1)
		if tuned {
			opt.LR, opt.Beta1, opt.Beta2, opt.Eps, opt.WeightDecay = 0.1, 0.8, 0.95, 1e-3, 0.2
		}
		return opt
	},
	"sgd": func(params []*tensor.Tensor, tuned bool) savable {
		opt := optim.NewSGD(params, 1)
		if tuned {
			opt.LR, opt.Momentum, opt.WeightDecay = 0.1, 0.9, 0.2
		}
		return opt
	},
}

// mixedParams returns parameters for [advance].
func mixedParams() []*tensor.Tensor {
	return []*tensor.Tensor{
		tensor.Ones(tensor.F32, 2, 2), tensor.Ones(tensor.BF16, 64), tensor.Ones(tensor.F16, 8), tensor.Ones(tensor.F32), tensor.Ones(tensor.F32, 3),
	}
}

// advance takes some steps, in which parameter 3 has a gradient at even ones only, and parameter 4 from step 4 on.
func advance(in mode, params []*tensor.Tensor, opt optim.Optimizer, from, to int) {
	update := in(func(int) { opt.Step(); opt.ZeroGrad() })
	for step := from; step < to; step++ {
		for i, p := range params {
			if i < 3 || i == 3 && step%2 == 0 || i == 4 && step >= 4 {
				grads := make([]float64, p.Len())
				for j := range grads {
					grads[j] = float64((7*step+3*j+i)%11-5) / 4
				}
				p.RequireGrad().SetGrad(tensor.FromSliceAs(p.DType(), grads, p.Shape()...))
			}
		}
		update(step)
	}
}

func eagerly(step func(int)) func(int) { return step }

func valuesOf(params []*tensor.Tensor) (values []float64) {
	for _, p := range params {
		values = append(values, tensor.ToSlice[float64](p)...)
	}
	return values
}

func fileOf(t *testing.T, opt savable) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "optimizer.safetensors")
	check(t, opt.Save(path))
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func TestResumedOptimizerContinuesBitForBit(t *testing.T) {
	inBothModes(t, func(t *testing.T, in mode) {
		for kind, build := range kinds {
			for _, saveAt := range []int{0, 3} {
				path, params, resumed := filepath.Join(t.TempDir(), kind), mixedParams(), mixedParams()
				opt, other := build(params, true), build(resumed, false)
				advance(in, params, opt, 0, saveAt)
				check(t, opt.Save(path))

				advance(in, resumed, other, 4, 6) // a history that the file must wipe out
				check(t, other.Load(path))
				tensor.NoGrad(func() {
					for i, p := range resumed {
						p.CopyFrom(params[i])
					}
				})
				advance(in, params, opt, saveAt, 7)
				advance(in, resumed, other, saveAt, 7)
				if !slices.Equal(valuesOf(resumed), valuesOf(params)) || !bytes.Equal(fileOf(t, other), fileOf(t, opt)) {
					t.Errorf("%s, saved after %d steps, goes on to %v, want %v", kind, saveAt, resumed, params)
				}
			}
		}
	})
}

// The files in testdata were saved after steps 0 to 2 of [advance]. Users have their like: never rewrite them.
func TestFilesOfEveryVersionStillLoad(t *testing.T) {
	for kind, build := range kinds {
		paths, err := filepath.Glob(filepath.Join("testdata", kind+"-v*.safetensors"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no file for %s (%v)", kind, err)
		}
		for _, path := range paths {
			params, resumed := mixedParams(), mixedParams()
			opt, other := build(params, true), build(resumed, false)
			advance(eagerly, params, opt, 0, 3)
			advance(eagerly, resumed, build(resumed, true), 0, 3)
			check(t, other.Load(path))
			advance(eagerly, params, opt, 3, 6)
			advance(eagerly, resumed, other, 3, 6)
			// Another machine may round the last bit otherwise, which in a half can be a whole unit.
			for i, p := range params {
				tolerance := map[tensor.DType]float64{tensor.F32: 1e-6, tensor.F16: 0x1p-9, tensor.BF16: 0x1p-6}[p.DType()]
				if !slices.EqualFunc(valuesOf(resumed[i:i+1]), valuesOf(params[i:i+1]), func(a, b float64) bool { return math.Abs(a-b) <= tolerance }) {
					t.Errorf("%s: parameter %d goes on to %v, want %v", path, i, resumed[i], p)
				}
			}
		}
	}
}

func TestBadFileChangesNothing(t *testing.T) {
	good, err := os.ReadFile("testdata/adamw-v1.safetensors")
	check(t, err)
	edited := func(from, to string) []byte { return bytes.Replace(good, []byte(from), []byte(to), 1) }
	with := func(i int, p *tensor.Tensor) []*tensor.Tensor { return slices.Replace(mixedParams(), i, i+1, p) }
	for want, c := range map[string]struct {
		file   []byte
		params []*tensor.Tensor
	}{
		"format version 2, and this release reads up to 1": {edited(`"version":"1"`, `"version":"2"`), mixedParams()},
		"not an optimizer's file":                          {edited(`"optimizer"`, `"something"`), mixedParams()},
		"for the optimizer other, not adamw":               {edited(`"adamw"`, `"other"`), mixedParams()},
		`lr is "one"`:                                      {edited(`"lr":"0.1"`, `"lr":"one"`), mixedParams()},
		"no tensor 3.exp_avg_sq":                           {edited("3.exp_avg_sq", "3.exp_avg_xx"), mixedParams()},
		"cut off":                                          {good[:len(good)-1], mixedParams()},
		"has_state has shape [5]":                          {good, mixedParams()[:4]},
		"0.exp_avg has shape [2 2]":                        {good, with(0, tensor.Ones(tensor.F32, 4))},
		"1.exp_avg is bf16":                                {good, with(1, tensor.Ones(tensor.F32, 64))},
		// The data ends with has_state.
		"has tensor 3.exp_avg, for which": {append(slices.Clone(good[:len(good)-2]), 0, 0), mixedParams()},
	} {
		path := filepath.Join(t.TempDir(), "bad.safetensors")
		check(t, os.WriteFile(path, c.file, 0o666))
		opt := kinds["adamw"](c.params, false)
		advance(eagerly, c.params, opt, 4, 5)
		before := fileOf(t, opt)
		if err := opt.Load(path); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want the path and %q", err, want)
		}
		if !bytes.Equal(fileOf(t, opt), before) {
			t.Errorf("%s: the optimizer has changed", want)
		}
	}
}
