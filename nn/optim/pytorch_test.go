package optim_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// twin makes an optimizer of ../testdata/make.py.
func twin(kind string, params []*tensor.Tensor, tuned bool) savable {
	switch kind {
	case "adam":
		o := optim.NewAdam(params, 0.1)
		if tuned {
			o.Beta1, o.Beta2, o.Eps, o.WeightDecay = 0.8, 0.95, 1e-3, 0.2
		}
		return o
	case "adafactor":
		o := optim.NewAdafactor(params, 0.1)
		if tuned {
			o.LR, o.Beta2Decay, o.Eps1, o.Eps2, o.Clip, o.WeightDecay = 0.6, -0.5, 0.7, 0.9, 1.1, 0.2
		}
		return o
	}
	o := optim.NewMuon(params, 0.1)
	if tuned {
		o.WeightDecay, o.Momentum, o.RMS = 0.3, 0.5, 0.2
	}
	return o
}

// The tuned run is compiled, and halfway through it goes on from a file.
func TestOptimizersAgreeWithPyTorch(t *testing.T) {
	saved, err := nn.LoadTensors(filepath.Join("testdata", "pytorch.safetensors"))
	check(t, err)
	// Of the change in a parameter. Muon's iterations round to bf16, and PyTorch rounds in other places.
	tolerances := map[string]float64{"adam": 1e-5, "adafactor": 1e-5, "muon": 0.04}
	for _, name := range []string{"adam", "adam_tuned", "adafactor", "adafactor_tuned", "muon", "muon_tuned"} {
		kind, tuned := strings.CutSuffix(name, "_tuned")
		stored := func(when string, i int) *tensor.Tensor { return saved[fmt.Sprintf("%s.%s.%d", name, when, i)] }
		var params []*tensor.Tensor
		for i := 0; stored("before", i) != nil; i++ {
			params = append(params, stored("before", i).Clone().RequireGrad())
		}
		opt := twin(kind, params, tuned)
		update := func() { opt.Step(); opt.ZeroGrad() }
		if tuned {
			update = gocompile.Compile(update, gocompile.FullGraph())
		}
		for step := range 4 {
			for i, p := range params {
				if step != 1 || i < len(params)-1 {
					p.SetGrad(tensor.Arange(p.Len()).AddScalar(float64(step)).Square().Sin().Reshape(p.Shape()...))
				}
			}
			if update(); tuned && step == 1 {
				path := filepath.Join(t.TempDir(), "state")
				check(t, opt.Save(path))
				opt = twin(kind, params, false)
				check(t, opt.Load(path))
			}
		}
		for i, p := range params {
			want := stored("after", i)
			if off := p.Sub(want).Norm(2).Div(want.Sub(stored("before", i)).Norm(2)).Item(); !(off < tolerances[kind]) {
				t.Errorf("%s: parameter %d is %v, want %v: off by %v of its change", name, i, p, want, off)
			}
		}
		if len(params) == 0 {
			t.Errorf("the file has nothing for %s", name)
		}
	}
}

func TestMuonTakesOnlyMatrices(t *testing.T) {
	defer func() {
		if err, ok := recover().(*tensor.Error); !ok || !strings.Contains(err.Message, "parameter 0 has the shape [3]") {
			t.Errorf("got the error %v", err)
		}
	}()
	optim.NewMuon([]*tensor.Tensor{tensor.Ones(tensor.F32, 3).RequireGrad()}, 1)
}
