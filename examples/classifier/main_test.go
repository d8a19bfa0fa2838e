package main

import (
	"errors"
	"io"
	"path/filepath"
	"testing"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

func TestItLearnsFromFiles(t *testing.T) {
	tensor.Seed(1)
	images, labels := shapes(500, 16)
	imageFile, labelFile := filepath.Join(t.TempDir(), "images.npy"), filepath.Join(t.TempDir(), "labels.npy")
	if err := errors.Join(nn.SaveNPY(imageFile, images.Squeeze(1)), nn.SaveNPY(labelFile, labels)); err != nil {
		t.Fatal(err)
	}
	if _, _, err := load(imageFile, imageFile); err == nil {
		t.Error("images passed for labels")
	}
	images, labels, err := load(imageFile, labelFile)
	if err != nil {
		t.Fatal(err)
	}
	if right := train(io.Discard, images, labels, 40); right < 0.5 {
		t.Errorf("%v are right, where a guess gets a sixth", right)
	}
}
