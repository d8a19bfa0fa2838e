package tensor_test

import (
	"reflect"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/tensor"
)

func floats(shape ...int) T { return noise(1, shape...).tensor() }
func ints(data ...int) T    { return tensor.FromSlice(data) }

func byIndex(batch, _, _, _ T) T { return batch }

// Each misuse is a function on one line, which is the line that its error must name.
var misuses = []struct {
	message string
	misuse  func()
}{
	{"Add: shapes [2 3] and [2] do not broadcast", func() { floats(2, 3).Add(floats(2)) }},
	{"Add: the tensor is nil", func() { floats(2).Add(nil) }},
	{"Neg: the tensor is nil", func() { new(tensor.Tensor).Neg() }},
	{"Neg: not defined on bool", func() { tensor.Scalar(true).Neg() }},
	{"And: not defined on f32", func() { floats(2).And(floats(2)) }},
	{"Where: the condition is f32", func() { tensor.Where(floats(2), floats(2), floats(2)) }},
	{"MaskedFill: the condition is i64", func() { floats(2).MaskedFill(ints(0, 1), 0) }},
	{"FloorDiv: integer division by zero", func() { ints(1, 2).FloorDiv(ints(1, 0)) }},
	{"To: dtype(99) is not a dtype", func() { floats(2).To(99) }},
	{"Dropout: 2 is not a probability", func() { floats(2).Dropout(2) }},

	{"FromSlice: 2 elements for the shape [3]", func() { tensor.FromSlice([]int{1, 2}, 3) }},
	{"Zeros: no tensor can have the shape [-1]", func() { tensor.Zeros(tensor.F32, -1) }},
	{"Ones: no tensor can have the shape", func() { tensor.Ones(tensor.F32, 1<<40, 1<<40) }},
	{"Arange: no tensor can have the shape", func() { tensor.Arange(-1) }},

	{"Dim: dimension 1 is out of range for rank 1", func() { floats(2).Dim(1) }},
	{"Reshape: [2 3], with 6 elements, cannot become [4 -1]", func() { floats(2, 3).Reshape(4, -1) }},
	{"Reshape: [0], with 0 elements, cannot become [0 -1]", func() { floats(0).Reshape(0, -1) }},
	{"Reshape: no tensor can have the shape", func() { floats(4).Reshape(-1, -1) }},
	{"Flatten: dimension 1 comes after 0", func() { floats(2, 3).Flatten(1, 0) }},
	{"Transpose: dimension -2 is out of range", func() { floats(2).T() }},
	{"Permute: dimension 0 is given twice", func() { floats(2, 3).Permute(0, -2) }},
	{"Narrow: 2 indices from 2 on are out of range for size 3", func() { floats(3).Narrow(0, 2, 2) }},
	{"Select: index -4 is out of range for size 3", func() { floats(3).Select(0, -4) }},
	{"Expand: [2] does not broadcast to [3]", func() { floats(2).Expand(3) }},

	{"Sum: dimension 2 is out of range", func() { floats(2, 3).Sum(2) }},
	{"Max: a tensor of shape [2 0] has no element to choose", func() { floats(2, 0).Max(1) }},
	{"ArgMax: a tensor of shape [0] has no element to choose", func() { floats(0).ArgMax(0) }},
	{"Softmax: needs floats, not i64", func() { ints(1).Softmax(0) }},
	{"Mean: needs floats, not i64", func() { ints(1, 2).Mean() }},
	{"TopK: 3 of 2 elements", func() { floats(2).TopK(3, 0) }},
	{"MatMul: [2 3] by [2 3]: inner sizes 3 and 2 differ", func() { floats(2, 3).MatMul(floats(2, 3)) }},
	{"MatMul: shapes [2] and [3] do not broadcast", func() { floats(2, 1, 1).MatMul(floats(3, 1, 1)) }},
	{"MatMul: [] by [2]: both need a dimension", func() { floats().MatMul(floats(2)) }},

	{"IndexSelect: index 3 is out of range for size 3", func() { floats(3).IndexSelect(0, ints(0, 3)) }},
	{"IndexSelect: index 0 is out of range for size 0", func() { floats(0, 2).IndexSelect(0, ints(0)) }},
	{"IndexSelect: needs integers, not f32", func() { floats(3).IndexSelect(0, floats(1)) }},
	{"IndexAdd: index -1 is out of range for size 3", func() { floats(3).IndexAdd(0, ints(-1), floats(1)) }},
	{"IndexAdd: the source is f32[2]", func() { floats(3).IndexAdd(0, ints(1), floats(2)) }},
	{"Take: index 1099511627776 is out of range for size 6", func() { floats(2, 3).Take(ints(1 << 40)) }},
	{"Gather: index 3 is out of range for size 3", func() { floats(2, 3).Gather(1, ints(3, 0).Unsqueeze(1)) }},
	{"Gather: an index of shape [3 1] does not fit", func() { floats(2, 3).Gather(1, ints(0, 0, 0).Unsqueeze(1)) }},
	{"Bincount: index 2 is out of range for size 2", func() { ints(2).Bincount(2) }},
	{"CrossEntropy: index 3 is out of range for size 3", func() { tensor.CrossEntropy(floats(1, 2).MatMul(floats(2, 3)), ints(3), ignored) }},
	{"CrossEntropy: logits of shape [2 3] and targets of shape [1]", func() { tensor.CrossEntropy(floats(2, 3), ints(0), ignored) }},

	{"Scatter: index 3 is out of range for size 3", func() { floats(3).Scatter(0, ints(3), floats(1)) }},
	{"ScatterAdd: an index of shape [2] does not fit the source's [1]", func() { floats(3).ScatterAdd(0, ints(0, 1), floats(1)) }},
	{"Embedding: index -1 is out of range for size 3", func() { tensor.Embedding(floats(3, 2), ints(-1), tensor.EmbeddingOptions{}) }},
	{"OneHot: index 2 is out of range for size 2", func() { ints(2).OneHot(2) }},
	{"RepeatBy: a count is -1", func() { floats(2).RepeatBy(ints(1, -1), 0) }},
	{"Remainder: integer division by zero", func() { ints(1).Remainder(ints(0)) }},
	{"Pad: a width of 2 is too much for a size of 2", func() { floats(2).Pad([]int{2, 0}, tensor.PadOptions{Mode: tensor.PadReflect}) }},
	{"Conv1d: [2 5] by [1 3 2]: the input has 2 channels", func() { tensor.Conv1d(floats(2, 5), floats(1, 3, 2), nil, tensor.ConvOptions{}) }},
	{"MaxPool2d: a window that spans 3 does not fit", func() { tensor.MaxPool2d(floats(1, 2, 2), tensor.PoolOptions{Size: []int{3}}) }},
	{"LayerNorm: a bias of shape [2]", func() { tensor.LayerNorm(floats(2, 3), 1, nil, floats(2), 0) }},
	{`Einsum: "ij,jk" does not fit [2 2]: sizes 3 and 2 differ`, func() { tensor.Einsum("ij,jk", floats(2, 3), floats(2, 2)) }},

	{"Cat: no tensors", func() { tensor.Cat(0) }},
	{"Cat: shapes [2 3] and [3 3] differ", func() { tensor.Cat(1, floats(2, 3), floats(3, 3)) }},
	{"Stack: shapes", func() { tensor.Stack(0, floats(2), floats(3)) }},
	{"Chunk: 0 parts", func() { floats(2).Chunk(0, 0) }},
	{"Split: the sizes [2 1] are negative or add up to more", func() { floats(2).Split([]int{2, 1}) }},
	{"SplitBy: a count is -1", func() { floats(2).SplitBy(ints(-1, 2)) }},
	{"SplitBy: the counts add up to 3", func() { tensor.Cat(0, floats(2).SplitBy(ints(1, 2))...) }},

	{"Attention: q [1 3 2 4], k [1 2 2 4]", func() { tensor.Attention(floats(1, 3, 2, 4), floats(1, 2, 2, 4), floats(1, 2, 2, 4)) }},
	{"Attention: the mask is i64", func() { x := floats(1, 1, 2, 4); tensor.Attention(x, x, x, tensor.WithMask(byIndex)) }},
	{"Chunked: a size of 0", func() { tensor.Chunked(0) }},

	{"AddInPlace: a result of shape [2 3] does not fit", func() { floats(3).AddInPlace(floats(2, 3)) }},
	{"ScaleInPlace: a result of f32 does not fit the tensor's i64", func() { ints(1).ScaleInPlace(2) }},
	{"CopyFrom: the shape [3] does not broadcast", func() { floats(2).CopyFrom(floats(3)) }},
	{"Fill: the tensor is expanded", func() { floats(1).Expand(2).Fill(0) }},
	{"Fill: the tensor is a leaf", func() { floats(2).RequireGrad().Select(0, 0).Fill(0) }},
	{"CopyFrom: a value that needs a gradient cannot be written through a detached view", func() { floats(2).Detach().CopyFrom(floats(2).RequireGrad()) }},

	{"RequireGrad: needs floats", func() { ints(1).RequireGrad() }},
	{"Freeze: the tensor is not a leaf", func() { floats(2).RequireGrad().Neg().Freeze() }},
	{"SetGrad: a gradient of f32[3] for a tensor of f32[2]", func() { floats(2).RequireGrad().SetGrad(floats(3)) }},
	{"Backward: the tensor has the shape [2]", func() { floats(2).RequireGrad().Backward() }},
	{"Backward: the tensor does not depend on any", func() { floats().Backward() }},
	{"BackwardWith: a gradient of f32[3]", func() { floats(2).RequireGrad().BackwardWith(floats(3)) }},
	{"Item: the tensor has the shape [2]", func() { floats(2).Item() }},
	{"Item: the tensor has only a shape", func() { tensor.ShapeOnly(tensor.F32).Neg().Item() }},
}

func TestMisuseNamesTheUsersLine(t *testing.T) {
	for _, c := range misuses {
		entry := reflect.ValueOf(c.misuse).Pointer()
		file, line := goruntime.FuncForPC(entry).FileLine(entry)
		t.Run(c.message, func(t *testing.T) {
			inEveryMode(t, func(t *testing.T, m mode) {
				defer func() {
					fault := recover()
					failure, ok := fault.(*tensor.Error)
					if !ok || !strings.HasPrefix(failure.Message, c.message) || failure.File != file || failure.Line != line {
						t.Errorf("got %T %v, want an error at line %d", fault, fault, line)
					}
				}()
				m.run(func() T { c.misuse(); return nil })
			})
		})
	}
}
