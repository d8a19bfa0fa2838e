package trace

import (
	"log/slog"
	"sync"
)

// marks say where a storage's value has come from, for the sake of errors and warnings.
type marks uint8

const (
	ofPiece    marks = 1 << iota // it is computed from a piece of a split
	ofSample                     // it is one sample's, in a map that has ended
	ofGradient                   // it is a leaf's gradient, or is computed from one with the tape on
)

// A gradient that Backward has collected is a constant. A penalty that is made of one has the right value
// and trains nothing, so a loss with its mark warns.

const gradInLoss = "the loss is computed from a tensor's Grad, which is a constant, so that part of it trains nothing; " +
	"use tensor.Gradients for a gradient that can be differentiated, or Detach the Grad if a constant is meant"

var gradInLossWarning sync.Once

func (t *Tensor) warnOfGradient() {
	if t.storage.marks&ofGradient != 0 {
		Note(gradInLoss)
		gradInLossWarning.Do(func() { slog.Warn("gocompile: " + errorAt(gradInLoss, nil).Error()) })
	}
}

// heed acts on the marks of an operand.
func (r *Recorder) heed(t *Tensor) {
	if t.storage.marks&ofSample != 0 {
		r.Failf(endedSample)
	}
	if !t.detached && !r.mode.noGrad {
		r.marks |= t.storage.marks & ofGradient
	}
}
