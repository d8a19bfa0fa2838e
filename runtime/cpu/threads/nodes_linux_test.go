package threads

import (
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func TestNodesHoldTheAllowedCPUs(t *testing.T) {
	sys := fstest.MapFS{}
	for node, list := range map[string]string{"0": "0-3,8\n", "1": "4-7,9\n", "2": "\n", "3": "10-11\n"} {
		sys["devices/system/node/node"+node+"/cpulist"] = &fstest.MapFile{Data: []byte(list)}
	}
	nodes := readNodes(sys, []int{0, 2, 3, 7, 8, 9})
	if want := []Node{{0, []int{0, 2, 3, 8}}, {1, []int{7, 9}}}; !reflect.DeepEqual(nodes, want) {
		t.Fatalf("got %v, want %v", nodes, want)
	}
	for workers, want := range map[int][]int{1: {0}, 3: {0, 0, 1}, 6: {0, 0, 0, 0, 1, 1}, 7: {0, 0, 0, 0, 0, 1, 1}} {
		var got []int
		for worker := range workers {
			got = append(got, nodeOf(nodes, worker, workers).Number)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%d workers go to %v, want %v", workers, got, want)
		}
	}
}

func TestWorkersStayOnTheirNodes(t *testing.T) {
	const workers = 4
	cpus := allowedCPUs()
	nodes := []Node{{0, cpus[:1]}, {1, cpus[len(cpus)-1:]}}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(workers))
	p := newOn(nodes, workers)
	defer p.Close()
	var begun sync.WaitGroup
	begun.Add(workers)
	p.Run(workers, costly, jobFunc(func(worker, _, _ int) {
		var set unix.CPUSet
		err := unix.SchedGetaffinity(0, &set)
		if want := nodes[worker/2].CPUs[0]; worker > 0 && (err != nil || set.Count() != 1 || !set.IsSet(want)) {
			t.Errorf("worker %d is not on CPU %d alone; error %v", worker, want, err)
		}
		begun.Done()
		begun.Wait()
	}))
	checkRun(t, p, 100, costly)
}
