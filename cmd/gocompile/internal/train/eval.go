package train

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
)

// An Evaluation is a model's loss on some data.
type Evaluation struct {
	Loss       float64 `json:"loss"` // the mean over all targets
	Perplexity float64 `json:"perplexity"`
	Tokens     int     `json:"tokens"` // the targets
	Rows       int     `json:"rows"`
	Seconds    float64 `json:"seconds"`
}

// Evaluate computes what a run would as its validation loss.
func Evaluate(o Options, warn func(string)) (e Evaluation, err error) {
	defer catchTensorError(&err)
	began := time.Now()
	if err := o.configure(gocompile.SetDevice); err != nil {
		return e, err
	}
	go runtime.Backend() // loads libLLVM while the model is read
	source, err := Open(o)
	if err != nil {
		return e, err
	}
	defer source.Close()
	data, err := o.openData(o.dataOptions(source.Codec, source.config.VocabSize(), warn), source.Codec)
	if err != nil {
		return e, err
	}
	defer data.Close()
	if source.Untrained {
		warn(o.Model + " has no weights: this is the loss of random ones")
	}
	tensor.Seed(o.Seed)
	model, err := source.Load()
	if err != nil {
		return e, err
	}
	for _, weight := range model.Parameters() { // so that they keep their stored dtypes
		weight.Freeze()
	}
	model.SetDType(precisions[o.DType].weights)
	nn.SetTraining(model, false)
	sum := gocompile.Compile(o.batchLoss(model, 0, nil))
	if e.Loss, err = o.meanLoss("evaluating", data, sum); err != nil {
		return e, fmt.Errorf("%s: %w", o.dataName(), err)
	}
	if math.IsNaN(e.Loss) || math.IsInf(e.Loss, 0) {
		return e, errors.New("the loss is not finite")
	}
	counts := data.Counts()
	return Evaluation{e.Loss, min(math.Exp(e.Loss), math.MaxFloat64), counts.Targets, counts.Rows, time.Since(began).Seconds()}, nil
}

// Inspect reads the data as a run would, and no weights. Close the dataset when done.
func Inspect(o Options, warn func(string)) (*dataset.Dataset, *Codec, error) {
	source, err := Open(o)
	if err != nil {
		return nil, nil, err
	}
	defer source.Close()
	opts := o.dataOptions(source.Codec, source.config.VocabSize(), warn)
	opts.Inspect, opts.Shuffle = true, o.Shuffle
	data, err := o.openData(opts, source.Codec)
	return data, source.Codec, err
}
