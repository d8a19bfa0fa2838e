package gocompiletest

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// recorder is a test that notes its failure, and does not fail.
type recorder struct {
	testing.TB
	message string
}

func (r *recorder) Errorf(format string, args ...any) { r.message += fmt.Sprintf(format, args...) }

// failure returns the message with which Compare fails, having checked that it holds each of the parts.
func failure(t *testing.T, build func() Setup, opts []Option, parts ...string) string {
	t.Helper()
	t.Setenv("TMPDIR", t.TempDir())
	r := &recorder{TB: t}
	Compare(r, build, opts...)
	for _, part := range parts {
		if !strings.Contains(r.message, part) {
			t.Fatalf("the failure lacks %q:\n%s", part, r.message)
		}
	}
	t.Log(r.message)
	return r.message
}

// at returns the position of the line in the caller's file, or in this one, that ends with a mark.
func at(t *testing.T, mark string) string {
	t.Helper()
	for skip := range 2 {
		_, file, _, _ := runtime.Caller(skip)
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if before, _, found := strings.Cut(string(text), "// "+mark+"\n"); found {
			return fmt.Sprintf("%s:%d", file, strings.Count(before, "\n")+1)
		}
	}
	t.Fatalf("no line is marked %q", mark)
	return ""
}

type extraPasses = map[string]func(*graph.Graph) *graph.Graph

func withPasses(extra extraPasses) Option { return func(o *options) { o.ExtraPasses = extra } }

type network struct{ in, bias, out *tensor.Tensor }

func newNetwork() *network {
	return &network{
		in:   tensor.Randn(8, 16).Scale(0.3).RequireGrad(),
		bias: tensor.Randn(16).RequireGrad(),
		out:  tensor.Randn(16, 16).Scale(0.3).RequireGrad(),
	}
}

func (m *network) loss(x *tensor.Tensor) *tensor.Tensor {
	h := x.MatMul(m.in).Add(m.bias) // first layer
	h = h.Tanh()                    // activation
	h = h.Dropout(0.25)
	h = h.MatMul(m.out)      // second layer
	h = h.Sin()              // wave
	return h.Square().Mean() // loss
}

// training returns a constructor that trains a network, with the whole step compiled or the loss alone.
func training(whole bool) func() Setup {
	return func() Setup {
		m := newNetwork()
		opt := optim.NewAdamW([]*tensor.Tensor{m.in, m.bias, m.out}, 1e-2)
		lossOf := gocompile.Compile(m.loss)
		step := func(x *tensor.Tensor) *tensor.Tensor {
			opt.ZeroGrad()
			loss := lossOf(x)
			loss.Backward()
			opt.Step() // optimizer
			return loss
		}
		if whole {
			step = gocompile.Compile(step)
		}
		return Setup{Model: m, Optimizer: opt, Step: func(int) any { return step(tensor.Randn(4, 8)) }}
	}
}

// stateless returns a constructor whose step is fn, compiled.
func stateless(fn func(n int) any) func() Setup {
	return func() Setup { return Setup{Step: gocompile.Compile(fn)} }
}
