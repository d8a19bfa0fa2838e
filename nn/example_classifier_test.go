package nn_test

import (
	"fmt"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/gocompiletest"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

const side, classes = 8, 3

// lines returns noisy images [n, 1, side, side], each with one line somewhere in it. The
// label says whether that is horizontal, vertical or diagonal.
func lines(n int) (images, labels *tensor.Tensor) {
	labels = tensor.RandInt(0, classes, n)
	row, column := tensor.Arange(side).Reshape(side, 1), tensor.Arange(side)
	diagonal := row.Add(column).Remainder(tensor.Scalar(side))
	places := tensor.Stack(0, row.Expand(side, side), column.Expand(side, side), diagonal).IndexSelect(0, labels)
	ink := places.Eq(tensor.RandInt(0, side, n, 1, 1)).To(tensor.F32)
	return ink.Add(tensor.Randn(n, side, side).Scale(0.1)).Unsqueeze(1), labels
}

type classifier struct {
	first, second *nn.Conv2d
	norm          *nn.LayerNorm
	dropout       *nn.Dropout
	head          *nn.Linear
}

func newClassifier() *classifier {
	same := tensor.ConvOptions{Same: true}
	return &classifier{
		first: nn.NewConv2d(1, 8, 3, 3, same), second: nn.NewConv2d(8, 16, 3, 3, same),
		norm: nn.NewLayerNorm(16, 1e-5), dropout: nn.NewDropout(0.1), head: nn.NewLinear(16, classes),
	}
}

func (c *classifier) Members() nn.Group {
	return nn.Group{"first": c.first, "second": c.second, "norm": c.norm, "dropout": c.dropout, "head": c.head}
}

func (c *classifier) Forward(images *tensor.Tensor) *tensor.Tensor {
	x := nn.MaxPool2d{Size: []int{2}}.Forward(c.first.Forward(images).ReLU())
	x = nn.AvgPool2d{Size: []int{side / 2}}.Forward(c.second.Forward(x).ReLU())
	return c.head.Forward(c.dropout.Forward(c.norm.Forward(x.Flatten(1, -1))))
}

// step draws a batch, learns from it, and returns its loss.
func (c *classifier) step(opt optim.Optimizer) *tensor.Tensor {
	opt.ZeroGrad()
	images, labels := lines(32)
	loss := nn.CrossEntropy(c.Forward(images), labels, nn.Mean)
	loss.Backward()
	opt.Step()
	return loss
}

// A convolutional network learns to tell lines apart. Making the batch, both passes and
// the update are one graph.
func Example_classifier() {
	tensor.Seed(1)
	model := newClassifier()
	opt := optim.NewAdamW(nn.Parameters(model), 0.01)

	var report gocompile.Report
	step := gocompile.Compile(model.step, gocompile.Into(&report))
	for range 100 {
		report.Mark()
		step(opt)
	}
	fmt.Println("graphs:", report.Graphs(), "breaks:", len(report.Breaks()))

	nn.SetTraining(model, false)
	tensor.NoGrad(func() {
		images, labels := lines(500)
		fmt.Println("over 98% right:", model.Forward(images).ArgMax(-1).Eq(labels).To(tensor.F32).Mean().Item() > 0.98)
	})
	// Output:
	// graphs: 1 breaks: 0
	// over 98% right: true
}

func TestClassifierCompilesRight(t *testing.T) {
	gocompiletest.Compare(t, func() gocompiletest.Setup {
		model := newClassifier()
		opt := optim.NewAdamW(nn.Parameters(model), 0.01)
		step := gocompile.Compile(model.step, gocompile.FullGraph())
		return gocompiletest.Setup{Model: model, Optimizer: opt, Step: func(int) any { return step(opt) }}
	}, gocompiletest.Reference(), gocompiletest.FindNaN())
}
