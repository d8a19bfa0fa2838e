package passes

import (
	"math/rand/v2"
	"testing"
)

func TestMinimumCutIsTheLeastOfAll(t *testing.T) {
	const vertices = 9
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var capacities [vertices][vertices]float64
		net := newNetwork(vertices)
		for range 24 {
			from, to, capacity := random.IntN(vertices), random.IntN(vertices), float64(random.IntN(9))
			if to != sink && capacity == 8 {
				capacity = uncuttable
			}
			capacities[from][to] += capacity
			net.connect(from, to, capacity)
		}
		cost := func(inside func(v int) bool) (sum float64) {
			for from, row := range capacities {
				for to, capacity := range row {
					if inside(from) && !inside(to) {
						sum += capacity
					}
				}
			}
			return sum
		}
		least := uncuttable
		for set := 1 << source; set < 1<<vertices; set += 4 {
			least = min(least, cost(func(v int) bool { return set>>v&1 != 0 }))
		}
		side := net.minimumCut()
		if got := cost(func(v int) bool { return side[v] }); got != least || !side[source] || side[sink] {
			t.Fatalf("the cut %v of %v costs %v, and the least costs %v", side, capacities, got, least)
		}
	}
}
