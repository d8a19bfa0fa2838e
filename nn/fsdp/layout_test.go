package fsdp_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

const mixtureWidth, mixtureExperts = 8, 5

// mixture is a linear layer and then experts. The last expert is never chosen, so a rank may get no rows.
type mixture struct {
	linear, stack, bias *tensor.Tensor

	unit    *fsdp.Unit
	experts *fsdp.Experts
}

func newMixture() *mixture {
	return &mixture{
		linear: noise(1, mixtureWidth, mixtureWidth).Scale(0.4).RequireGrad(),
		stack:  noise(2, mixtureExperts, mixtureWidth, mixtureWidth).Scale(0.4).RequireGrad(),
		bias:   noise(3, mixtureExperts, mixtureWidth).RequireGrad(),
	}
}

func (m *mixture) Members() nn.Group {
	return nn.Group{"linear": nn.Parameter(m.linear), "experts": nn.Group{"stack": nn.Parameter(m.stack), "bias": nn.Parameter(m.bias)}}
}

// layout is a way to divide a mixture among the ranks.
type layout struct{ replicas, expertParallel int }

func layouts() (all []layout) {
	for replicas := 1; replicas <= fsdp.Size(); replicas++ {
		for among := 1; among*replicas <= fsdp.Size(); among++ {
			if fsdp.Size()%(among*replicas) == 0 {
				all = append(all, layout{replicas, among})
			}
		}
	}
	return all
}

func (l layout) shard(t *testing.T) *mixture {
	check(t, fsdp.SetReplicas(l.replicas))
	defer func() { check(t, fsdp.SetReplicas(1)) }()
	m := newMixture()
	m.experts = fsdp.ShardExperts(m.Members()["experts"], l.expertParallel)
	m.unit = fsdp.Shard(m, m.experts.Unit)
	return m
}

func (m *mixture) loop(rows, counts *tensor.Tensor) *tensor.Tensor {
	pieces := rows.SplitBy(counts)
	for e, piece := range pieces {
		pieces[e] = tensor.Linear(piece, m.stack.Select(0, e), m.bias.Select(0, e)).Tanh()
	}
	return tensor.Cat(0, pieces...)
}

// batch has a number of rows that differs between ranks, and one past the last group.
func batch(rank, micro int) (x, counts *tensor.Tensor) {
	sizes := []int64{int64(3 + rank), int64(micro), 2, int64(rank % 2), 0}
	return noise(10+2*rank+micro, 6+rank+micro+rank%2, mixtureWidth), tensor.FromSlice(sizes, mixtureExperts)
}

func (m *mixture) backward(x, counts *tensor.Tensor) {
	forward := func() *tensor.Tensor { return m.loop(x.MatMul(m.linear), counts) }
	if m.unit != nil {
		forward = func() *tensor.Tensor {
			return m.unit.Run(func() *tensor.Tensor { return m.experts.Route(x.MatMul(m.linear), counts, m.loop) })
		}
	}
	tensor.Checkpoint(forward).Mul(x).Sum().Backward()
}

// wantGradients compares with one process that has had all ranks' micro-batches.
func (m *mixture) wantGradients(t *testing.T, microBatches int) {
	t.Helper()
	alone := newMixture()
	for i := range fsdp.Size() * microBatches {
		alone.backward(batch(i/microBatches, i%microBatches))
	}
	for i, w := range nn.Parameters(m) {
		wantClose(t, fmt.Sprint("gradient ", i), fsdp.Whole(w.Grad()), nn.Parameters(alone)[i].Grad(), 1e-5)
	}
	wantClose(t, "the norm", optim.ClipGradNorm(nn.Parameters(m), 1), optim.ClipGradNorm(nn.Parameters(alone), 1), 1e-5)
}

func TestLayoutsGiveOneProcesssGradients(t *testing.T) {
	for _, l := range layouts() {
		t.Run(fmt.Sprintf("%+v", l), func(t *testing.T) {
			inBothModes(t, func(t *testing.T, run func(func())) {
				m := l.shard(t)
				x, counts := batch(fsdp.Rank(), 0)
				traffic := counted(func() { run(func() { m.backward(x, counts) }) })
				if m.wantGradients(t, 1); l.expertParallel > 1 && traffic.AllToAll.Count < 4 {
					t.Errorf("the traffic is %+v", traffic)
				}
			})
		})
	}
}

