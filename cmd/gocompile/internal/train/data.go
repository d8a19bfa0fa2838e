package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
	"github.com/gocompile/gocompile/runtime/ranks"
)

func (o Options) dataName() string { return cmp.Or(o.Data, "the built-in text") }

// microBatches returns how many a step takes, on all ranks together.
func (o Options) microBatches() int { return o.Accum * ranks.Current().Size }

// start returns the steps and the micro-batches that were taken before this run.
func (o Options) start() (steps, microBatches int) {
	if o.Resume == nil {
		return 0, 0
	}
	return o.Resume.Step, o.Resume.Data.MicroBatches
}

// stepsOver returns the step with which the run ends, if an epoch has so many rows.
func (o Options) stepsOver(rows int) int {
	if o.Epochs == 0 {
		return o.Steps
	}
	steps, position := o.start()
	left := int(math.Ceil(min(o.Epochs*float64(rows)*(1-1e-12), 1<<60))) - position*o.Batch // 0.1 × 30 is 3, not more
	perStep := o.microBatches() * o.Batch
	return steps + max(0, (left+perStep-1)/perStep)
}

// openData reads the training data and any validation data.
func (in *inputs) openData(o Options, vocab int, warn func(string)) (err error) {
	opts := dataset.Options{
		Vocab: vocab, Seq: o.Seq, Batch: o.Batch, Pack: o.Pack, Bytes: in.bytes, Warn: warn,
		Tokenizer: sync.OnceValues(func() (*tokenizer.Tokenizer, error) { return loadTokenizer(o.source(), in.bytes) }),
	}
	if o.Validation != "" {
		if in.validation, err = dataset.Open(o.Validation, opts); err != nil {
			return err
		}
	}
	opts.Shuffle, opts.Seed = o.Shuffle, o.Seed
	if steps, position := o.start(); o.Epochs == 0 && o.Steps <= math.MaxInt32 {
		opts.Needed = position + max(0, o.Steps-steps)*o.microBatches()
	}
	switch {
	case o.Data != "":
		in.data, err = dataset.Open(o.Data, opts)
	case in.bytes:
		in.data, err = dataset.Read(o.dataName(), strings.NewReader(builtInText), opts)
	default:
		err = fmt.Errorf("%s needs --data: a file of text or of JSON lines", o.Model)
	}
	return err
}

// width returns the most tokens in a row of any micro-batch.
func (in *inputs) width() int {
	if in.validation != nil {
		return max(in.data.Width(), in.validation.Width())
	}
	return in.data.Width()
}

func (in *inputs) close() {
	for _, d := range []*dataset.Dataset{in.data, in.validation} {
		if d != nil {
			d.Close()
		}
	}
}

func hasTokenizer(dir string) bool {
	return slices.ContainsFunc([]string{tokenizer.FileName, "tokenizer.model", "vocab.json"}, func(name string) bool {
		return exists(filepath.Join(dir, name))
	})
}

func loadTokenizer(dir string, bytes bool) (*tokenizer.Tokenizer, error) {
	switch {
	case bytes:
		return tokenizer.Bytes(), nil
	case !exists(filepath.Join(dir, tokenizer.FileName)):
		return nil, errors.New("text cannot be tokenized, as " + dir + ` has no tokenizer.json: add it, or give token ids, as in {"input_ids":[1,2,3]}`)
	}
	return tokenizer.Load(dir)
}
