package threads

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

type jobFunc func(worker, begin, end int)

func (f jobFunc) Run(worker, begin, end int) { f(worker, begin, end) }

const costly = 1e5

func newPool(t testing.TB, n, procs int) *Pool {
	old := runtime.GOMAXPROCS(procs)
	p := New(n)
	t.Cleanup(func() {
		p.Close()
		runtime.GOMAXPROCS(old)
	})
	return p
}

// checkRun uses plain memory for each task and each worker, so the race detector checks the pool's
// ordering and that no worker runs twice at once.
func checkRun(t *testing.T, p *Pool, tasks int, cost float64) {
	runs, ranges := make([]int, tasks), make([]int, p.Size())
	p.Run(tasks, cost, jobFunc(func(worker, begin, end int) {
		if begin >= end {
			t.Errorf("empty range [%d, %d)", begin, end)
		}
		ranges[worker]++
		for task := begin; task < end; task++ {
			runs[task]++
		}
		runtime.Gosched()
	}))
	for task, n := range runs {
		if n != 1 {
			t.Errorf("task %d of %d at cost %g ran %d times", task, tasks, cost, n)
			return
		}
	}
}

func TestEveryTaskRunsOnce(t *testing.T) {
	for _, size := range []struct{ workers, procs int }{{0, 2}, {2, 2}, {4, 1}, {3, 8}, {70, 70}} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			p := newPool(t, size.workers, size.procs)
			for _, tasks := range []int{0, 1, 2, 3, 7, 69, 255, 256, 511, 5000} {
				for _, cost := range []float64{0, 10, 3000, costly, math.Inf(1), math.NaN()} {
					checkRun(t, p, tasks, cost)
				}
			}
		})
	}
}

func TestConcurrentRunsAndClose(t *testing.T) {
	p := newPool(t, 4, 4)
	var wg sync.WaitGroup
	for caller := range 4 {
		wg.Go(func() {
			for i := range 500 {
				checkRun(t, p, 1+(i+caller)%9, costly)
				if caller == 0 && i == 400 {
					p.Close()
				}
			}
		})
	}
	wg.Wait()
}

func TestSmallAndNestedJobsRunInline(t *testing.T) {
	p := newPool(t, 2, 2)
	inline := jobFunc(func(worker, begin, end int) {
		if worker != 0 || begin != 0 || end != 100 {
			t.Errorf("worker %d got [%d, %d)", worker, begin, end)
		}
	})
	p.Run(100, 1, inline)
	p.Run(2, costly, jobFunc(func(_, _, _ int) { p.Run(100, costly, inline) }))
}

func TestLongJobsComeInBoundedRanges(t *testing.T) {
	for workers := 1; workers <= 2; workers++ {
		newPool(t, workers, 2).Run(100, maxRangeCost/4, jobFunc(func(_, begin, end int) {
			if end-begin > 4 {
				t.Errorf("%d workers: got [%d, %d)", workers, begin, end)
			}
		}))
	}
}

type yieldingJob struct{ jobFunc }

func (yieldingJob) Yields() bool { return true }

func TestAJobThatYieldsKeepsItsRangesWhole(t *testing.T) {
	ranges := 0
	newPool(t, 1, 2).Run(100, maxRangeCost, yieldingJob{func(_, _, _ int) { ranges++ }})
	if ranges != 1 {
		t.Errorf("got %d ranges", ranges)
	}
}

// No task ends until all have begun, so each worker must wake and start on its own share.
func TestSleepersWakeToTheirOwnShares(t *testing.T) {
	const workers = 2*wakeFanOut + 1
	p := newPool(t, workers, workers)
	for range 3 {
		for worker := 1; worker < workers; worker++ {
			for !p.waiters[worker].asleep.Load() {
				time.Sleep(maxSpin)
			}
		}
		var begun sync.WaitGroup
		begun.Add(workers)
		p.Run(workers, costly, jobFunc(func(worker, begin, _ int) {
			if begin != worker {
				t.Errorf("worker %d began with task %d", worker, begin)
			}
			begun.Done()
			begun.Wait()
		}))
	}
}

func TestStalledWorkersShareIsStolen(t *testing.T) {
	const tasks = 64
	p := newPool(t, 2, 2)
	var claimed atomic.Int64
	all := make(chan struct{})
	p.Run(tasks, costly, jobFunc(func(worker, begin, end int) {
		if claimed.Add(int64(end-begin)) == tasks {
			close(all)
		}
		if worker == 1 {
			<-all
		}
	}))
}

func TestRunDoesNotAllocate(t *testing.T) {
	p, idle := newPool(t, 2, 2), jobFunc(func(_, _, _ int) {})
	const runs = 1000
	var before, after runtime.MemStats // testing.AllocsPerRun would set GOMAXPROCS to 1
	runtime.ReadMemStats(&before)
	for range runs {
		p.Run(64, costly, idle)
	}
	runtime.ReadMemStats(&after)
	if n := after.Mallocs - before.Mallocs; n > runs/10 {
		t.Errorf("%d allocations in %d runs", n, runs)
	}
}

func BenchmarkDispatch(b *testing.B) {
	n := runtime.GOMAXPROCS(0)
	p, idle := newPool(b, n, n), jobFunc(func(_, _, _ int) {})
	b.ReportAllocs()
	for b.Loop() {
		p.Run(n, costly, idle)
	}
}
