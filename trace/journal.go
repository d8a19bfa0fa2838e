package trace

import (
	"cmp"
	"slices"
	"sync/atomic"
)

// journal holds what a recording changes outside its storages, so that a failure can undo it.
type journal struct {
	gradients []savedGradient
	spent     []*record // of the tape, which a backward pass has been through
	undos     []func()
	// If the recording has used the generator, it found it as before, and alone would leave it as after.
	drew          bool
	before, after randomState
}

type randomState struct{ seed, draws uint64 }

// savedGradient is a leaf's gradient as it was before the recording.
type savedGradient struct {
	leaf *leaf
	old  *Tensor
}

func (j *journal) onUndo(undo func()) { j.undos = append(j.undos, undo) }

// Assign sets a Go variable that goes with some tensors' values, such as whether a layer's adapter has been
// merged. A compiled call that fails restores it with them.
func Assign[T any](variable *T, value T) {
	if r := current().recorder; r != nil {
		old := *variable
		r.journal.onUndo(func() { *variable = old })
	}
	*variable = value
}

// assignOf is [Assign] for a property of a storage. One that the present recording has created keeps it: a
// weight that is made when first needed is still a leaf after a failure.
func assignOf[T any](s *storage, property *T, value T) {
	if r := current().recorder; r != nil && r.created(s) {
		*property = value
	} else {
		Assign(property, value)
	}
}

// eagerOwner owns a leaf while eager code changes its gradient.
var eagerOwner = &Recorder{}

// change calls edit as the only goroutine that may change the leaf's gradient. A recording stays that
// until it ends. Two that both found no gradient would otherwise each set their own, and lose one.
func (l *leaf) change(edit func()) {
	r := current().recorder
	switch {
	case r != nil && l.owner.Load() == r:
	case !l.owner.CompareAndSwap(nil, cmp.Or(r, eagerOwner)):
		Failf("changing a gradient: %s", inUse)
	case r == nil:
		defer l.owner.Store(nil)
	default:
		r.journal.gradients = append(r.journal.gradients, savedGradient{l, l.grad})
	}
	edit()
}

func (j *journal) keepGradients() {
	for _, saved := range j.gradients {
		if saved.leaf.grad != nil {
			saved.leaf.grad.Keep()
		}
	}
}

func (j *journal) commit() {
	for _, rec := range j.spent {
		rec.release()
	}
	j.clear()
}

func (j *journal) undo() {
	for _, undo := range slices.Backward(j.undos) {
		undo()
	}
	for _, saved := range j.gradients {
		saved.leaf.grad = saved.old
	}
	// What another goroutine has drawn meanwhile must not be drawn again.
	if j.drew && generator.seed.Load() == j.after.seed && generator.draws.CompareAndSwap(j.after.draws, j.before.draws) {
		generator.seed.Store(j.before.seed)
	}
	j.clear()
}

func (j *journal) clear() {
	for _, saved := range j.gradients {
		saved.leaf.owner.Store(nil)
	}
	*j = journal{gradients: emptied(j.gradients), spent: emptied(j.spent), undos: emptied(j.undos)}
}

// generator is the process's source of random numbers: each is a function of the seed, the number of
// the draw and the element's index.
var generator struct{ seed, draws atomic.Uint64 }

// Generator returns the seed, and how many draws have been made or recorded since it was set.
func Generator() (seed, draws uint64) { return generator.seed.Load(), generator.draws.Load() }

// SetGenerator makes the random numbers go on from a seed and a number of draws.
func SetGenerator(seed, draws uint64) {
	if r := current().recorder; r != nil {
		r.journal.noteGenerator()
		r.journal.after = randomState{seed, draws}
	}
	generator.seed.Store(seed)
	generator.draws.Store(draws)
}

// draw returns the key of the next draw.
func (j *journal) draw() uint64 {
	j.noteGenerator()
	j.after.draws++
	return mix(mix(generator.seed.Load()) + generator.draws.Add(1) - 1)
}

func (j *journal) noteGenerator() {
	if !j.drew {
		now := randomState{generator.seed.Load(), generator.draws.Load()}
		j.drew, j.before, j.after = true, now, now
	}
}

// mix is a bijection of words under which each bit of x changes about half of the result's.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
