package reads // want package:"outlines"

import (
	"fmt"
	"log"
	"log/slog"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

var _ = gocompile.Compile(func(x *tensor.Tensor) (string, []int) {
	y := x.Square()
	if y.Sum().Item() > 1 { // want `Item needs the tensor's value on the host; .*tensor.Where`
		_ = tensor.ToSlice[float32](y) // want `ToSlice needs`
	}
	_, indices := y.TopK(2, 0)
	item := y.Item
	item()                            // want `Item needs`
	(*tensor.Tensor).Item(y)          // want `Item needs`
	return y.String(), indices.Ints() // want `String needs` `Ints needs`
})

type metrics struct {
	Step int
	Loss *tensor.Tensor
}

type pretty struct{ t *tensor.Tensor }

func (p pretty) String() string { return fmt.Sprint(p.t.Item()) } // want `Item needs`

func logf(format string, args ...any) {
	_ = fmt.Sprintf(format, args...) // want `formatting a tensor`
}

func formats(t *testing.T, tb testing.TB, logger *slog.Logger) {
	gocompile.Compile(func(x *tensor.Tensor) error {
		y, z := x.Exp(), x.Log()
		fmt.Println(y, z)                      // want `formatting a tensor`
		log.Printf("%T %6.2v", y, z)           // want `formatting a tensor`
		log.Printf("%[2]T %[1]s", y, z)        // want `formatting a tensor`
		log.Printf("%*d%% %v %p", 1, 2, y, z)  // want `formatting a tensor`
		logger.Info("step", "y", y, "z", z)    // want `formatting a tensor`
		_ = slog.Any("y", y)                   // want `formatting a tensor`
		t.Log(y, z)                            // want `formatting a tensor`
		tb.Errorf("%v %v", y, z)               // want `formatting a tensor`
		fmt.Println(y.Chunk(2, 0))             // want `formatting a tensor`
		fmt.Println(&metrics{1, y})            // want `formatting a tensor`
		fmt.Println(map[string]any{"y": y}, z) // want `formatting a tensor`
		fmt.Println(pretty{y})
		logf("%v", y)
		return fmt.Errorf("bad: %v", y) // want `formatting a tensor`
	})
}

var _ = gocompile.Compile(func(x, counts, w *tensor.Tensor) {
	pieces := x.SplitBy(counts)
	for _, piece := range pieces {
		if piece.Dim(0) == 0 { // want `Dim needs the number of rows in a piece of SplitBy`
			continue
		}
		_ = piece.Dim(1) + piece.Dim(-1) + piece.Rank()
		_ = piece.MatMul(w).SiLU().Shape() // want `Shape needs the number of rows`
	}
	_ = pieces[0].Len() // want `Len needs the number of rows`
	_ = tensor.Cat(0, pieces...).Dim(0)
})

var _ = gocompile.Compile(func(x, y *tensor.Tensor) {
	x.Item()
	x.Narrow(0, 0, 1).AddInPlace(y)
	x.Item() // want `Item needs`
	y.Item()
})

func weights(batch []int) {
	w, ids := tensor.Randn(1).RequireGrad(), tensor.FromSlice(batch)
	opt := optim.NewAdamW([]*tensor.Tensor{w}, 0.1)
	gocompile.Compile(func() {
		w.Item()
		w.Square().Sum().Backward()
		w.Grad().Item() // want `Item needs`
		opt.Step()
		w.Item() // want `Item needs`
		ids.Ints()
	})
}

type router struct{ aux *tensor.Tensor }

func (r *router) forward(x *tensor.Tensor) { r.aux = x.Mean() }

func fields(r *router) {
	gocompile.Compile(func(x *tensor.Tensor) (loss *tensor.Tensor) {
		defer func() { loss.Item() }() // want `Item needs`
		r.forward(x)
		r.aux.Item() // want `Item needs`
		var losses []*tensor.Tensor
		losses = append(losses, x.Sum())
		losses[0].Item() // want `Item needs`
		switch v := any(losses[0]).(type) {
		case *tensor.Tensor:
			v.Item() // want `Item needs`
		case int:
			fmt.Println(v)
		}
		loss = x.Sum()
		return
	})
}

var _ = gocompile.Compile(func(x, given *tensor.Tensor) {
	mask := x.IsFinite()
	mask.Nonzero().Reshape(-1).Dim(0) // want `Dim needs the number of rows`
	x.MaskedSelect(mask).Len()        // want `Len needs the number of rows`
	x.MaskedSelect(mask).Mean()
	x.RepeatBy(x.ArgSort(0), 0)          // want `RepeatBy needs .*RepeatInterleave`
	x.ArgSort(0).NumClasses(0)           // want `NumClasses needs .*a fixed number`
	x.Square().MaskedSelect(given).Len() // the call did not compute this mask
})

func spreads(x *tensor.Tensor) {
	const sample = 1
	x.Std(-1)                 // want `the first argument of Std is the correction`
	x.Var(1)                  // want `the first argument of Var is the correction`
	x.Var(0, tensor.KeepDims) // want `the first argument of Var is the correction`
	x.Std(-1, 1)              // want `the first argument of Std is the correction`
	x.Std(1, -1)
	x.Var(0, 1, tensor.KeepDims)
	x.Var(1.0)
	x.Var(sample)
	x.Var(1) //gocompile:allow
}
