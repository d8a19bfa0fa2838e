package fsdp_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// net has weights with even, uneven and empty shards, one of rank 0, one that is frozen and a half, one
// that is tied, and one that only rank 0's data reaches.
type net struct {
	embedding           *nn.Embedding
	first, second, rare *nn.Linear
	gain                *tensor.Tensor
	head                *nn.Linear

	units        []*fsdp.Unit // nil for one process's
	checkpointed bool
	optimizer    *optim.AdamW
}

type divider func(nn.Module, ...*fsdp.Unit) *fsdp.Unit

func newNet(divide divider) *net {
	tensor.Seed(1)
	n := &net{
		embedding: nn.NewEmbedding(7, 6), first: nn.NewLinear(6, 2), second: nn.NewLinear(2, 6), rare: nn.NewLinear(6, 6),
		gain: tensor.Scalar(1.5).RequireGrad(),
	}
	n.head = &nn.Linear{Weight: n.embedding.Weight}
	n.second.Weight = n.second.Weight.Detach().To(tensor.BF16)
	for _, name := range []string{"0", "1", "2", "3"} {
		if divide != nil {
			n.units = append(n.units, divide(n.Members()[name]))
		}
	}
	n.optimizer = optim.NewAdamW(nn.Parameters(n), 0.01)
	n.optimizer.Eps = 1e-3 // so that no rounding of a tiny gradient decides a whole step
	return n
}

func (n *net) Members() nn.Group {
	return nn.Group{
		"0": n.embedding, "1": nn.Group{"first": n.first, "gain": nn.Parameter(n.gain)},
		"2": nn.Group{"second": n.second, "rare": n.rare}, "3": n.head,
	}
}

func (n *net) in(unit int, fn func() *tensor.Tensor) *tensor.Tensor {
	run := fn
	if n.units != nil {
		run = func() *tensor.Tensor { return n.units[unit].Run(fn) }
	}
	if n.checkpointed && unit == 1 {
		return tensor.Checkpoint(run)
	}
	return run()
}

// loss is that of one rank's batch. Their lengths differ, and rank 1's has no targets.
func (n *net) loss(rank, step int) *tensor.Tensor {
	ids, targets := make([]int, 3+rank*step), make([]int, 3+rank*step)
	for i := range ids {
		if ids[i], targets[i] = (i+rank+step)%7, (2*i+step)%7; rank == 1 {
			targets[i] = -100
		}
	}
	x := n.in(0, func() *tensor.Tensor { return n.embedding.Forward(tensor.FromSlice(ids)) })
	y := n.in(1, func() *tensor.Tensor { return n.first.Forward(x).Tanh().Mul(n.gain) })
	z := n.in(2, func() *tensor.Tensor {
		out := n.second.Forward(y)
		if rank == 0 {
			inner := func() *tensor.Tensor { return n.rare.Forward(out).Tanh() }
			if n.checkpointed {
				return tensor.Checkpoint(inner)
			}
			return inner()
		}
		return out
	})
	return nn.CrossEntropy(n.in(3, func() *tensor.Tensor { return n.head.Forward(z) }), tensor.FromSlice(targets), nn.Sum)
}

// step trains on two batches of this rank, or for one process's net, of every rank.
func (n *net) step(number int) (norm *tensor.Tensor) {
	for rank := range fsdp.Size() {
		for micro := range 2 {
			if n.units == nil || rank == fsdp.Rank() {
				n.loss(rank, number+micro).Backward()
			}
		}
	}
	return n.update()
}

func (n *net) update() (norm *tensor.Tensor) {
	norm = optim.ClipGradNorm(nn.Parameters(n), 1)
	n.optimizer.Step()
	n.optimizer.ZeroGrad()
	return norm.Keep()
}

func wantSameWeights(t *testing.T, got, want nn.Module, tolerance float64) {
	t.Helper()
	wanted := nn.Parameters(want)
	for name, weight := range nn.NamedParameters(got) {
		wantClose(t, name, fsdp.Whole(weight), fsdp.Whole(wanted[0]), tolerance)
		wanted = wanted[1:]
	}
}

