// Classifier trains a convolutional network on images, and reports its accuracy on some that it has not seen.
//
//	go run ./examples/classifier
//	go run ./examples/classifier --images images.npy --labels labels.npy
//
// Without files it draws noisy pictures of six shapes.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

const batch = 64

func main() {
	imageFile := flag.String("images", "", "a .npy `file` of images [count, channels, height, width], or with no channels")
	labelFile := flag.String("labels", "", "a .npy `file` of each image's class")
	steps := flag.Int("steps", 200, "how many batches to learn from")
	flag.Parse()
	log.SetFlags(0)

	tensor.Seed(1)
	images, labels := shapes(4000, 24)
	if *imageFile != "" || *labelFile != "" {
		var err error
		if images, labels, err = load(*imageFile, *labelFile); err != nil {
			log.Fatal(err)
		}
	}
	train(os.Stdout, images, labels, *steps)
}

func newNetwork(channels, classes int) nn.Sequential {
	block := func(in, out int) nn.Layer {
		return nn.Sequential{nn.NewConv2d(in, out, 3, 3, tensor.ConvOptions{Same: true}), nn.NewBatchNorm(out), nn.Func((*tensor.Tensor).ReLU)}
	}
	halve := nn.MaxPool2d{Size: []int{2}, Ceil: true}
	return nn.Sequential{
		block(channels, 16), halve, block(16, 32), halve, block(32, 64),
		nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Mean(2, 3) }), nn.NewLinear(64, classes),
	}
}

// train learns from nine tenths of the images, and returns the share of the rest that it then gets right.
func train(out io.Writer, images, labels *tensor.Tensor, steps int) float64 {
	seen := images.Dim(0) * 9 / 10
	model := newNetwork(images.Dim(1), labels.NumClasses(0))
	opt := optim.NewAdamW(nn.Parameters(model), 0)

	step := gocompile.Compile(func() *tensor.Tensor {
		picks := tensor.RandInt(0, seen, batch)
		loss := nn.CrossEntropy(model.Forward(images.IndexSelect(0, picks)), labels.Take(picks), nn.Mean)
		loss.Backward()
		opt.Step()
		opt.ZeroGrad()
		return loss
	})
	began := time.Now()
	for i := 1; i <= steps; i++ {
		opt.LR = 0.01 * (1 - float64(i-1)/float64(steps))
		if loss := step(); i == 1 || i%25 == 0 {
			_, _ = fmt.Fprintf(out, "step %4d  loss %.3f  %.1f s\n", i, loss.Item(), time.Since(began).Seconds())
		}
	}

	nn.SetTraining(model, false)
	right, unseen := 0.0, images.Dim(0)-seen
	tensor.NoGrad(func() {
		for first := seen; first < images.Dim(0); first += batch {
			n := min(batch, images.Dim(0)-first)
			right += model.Forward(images.Narrow(0, first, n)).ArgMax(1).Eq(labels.Narrow(0, first, n)).Sum().Item()
		}
	})
	_, _ = fmt.Fprintf(out, "%.1f%% right on %d unseen images\n", 100*right/float64(unseen), unseen)
	return right / float64(unseen)
}

// shapes draws discs, squares and diamonds, filled or hollow, of any size and place.
func shapes(count, side int) (images, labels *tensor.Tensor) {
	between := func(low, high float64) *tensor.Tensor {
		return tensor.Rand(count, 1, 1, 1).Scale(high - low).AddScalar(low)
	}
	line := tensor.Arange(side).Scale(1 / float64(side))
	x, y := line.Sub(between(0.4, 0.6)).Abs(), line.Unsqueeze(1).Sub(between(0.4, 0.6)).Abs()
	form, hollow, radius := tensor.RandInt(0, 3, count, 1, 1, 1), tensor.RandInt(0, 2, count, 1, 1, 1), between(0.2, 0.35)
	distance := tensor.Where(form.Eq(tensor.Scalar(0)), x.Square().Add(y.Square()).Sqrt(), tensor.Where(form.Eq(tensor.Scalar(1)), x.Maximum(y), x.Add(y)))
	ink := distance.Lt(radius).And(distance.Ge(radius.AddScalar(-0.1).Mul(hollow)))
	return tensor.Randn(count, 1, side, side).Scale(0.2).Add(ink), form.Add(form).Add(hollow).Reshape(count)
}

// load returns the files' images with a mean of 0 and a variance of 1, and their labels, in a random order.
func load(imageFile, labelFile string) (images, labels *tensor.Tensor, err error) {
	if images, err = nn.LoadNPY(imageFile); err != nil {
		return nil, nil, fmt.Errorf("--images: %w", err)
	}
	if labels, err = nn.LoadNPY(labelFile); err != nil {
		return nil, nil, fmt.Errorf("--labels: %w", err)
	}
	if images.Rank() == 3 {
		images = images.Unsqueeze(1)
	}
	if images.Rank() != 4 || images.Dim(0) < 2 || labels.Len() != images.Dim(0) || !labels.DType().IsInt() || labels.Min().Item() < 0 {
		return nil, nil, fmt.Errorf("images of shape %v and %s labels of shape %v, where several images and a class from 0 for each are needed",
			images.Shape(), labels.DType(), labels.Shape())
	}
	order := tensor.Rand(labels.Len()).ArgSort(0)
	images = images.IndexSelect(0, order).To(tensor.F32)
	return images.Sub(images.Mean()).Div(images.Std(0.0).Clamp(1e-6, math.Inf(1))), labels.Take(order), nil
}
