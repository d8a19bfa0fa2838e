package threads

import "testing"

// The counts are plain memory, so the race detector checks that Cancel orders them.
func TestBackgroundWorkEndsBeforeItsCancelReturns(t *testing.T) {
	p := newPool(t, 2, 2)
	for i := range 300 {
		begun, ended := 0, 0
		b := p.Submit(func(b *Background) {
			for begun++; b.Await(func() bool { return true }); {
			}
			ended++
		})
		checkRun(t, p, i%5, costly)
		if b.Cancel(); begun != ended || begun > 1 {
			t.Fatalf("begun %d times, and ended %d", begun, ended)
		}
	}
}

func TestBackgroundWorkWakesItsWorkerAndGivesUpWaiting(t *testing.T) {
	goesOn := make(chan bool)
	b := newPool(t, 2, 2).Submit(func(b *Background) { goesOn <- b.Await(func() bool { return false }) })
	if <-goesOn {
		t.Error("it went on, though it was never ready")
	}
	b.Cancel()
}

func TestBackgroundWorkWithNoWorkerNeverBegins(t *testing.T) {
	closed := newPool(t, 2, 2)
	closed.Close()
	for _, p := range []*Pool{newPool(t, 1, 2), closed} {
		p.Submit(func(*Background) { t.Error("it began") }).Cancel()
	}
}