func TestRanksEqualOneProcess(t *testing.T) {
	alone := newNet(nil)
	norms := []*tensor.Tensor{alone.step(0), alone.step(1)}
	for _, c := range []struct {
		name   string
		divide divider
		adjust func(*net)
	}{
		{"sharded", fsdp.Shard, func(*net) {}},
		{"replicated", fsdp.Replicate, func(*net) {}},
		{"checkpointed", fsdp.Shard, func(n *net) { n.checkpointed = true }},
		{"kept and offloaded", fsdp.Shard, func(n *net) {
			for _, u := range n.units {
				u.SetReshardAfterForward(false)
				u.Offload()
			}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, run func(func())) {
				n := newNet(c.divide)
				c.adjust(n)
				for step, want := range norms {
					var norm *tensor.Tensor
					run(func() { norm = n.step(step) })
					wantClose(t, "the norm", norm, want, 1e-5)
				}
				wantSameWeights(t, n, alone, 1e-5)
			})
		})
	}
}

func TestOneRankBreaks(t *testing.T) {
	alone, n := newNet(nil), newNet(fsdp.Shard)
	for rank := range fsdp.Size() {
		alone.loss(rank, 0).Backward()
	}
	alone.update()
	gocompile.Compile(func() {
		loss := n.loss(fsdp.Rank(), 0)
		if fsdp.Rank() == 0 {
			loss.Item()
		}
		loss.Backward()
		if norm := optim.ClipGradNorm(nn.Parameters(n), 1); fsdp.Rank() == 0 {
			norm.Item()
		}
		n.optimizer.Step()
	})()
	wantSameWeights(t, n, alone, 1e-5)
}

func TestCountsOfCollectives(t *testing.T) {
	alone := newNet(nil)
	for rank := range fsdp.Size() {
		alone.loss(rank, 0).Backward()
	}
	alone.update()
	inBothModes(t, func(t *testing.T, run func(func())) {
		for _, c := range []struct {
			name    string
			adjust  func(units []*fsdp.Unit)
			gathers int
		}{
			{"the compiler's choice", func([]*fsdp.Unit) {}, 7},
			{"unshard in backward", func(u []*fsdp.Unit) { u[0].SetUnshardInBackward(true) }, 8},
			{"no unshard in backward", func(u []*fsdp.Unit) { u[0].SetUnshardInBackward(false) }, 7},
			{"no reshard after forward", func(u []*fsdp.Unit) { u[3].SetReshardAfterForward(false) }, 6},
		} {
			n := newNet(fsdp.Shard)
			c.adjust(n.units)
			got := counted(func() {
				run(func() {
					n.loss(fsdp.Rank(), 0).Backward()
					n.update()
				})
			})
			if got.AllGather.Count != c.gathers || got.ReduceScatter.Count != 4 || got.AllReduce.Count != 1 {
				t.Errorf("%s: %+v, want %d gathers, 4 reduce-scatters and 1 all-reduce", c.name, got, c.gathers)
			}
			wantSameWeights(t, n, alone, 1e-5)
		}

		n := newNet(fsdp.Shard)
		n.units[3].SetUnshardInBackward(false)
		wantError(t, "which SetUnshardInBackward(false) says that it does not", func() { run(func() { n.loss(fsdp.Rank(), 0).Backward() }) })
	})
}

func TestAutocastGathersHalves(t *testing.T) {
	inBothModes(t, func(t *testing.T, run func(func())) {
		layers := [2]*nn.Linear{}
		for i := range layers {
			layers[i] = &nn.Linear{Weight: noise(1, 4*fsdp.Size(), 8).RequireGrad()}
		}
		loss := func(l *nn.Linear, rank int) *tensor.Tensor {
			return l.Forward(noise(rank, 3, 8)).To(tensor.F32).Square().Sum()
		}
		unit := fsdp.Shard(layers[0])
		var got fsdp.Stats
		tensor.Autocast(tensor.BF16, func() {
			got = counted(func() {
				run(func() { unit.Run(func() *tensor.Tensor { return loss(layers[0], fsdp.Rank()) }).Backward() })
			})
			for rank := range fsdp.Size() {
				loss(layers[1], rank).Backward()
			}
		})
		if elements := 4 * 8 * (fsdp.Size() - 1); got.AllGather.Bytes != 2*elements || got.ReduceScatter.Bytes != 4*elements {
			t.Errorf("%+v, want %d elements gathered as bf16 and reduced as f32", got, elements)
		}
		wantClose(t, "the gradient", fsdp.AllGather(layers[0].Weight.Grad()), layers[1].Weight.Grad(), 1e-6)
	})
}

