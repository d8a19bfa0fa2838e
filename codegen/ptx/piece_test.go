package ptx

import (
	"math"
	"math/rand/v2"
	"testing"
)

// LimitIndices makes small spaces too large to count in one piece, until the test ends.
func LimitIndices(t *testing.T, most int) {
	usual := mostIndices
	t.Cleanup(func() { mostIndices = usual })
	mostIndices = most
}

// LimitBands makes small matrices worth reducing in bands, until the test ends.
func LimitBands(t *testing.T, blocks int) {
	usual := bandBlocks
	t.Cleanup(func() { bandBlocks = usual })
	bandBlocks = blocks
}

func TestDivisorsAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 10_000 {
		size := max(1, 1<<(i%31)+i/31-2)
		if i >= 5*31 {
			size = 1 + random.IntN(mostIndices>>(i%30))
		}
		var table Table
		table.putDivisor(size)
		shift, multiplier := table.Words[0]>>32, uint64(uint32(table.Words[1]))
		last := math.MaxInt32 / size * size
		for _, x := range []int{0, size - 1, size, last - 1, last, math.MaxInt32} {
			if got := int(uint64(x) * multiplier >> shift); got != x/size {
				t.Fatalf("%d / %d = %d", x, size, got)
			}
		}
	}
}
