package gpu

import (
	"cmp"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// sideStream is a stream on which collectives or fetches run, beside the kernels'. Events join the two:
//
//	kernels:  ──●── kernels that overlap ──●──
//	      ready  ╲                        ╱  ended
//	side:         ●──────── work ────────●
//
// Every run waits for all that it has started. So the kernels' stream alone says when memory is free.
type sideStream struct {
	stream  driver.Stream
	ready   driver.Event
	running []driver.Event // the ends of those not yet waited for, oldest first
	spare   []driver.Event
}

// fork begins some work after the kernels so far, and does not hold later ones back.
func (d *Device) fork(l *sideStream, enqueue func() error) (err error) {
	if l.stream == nil {
		l.stream, err = d.driver.NewStream()
	}
	if err == nil && l.ready == nil {
		l.ready, err = d.driver.NewEvent()
	}
	var ended driver.Event
	if last := len(l.spare) - 1; last >= 0 {
		ended, l.spare = l.spare[last], l.spare[:last]
	} else if err == nil {
		ended, err = d.driver.NewEvent()
	}
	if err != nil {
		return err
	}
	if err := cmp.Or(d.stream.Record(l.ready), l.stream.Wait(l.ready)); err != nil {
		return err
	}
	l.running = append(l.running, ended)
	return cmp.Or(enqueue(), l.stream.Record(ended))
}

// wait holds later kernels back until the oldest work of a side stream has ended.
func (d *Device) wait(l *sideStream) error {
	oldest := l.running[0]
	l.running, l.spare = l.running[1:], append(l.spare, oldest)
	return d.stream.Wait(oldest)
}
