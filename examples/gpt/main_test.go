package main

import (
	"bytes"
	"io"
	"testing"

	"github.com/gocompile/gocompile/tensor"
)

func TestItLearnsToSpell(t *testing.T) {
	tensor.Seed(1)
	model, text := newGPT(32, 2, 1), sums()
	if loss := train(io.Discard, model, text, 150); loss > 1.5 {
		t.Errorf("the loss is %v", loss)
	}
	if sample := model.sample(text[:length], 100); len(sample) != 100 || !bytes.Contains(sample, []byte("make")) {
		t.Errorf("the sample is %q", sample)
	}
}
