package ranks

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Pending is a collective that has been started.
type Pending struct {
	kind     kind
	exchange *kernel.Exchange
	in, out  [][]byte
	terms    Terms // this rank's, and at the end those that all share

	done chan struct{}
	err  error
}

// kind tells a collective from the other things that go through the queue, as a rank ends.
type kind uint8

const (
	exchanging kind = iota
	agreeing
	succeeded
	failed
	disconnecting
)

// Start begins a collective on host memory, given by part. Until it has been waited for, in must not
// change and out must not be touched. Sums are taken in the order of the ranks, and rounded once, so
// they have the same bits on every rank and in every run.
func Start(e *kernel.Exchange, in, out [][]byte) *Pending {
	Count(e)
	return (&Pending{exchange: e, in: in, out: out}).start()
}

// Carry performs a collective that is not counted as traffic.
func Carry(e *kernel.Exchange, in, out [][]byte) error {
	return (&Pending{exchange: e, in: in, out: out}).start().Wait()
}

func (p *Pending) start() *Pending {
	w := Current()
	p.done = make(chan struct{})
	if w.queue != nil {
		w.queue <- p
		return p
	}
	if w.Size > 1 {
		p.err = errors.New("the ranks are only pretended, so no collective can run")
	}
	for i := range p.in {
		copy(p.out[i], p.in[i])
	}
	close(p.done)
	return p
}

// Terms are numbers that the ranks compare, and may differ in.
type Terms [3]uint64

// Agree is for a collective whose data goes between GPUs. It returns once every rank has come to the same
// one. Each term of the result is that which all have given, or else 0.
func Agree(e *kernel.Exchange, own Terms) (Terms, error) {
	p := (&Pending{kind: agreeing, exchange: e, terms: own}).start()
	err := p.Wait()
	return p.terms, err
}

// Wait returns when the collective has ended. After an error, every later one fails too.
func (p *Pending) Wait() error {
	<-p.done
	return p.err
}

// Broadcast fills data with the root's.
func Broadcast(label string, data []byte, root int) error {
	e := &kernel.Exchange{Op: graph.Broadcast, Label: label, Root: root, Parts: []kernel.Part{{DType: graph.Bool, Len: len(data)}}}
	return Start(e, [][]byte{data}, [][]byte{data}).Wait()
}

// Traffic counts collectives, and the bytes that this rank sends for them: see [kernel.Exchange.Sent].
type Traffic struct{ Count, Bytes int }

var traffic = struct {
	sync.Mutex
	byOp map[graph.Op]Traffic
}{byOp: map[graph.Op]Traffic{}}

// Count adds a collective to the traffic, as [Start] does.
func Count(e *kernel.Exchange) {
	traffic.Lock()
	defer traffic.Unlock()
	t := traffic.byOp[e.Op]
	traffic.byOp[e.Op] = Traffic{t.Count + 1, t.Bytes + e.Sent(Current().Size)}
}

// ReadTraffic returns the process's traffic so far.
func ReadTraffic() map[graph.Op]Traffic {
	traffic.Lock()
	defer traffic.Unlock()
	return maps.Clone(traffic.byOp)
}

// OnFirst calls fn on rank 0 alone, and returns once that has. If it fails, the other ranks get an
// [ErrElsewhere].
func OnFirst(fn func() error) (err error) {
	outcome := []byte{0}
	if Current().Rank == 0 {
		if err = fn(); err != nil {
			outcome[0] = 1
		}
	}
	if Current().Size == 1 {
		return err
	}
	if lost := Broadcast("rank 0's outcome", outcome, 0); err != nil || outcome[0] == 0 {
		return cmp.Or(err, lost)
	}
	return fmt.Errorf("%w: rank 0", ErrElsewhere)
}

// Sum returns the sum of every rank's n.
func Sum(label string, n int) (int, error) { return reduce(graph.AllReduce, label, n) }

// Max returns the largest of the ranks' n. Pretended ranks are taken to be like this one.
func Max(label string, n int) (int, error) {
	if Current().queue == nil {
		return n, nil
	}
	return reduce(graph.AllMax, label, n)
}

func reduce(op graph.Op, label string, n int) (int, error) {
	if Current().Size == 1 {
		return n, nil
	}
	word := [][]byte{binary.LittleEndian.AppendUint64(nil, uint64(n))}
	err := Start(&kernel.Exchange{Op: op, Label: label, Parts: []kernel.Part{{DType: graph.I64, Len: 1}}}, word, word).Wait()
	return int(binary.LittleEndian.Uint64(word[0])), err
}
