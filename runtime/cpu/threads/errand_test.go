package threads

import "testing"

// The counts are plain memory, so the race detector checks that Recall orders them.
func TestAnErrandEndsBeforeItsRecallReturns(t *testing.T) {
	p := newPool(t, 2, 2)
	for i := range 300 {
		begun, ended := 0, 0
		e := p.Send(func(e *Errand) {
			for begun++; e.Await(func() bool { return true }); {
			}
			ended++
		})
		checkRun(t, p, i%5, costly)
		if e.Recall(); begun != ended || begun > 1 {
			t.Fatalf("begun %d times, and ended %d", begun, ended)
		}
	}
}

func TestAnErrandWakesItsWorkerAndGivesUpWaiting(t *testing.T) {
	goesOn := make(chan bool)
	e := newPool(t, 2, 2).Send(func(e *Errand) { goesOn <- e.Await(func() bool { return false }) })
	if <-goesOn {
		t.Error("it went on, though it was never ready")
	}
	e.Recall()
}

func TestAnErrandWithNoWorkerNeverBegins(t *testing.T) {
	closed := newPool(t, 2, 2)
	closed.Close()
	for _, p := range []*Pool{newPool(t, 1, 2), closed} {
		p.Send(func(*Errand) { t.Error("it began") }).Recall()
	}
}
