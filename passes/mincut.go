package passes

import "math"

// network is a flow network, whose minimum cut is found by Dinic's algorithm.
type network struct {
	edges []edge  // edge e^1 is the reverse of e
	from  [][]int // by vertex: the edges that leave it
}

type edge struct {
	to   int
	room float64
}

// The first two vertices of a network.
const source, sink = 0, 1

var uncuttable = math.Inf(1)

func newNetwork(vertices int) *network { return &network{from: make([][]int, vertices)} }

func (w *network) connect(from, to int, capacity float64) {
	w.from[from], w.from[to] = append(w.from[from], len(w.edges)), append(w.from[to], len(w.edges)+1)
	w.edges = append(w.edges, edge{to, capacity}, edge{from, 0})
}

// minimumCut reports which vertices are on the source's side of the one that has the fewest there. Some cut must be finite.
func (w *network) minimumCut() []bool {
	levels := w.levels()
	for ; levels[sink] > 0; levels = w.levels() {
		tried := make([]int, len(w.from))
		for sent := uncuttable; sent > 0; {
			sent = w.augment(source, uncuttable, levels, tried)
		}
	}
	side := make([]bool, len(levels))
	for v, level := range levels {
		side[v] = level > 0
	}
	return side
}

// levels counts the vertices on the shortest path with room from the source to each, or gives 0 if there is none.
func (w *network) levels() []int {
	levels := make([]int, len(w.from))
	levels[source] = 1
	for queue := []int{source}; len(queue) > 0; queue = queue[1:] {
		for _, e := range w.from[queue[0]] {
			if next := w.edges[e]; next.room > 0 && levels[next.to] == 0 {
				levels[next.to], queue = levels[queue[0]]+1, append(queue, next.to)
			}
		}
	}
	return levels
}

// augment sends up to limit along one path of rising levels from v to the sink, and returns how much. Tried counts
// each vertex's edges that have proved to lead nowhere.
func (w *network) augment(v int, limit float64, levels, tried []int) float64 {
	if v == sink {
		return limit
	}
	for ; tried[v] < len(w.from[v]); tried[v]++ {
		e := w.from[v][tried[v]]
		if next := w.edges[e]; next.room > 0 && levels[next.to] == levels[v]+1 {
			if sent := w.augment(next.to, min(limit, next.room), levels, tried); sent > 0 {
				w.edges[e].room -= sent
				w.edges[e^1].room += sent
				return sent
			}
		}
	}
	return 0
}
