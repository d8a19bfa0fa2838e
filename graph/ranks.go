package graph

// RankGroup is the ranks that perform a collective together: Size of them, each Stride after the last. All
// ranks take part at once, each in the group that it belongs to. The zero value is one group of all ranks.
//
//	of 8 ranks:   {4, 1} is 0 1 2 3 | 4 5 6 7      {2, 4} is 0 4 | 1 5 | 2 6 | 3 7
type RankGroup struct{ Size, Stride uint16 }

// MaxRanks is the most ranks that can form groups.
const MaxRanks = 1<<16 - 1

// NewRankGroup returns the one way to write a group, among a number of ranks that size × stride divides.
func NewRankGroup(size, stride, world int) RankGroup {
	switch size {
	case world:
		return RankGroup{}
	case 1:
		stride = 1
	}
	return RankGroup{uint16(size), uint16(stride)}
}

// Len returns the number of ranks in each group.
func (g RankGroup) Len(world int) int {
	if g.Size == 0 {
		return world
	}
	return int(g.Size)
}

// Index returns a rank's place in its group.
func (g RankGroup) Index(rank int) int {
	if g.Size == 0 {
		return rank
	}
	return rank / int(g.Stride) % int(g.Size)
}

// First returns the lowest rank of a rank's group.
func (g RankGroup) First(rank int) int { return rank - g.Index(rank)*max(int(g.Stride), 1) }

// ChunkRows returns how many rows of a tensor each rank has room for. The last ranks may have fewer.
func ChunkRows(rows, ranks int) int { return (rows + ranks - 1) / ranks }

// ShardRows returns the rows of a tensor that one rank holds.
func ShardRows(rows, rank, ranks int) (start, count int) {
	chunk := ChunkRows(rows, ranks)
	start = min(rank*chunk, rows)
	return start, min(chunk, rows-start)
}
