package behaviour

import (
	goruntime "runtime"
	"slices"
	"testing"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
)

// A turn is what one call of a long step with small kernels does differently.
type turn struct {
	offset, token int
	scale, fill   float64
	skipped       int // the layer that is left out, from 1
	panics, reads bool
}

// takeTurns returns the losses, with -1 for a call that failed, and then the weights.
func takeTurns(turns []turn, threads int) (seen []float64) {
	gocompile.SetThreads(threads)
	defer gocompile.SetThreads(0)
	const width, layers = 64, 60
	data, table, w := wave(1, 64, width), wave(2, 8, width), wave(3, width, width).Scale(0.1).RequireGrad()
	step := gocompile.Compile(func(c turn, token *tensor.Tensor) *tensor.Tensor {
		x := data.Narrow(0, c.offset, 16).Add(table.IndexSelect(0, token)).Mul(tensor.Full(tensor.F32, c.fill, width))
		for layer := range layers {
			if layer+1 != c.skipped {
				x = x.Add(x.MatMul(w).Tanh().Scale(c.scale))
			}
		}
		loss := x.Square().Mean()
		if c.reads {
			loss = loss.Scale(1 / loss.Item())
		}
		loss.Backward()
		tensor.NoGrad(func() { w.SubInPlace(w.Grad().Scale(1e-3)) })
		w.SetGrad(nil)
		time.Sleep(2 * time.Millisecond) // in which the other thread goes as far as it ever will
		if c.panics {
			x.Reshape(7)
		}
		return loss
	})
	for _, c := range turns {
		if failureOf(func() { seen = append(seen, step(c, tensor.FromSlice([]int64{int64(c.token)})).Item()) }) != nil {
			seen = append(seen, -1)
		}
	}
	return append(seen, floatsOf(w)...)
}

func TestAHeadStartChangesNoResult(t *testing.T) {
	if min(goruntime.NumCPU(), goruntime.GOMAXPROCS(0)) < 2 {
		t.Skip("needs a second core")
	}
	var turns []turn
	for _, surprise := range []func(*turn){
		func(*turn) {},
		func(c *turn) { c.token = 1 << 40 },
		func(c *turn) { c.panics = true },
		func(c *turn) { c.skipped = 50 },
		func(c *turn) { c.fill = 1 }, // which is part of a plan
		func(c *turn) { c.reads = true },
	} {
		for range 6 {
			i := len(turns)
			turns = append(turns, turn{offset: i, token: i % 8, scale: 0.1 + float64(i)/1000, fill: 0.5 + float64(i)/1000})
		}
		surprise(&turns[len(turns)-1])
	}
	want, before := takeTurns(turns, 1), runtime.ReadStats().Early
	if got := takeTurns(turns, 2); !slices.Equal(got, want) {
		t.Errorf("got the losses %v, and without a head start %v; or else the weights differ", got[:len(turns)], want[:len(turns)])
	}
	if runtime.ReadStats().Early == before {
		t.Error("no launch was early")
	}
	wantCount(t, "calls that succeeded", len(slices.DeleteFunc(want[:len(turns)], func(loss float64) bool { return loss < 0 })), len(turns)-2)
}
