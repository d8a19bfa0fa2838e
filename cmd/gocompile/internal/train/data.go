package train

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/tokenizer"
	"github.com/gocompile/gocompile/runtime/ranks"
)

func (o Options) dataName() string {
	if len(o.Data) == 0 {
		return "the built-in text"
	}
	return dataset.Name(o.Data)
}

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

// Share returns the share of the data that a value of --validation stands for, if it is a number and no file.
func Share(validation string) (share float64, ok bool) {
	share, err := strconv.ParseFloat(validation, 64)
	if err != nil || exists(validation) {
		return 0, false
	}
	return share, true
}

// readsLegacy reports whether the run began in a release that read its data by other rules.
func (o Options) readsLegacy() bool { return o.Resume != nil && o.Resume.Data.Legacy }

// dataOptions are those for reading all of some data, in order.
func (o Options) dataOptions(codec *Codec, vocab int, warn func(string)) dataset.Options {
	advise := func(err error) error {
		if errors.Is(err, errNoTokenizer) {
			return fmt.Errorf(`%w: add it, or give token ids, as in {"input_ids":[1,2,3]}`, err)
		}
		return err
	}
	return dataset.Options{
		Vocab: vocab, Seq: o.Seq, Batch: o.Batch, Pack: o.Pack, Seed: o.Seed, Columns: o.Columns,
		Bytes: codec.bytes, Legacy: o.readsLegacy(), Warn: warn, Progress: o.Progress, Chat: codec.Chat,
		Tokenizer: func() (*tokenizer.Tokenizer, error) {
			t, err := codec.Tokenizer()
			return t, advise(err)
		},
	}
}

// openData reads what --data names.
func (o Options) openData(opts dataset.Options, codec *Codec) (*dataset.Dataset, error) {
	if o.ChatTemplate != "" { // it is checked, and saved, whatever the data
		if _, err := codec.Chat(); err != nil {
			return nil, err
		}
	}
	switch {
	case len(o.Data) > 0:
		return dataset.Open(o.Data, opts)
	case codec.bytes:
		return dataset.Read(o.dataName(), strings.NewReader(builtInText), opts)
	}
	return nil, fmt.Errorf("%s needs --data: a file of text, JSON lines, CSV or Parquet", o.Model)
}

// openData reads the training data and any validation data.
func (in *inputs) openData(o Options, vocab int, warn func(string)) (err error) {
	defer in.codec.Close()
	opts := o.dataOptions(in.codec, vocab, warn)
	share, isShare := Share(o.Validation)
	if o.Validation != "" && !isShare {
		if in.validation, err = dataset.Open([]string{o.Validation}, opts); err != nil {
			return err
		}
	}
	opts.Shuffle, opts.HoldOut = o.Shuffle, share
	if steps, position := o.start(); o.Epochs == 0 && o.Steps <= math.MaxInt32 {
		opts.Needed = position + max(0, o.Steps-steps)*o.microBatches()
	}
	if in.data, err = o.openData(opts, in.codec); err == nil && isShare {
		in.validation = in.data.HeldOut
	}
	return err
}

// RefuseOverwriting keeps the file that a flag writes from being any of the data, or the template.
func (o Options) RefuseOverwriting(flag, path string) error {
	for _, given := range slices.Concat(o.Data, []string{o.Validation, o.ChatTemplate}) {
		files, _ := dataset.Files([]string{given}, func(string) {}) // reading them says what is wrong
		if i := slices.IndexFunc(files, func(file string) bool { return SameFile(path, file) }); i >= 0 {
			return fmt.Errorf("--%s would overwrite the data in %s", flag, files[i])
		}
	}
	return nil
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