func TestLayoutsAccumulateWithTheTrafficOfOneMicroBatch(t *testing.T) {
	for _, l := range layouts() {
		for _, whole := range []bool{false, true} {
			t.Run(fmt.Sprintf("%+v whole=%t", l, whole), func(t *testing.T) {
				m := l.shard(t)
				backward := gocompile.Compile(m.backward, gocompile.FullGraph())
				step := func(microBatches int) {
					a := fsdp.Accumulate(whole, m.unit, m.experts.Unit)
					defer a.Discard()
					for i := range microBatches {
						backward(batch(fsdp.Rank(), i))
					}
					a.Reduce()
				}
				one := counted(func() { step(1) })
				for _, two := range []func(int){step, gocompile.Compile(step, gocompile.FullGraph())} {
					optim.NewSGD(nn.Parameters(m), 0).ZeroGrad()
					traffic := counted(func() { two(2) })
					if m.wantGradients(t, 2); traffic.AllReduce != one.AllReduce || whole && (traffic.AllGather != one.AllGather || traffic.ReduceScatter != one.ReduceScatter) {
						t.Errorf("one micro-batch sends %+v, and two %+v", one, traffic)
					}
				}
			})
		}
	}
}

// The third step is a replay.
func TestLayoutsOnAGPU(t *testing.T) {
	onAGPU(t)
	for _, l := range layouts() {
		if l.expertParallel == 2 || l.expertParallel == 1 && fsdp.Size() == 1 {
			check(t, gocompile.SetDevice(gpuName))
			m := l.shard(t)
			m.experts.Offload()
			step := gocompile.Compile(m.backward, gocompile.FullGraph())
			for range 3 {
				optim.NewSGD(nn.Parameters(m), 0).ZeroGrad()
				step(batch(fsdp.Rank(), 0))
			}
			check(t, gocompile.SetDevice("cpu"))
			m.wantGradients(t, 1)
		}
	}
}

func TestLayoutsLoadEachOthersFiles(t *testing.T) {
	all, path := layouts(), filepath.Join(sharedFolder(t), "mixture.safetensors")
	for i, l := range all {
		saved, loaded := l.shard(t), all[(i+1)%len(all)].shard(t)
		tensor.NoGrad(func() { saved.stack.ScaleInPlace(2) })
		check(t, nn.Save(path, saved))
		check(t, nn.Load(path, loaded))
		wantClose(t, "the stack", fsdp.Whole(loaded.stack), newMixture().stack.Scale(2), 0)
	}
}

func TestLayoutThatOverflowsFailsOnAllRanks(t *testing.T) {
	for _, l := range layouts() {
		if l.expertParallel == 1 {
			continue
		}
		m := l.shard(t)
		step := gocompile.Compile(func(x, counts *tensor.Tensor) error { m.backward(x, counts); return nil })
		m.experts.SetCapacity(0.3)
		err := step(batch(fsdp.Rank(), 0))
		if !fsdp.Overflowed(err) || !strings.Contains(err.Error(), "by a capacity of 0.3") || m.stack.Grad() != nil {
			t.Fatalf("%+v: got %v", l, err)
		}
		m.experts.SetCapacity(2)
		check(t, step(batch(fsdp.Rank(), 0)))
		m.wantGradients(t, 1)
	}
}

func TestLayoutMustDivideTheRanks(t *testing.T) {
	if err := fsdp.SetReplicas(fsdp.Size() + 1); !strings.Contains(fmt.Sprint(err), "cannot form") {
		t.Errorf("got %v", err)
	}
	wantError(t, "does not divide", func() { fsdp.ShardExperts(newMixture().Members()["experts"], fsdp.Size()+1) })
	wantError(t, "linear is f32[8 8]", func() { fsdp.ShardExperts(newMixture(), 1) })
}
