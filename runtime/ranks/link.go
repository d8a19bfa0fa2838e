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
	job           *mpi.World
	broken        error // once ranks have disagreed, nothing says which of their collectives belong together
	send, receive []byte
}

func (l *link) serve(queue <-chan *Pending) {
	for p := range queue {
		if p.kind == disconnecting {
			l.broken = cmp.Or(l.job.Finalize(), errors.New("this rank has left the job"))
		}
		if l.broken == nil {
			l.broken = l.agree(p)
		}
		if l.broken == nil && p.in != nil {
			l.broken = l.transfer(p.exchange, p.in, p.out)
		}
		p.err = l.broken
		close(p.done)
	}
}

// An intent is what a rank is about to do: a hash of it all, and as much of a description as fits.
// Its terms follow it.
const hashBytes, intentBytes, termBytes = 8, 128, 8 * len(Terms{})

const leaving, failing = "its end", "an error"

func intentOf(p *Pending) []byte {
	text, whole := leaving, leaving
	switch e := p.exchange; p.kind {
	case exchanging, agreeing:
		if text = fmt.Sprintf("%s (%d bytes)", e, e.Bytes()); p.kind == agreeing {
			text += " on its GPU"
		}
		whole = fmt.Sprint(text, e.Root, e.Parts)
	case failed:
		text, whole = failing, failing
	}
	intent := make([]byte, intentBytes)
	binary.LittleEndian.PutUint64(intent, hashOf(whole))
	copy(intent[hashBytes:], text)
	for _, term := range p.terms {
		intent = binary.LittleEndian.AppendUint64(intent, term)
	}
	return intent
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
	textOf := func(intent []byte) string { return string(bytes.TrimRight(intent[hashBytes:], "\x00")) }
	if first := slices.IndexFunc(intents, func(intent []byte) bool { return textOf(intent) == failing }); first == l.job.Rank {
		return errors.New("this rank has failed")
	} else if first >= 0 {
		return fmt.Errorf("%w: rank %d", ErrElsewhere, first)
	}
	other := slices.IndexFunc(intents, func(intent []byte) bool { return !bytes.Equal(intent, intents[0]) })
	if other < 0 {
		return nil
	}
	err := fmt.Errorf("the ranks are out of step: rank 0 has come to %s, and rank %d to %s; "+
		"all must run the same units and collectives, compiled alike and in one order", textOf(intents[0]), other, textOf(intents[other]))
	startsWith := func(op graph.Op) bool {
		return bytes.HasPrefix(intents[0][hashBytes:], []byte(op.String())) || bytes.HasPrefix(intents[other][hashBytes:], []byte(op.String()))
	}
	if startsWith(graph.AllGather) && startsWith(graph.ReduceScatter) {
		return fmt.Errorf("%w; if only some need a unit's weights in the backward pass, call SetUnshardInBackward(true)", err)
	}
	return err
}
