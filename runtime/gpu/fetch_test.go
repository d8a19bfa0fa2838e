package gpu

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// offloadedStep reads its weights in some order, a few in a launch. Then it updates each from a gradient on the host, and reads it again.
func offloadedStep(sizes []int, reads [][]int) *kernel.Program {
	p := &kernel.Program{ArenaBytes: 1000, HostArenaBytes: 1000}
	for i, size := range sizes {
		p.Buffers = append(p.Buffers, kernel.Buffer{Place: kernel.Input, At: i, Bytes: 4 * size})
	}
	scratch, gradient := len(sizes), len(sizes)+1
	p.Buffers = append(p.Buffers, kernel.Buffer{Place: kernel.Arena, Bytes: 1000}, kernel.Buffer{Place: kernel.HostArena, Bytes: 1000})
	copying := func(from, to, size int) kernel.Call {
		k := &kernel.Kernel{Operands: []kernel.Operand{{DType: graph.F32}, {DType: graph.F32}}, Body: []kernel.Instr{{Op: graph.Input, DType: graph.F32}}, Stores: []kernel.Store{{Operand: 1}}}
		return kernel.NewCall(k, []int{size}, []kernel.Access{{Buffer: kernel.BufferID(from), Strides: []int{1}}, {Buffer: kernel.BufferID(to), Strides: []int{1}}})
	}
	for _, weights := range reads {
		var launch kernel.Launch
		for _, w := range weights {
			launch.Calls = append(launch.Calls, copying(w, scratch, sizes[w]))
		}
		p.Launches = append(p.Launches, launch)
	}
	for w, size := range sizes {
		p.Launches = append(p.Launches, kernel.Launch{Calls: []kernel.Call{copying(gradient, w, size)}}, kernel.Launch{Calls: []kernel.Call{copying(w, scratch, size)}})
	}
	return p
}

func TestWeightsAreFetchedEarlyAndOnceWhileTheyFit(t *testing.T) {
	const size = granule / 4
	_, got := planFetches(offloadedStep([]int{size, size, size}, [][]int{{0}, {1}, {2}, {2}, {1}, {0}}), 2*granule)
	want := []fetch{{0, 5, 0, 0, 0}, {1, 6, 0, 1, 4}, {2, 7, 1, 2, 3}, {0, 8, 5, 5, 5}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNoFetchOverwritesWhatIsStillRead(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		sizes, reads, ringBytes := make([]int, 6), make([][]int, 20), 1+rng.IntN(10*granule)
		for i := range sizes {
			sizes[i] = 2 + rng.IntN(granule)
		}
		for i := range reads {
			reads[i] = rng.Perm(len(sizes))[:1+rng.IntN(3)]
		}
		original := offloadedStep(sizes, reads)
		p, fetches := planFetches(original, ringBytes)
		for i, f := range fetches {
			own := p.Buffers[f.copy]
			if own.At < original.ArenaBytes || own.At+own.Bytes > min(p.ArenaBytes, roundUp(original.ArenaBytes, granule)+ringBytes) || f.start > f.first || f.last >= len(reads) {
				t.Fatalf("%+v is at %+v", f, own)
			}
			for _, earlier := range fetches[:i] {
				other := p.Buffers[earlier.copy]
				if f.start < earlier.start || own.At < other.At+other.Bytes && other.At < own.At+own.Bytes && f.start <= earlier.last {
					t.Fatalf("%+v starts too soon after %+v", f, earlier)
				}
			}
		}
		for i, launch := range p.Launches {
			for c, call := range launch.Calls {
				from, weight := call.Args[0].Buffer, original.Launches[i].Calls[c].Args[0].Buffer
				if from != weight && !slices.ContainsFunc(fetches, func(f fetch) bool { return f.copy == from && f.weight == weight && f.first <= i && i <= f.last }) {
					t.Fatalf("launch %d reads buffer %d for weight %d, which no fetch provides", i, from, weight)
				}
			}
		}
	}
}
