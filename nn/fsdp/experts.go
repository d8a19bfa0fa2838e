package fsdp

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Experts is a unit of stacked weights, [experts, ...], that stay where they are while rows travel to them.
type Experts struct {
	*Unit
	count    int             // on all ranks
	peers    graph.RankGroup // the ranks that have them all between them
	capacity float64
}

// ShardExperts is [Shard] for the experts of one layer, of which each of so many ranks then runs a share. Their
// number must divide that of a replica's ranks. If it is less, a share is itself sharded among neighbouring ranks,
// which gather it. Either way the shards are those that Shard makes, so no file depends on the number.
//
// Name its unit as an inner one of the block's.
func ShardExperts(m nn.Module, among int) *Experts {
	shards := world().Shards.Len(Size())
	if among < 1 || shards%among != 0 {
		trace.Failf("ShardExperts: %d does not divide %d, the ranks of a replica", among, shards)
	}
	e := &Experts{peers: world().Group(among, shards/among), capacity: math.Inf(1)}
	for name, w := range nn.NamedParameters(m) {
		shape := operand("ShardExperts", w).WholeShape()
		if len(shape) == 0 || shape[0] == 0 || e.count > 0 && shape[0] != e.count || !w.DType().IsFloat() {
			trace.Failf("ShardExperts: %s is %s%v, but all weights must be floats, stacked along a first dimension of one size", name, w.DType(), shape)
		}
		e.count = shape[0]
	}
	if e.count == 0 {
		trace.Failf("ShardExperts: the module has no weights")
	}
	e.Unit = Shard(m)
	e.among, e.ofExperts = world().Group(shards/among, 1), true
	return e
}

// SetCapacity plans for a rank to send another at most so many times what it would if all experts were chosen
// equally. Traffic and memory go with that, and not with the rows that are sent. A batch that needs more fails on
// all ranks, with an error for which [Overflowed] holds. Unless this is called there is room for any batch.
func (e *Experts) SetCapacity(factor float64) {
	if !(factor > 0) {
		trace.Failf("SetCapacity: the factor is %v, but must be positive", factor)
	}
	e.capacity = factor
}

const overflowText = "rows for another's experts, but there is room for"

// Overflowed reports whether a step has failed for want of capacity. It can be taken again with more.
func Overflowed(err error) bool {
	var failure *tensor.Error
	return errors.As(err, &failure) && strings.Contains(failure.Message, overflowText)
}

