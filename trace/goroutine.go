package trace

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/petermattis/goid"

	"github.com/gocompile/gocompile/graph"
)

// mode is what a goroutine is in the middle of.
type mode struct {
	goroutine int64 // others read this, to find their own
	settings
}

type settings struct {
	recorder *Recorder // of the compiled call that it is in
	noGrad   bool
	disabled bool // compiled functions run eagerly
	harness  *Harness
	autocast graph.DType // of products, or None
}

// modes holds the goroutines that are not in plain eager mode. A bucket is replaced, never changed, so
// that finding one's mode takes no lock.
var modes struct {
	mu      sync.Mutex
	buckets [256]atomic.Pointer[[]*mode]
}

// plain is the mode of every other goroutine. It is never changed.
var plain = &mode{}

func current() *mode {
	id := goid.Get()
	if bucket := modes.buckets[uint8(id)].Load(); bucket != nil {
		for _, m := range *bucket {
			if m.goroutine == id {
				return m
			}
		}
	}
	return plain
}

// enter returns a mode that the goroutine may change, and a function that restores the present one.
func enter() (m *mode, leave func()) {
	if m = current(); m != plain {
		before := m.settings
		return m, func() { m.settings = before }
	}
	m = &mode{goroutine: goid.Get()}
	editBucket(m, func(bucket []*mode) []*mode { return append(bucket, m) })
	return m, func() {
		editBucket(m, func(bucket []*mode) []*mode {
			return slices.DeleteFunc(bucket, func(other *mode) bool { return other == m })
		})
	}
}

func editBucket(m *mode, edit func([]*mode) []*mode) {
	modes.mu.Lock()
	defer modes.mu.Unlock()
	var bucket []*mode
	if old := modes.buckets[uint8(m.goroutine)].Load(); old != nil {
		bucket = slices.Clone(*old)
	}
	bucket = edit(bucket)
	modes.buckets[uint8(m.goroutine)].Store(&bucket)
}

// NoGrad calls fn with the tape switched off.
func NoGrad(fn func()) { withGrad(false, fn) }

func withGrad(on bool, fn func()) {
	m, leave := enter()
	defer leave()
	m.noGrad = !on
	fn()
}

// WithAutocast calls fn with [Autocast] set.
func WithAutocast(dtype graph.DType, fn func()) {
	m, leave := enter()
	defer leave()
	m.autocast = dtype
	fn()
}

// Autocast returns the dtype in which the goroutine wants products computed, or graph.None.
func Autocast() graph.DType { return current().autocast }

// IsRecording reports whether the goroutine is inside a compiled call, or a [Region].
func IsRecording() bool { return current().recorder != nil }

// IsCompiling reports whether the goroutine is inside a compiled call.
func IsCompiling() bool {
	r := current().recorder
	return r != nil && r.compiled
}
