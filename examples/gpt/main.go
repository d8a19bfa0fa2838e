// GPT trains a small transformer to predict a text's next byte, reports its loss on a part that it has not seen, and
// writes a sample.
//
//	go run ./examples/gpt
//	go run ./examples/gpt --text book.txt --steps 2000
//
// Without a file it learns from sentences about sums.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

const batch, length, vocabulary = 16, 64, 256

func main() {
	file := flag.String("text", "", "the `file` to learn from")
	steps := flag.Int("steps", 300, "how many batches to learn from")
	flag.Parse()
	log.SetFlags(0)

	text := sums()
	if *file != "" {
		var err error
		if text, err = os.ReadFile(*file); err != nil {
			log.Fatal(err)
		}
	}
	if least := 10 * (length + 2); len(text) < least {
		log.Fatalf("%s has %d bytes, and at least %d are needed", *file, len(text), least)
	}
	tensor.Seed(1)
	model := newGPT(96, 3, 3)
	train(os.Stdout, model, text, *steps)
	fmt.Printf("\n%s\n", model.sample(text[:length], 200))
}

// train learns from nine tenths of the text, and returns the loss on the rest.
func train(out io.Writer, model *gpt, text []byte, steps int) (unseen float64) {
	all, seen := tensor.FromBytes(text), len(text)*9/10
	lossOn := func(part *tensor.Tensor) *tensor.Tensor {
		rows := part.Take(tensor.RandInt(0, part.Len()-length, batch, 1).Add(tensor.Arange(length + 1)))
		return nn.CrossEntropy(model.Forward(rows.Narrow(1, 0, length)), rows.Narrow(1, 1, length), nn.Mean)
	}
	params := nn.Parameters(model)
	opt := optim.NewAdamW(params, 0)

	step := gocompile.Compile(func() *tensor.Tensor {
		loss := lossOn(all.Narrow(0, 0, seen))
		loss.Backward()
		optim.ClipGradNorm(params, 1)
		opt.Step()
		opt.ZeroGrad()
		return loss
	})
	began := time.Now()
	for i := 1; i <= steps; i++ {
		opt.LR = 0.005 * min(float64(i)/10, 1-float64(i-1)/float64(steps))
		if loss := step(); i == 1 || i%50 == 0 {
			_, _ = fmt.Fprintf(out, "step %4d  loss %.3f  %.1f s\n", i, loss.Item(), time.Since(began).Seconds())
		}
	}
	tensor.NoGrad(func() { unseen = lossOn(all.Narrow(0, seen, len(text)-seen)).Item() })
	_, _ = fmt.Fprintf(out, "loss %.3f on unseen text\n", unseen)
	return unseen
}

func sums() (text []byte) {
	names := []string{"zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"}
	random := rand.New(rand.NewPCG(1, 1))
	for range 4000 {
		a, b := random.IntN(6), random.IntN(6)
		text = fmt.Appendf(text, "%s and %s make %s.\n", names[a], names[b], names[a+b])
	}
	return text
}
