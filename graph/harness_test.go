package graph_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime/interp"
)

var nan, inf = math.NaN(), math.Inf(1)

// bench builds a graph together with the numbers that it is run on.
type bench struct {
	graph.Builder
	t         *testing.T
	random    *rand.Rand
	inputs    [][]byte
	variables []*graph.Node
}

func newBench(t *testing.T, seed uint64) *bench {
	return &bench{t: t, random: rand.New(rand.NewPCG(seed, 3))}
}

// data returns an input that holds the numbers.
func (b *bench) data(d graph.DType, shape []int, numbers ...float64) *graph.Node {
	var memory []byte
	for _, v := range numbers {
		memory = append(memory, binary.LittleEndian.AppendUint64(nil, uint64(graph.FloatBits(d, v)))[:d.Size()]...)
	}
	b.inputs = append(b.inputs, memory)
	return b.Input(len(b.inputs)-1, graph.Type{DType: d, Shape: shape})
}

func (b *bench) floats(numbers ...float64) *graph.Node {
	return b.data(graph.F32, []int{len(numbers)}, numbers...)
}

func (b *bench) ints(numbers ...float64) *graph.Node {
	return b.data(graph.I64, []int{len(numbers)}, numbers...)
}

func (b *bench) number(v float64) *graph.Node { return b.Const(graph.Type{DType: graph.F32}, v) }

// noise returns an input in (-1, 1).
func (b *bench) noise(shape ...int) *graph.Node {
	numbers := make([]float64, graph.Len(shape))
	for i := range numbers {
		numbers[i] = 2*b.random.Float64() - 1
	}
	return b.data(graph.F32, shape, numbers...)
}

// learn makes a variable of an input.
func (b *bench) learn(input *graph.Node) *graph.Node {
	b.variables = append(b.variables, b.Apply(graph.Variable, input))
	return b.variables[len(b.variables)-1]
}

func (b *bench) variable(shape ...int) *graph.Node { return b.learn(b.noise(shape...)) }

// over applies an operation that takes Axes.
func (b *bench) over(op graph.Op, axes graph.Axes, args ...*graph.Node) *graph.Node {
	return b.Emit(graph.Node{Op: op, Args: args, Attr: graph.Attr{Axes: axes}})
}

// crossEntropy ignores the target -100.
func (b *bench) crossEntropy(logits, targets *graph.Node) *graph.Node {
	return b.Emit(graph.Node{Op: graph.CrossEntropy, Args: []*graph.Node{logits, targets}, Attr: graph.Attr{Index: -100}})
}

// convolution makes one factor from the others. Its window hangs over the near ends and one far end, and stops short
// of the other.
func (b *bench) convolution(made int, operand func(shape ...int) *graph.Node) *graph.Node {
	shapes := [][]int{graph.ConvY: {2, 2, 1, 3, 2}, graph.ConvX: {2, 2, 2, 4, 5}, graph.ConvW: {2, 1, 2, 6}}
	n := graph.Node{Op: graph.Conv + graph.Op(made), Type: graph.Type{Shape: shapes[made]}}
	n.Attr = graph.Window(graph.Sweep{Taps: 3, Stride: 2, Dilation: 1, Padding: 1}, graph.Sweep{Taps: 2, Stride: 1, Dilation: 3, Padding: 1})
	for _, shape := range slices.Delete(shapes, made, made+1) {
		n.Args = append(n.Args, operand(shape...))
	}
	return b.Emit(n)
}

// run returns the elements of each node, which must be f32. The interpreter verifies the graph.
func (b *bench) run(nodes ...*graph.Node) [][]float64 {
	b.t.Helper()
	b.Graph.Outputs = nodes
	outputs, _, err := interp.Run(&b.Graph, b.inputs, nil)
	if err != nil {
		b.t.Fatalf("%v, in\n%s", err, &b.Graph)
	}
	results := make([][]float64, len(nodes))
	for i, memory := range outputs {
		for word := range slices.Chunk(memory, 4) {
			results[i] = append(results[i], graph.Bits(binary.LittleEndian.Uint32(word)).Float(graph.F32))
		}
	}
	return results
}

// ops counts the live nodes of each operation.
func (b *bench) ops() map[graph.Op]int {
	counts := map[graph.Op]int{}
	for id, live := range b.Graph.Live() {
		if live {
			counts[b.Graph.Nodes[id].Op]++
		}
	}
	return counts
}

func (b *bench) wantClose(got, want []float64, tolerance float64) {
	b.t.Helper()
	if !slices.EqualFunc(got, want, func(x, y float64) bool {
		if math.IsNaN(y) || math.IsInf(y, 0) {
			return x == y || math.IsNaN(x) && math.IsNaN(y)
		}
		return math.Abs(x-y) <= tolerance*(1+math.Abs(y))
	}) {
		b.t.Fatalf("got  %.6g\nwant %.6g\nin\n%s", got, want, &b.Graph)
	}
}

// gradients returns the gradient of Σ ys[i]·seeds[i] for each variable, with zeros in place of none.
func (b *bench) gradients(ys, seeds []*graph.Node) []*graph.Node {
	b.t.Helper()
	grads := b.Gradients(ys, seeds, b.variables)
	for i, v := range b.variables {
		if grads[i] == nil {
			grads[i] = b.Const(v.Type, 0)
		}
		if !grads[i].Is(v.Type) {
			b.t.Fatalf("%s has the gradient %s", v, grads[i])
		}
	}
	return grads
}

// checkGradients compares the gradients of a random projection of ys with central differences. It
// leaves the gradients as the graph's outputs.
func (b *bench) checkGradients(ys ...*graph.Node) {
	b.t.Helper()
	var seeds []*graph.Node
	for _, y := range ys {
		seeds = append(seeds, b.noise(y.Shape...))
	}
	weights := slices.Concat(b.run(seeds...)...)
	projection := func() (sum float64) {
		for i, y := range slices.Concat(b.run(ys...)...) {
			sum += y * weights[i]
		}
		return sum
	}
	var want []float64
	for _, v := range b.variables {
		for word := range slices.Chunk(b.inputs[v.Args[0].Index], 4) {
			want = append(want, centralDifference(word, projection))
		}
	}
	b.wantClose(slices.Concat(b.run(b.gradients(ys, seeds)...)...), want, 1e-3)
}

// centralDifference returns the slope of f by the f32 in word.
func centralDifference(word []byte, f func() float64) float64 {
	const step = 0x1p-9 // balances f32's rounding against the third derivative
	old := binary.LittleEndian.Uint32(word)
	defer binary.LittleEndian.PutUint32(word, old)
	at := func(delta float32) (x, y float64) {
		moved := math.Float32frombits(old) + delta
		binary.LittleEndian.PutUint32(word, math.Float32bits(moved))
		return float64(moved), f()
	}
	x0, y0 := at(-step)
	x1, y1 := at(step)
	return (y1 - y0) / (x1 - x0)
}
