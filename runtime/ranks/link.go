package ranks

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime/ranks/mpi"
)

// link is the connection to the other ranks. It belongs to the goroutine that serves the queue.
type link struct {
	job           *mpi.Comm
	groups        map[graph.RankGroup]*mpi.Comm // this rank's, of those in use
	broken        error                         // once ranks have disagreed, nothing says which of their collectives belong together
	send, receive []byte
}

func (l *link) serve(queue <-chan *Pending) {
	for p := range queue {
		if p.kind == disconnecting && !errors.Is(l.broken, ErrTimeout) {
			l.broken = cmp.Or(l.job.Finalize(), errors.New("this rank has left the job"))
		}
		if l.broken == nil {
			l.broken = l.perform(p)
		}
		p.err = l.broken
		close(p.done)
	}
}

func (l *link) perform(p *Pending) error {
	err := l.agree(p)
	if err == nil && p.in != nil {
		err = l.transfer(p.exchange, p.in, p.out)
	}
	if !errors.Is(err, mpi.ErrTimeout) {
		return err
	} else if p.exchange == nil {
		return TimedOut(leaving)
	}
	return TimedOut(p.exchange.String())
}

// commOf returns this rank's group. All ranks first ask for it at the same collective.
func (l *link) commOf(among graph.RankGroup) (_ *mpi.Comm, err error) {
	if l.groups[among] == nil {
		l.groups[among], err = l.job.Split(among.First(l.job.Rank))
	}
	return l.groups[among], err
}

// An intent is what a rank is about to do: a hash of what all ranks must share, one of what only its group must,
// and as much of a description as fits. Its terms follow it.
const hashBytes, textAt, intentBytes, termBytes = 8, 2 * hashBytes, 136, 8 * len(Terms{})

const leaving, failing = "its end", "an error"

func intentOf(p *Pending) []byte {
	text, byAll, byGroup := leaving, leaving, ""
	switch e := p.exchange; p.kind {
	case exchanging, agreeing:
		if text = fmt.Sprintf("%s (%d bytes)", e, e.Bytes()); p.kind == agreeing {
			text += " on its GPU"
		}
		// Each shard is summed over the replicas by a group of its own, and the last shards may be short.
		byAll, byGroup = fmt.Sprint(e, p.kind, e.Among, e.Root), fmt.Sprint(e.Parts)
	case failed:
		text, byAll = failing, failing
	}
	intent := make([]byte, intentBytes)
	binary.LittleEndian.PutUint64(intent, hashOf(byAll))
	binary.LittleEndian.PutUint64(intent[hashBytes:], hashOf(byGroup))
	copy(intent[textAt:], text)
	for _, term := range p.terms {
		intent = binary.LittleEndian.AppendUint64(intent, term)
	}
	return intent
}

// firstToDiffer returns a rank whose intent begins otherwise than that of its group's first, and that one. Or both are -1.
func firstToDiffer(intents [][]byte, among graph.RankGroup, length int) (first, other int) {
	for rank, intent := range intents {
		if first := among.First(rank); !bytes.Equal(intent[:length], intents[first][:length]) {
			return first, rank
		}
	}
	return -1, -1
}

// agree returns an error, on every rank, unless all are about to do the same.
func (l *link) agree(p *Pending) error {
	all := make([]byte, (intentBytes+termBytes)*l.job.Size)
	if err := l.job.Meet(intentOf(p), all); err != nil {
		return err
	}
	var intents [][]byte
	for said := range slices.Chunk(all, intentBytes+termBytes) {
		intents = append(intents, said[:intentBytes])
		for i, term := range p.terms {
			if binary.LittleEndian.Uint64(said[intentBytes+8*i:]) != term {
				p.terms[i] = 0
			}
		}
	}
	textOf := func(intent []byte) string { return string(bytes.TrimRight(intent[textAt:], "\x00")) }
	if first := slices.IndexFunc(intents, func(intent []byte) bool { return textOf(intent) == failing }); first == l.job.Rank {
		return errors.New("this rank has failed")
	} else if first >= 0 {
		return fmt.Errorf("%w: rank %d", ErrElsewhere, first)
	}
	one, other := firstToDiffer(intents, graph.RankGroup{}, hashBytes)
	if other < 0 && p.exchange != nil {
		one, other = firstToDiffer(intents, p.exchange.Among, textAt)
	}
	if other < 0 {
		return nil
	}
	err := fmt.Errorf("the ranks are out of step: rank %d has come to %s, and rank %d to %s; "+
		"all must run the same units and collectives, compiled alike and in one order", one, textOf(intents[one]), other, textOf(intents[other]))
	startsWith := func(op graph.Op) bool {
		return bytes.HasPrefix(intents[one][textAt:], []byte(op.String())) || bytes.HasPrefix(intents[other][textAt:], []byte(op.String()))
	}
	if startsWith(graph.AllGather) && startsWith(graph.ReduceScatter) {
		return fmt.Errorf("%w; if only some need a unit's weights in the backward pass, call SetUnshardInBackward(true)", err)
	}
	return err
}