func TestNestedUnits(t *testing.T) {
	build := func() (*nn.Linear, *nn.Linear) { tensor.Seed(2); return nn.NewLinear(4, 5), nn.NewLinear(5, 4) }
	a, b := build()
	x := noise(1, 2, 4)
	want := b.Forward(a.Forward(x))
	inner := fsdp.Shard(a)
	outer := fsdp.Shard(nn.Group{"a": a, "b": b}, inner)
	shard := a.Weight.Shape()
	wantClose(t, "the result", outer.Run(func() *tensor.Tensor {
		if !slices.Equal(a.Weight.Shape(), shard) {
			t.Errorf("the outer unit has gathered the inner one's weight")
		}
		return b.Forward(inner.Run(func() *tensor.Tensor { return a.Forward(x) }))
	}), want, 1e-6)

	wantError(t, "MatMul", func() { inner.Run(func() *tensor.Tensor { return a.Forward(x.T()) }) })
	if !slices.Equal(a.Weight.Shape(), shard) {
		t.Errorf("after a failure the weight has the shape %v, want %v", a.Weight.Shape(), shard)
	}
	wantError(t, "both sharded and replicated", func() { fsdp.Replicate(a) })
	wantError(t, "not a weight of unit", func() { inner.KeepPrecision(b.Weight) })
	wantError(t, "outside the compiled function", gocompile.Compile(func() { fsdp.Shard(b) }))
}

func TestRunReturnsAWeightWhole(t *testing.T) {
	inBothModes(t, func(t *testing.T, run func(func())) {
		for _, divide := range []divider{fsdp.Shard, fsdp.Replicate} {
			table := noise(1, 5, 2).RequireGrad()
			unit := divide(nn.Parameter(table))
			run(func() {
				unit.Run(func() *tensor.Tensor { return table }).Mul(tensor.Ones(tensor.F32, 5, 2)).Sum().Backward()
			})
			wantClose(t, "the gradient", table.Grad(), tensor.Ones(tensor.F32, table.Shape()...).Scale(float64(fsdp.Size())), 0)
		}
	})
}

func TestReplicaUsedOutsideRunIsReduced(t *testing.T) {
	inBothModes(t, func(t *testing.T, run func(func())) {
		w := tensor.Ones(tensor.F32, 2, 3).RequireGrad()
		unit, own := fsdp.Replicate(nn.Parameter(w)), float64(1+fsdp.Rank())
		for range 3 { // the later calls are replays
			w.SetGrad(nil)
			run(func() {
				inside := unit.Run(func() *tensor.Tensor { return w.Scale(own) })
				inside.Add(w.Scale(10 * own)).Sum().Add(w.T().Scale(100 * own).Sum()).Add(w.Mul(w).Scale(own).Sum()).Backward()
			})
			wantClose(t, "the gradient", w.Grad(), tensor.Full(tensor.F32, float64(113*fsdp.Size()*(fsdp.Size()+1)/2), 2, 3), 0)
		}
	})
}

func TestGradientsAreGatheredWhole(t *testing.T) {
	inBothModes(t, func(t *testing.T, run func(func())) {
		w := noise(1, 5, 2).RequireGrad()
		unit, factors := fsdp.Shard(nn.Parameter(w)), noise(2, 5, 2)
		var within *tensor.Tensor
		for steps := 1; steps <= 2; steps++ {
			run(func() {
				unit.Run(func() *tensor.Tensor { return w.Mul(factors) }).Sum().Backward()
				within = fsdp.Whole(w.Grad()).Clone().Keep()
			})
			want := factors.Scale(float64(steps * fsdp.Size()))
			wantClose(t, "the gradient within the step", within, want, 1e-6)
			wantClose(t, "the gradient", fsdp.Whole(w.Grad()), want, 1e-6)
		}
		run(func() { w.SetGrad(w.Detach()) })
		wantClose(t, "a gradient that was set", fsdp.Whole(w.Grad()), noise(1, 5, 2), 0)
		wantClose(t, "the detached weight", fsdp.Whole(w.Detach()), noise(1, 5, 2), 0)
	})
}