// Route returns what loop would for rows, of which expert i takes the next counts[i]. But it calls loop with the rows
// that the ranks have for this one's experts, and with their counts. Meanwhile the weights stand for those experts
// alone, and for ones of zeros that get no rows if the experts do not divide evenly. Loop returns a row for each
// that it is given; those past the counts mean nothing. No count is read on the host, so Route is no break.
//
// Within a [tensor.Autocast], rows of f32 travel in its dtype. The ranks may have different numbers of
// rows, but their compiled functions must break at the same places.
func (e *Experts) Route(rows, counts *tensor.Tensor, loop func(rows, counts *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	if operand("Route", rows).Rank() == 0 || operand("Route", counts).Rank() != 1 || counts.Dim(0) != e.count {
		trace.Failf("Route: rows of %v and counts of %v, for %d experts", rows.Shape(), counts.Shape(), e.count)
	}
	peers := e.peers.Len(Size())
	if peers == 1 {
		return e.Run(func() *tensor.Tensor { return loop(rows, padRows(counts, e.weights[0].Dim(0))) })
	}
	most, err := ranks.Max("the rows for "+e.label, rows.Dim(0))
	if err != nil {
		trace.Failf("Route: %v", err)
	}
	return e.Run(func() *tensor.Tensor {
		rows.SplitBy(counts) // for its checks
		own := e.weights[0].Dim(0)
		room := max(1, int(min(float64(most), math.Ceil(e.capacity*float64(most*own)/float64(e.count)))))
		asked := padRows(counts.To(tensor.I64), peers*own).Reshape(peers, own)
		if room < most {
			e.checkRoom(asked.Sum(1).Max(), room)
		}
		// Each peer's rows go in a slot of their own. What overflows is cut off, so that the run gets to its check.
		slots, fit := tensor.Arange(peers).Mul(tensor.Scalar(room)), func(n *tensor.Tensor) *tensor.Tensor { return n.Minimum(tensor.Scalar(room)) }
		sent := fit(asked.CumSum(1)).Sub(fit(starts(asked)))
		pack := runs{starts(asked.Sum(1)), slots, sent.Sum(1)}
		arrived := e.exchange(pack.move(narrowed(rows), peers*room), sent)

		// They arrive by peer and then by expert, and the loop takes them by expert.
		got := arrived[1]
		sort := runs{starts(got).Add(slots.Unsqueeze(1)).Reshape(-1), starts(got.T().Reshape(-1)).Reshape(own, peers).T().Reshape(-1), got.Reshape(-1)}
		results := loop(sort.move(arrived[0], peers*room).To(rows.DType()), got.Sum(0))
		if operand("Route", results).Rank() == 0 || results.Dim(0) != peers*room {
			trace.Failf("Route: the loop was given %d rows, and has returned %v", peers*room, results.Shape())
		}
		return pack.back().move(e.exchange(sort.back().move(results, peers*room))[0], rows.Dim(0))
	})
}

// checkRoom fails on all ranks if any needs more.
func (e *Experts) checkRoom(needed *tensor.Tensor, room int) {
	most := trace.Collective("Route", graph.AllMax, graph.Attr{Text: e.label, Flags: graph.Routing}, (*trace.Tensor)(needed))[0]
	r := trace.Begin("Route", most)
	n := r.Read(most)
	text := fmt.Sprintf("Route: at %s, a rank has %s %s %d, by a capacity of %g", e.label, graph.Culprit, overflowText, room, e.capacity)
	r.Emit(graph.Check, graph.Type{}, graph.Attr{Text: text}, r.Apply(graph.Le, n, r.Scalar(n.Type, graph.Bits(room))), n)
	r.End()
}

// exchange is an all-to-all among the peers.
func (e *Experts) exchange(parts ...*tensor.Tensor) []*tensor.Tensor {
	sent, received := make([]*trace.Tensor, len(parts)), make([]*tensor.Tensor, len(parts))
	for i, part := range parts {
		sent[i] = (*trace.Tensor)(part)
	}
	attr := graph.Attr{Text: e.label, Among: e.peers, Index: e.peers.Len(Size()), Flags: graph.Routing}
	for i, part := range trace.Collective("Route", graph.AllToAll, attr, sent...) {
		received[i] = (*tensor.Tensor)(part)
	}
	return received
}

// runs says where each run of rows lies before and after a [graph.MoveRows].
type runs struct{ from, to, lengths *tensor.Tensor }

func (m runs) back() runs { return runs{m.to, m.from, m.lengths} }

func (m runs) move(t *tensor.Tensor, rows int) *tensor.Tensor {
	x, from, to, lengths := (*trace.Tensor)(t), (*trace.Tensor)(m.from), (*trace.Tensor)(m.to), (*trace.Tensor)(m.lengths)
	r := trace.Begin("Route", x, from, to, lengths)
	return (*tensor.Tensor)(r.Result(r.Emit(graph.MoveRows, graph.Type{}, graph.Attr{Index: rows}, r.Read(x), r.Read(from), r.Read(to), r.Read(lengths))))
}

// starts returns the sum of the earlier counts, along the last dimension.
func starts(counts *tensor.Tensor) *tensor.Tensor { return counts.CumSum(-1).Sub(counts) }

func padRows(t *tensor.Tensor, rows int) *tensor.Tensor {
	return (*tensor.Tensor)((*trace.Tensor)(t).PadRows(rows))
}

// narrowed returns rows in the dtype to which products would round them.
func narrowed(rows *tensor.Tensor) *tensor.Tensor {
	if products := trace.Autocast(); graph.IsHalf(products) && rows.DType() == graph.F32 {
		return rows.To(products)
	}
	return rows
}
