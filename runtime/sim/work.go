package sim

import (
	"errors"
	"slices"
	"time"
)

// work is a node in the graph of all that streams have been given. It is done only when the host waits
// for it or for something after it.
type work struct {
	after []*work // nil ones are the starts of streams
	do    func() error
	done  time.Time
}

// backlog returns the undone work that the goals need, in an order in which it can be done. Where two
// branches join, it takes all of the first and then all of the second, or the reverse.
func backlog(goals []*work, reverse bool) (order []*work) {
	seen := map[*work]bool{}
	var visit func(list []*work)
	visit = func(list []*work) {
		for i, w := range list {
			if reverse {
				w = list[len(list)-1-i]
			}
			if w != nil && w.done.IsZero() && !seen[w] {
				seen[w] = true
				visit(w.after)
				order = append(order, w)
			}
		}
	}
	visit(goals)
	return order
}

// reach does the work that the goals need, and returns the device's failure. The caller holds d.working
// and d.mu. The latter is let go meanwhile, so that other goroutines can add work.
func (d *Device) reach(goals ...*work) error {
	for _, w := range backlog(goals, false) {
		if d.failure != nil {
			break
		}
		if w.do != nil {
			d.failure = d.unlocked(w.do)
		}
		*w = work{done: time.Now()}
	}
	return d.failure
}

func (d *Device) unlocked(do func() error) error {
	d.mu.Unlock()
	defer d.mu.Lock()
	return do()
}

// waiting calls f with the locks that reach needs.
func (d *Device) waiting(f func() error) error {
	d.working.Lock()
	defer d.working.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	return f()
}

// Synchronize does the work of all streams.
func (d *Device) Synchronize() error { return d.whenIdle(func() error { return nil }) }

// whenIdle does the work of all streams, and calls then even if some of it failed.
func (d *Device) whenIdle(then func() error) error {
	return d.waiting(func() error {
		var ends []*work
		for _, s := range slices.Backward(d.streams) {
			if s.capture != nil {
				return s.capture.spoil("waiting for the whole device")
			}
			ends = append(ends, s.end)
		}
		return errors.Join(d.reach(ends...), then())
	})
}
