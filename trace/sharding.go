package trace

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime/ranks"
)

// Sharding says that a leaf is this rank's part of a tensor that the ranks hold between them: the rows
// that [graph.ShardRows] gives it, or a replica. A tensor of rank 0 counts as one row. It never changes.
type Sharding struct {
	Shape      []int           // of the whole
	Among      graph.RankGroup // the ranks that divide it, unless it is replicated
	Replicated bool
	Offloaded  bool // it, its gradient and its optimizer's state are kept in host memory
}

// NewSharding divides a tensor of some shape in the way that the process now does.
func NewSharding(shape []int) *Sharding {
	return &Sharding{Shape: shape, Among: ranks.Current().Shards}
}

// Shards returns the number of parts, which the first ranks hold in order.
func (s *Sharding) Shards() int {
	if s.Replicated {
		return 1
	}
	return s.Among.Len(ranks.Current().Size)
}

// Replicas returns the number of ranks that hold each part.
func (s *Sharding) Replicas() int { return ranks.Current().Size / s.Shards() }

// Stacked returns the whole's shape, with at least one dimension.
func (s *Sharding) Stacked() []int {
	if len(s.Shape) == 0 {
		return []int{1}
	}
	return s.Shape
}

// Rows returns those that a rank holds.
func (s *Sharding) Rows(rank int) (start, count int) {
	if s.Replicated {
		return 0, s.Stacked()[0]
	}
	return graph.ShardRows(s.Stacked()[0], s.Among.Index(rank), s.Shards())
}

// Own returns the shape of this rank's part.
func (s *Sharding) Own() []int {
	if s.Replicated {
		return s.Shape
	}
	_, count := s.Rows(ranks.Current().Rank)
	return graph.Resized(s.Stacked(), 0, count)
}

func (l *leaf) isReplica() bool { return l != nil && l.sharding != nil && l.sharding.Replicated }

// sharded returns a gradient, which may be nil, as a shard if the leaf is one. That takes a whole storage with no
// history, so any other is copied.
func (l *leaf) sharded(grad *Tensor) *Tensor {
	if l.sharding == nil || grad == nil {
		return grad
	}
	if grad.RequiresGrad() {
		grad = grad.Detach()
	}
	if !grad.IsWhole() || grad.detached {
		r := Begin("SetGrad", grad)
		grad = r.Result(r.Read(grad))
	}
	grad.SetSharding(l.sharding)
	return grad
}

// Sharding returns nil unless t is a shard or a replica.
func (t *Tensor) Sharding() *Sharding {
	if l := t.ownLeaf(); l != nil {
		return l.sharding
	}
	return nil
}

// WholeShape returns the shape of the tensor that t is a shard of, or else t's own.
func (t *Tensor) WholeShape() []int {
	if s := t.Sharding(); s != nil {
		return s.Shape
	}
	return t.Shape()
}

// SetSharding declares what t is, which must be a whole storage of the shape s.Own(). Nil does nothing.
func (t *Tensor) SetSharding(s *Sharding) {
	if s == nil {
		return
	}
	if t.asLeaf().sharding = s; s.Offloaded {
		t.Offload()
	}
}

// asLeaf returns t's leaf, which is a frozen one if it had none.
func (t *Tensor) asLeaf() *leaf {
	if t.ownLeaf() == nil {
		if t.RequiresGrad() {
			Failf("the tensor is computed from another that needs a gradient, and so is not a weight")
		}
		t.RequireGrad()
		t.Freeze()
	}
	return t.ownLeaf()
}

// Replace makes the weight t stand for another tensor, which nothing else refers to. That one takes
// over whether t needs a gradient, and how it is sharded and gathered.
func (t *Tensor) Replace(with *Tensor) {
	if t.IsQuantized() || with.IsQuantized() { // which is never a leaf
		t.become(with)
		return
	}
	was := t.asLeaf()
	now := with.asLeaf()
	now.frozen, now.encoding = was.frozen, was.encoding
	with.SetSharding(was.sharding)
	t.become(with)
}

// OwnRows returns a copy of this rank's part of the whole tensor t.
func (t *Tensor) OwnRows(s *Sharding) *Tensor {
	if t.IsShapeOnly() {
		return ShapeOnly(t.DType(), s.Own())
	}
	start, count := s.Rows(ranks.Current().Rank)
	r := Begin("Shard", t)
	rows := r.View(r.ReadReshaped(t.Detach(), s.Stacked()...), graph.RowMajor(s.Stacked()).Narrow(0, start, count))
	return r.ResultAs(r.Emit(graph.Cast, rows.Type, graph.Attr{}, rows), s.Own())
}

// Whole returns the tensor that t is a shard of, which all ranks must ask for together, or else t.
// No gradient flows through it.
func (t *Tensor) Whole() *Tensor {
	s := t.seenAs(view{layout: t.layout, piece: t.piece}).Sharding() // even if t is detached
	if s == nil || s.Replicated {
		return t.Detach()
	}
	return GatherRows(graph.Attr{Text: "a whole tensor", Among: s.Among}, []*Tensor{t}, s.Stacked()[:1])[0].Shaped(s.Shape)
}

// Shaped returns t, whose elements are in order, with another shape.
func (t *Tensor) Shaped(shape []int) *Tensor {
	if slices.Equal(t.Shape(), shape) {
		return t
	}
	l := graph.RowMajor(shape)
	l.Offset = t.Layout().Offset
	return t.View(l)
}

// An Encoding is a form other than its own in which a sharded weight is gathered. No gradient flows
// through either step: that of the decoded weight goes straight to the shard.
type Encoding interface {
	// Encode returns what the rank sends. Each part has the shard's rows, which may be none.
	Encode(shard *Tensor) []*Tensor
	// Decode returns the weight, in any float dtype, given the parts with all its rows.
	Decode(parts []*Tensor) *Tensor
}

// SetEncoding says how the weight t is gathered, if it is ever sharded. Nil is the usual way.
func (t *Tensor) SetEncoding(e Encoding) {
	l := t.asLeaf()
	assignOf(t.storage, &l.encoding, e)
}

// Encoding returns what [Tensor.SetEncoding] set.
func (t *Tensor) Encoding() Encoding {
	if l := t.ownLeaf(); l != nil {
		return l.encoding
	}
	return nil
}

// offloadedBytes returns the size of those inputs and outputs of a plan's graph that are in host memory.
func (p *planner) offloadedBytes(made *plan, g *graph.Graph) (bytes int) {
	isOffloaded := func(slot int) bool { s := p.slots[slot].storage; return s != nil && s.offloaded.Load() }
	for _, n := range g.Nodes {
		if n.Op == graph.Input && n.Index < len(p.inputs) && isOffloaded(int(p.inputs[n.Index])) {
			bytes += n.Bytes()
		}
	}
	for i, res := range p.results {
		if to := made.results[i].output; to >= 0 && isOffloaded(res.slot) {
			bytes += g.Outputs[to].Bytes()
		}
	}
	return bytes
}
