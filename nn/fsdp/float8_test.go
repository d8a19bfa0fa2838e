package fsdp_test

import (
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/float8"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// Of 96 rows the last rank has 16 and the others 20, and of three experts the last two ranks have none.
func TestFloat8OnFiveRanks(t *testing.T) { onRanks(t, 5, "^TestFloat8GatherEqualsOneProcess$") }

// experts is a stack [3, in, out].
type experts struct {
	weight   *tensor.Tensor
	products []nn.Product
}

func (e *experts) Members() nn.Group                 { return nn.Group{"": nn.Parameter(e.weight)} }
func (e *experts) StackedWeight() *tensor.Tensor     { return e.weight }
func (e *experts) InputFirst() bool                  { return true }
func (e *experts) SetProducts(products []nn.Product) { e.products = products }

// float8Net is a linear layer and then experts, which are a unit each.
type float8Net struct {
	up      *nn.Linear
	experts *experts
	units   []*fsdp.Unit
	layers  *float8.Layers
}

// newFloat8Net converts the layers after they are sharded. With gatherFirst it converts none, and they
// cast the whole weights.
func newFloat8Net(divide divider, scaling float8.Scaling, gatherFirst bool) *float8Net {
	n := &float8Net{
		up:      &nn.Linear{Weight: noise(1, 96, 16).Scale(0.2).RequireGrad()},
		experts: &experts{weight: noise(2, 3, 96, 16).Mul(tensor.FromSlice([]float32{0.1, 0.01, 0.3}, 3, 1, 1)).RequireGrad()},
	}
	if divide != nil {
		n.units = []*fsdp.Unit{divide(n.up), divide(n.experts)}
	}
	n.layers = float8.Convert(n, float8.Config{Scaling: scaling, Filter: func(string) bool { return !gatherFirst }})
	if gatherFirst {
		product := func(x, weight *tensor.Tensor) *tensor.Tensor { return float8.Linear(x, weight, scaling) }
		n.up.SetProduct(product)
		n.experts.products = slices.Repeat([]nn.Product{product}, 3)
	}
	return n
}

func (n *float8Net) Members() nn.Group { return nn.Group{"up": n.up, "experts": n.experts} }

func (n *float8Net) loss(rank int) *tensor.Tensor {
	in := func(unit int, fn func() *tensor.Tensor) *tensor.Tensor {
		if n.units == nil {
			return fn()
		}
		return n.units[unit].Run(fn)
	}
	x := tensor.Arange(8*16).To(tensor.F32).AddScalar(float64(rank)).Sin().Reshape(8, 16)
	hidden := in(0, func() *tensor.Tensor { return n.up.Forward(x) })
	return in(1, func() *tensor.Tensor {
		var results []*tensor.Tensor
		for e, piece := range hidden.SplitBy(tensor.FromSlice([]int{3, 1, 4})) {
			results = append(results, n.experts.products[e](piece, n.experts.weight.Select(0, e).T()))
		}
		return tensor.Cat(0, results...)
	}).Mul(x).Mean()
}

// step returns this rank's loss. One process's net trains on the batches of all.
func (n *float8Net) step(precompute bool) (own *tensor.Tensor) {
	for rank := range fsdp.Size() {
		if rank == fsdp.Rank() {
			own = n.loss(rank).Keep()
			own.Backward()
		} else if n.units == nil {
			n.loss(rank).Backward()
		}
	}
	opt := optim.NewSGD(nn.Parameters(n), 0.1)
	opt.Step()
	opt.ZeroGrad()
	if precompute {
		n.layers.PrecomputeScales()
	}
	return own
}

func TestFloat8GatherEqualsOneProcess(t *testing.T) {
	inBothModes(t, func(t *testing.T, run func(func())) {
		n, whole := newFloat8Net(fsdp.Shard, float8.Tensorwise, false), newFloat8Net(nil, float8.Tensorwise, false)
		late := newFloat8Net(fsdp.Shard, float8.Tensorwise, true)
		for step := range 3 {
			var loss *tensor.Tensor
			run(func() { loss = n.step(step > 0) })
			wantClose(t, "the loss", loss, whole.step(true), 1e-5)
			wantClose(t, "the loss beside that of casting whole weights", loss, late.step(false), 1e-5)
			if step == 1 {
				for _, weight := range nn.Parameters(n, whole, late) {
					tensor.NoGrad(func() { weight.ScaleInPlace(3) }) // which the precomputed scales would saturate
				}
			}
		}
		wantSameWeights(t, n, whole, 1e-5)
	})
}

func TestFloat8InOtherUnits(t *testing.T) {
	for _, c := range []struct {
		divide  divider
		scaling float8.Scaling
	}{{fsdp.Shard, float8.Rowwise}, {fsdp.Replicate, float8.Tensorwise}} {
		n, whole := newFloat8Net(c.divide, c.scaling, false), newFloat8Net(nil, c.scaling, false)
		n.layers.PrecomputeScales()
		tensor.Autocast(tensor.BF16, func() { wantClose(t, "the loss", n.loss(0), whole.loss(0), 0) })
	}
}

// The last layer's gradient depends on no backward product with a weight, so only the first one's may differ.
func TestRowwiseGatherMovesBytesAndScales(t *testing.T) {
	inBothModes(t, func(t *testing.T, run func(func())) {
		n, late := newFloat8Net(fsdp.Shard, float8.Rowwise, false), newFloat8Net(fsdp.Shard, float8.Rowwise, true)
		var loss, want *tensor.Tensor
		got := counted(func() { run(func() { loss = n.loss(fsdp.Rank()).Keep(); loss.Backward() }) })
		inF32 := counted(func() { run(func() { want = late.loss(fsdp.Rank()).Keep(); want.Backward() }) })
		wantClose(t, "the loss", loss, want, 0)
		wantClose(t, "the experts' gradient", fsdp.Whole(n.experts.weight.Grad()), fsdp.Whole(late.experts.weight.Grad()), 0)
		first, exact := fsdp.Whole(n.up.Weight.Grad()), fsdp.Whole(late.up.Weight.Grad())
		if off := first.Sub(exact).Square().Sum().Div(exact.Square().Sum()).Sqrt().Item(); !(off < 0.125) { // a gradient's own rounding to e5m2
			t.Errorf("the first layer's gradient is off by %v", off)
		}
		if 3*got.AllGather.Bytes > inF32.AllGather.Bytes || got.AllGather.Count != inF32.AllGather.Count || got.ReduceScatter != inF32.ReduceScatter {
			t.Errorf("the collectives are %+v, and in f32 %+v", got, inF32)
		}
	})
}

func TestFloat8GatherMovesAQuarter(t *testing.T) {
	inBothModes(t, func(t *testing.T, run func(func())) {
		n, late := newFloat8Net(fsdp.Shard, float8.Tensorwise, false), newFloat8Net(fsdp.Shard, float8.Tensorwise, true)
		start := fsdp.ReadStats().AllMax.Count
		inF32 := counted(func() { run(func() { late.step(false) }) })
		votes := fsdp.ReadStats().AllMax.Count - start
		for step, want := range []int{1, 2, 1} { // the second step finds stale scales, and then precomputes
			before := fsdp.ReadStats().AllMax.Count
			got := counted(func() { run(func() { n.step(step > 0) }) })
			if 4*got.AllGather.Bytes != inF32.AllGather.Bytes || got.AllGather.Count != inF32.AllGather.Count || got.ReduceScatter != inF32.ReduceScatter {
				t.Fatalf("step %d has the collectives %+v, and in f32 %+v", step, got, inF32)
			}
			if count := fsdp.ReadStats().AllMax.Count - before - votes; count != want {
				t.Fatalf("step %d has %d all-reduces of amax, want %d", step, count, want)
			}
		}
	})
}

// A rank casts its own rows once for each gather, and nothing casts or widens what it has gathered.
func TestFloat8GatherFeedsTheProduct(t *testing.T) {
	n, x := newFloat8Net(fsdp.Shard, float8.Tensorwise, false), noise(3, 8, 16)
	var report gocompile.Report
	forward := gocompile.Compile(func() *tensor.Tensor {
		return n.units[0].Run(func() *tensor.Tensor { return n.up.Forward(x) })
	}, gocompile.Into(&report))
	tensor.NoGrad(func() {
		forward()
		report.Mark()
		forward()
	})
	reductions := slices.DeleteFunc(report.Kernels(), func(k gocompile.Kernel) bool { return k.Kind != "reduction" })
	if len(reductions) != 2 || report.Recompiles() != 0 { // for x's amax
		t.Fatalf("rank %d: %d recompiles, and the launches %v", fsdp.Rank(), report.Recompiles(), report.Kernels())
	}
}

func TestFloat8LeavesATiedWeightExact(t *testing.T) {
	embedding := &nn.Embedding{Weight: noise(1, 32, 16).RequireGrad()}
	model, ids := nn.Group{"embedding": embedding, "head": &nn.Linear{Weight: embedding.Weight}}, tensor.FromSlice([]int{3, 30})
	want := embedding.Forward(ids).Detach().Clone()
	float8.Convert(model, float8.Config{})
	wantClose(t, "the rows", fsdp.Shard(model).Run(func() *tensor.Tensor { return embedding.Forward(ids) }), want, 0)
}
