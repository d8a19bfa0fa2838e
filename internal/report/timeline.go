package report

import (
	"cmp"
	"slices"

	"github.com/gocompile/gocompile/graph/kernel"
)

// timeline says what holds each part of a program's arena, launch by launch.
type timeline struct {
	ArenaBytes int     `json:"arenaBytes"`
	Live       []int   `json:"live"` // the bytes in use, by launch
	Blocks     []block `json:"blocks"`
}

// block is a range of the arena, from the launch that first uses it to the last.
type block struct {
	At    int `json:"at"`
	Bytes int `json:"bytes"`
	First int `json:"first"`
	Last  int `json:"last"`
	Tag   int `json:"tag"` // that of the first launch
}

func (v *view) timelineOf(p *kernel.Program) timeline {
	t := timeline{ArenaBytes: p.ArenaBytes, Live: make([]int, len(p.Launches)), Blocks: joinAliases(lifetimes(p))}
	change := make([]int, len(p.Launches)+1)
	for i, b := range t.Blocks {
		t.Blocks[i].Tag = v.tag(p.Launches[b.First].Sources...)
		change[b.First] += b.Bytes
		change[b.Last+1] -= b.Bytes
	}
	live := 0
	for i := range t.Live {
		live += change[i]
		t.Live[i] = live
	}
	return t
}

// lifetimes returns a block for each buffer of the arena that some launch uses.
func lifetimes(p *kernel.Program) []block {
	var blocks []block
	blockOf := map[kernel.BufferID]int{}
	use := func(launch int, accesses ...kernel.Access) {
		for _, a := range accesses {
			if a.Buffer == kernel.NoBuffer || p.Buffers[a.Buffer].Place != kernel.Arena {
				continue
			}
			if _, seen := blockOf[a.Buffer]; !seen {
				blockOf[a.Buffer] = len(blocks)
				blocks = append(blocks, block{At: p.Buffers[a.Buffer].At, Bytes: p.Buffers[a.Buffer].Bytes, First: launch})
			}
			blocks[blockOf[a.Buffer]].Last = launch
		}
	}
	for i, launch := range p.Launches {
		if launch.Check != nil {
			use(i, launch.Check.OK, launch.Check.Culprit)
		}
		if c := cmp.Or(launch.Start, launch.Wait); c != nil {
			for _, id := range slices.Concat(c.In, c.Out) {
				use(i, kernel.Access{Buffer: id})
			}
		}
		for _, call := range launch.Calls {
			for _, arg := range call.Args {
				use(i, arg.Places()...)
			}
		}
	}
	return blocks
}

// joinAliases makes one block of a value and those that overwrite it in place. They alone can hold the
// same address during the same launch.
func joinAliases(blocks []block) []block {
	slices.SortFunc(blocks, func(a, b block) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.First, b.First)) })
	joined := []block{}
	for _, b := range blocks {
		if n := len(joined) - 1; n >= 0 && joined[n].At == b.At && b.First <= joined[n].Last {
			joined[n].Last, joined[n].Bytes = max(joined[n].Last, b.Last), max(joined[n].Bytes, b.Bytes)
		} else {
			joined = append(joined, b)
		}
	}
	return joined
}
