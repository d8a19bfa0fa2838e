package behaviour

import (
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func drawEveryKind(high int) *tensor.Tensor {
	return tensor.Cat(0, tensor.Rand(4), tensor.Randn(4), tensor.RandInt(0, high, 4), wave(1, 8).Dropout(0.5))
}

func TestRestoredGeneratorRepeatsTheRun(t *testing.T) {
	report := matchesEager(t, func(r *trial) {
		f := jit(r, drawEveryKind)
		run := func() *tensor.Tensor { return tensor.Cat(0, f(10), tensor.Rand(2), f(1000), f(1<<20)) }
		f(10)
		state := tensor.SaveRandom()
		first := run()
		tensor.Seed(99)
		tensor.RestoreRandom(state)
		wantExactly(t, run(), floatsOf(first)...)
		r.see(first)
	})
	wantCount(t, "failed guards", len(report.GuardFailures()), 0)
}

func TestGeneratorIsSavedAndRestoredInsideACall(t *testing.T) {
	matchesEager(t, func(r *trial) {
		f := jit(r, func() (first, again *tensor.Tensor) {
			tensor.Rand(1)
			state := tensor.SaveRandom()
			first = drawEveryKind(100)
			tensor.RestoreRandom(state)
			return first, drawEveryKind(100)
		}, gocompile.FullGraph())
		for range 3 {
			first, again := f()
			wantExactly(t, again, floatsOf(first)...)
			r.see(first, tensor.Rand(2))
		}
	})
}

func TestFailedCallUndoesARestore(t *testing.T) {
	tensor.Seed(1)
	tensor.Rand(1)
	before := tensor.SaveRandom()
	wantFailure(t, "bad", gocompile.Compile(func() {
		tensor.RestoreRandom(tensor.RandomState{Seed: 2, Draws: 30})
		tensor.RandInt(0, 5)
		gocompile.Check(tensor.Scalar(false), "bad")
	}))
	if after := tensor.SaveRandom(); after != before {
		t.Errorf("the state went from %v to %v", before, after)
	}
}

// Users store states, so what one stands for may never change.
func TestStoredGeneratorStateKeepsItsMeaning(t *testing.T) {
	tensor.RestoreRandom(tensor.RandomState{Seed: 3, Draws: 40})
	got := tensor.Cat(0, tensor.RandInt(0, 1<<24, 2), tensor.Rand(2).Scale(1<<24).To(tensor.I64)).Ints()
	if want := []int{9237686, 5974632, 3647279, 4285458}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRandIntNeedsARange(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		wantFailure(t, "RandInt: there is no integer from 3 up to 3", jit(r, func() { tensor.RandInt(3, 3, 2) }))
	})
}
