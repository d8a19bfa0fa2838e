package ranks

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/ranks/mpi"
)

// roundBytes bounds one MPI call, and so the memory that collectives take beside their tensors.
var roundBytes = 16 << 20

// word is the size of the widest element, to which segments are aligned.
const word = 8

// segment is a run of one part's share, and where it lies in each rank's piece of a round. All count bytes.
type segment struct{ part, from, size, at int }

// transfer moves a collective's data. Its parts are packed together, and go in as few rounds as fit.
// MPI only moves bytes: it has no sum of halves, and promises neither the order of a sum nor a NaN's fate.
func (l *link) transfer(e *kernel.Exchange, in, out [][]byte) error {
	comm, err := l.commOf(e.Among)
	if err != nil {
		return err
	}
	limit := max(roundBytes/comm.Size/word, 1) * word
	var segments []segment
	filled := 0
	for i, part := range e.Parts {
		for from := 0; from < part.Bytes(); {
			size := min(part.Bytes()-from, limit-filled)
			segments = append(segments, segment{i, from, size, filled})
			if from, filled = from+size, filled+(size+word-1)/word*word; filled < limit {
				continue
			}
			if err := l.round(comm, e, segments, filled, in, out); err != nil {
				return err
			}
			segments, filled = segments[:0], 0
		}
	}
	if filled == 0 {
		return nil
	}
	return l.round(comm, e, segments, filled, in, out)
}

// round exchanges some segments, which make a piece of the given size for each rank.
func (l *link) round(comm *mpi.Comm, e *kernel.Exchange, segments []segment, piece int, in, out [][]byte) (err error) {
	ranks := comm.Size
	sent, _ := e.Shares(l.job.Size)
	l.send, l.receive = slices.Grow(l.send[:0], sent*piece)[:sent*piece], slices.Grow(l.receive[:0], ranks*piece)[:ranks*piece]
	for _, s := range segments {
		for rank := range sent {
			copy(l.send[rank*piece+s.at:][:s.size], in[s.part][rank*e.Parts[s.part].Bytes()+s.from:])
		}
	}
	switch e.Op {
	case graph.Broadcast:
		err = comm.Broadcast(l.send, e.Root)
	case graph.ReduceScatter, graph.AllToAll:
		err = comm.AllToAll(l.send, l.receive)
	case graph.AllGather:
		err = comm.AllGather(l.send, l.receive)
	default:
		err = l.allReduce(comm, e, segments)
	}
	if err != nil {
		return err
	}
	for _, s := range segments {
		part, to := e.Parts[s.part], out[s.part][s.from:]
		switch e.Op {
		case graph.AllGather, graph.AllToAll:
			for rank := range ranks {
				copy(to[rank*part.Bytes():][:s.size], l.receive[rank*piece+s.at:])
			}
		case graph.ReduceScatter:
			fold(e.Op, part.DType, to[:s.size], l.receive[s.at:], piece, ranks)
		default:
			copy(to[:s.size], l.send[s.at:])
		}
	}
	return nil
}

// allReduce replaces what is in send with its reduction. Each rank reduces a slice of it for all.
func (l *link) allReduce(comm *mpi.Comm, e *kernel.Exchange, segments []segment) error {
	ranks := comm.Size
	slice := graph.ChunkRows(len(l.send)/word, ranks) * word
	l.send, l.receive = slices.Grow(l.send, ranks*slice-len(l.send))[:ranks*slice], l.receive[:ranks*slice]
	if err := comm.AllToAll(l.send, l.receive); err != nil {
		return err
	}
	own, reduced := comm.Rank*slice, l.receive[:slice]
	for _, s := range segments {
		if from, to := max(s.at-own, 0), min(s.at+s.size-own, slice); from < to {
			fold(e.Op, e.Parts[s.part].DType, reduced[from:to], l.receive[from:], slice, ranks)
		}
	}
	return comm.AllGather(reduced, l.send)
}