func TestFailedCheckStopsEveryRank(t *testing.T) {
	n, untouched := newNet(fsdp.Shard), newNet(fsdp.Shard)
	step := gocompile.Compile(func(ok bool, early bool) {
		if early {
			gocompile.Check(tensor.Scalar(ok), "the test's")
		}
		n.step(0)
		if !early {
			gocompile.Check(tensor.Scalar(ok), "the test's")
		}
	})
	last, message := fsdp.Size()-1, "Check: the test's"
	if fsdp.Rank() != last {
		message = fmt.Sprint("a check failed on rank ", last)
	}
	for _, early := range []bool{true, false} {
		wantError(t, message, func() { step(fsdp.Rank() != last, early) })
		wantSameWeights(t, n, untouched, 0)
	}
	step(true, true)
	untouched.step(0)
	wantSameWeights(t, n, untouched, 1e-6)
}

func TestFilesHoldWholeTensors(t *testing.T) {
	dir := sharedFolder(t)
	weights, state := filepath.Join(dir, "weights"), filepath.Join(dir, "state")
	n := newNet(fsdp.Shard)
	n.step(0)
	check(t, nn.Save(weights, n))
	check(t, n.optimizer.Save(state))
	n.step(1)
	for i, divide := range []divider{fsdp.Shard, fsdp.Replicate, nil} {
		resumed := newNet(divide)
		check(t, nn.Load(weights, resumed))
		check(t, resumed.optimizer.Load(state))
		resumed.step(1)
		wantSameWeights(t, resumed, n, 1e-5*float64(i))
	}

	if err := nn.Save(filepath.Join(dir, "missing", "weights"), n); err == nil {
		t.Errorf("rank %d has no error from a save that failed", fsdp.Rank())
	}
	if files, _ := os.ReadDir(dir); len(files) != 2 {
		t.Errorf("the folder has %v", files)
	}
}

func TestOffloadedOnTheSimulator(t *testing.T) {
	trained := func(sharded bool) *nn.Linear {
		layer := &nn.Linear{Weight: noise(1, 5, 8).RequireGrad()}
		run := func(fn func() *tensor.Tensor) *tensor.Tensor { return fn() }
		if sharded {
			unit := fsdp.Shard(layer)
			check(t, gocompile.SetDevice("sim"))
			defer func() { check(t, gocompile.SetDevice("cpu")) }()
			unit.Offload()
			run = unit.Run
		}
		opt := optim.NewSGD(nn.Parameters(layer), 0.1)
		opt.Momentum = 0.5
		step := gocompile.Compile(func(ok bool) {
			for rank := range fsdp.Size() {
				if !sharded || rank == fsdp.Rank() {
					x := tensor.FromSlice(slices.Repeat([]float32{float32(rank), 1, -2, 0.5}, 4), 2, 8)
					run(func() *tensor.Tensor { return layer.Forward(x).Tanh() }).Sum().Backward()
				}
			}
			gocompile.Check(tensor.Scalar(ok), "the test's")
			opt.Step()
			opt.ZeroGrad()
		})
		step(true)
		if sharded {
			wantError(t, "heck", func() { step(fsdp.Rank() > 0) })
		}
		step(true)
		return layer
	}
	wantSameWeights(t, trained(true), trained(false), 1e-5)
}

func TestShardedWeightsHaveOneGradient(t *testing.T) {
	inBothModes(t, func(t *testing.T, run func(func())) {
		tensor.Seed(1)
		layer := nn.NewLinear(4, 6)
		x := noise(1, 2, 4).RequireGrad()
		want := tensor.Gradients(layer.Forward(x).Tanh().Sum(), x)[0]
		unit := fsdp.Shard(layer)
		loss := func() *tensor.Tensor { return unit.Run(func() *tensor.Tensor { return layer.Forward(x).Tanh() }).Sum() }
		var got *tensor.Tensor
		run(func() {
			y := loss()
			tensor.NoGrad(func() { got = tensor.Gradients(y, x)[0].Keep() })
		})
		wantClose(t, "the input's gradient", got, want, 1e-5)
		wantError(t, "call it inside tensor.NoGrad", func() { run(func() { tensor.Gradients(loss(), x) }) })
	})
}
