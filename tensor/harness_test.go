package tensor_test

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

func TestMain(m *testing.M) {
	runtime.Checking.Store(true)
	os.Exit(m.Run())
}

// T is short for the type that every table is full of.
type T = *tensor.Tensor

// mode runs a function that returns a tensor, or nil.
type mode struct {
	name string
	run  func(func() T) T
}

var modes = []mode{
	{"eager", func(fn func() T) T { return fn() }},
	{"compiled", func(fn func() T) T { return gocompile.Compile(fn)() }},
	{"reference", func(fn func() T) (result T) {
		trace.NewFunction(trace.Config{Reference: true}).Call(func() {
			if result = fn(); result != nil {
				result.Keep()
			}
		})
		return result
	}},
}

func inEveryMode(t *testing.T, test func(t *testing.T, m mode)) {
	t.Helper()
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) { test(t, m) })
	}
}

// array is a tensor's value in plain Go.
type array struct {
	dtype tensor.DType
	shape []int
	data  []float64
}

func vector(dtype tensor.DType) func(...float64) array {
	return func(data ...float64) array { return array{dtype, []int{len(data)}, data} }
}

var (
	f32, i64, i32, bools = vector(tensor.F32), vector(tensor.I64), vector(tensor.I32), vector(tensor.Bool)
	inf, nan             = math.Inf(1), math.NaN()
)

// as gives the elements another shape, which with no sizes has rank 0.
func (a array) as(shape ...int) array { return array{a.dtype, shape, a.data} }

// noise returns floats between -1 and 1 that depend only on the seed.
func noise(seed uint64, shape ...int) array {
	random := rand.New(rand.NewPCG(seed, 1))
	a := array{tensor.F32, shape, make([]float64, graph.Len(shape))}
	for i := range a.data {
		a.data[i] = float64(2*random.Float32() - 1)
	}
	return a
}

func (a array) tensor() T {
	shape := append([]int{}, a.shape...)
	if a.dtype.IsFloat() {
		return tensor.FromSlice(a.data, shape...).To(a.dtype)
	}
	whole := make([]int, len(a.data))
	for i, v := range a.data {
		whole[i] = int(v)
	}
	return tensor.FromSlice(whole, shape...).To(a.dtype)
}

func arrayOf(x T) array { return array{x.DType(), x.Shape(), tensor.ToSlice[float64](x)} }

// layout returns a copy of a tensor, through which gradients flow, arranged in some way in its storage.
type layout struct {
	name string
	copy func(T) T
}

var layouts = []layout{{"contiguous", T.Clone}, {"strided", strided}}

// strided puts x's dimensions in reverse order, at every second element of a storage from the second on.
func strided(x T) T {
	shape, order := x.Shape(), make([]int, x.Rank())
	slices.Reverse(shape)
	for d := range order {
		order[d] = len(order) - 1 - d
	}
	return tensor.Full(x.DType(), nan, append(shape, 2)...).Select(-1, 1).Permute(order...).CopyFrom(x)
}

// rounding allows for a few f32 operations.
const rounding = 1e-5

func expect(t *testing.T, what string, x T, want array, tolerance float64) {
	t.Helper()
	if x == nil {
		t.Fatalf("%s is nil", what)
	}
	got := arrayOf(x)
	if got.dtype != want.dtype || !slices.Equal(got.shape, want.shape) || len(got.data) != len(want.data) {
		t.Fatalf("%s is %s%v, want %s%v with %d elements", what, got.dtype, got.shape, want.dtype, want.shape, len(want.data))
	}
	if !want.dtype.IsFloat() {
		tolerance = 0
	}
	for i, w := range want.data {
		v := got.data[i]
		if v != w && (!math.IsNaN(v) || !math.IsNaN(w)) && (math.IsInf(w, 0) || !(math.Abs(v-w) <= tolerance*(1+math.Abs(w)))) {
			t.Fatalf("element %d of %s is %v, want %v\n%v", i, what, v, w, x)
		}
	}
}

// leaves returns the arrays as tensors, of which the floats collect gradients.
func leaves(arrays []array) []T {
	xs := make([]T, len(arrays))
	for i, a := range arrays {
		if xs[i] = a.tensor(); a.dtype.IsFloat() {
			xs[i].RequireGrad()
		}
	}
	return xs
}

// weightedSum makes a loss in which every element of y has a gradient of its own.
func weightedSum(y T) T { return y.Mul(noise(99, y.Shape()...).tensor()).Sum() }

// differentiated runs op and its backward pass, which is part of the call or else follows it eagerly.
func (m mode) differentiated(inside bool, op func() T) T {
	y := m.run(func() T {
		y := op()
		if inside {
			weightedSum(y).Backward()
		}
		return y
	})
	if !inside {
		weightedSum(y).Backward()
	}
	return y
}

// agree checks op's result and gradients, in every mode, against another spelling run eagerly.
func agree(t *testing.T, in []array, op, spelt func(x []T) T) {
	t.Helper()
	theirs := leaves(in)
	want := arrayOf(modes[0].differentiated(false, func() T { return spelt(theirs) }))
	inEveryMode(t, func(t *testing.T, m mode) {
		for _, inside := range []bool{true, false} {
			ours := leaves(in)
			expect(t, "the result", m.differentiated(inside, func() T { return op(ours) }), want, 10*rounding)
			for i, x := range theirs {
				if x.Grad() != nil {
					expect(t, "a gradient", ours[i].Grad(), arrayOf(x.Grad()), 10*rounding)
				}
			}
		}
	})
}
