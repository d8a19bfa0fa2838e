package trace

import "sync/atomic"

// journal holds what a recording changes outside its storages, so that a failure can undo it.
type journal struct {
	gradients []savedGradient
	spent     []spentRecord
	// The recording's draws are [firstDraw, endDraw).
	firstDraw, endDraw uint64
}

// savedGradient is a leaf's gradient as it was before the recording.
type savedGradient struct {
	leaf *leaf
	old  *Tensor
}

// spentRecord is a record of the tape that a backward pass has been through.
type spentRecord struct {
	record  *record
	reached []bool
}

// setGradient changes a leaf's gradient.
func setGradient(l *leaf, grad *Tensor) {
	if r := current().recorder; l.owner.Load() != r {
		if r == nil || !l.owner.CompareAndSwap(nil, r) {
			Failf("setting a gradient: %s", inUse)
		}
		r.journal.gradients = append(r.journal.gradients, savedGradient{l, l.grad})
	}
	l.grad = grad
}

func (j *journal) keepGradients() {
	for _, saved := range j.gradients {
		if saved.leaf.grad != nil {
			saved.leaf.grad.Keep()
		}
	}
}

func (j *journal) commit() {
	for _, spent := range j.spent {
		spent.record.spend(spent.reached)
	}
	j.clear()
}

func (j *journal) undo() {
	for _, saved := range j.gradients {
		saved.leaf.grad = saved.old
	}
	if j.endDraw > 0 {
		generator.draws.CompareAndSwap(j.endDraw, j.firstDraw) // unless another goroutine has drawn since
	}
	j.clear()
}

func (j *journal) clear() {
	for _, saved := range j.gradients {
		saved.leaf.owner.Store(nil)
	}
	*j = journal{gradients: emptied(j.gradients), spent: emptied(j.spent)}
}

// generator is the process's source of random numbers: each is a function of the seed, the number of
// the draw and the element's index.
var generator struct{ seed, draws atomic.Uint64 }

// Seed restarts the random numbers.
func Seed(seed uint64) {
	generator.seed.Store(seed)
	generator.draws.Store(0)
}

// Draw returns the key of the next draw.
func (r *Recorder) Draw() uint64 {
	draw := generator.draws.Add(1) - 1
	if r.journal.endDraw == 0 {
		r.journal.firstDraw = draw
	}
	r.journal.endDraw = draw + 1
	return mix(mix(generator.seed.Load()) + draw)
}

// mix is a bijection of words under which each bit of x changes about half of the result's.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
