package sim_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// place is the row and the column of a fragment's element i, in the lane that the manual calls thread of a group.
type place func(i, group, thread int) (row, column int)

// The layouts are those of the manual's "Matrix Fragments for mma.m16n8k16" and "for mma.m16n8k8".
func TestWarpProducts(t *testing.T) {
	halvesOfA := func(i, group, thread int) (int, int) { return group + 8*(i/2%2), 2*thread + i%2 + 8*(i/4) }
	halvesOfB := func(i, group, thread int) (int, int) { return 2*thread + i%2 + 8*(i/2), group }
	ofSums := func(i, group, thread int) (int, int) { return group + 8*(i/2), 2*thread + i%2 }
	for name, of := range map[string][2]place{
		"bf16": {halvesOfA, halvesOfB},
		"f16":  {halvesOfA, halvesOfB},
		"tf32": {
			func(i, group, thread int) (int, int) { return group + 8*(i%2), thread + 4*(i/2) },
			func(i, group, thread int) (int, int) { return thread + 4*i, group },
		},
	} {
		g, random, e, f32 := newGPU(t), rand.New(rand.NewPCG(5, 6)), elements[name], elements["fp32"]
		depth := 32 / e.bytes
		a, b, c := make([]float64, 16*depth), make([]float64, depth*8), make([]float64, 16*8)
		for _, values := range [][]float64{a, b, c} {
			for i := range values {
				values[i] = float64(random.IntN(15) - 7)
			}
		}
		deal := func(matrix []float64, columns int, at place) (byLane []float64) {
			each := len(matrix) / 32
			for i := range matrix {
				row, column := at(i%each, i/each/4, i/each%4)
				byLane = append(byLane, matrix[row*columns+column])
			}
			return byLane
		}
		image := append(e.encode(append(deal(a, depth, of[0]), deal(b, 8, of[1])...)), f32.encode(deal(c, 8, ofSums))...)
		k := kernel{threads: 32, in: g.upload(image), out: g.alloc(16 * 8 * 4), body: fmt.Sprintf(`
			mad.wide.u32 %%d0, %%t, 16, %%in; mad.wide.u32 %%d1, %%t, 8, %%in; mad.wide.u32 %%to, %%t, 16, %%out;
			ld.v4.b32 {%%r0, %%r1, %%r2, %%r3}, [%%d0]; ld.v2.b32 {%%r4, %%r5}, [%%d1+512]; ld.v4.f32 {%%f0, %%f1, %%f2, %%f3}, [%%d0+768];
			mma.sync.aligned.m16n8k%d.row.col.f32.%s.%[2]s.f32 {%%f3, %%f2, %%f5, %%f6}, {%%r0, %%r1, %%r2, %%r3}, {%%r4, %%r5}, {%%f0, %%f1, %%f2, %%f3};
			st.v4.f32 [%%to], {%%f3, %%f2, %%f5, %%f6};`, depth, name)}
		check(t, g.try(k))
		want := multiply(a, b, 16, 8, depth, false, false)
		for i := range want {
			want[i] += c[i]
		}
		want = deal(want, 8, ofSums)
		for i, got := range f32.decode(g.download(k.out, 16*8*4)) {
			if got != want[i] {
				t.Fatalf("in %s, sum %d of lane %d is %v, want %v", name, i%4, i/4, got, want[i])
			}
		}
		assemble(t, k)
	}
}
