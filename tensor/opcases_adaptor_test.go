package tensor_test

import (
	"cmp"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/float8"
	"github.com/gocompile/gocompile/tensor"
)

// adaptor spells one of PyTorch's operations in our API. It leaves all arithmetic and checking to that.
type adaptor struct {
	parameters string // PyTorch's names for those after the first, in order
	call       func(a arguments) []T
}

func adapt(parameters string, call func(a arguments) T) adaptor {
	return adaptor{parameters, func(a arguments) []T { return []T{call(a)} }}
}

func method(op func(T) T) adaptor { return adapt("", func(a arguments) T { return op(a.input()) }) }

func operator(op func(x, y T) T) adaptor {
	return adapt("other", func(a arguments) T { return op(a.operands("other")) })
}

func withAlpha(op func(x, y T) T) adaptor {
	return adapt("other alpha", func(a arguments) T {
		x, y := a.operands("other")
		return op(x, a.timesAlpha(y))
	})
}

func alongDim(op func(T, int) T) adaptor {
	return adapt("dim dtype", func(a arguments) T { return a.converted(op(a.converted(a.input()), a.dim(0))) })
}

func reduction(op func(T, ...int) T) adaptor {
	return adapt("dim keepdim dtype", func(a arguments) T { return a.converted(op(a.converted(a.input()), a.dims()...)) })
}

// quantifier differs from other reductions in that an empty list means no dimension, not all.
func quantifier(op func(T, ...int) T) adaptor {
	return adapt("dim keepdim", func(a arguments) T {
		if a.has("dim") && a.integers("dim") == nil {
			return op(a.input().Unsqueeze(0), 0)
		}
		return op(a.input(), a.dims()...)
	})
}

func argExtreme(op func(T, int) T) adaptor {
	return adapt("dim keepdim", func(a arguments) T {
		x := a.input()
		if !a.has("dim") {
			x = x.Flatten(0, -1)
		}
		y := op(x, a.dim(0))
		for a.flag("keepdim") && y.Rank() < a.input().Rank() {
			y = y.Unsqueeze(a.dim(0))
		}
		return y
	})
}

func dispersion(op func(T, float64, ...int) T) adaptor {
	return adapt("dim unbiased keepdim correction", func(a arguments) T {
		if a.values["dim"].kind == tensor.Bool { // the overload var(input, unbiased)
			return op(a.input(), a.float("dim", 1))
		}
		return op(a.input(), a.float("correction", a.float("unbiased", 1)), a.dims()...)
	})
}

func convolution(op func(x, weight, bias T, o tensor.ConvOptions) T) adaptor {
	return adapt("weight bias stride padding dilation groups", func(a arguments) T {
		if text := a.values["padding"].text; text != "" && text != "same" && text != "valid" {
			a.t.Fatalf("the padding %q has no spelling", text)
		}
		return op(a.input(), a.tensor("weight"), a.tensor("bias"), tensor.ConvOptions{
			Stride: a.integers("stride"), Padding: a.integers("padding"), Dilation: a.integers("dilation"),
			Same: a.values["padding"].text == "same",
			// Our 0 is the default, so PyTorch's is spelt as another count that is not positive.
			Groups: cmp.Or(a.integer("groups", 1), -1),
		})
	})
}

func distance(op func(x, targets T, r nn.Reduction) T) adaptor {
	return adapt("target reduction", func(a arguments) T { return op(a.input(), a.tensor("target"), a.reduction()) })
}

func (a arguments) dim(otherwise int) int { return a.integer("dim", otherwise) }

func (a arguments) dims() []int {
	if a.flag("keepdim") {
		return append(a.integers("dim"), tensor.KeepDims)
	}
	return a.integers("dim")
}

func (a arguments) timesAlpha(x T) T {
	if !a.has("alpha") {
		return x
	}
	return x.Mul(a.operand("alpha", x))
}

func (a arguments) reduction() nn.Reduction {
	return nn.Reduction(a.choice("reduction", "mean", "sum", "none"))
}

func (a arguments) pooling() tensor.PoolOptions {
	return tensor.PoolOptions{
		Size: a.integers("kernel_size"), Stride: a.integers("stride"), Padding: a.integers("padding"), Dilation: a.integers("dilation"),
		Ceil: a.flag("ceil_mode"), ExcludePadding: a.integer("count_include_pad", 1) == 0, Divisor: optional(a, "divisor_override", a.integer),
	}
}

// normalized returns how many dimensions a norm covers, and its weight, which carries their sizes.
func (a arguments) normalized() (dims int, weight T) {
	shape := a.integers("normalized_shape")
	return len(shape), cmp.Or(a.tensor("weight"), tensor.Ones(a.input().DType(), shape...))
}

// source returns what a scatter writes, which may be given as one number.
func (a arguments) source() T {
	return cmp.Or(a.tensor("src"), tensor.Full(a.input().DType(), a.float("src", a.float("value", 0)), a.tensor("index").Shape()...))
}

func pair(values, indices T) []T { return []T{values, indices} }

// pick returns one of two spellings.
func pick[F func(T, int) T | func(T, int) (T, T) | func(T, int, int) (T, T)](second bool, f, g F) F {
	if second {
		return g
	}
	return f
}

var adaptors = map[string]adaptor{
	"float8_cast": adapt("to", func(a arguments) T {
		return a.input().To([]tensor.DType{tensor.E4M3, tensor.E5M2}[a.choice("to", "e4m3", "e5m2")])
	}),
	"float8_linear": adapt("weight scaling", func(a arguments) T {
		return float8.Linear(a.input(), a.tensor("weight"), []float8.Scaling{float8.Tensorwise, float8.Rowwise}[a.choice("scaling", "tensorwise", "rowwise")])
	}),

	"abs": method(T.Abs), "ceil": method(T.Ceil), "cos": method(T.Cos), "erf": method(T.Erf), "exp": method(T.Exp),
	"expm1": method(T.Expm1), "floor": method(T.Floor), "isfinite": method(T.IsFinite), "isinf": method(T.IsInf),
	"isnan": method(T.IsNaN), "log": method(T.Log), "log1p": method(T.Log1p), "logical_not": method(T.Not),
	"neg": method(T.Neg), "reciprocal": method(T.Reciprocal), "relu": method(T.ReLU), "rsqrt": method(T.Rsqrt),
	"sigmoid": method(T.Sigmoid), "sign": method(T.Sign), "silu": method(T.SiLU), "sin": method(T.Sin),
	"sqrt": method(T.Sqrt), "square": method(T.Square), "tanh": method(T.Tanh), "trunc": method(T.Trunc),

	"round": adapt("decimals", func(a arguments) T {
		if a.has("decimals") {
			return a.input().RoundTo(a.integer("decimals", 0))
		}
		return a.input().Round()
	}),
	"gelu":       adapt("approximate", func(a arguments) T { return a.input().GELU(tensor.GELUForm(a.choice("approximate", "none", "tanh"))) }),
	"leaky_relu": adapt("negative_slope", func(a arguments) T { return a.input().LeakyReLU(a.float("negative_slope", 0.01)) }),
	"softplus":   adapt("beta threshold", func(a arguments) T { return a.input().Softplus(a.float("beta", 1), a.float("threshold", 20)) }),

	"add": withAlpha(T.Add), "sub": withAlpha(T.Sub), "mul": operator(T.Mul), "remainder": operator(T.Remainder),
	"fmod": operator(T.Fmod), "maximum": operator(T.Maximum), "minimum": operator(T.Minimum), "matmul": operator(T.MatMul),
	"eq": operator(T.Eq), "ne": operator(T.Ne), "lt": operator(T.Lt), "le": operator(T.Le), "gt": operator(T.Gt), "ge": operator(T.Ge),
	"logical_and": operator(T.LogicalAnd), "logical_or": operator(T.LogicalOr),

	"div": adapt("other rounding_mode", func(a arguments) T {
		return map[string]func(x, y T) T{"": T.Div, "floor": T.FloorDiv, "trunc": T.TruncDiv}[a.values["rounding_mode"].text](a.operands("other"))
	}),
	"pow": adapt("exponent", func(a arguments) T {
		if a.values["exponent"].kind == tensor.I64 {
			return a.input().PowInt(a.integer("exponent", 0))
		}
		return T.Pow(a.operands("exponent"))
	}),
	"clamp": adapt("min max", func(a arguments) T {
		return a.input().ClampBetween(a.operand("min", a.input()), a.operand("max", a.input()))
	}),
	"lerp": adapt("end weight", func(a arguments) T {
		if weight := a.tensor("weight"); weight != nil {
			return a.input().LerpBy(a.tensor("end"), weight)
		}
		return a.input().Lerp(a.tensor("end"), a.float("weight", 0))
	}),
	"where": adapt("condition other", func(a arguments) T {
		x, y := a.operands("other")
		return tensor.Where(a.tensor("condition"), x, y)
	}),
	"masked_fill": adapt("mask value", func(a arguments) T {
		if v := a.tensor("value"); v != nil {
			return a.input().MaskedFillWith(a.tensor("mask"), v)
		}
		return a.input().MaskedFill(a.tensor("mask"), a.float("value", 0))
	}),

	"sum": reduction(T.Sum), "mean": reduction(T.Mean), "amax": reduction(T.Max), "amin": reduction(T.Min),
	"logsumexp": reduction(T.LogSumExp), "all": quantifier(T.All), "any": quantifier(T.Any),
	"argmax": argExtreme(T.ArgMax), "argmin": argExtreme(T.ArgMin), "var": dispersion(T.Var), "std": dispersion(T.Std),
	"cumsum": alongDim(T.CumSum), "softmax": alongDim(T.Softmax), "log_softmax": alongDim(T.LogSoftmax),

	"vector_norm": adapt("ord dim keepdim dtype", func(a arguments) T { return a.converted(a.input()).Norm(a.float("ord", 2), a.dims()...) }),
	"argsort": adapt("dim descending stable", func(a arguments) T {
		return pick(a.flag("descending"), T.ArgSort, T.ArgSortDescending)(a.input(), a.dim(-1))
	}),
	"sort": {"dim descending stable", func(a arguments) []T {
		return pair(pick(a.flag("descending"), T.Sort, T.SortDescending)(a.input(), a.dim(-1)))
	}},
	"topk": {"k dim largest sorted", func(a arguments) []T {
		return pair(pick(a.integer("largest", 1) == 0, T.TopK, T.BottomK)(a.input(), a.integer("k", 0), a.dim(-1)))
	}},

	"reshape":   adapt("shape", func(a arguments) T { return a.input().Reshape(a.integers("shape")...) }),
	"expand":    adapt("size", func(a arguments) T { return a.input().Expand(a.integers("size")...) }),
	"permute":   adapt("dims", func(a arguments) T { return a.input().Permute(a.integers("dims")...) }),
	"flip":      adapt("dims", func(a arguments) T { return a.input().Flip(a.integers("dims")...) }),
	"flatten":   adapt("start_dim end_dim", func(a arguments) T { return a.input().Flatten(a.integer("start_dim", 0), a.integer("end_dim", -1)) }),
	"transpose": adapt("dim0 dim1", func(a arguments) T { return a.input().Transpose(a.integer("dim0", 0), a.integer("dim1", 0)) }),
	"select":    adapt("dim index", func(a arguments) T { return a.input().Select(a.dim(0), a.integer("index", 0)) }),
	"narrow":    adapt("dim start length", func(a arguments) T { return a.input().Narrow(a.dim(0), a.integer("start", 0), a.integer("length", 0)) }),
	"unsqueeze": alongDim(T.Unsqueeze),
	"squeeze": adapt("dim", func(a arguments) T {
		if a.has("dim") && a.integers("dim") == nil {
			return a.input()
		}
		return a.input().SqueezeAll(a.integers("dim")...)
	}),

	"cat":              adapt("dim", func(a arguments) T { return tensor.Cat(a.dim(0), a.tensorList("input")...) }),
	"stack":            adapt("dim", func(a arguments) T { return tensor.Stack(a.dim(0), a.tensorList("input")...) }),
	"chunk":            {"chunks dim", func(a arguments) []T { return a.input().Chunk(a.integer("chunks", 0), a.dim(0)) }},
	"unbind":           {"dim", func(a arguments) []T { return a.input().Unbind(a.dim(0)) }},
	"split_with_sizes": {"split_sizes dim", func(a arguments) []T { return a.input().SplitInto(a.integers("split_sizes"), a.dim(0)) }},
	"split": {"split_size_or_sections dim", func(a arguments) []T {
		const sizes = "split_size_or_sections"
		if a.values[sizes].list != nil {
			return a.input().SplitInto(a.integers(sizes), a.dim(0))
		}
		return a.input().SplitEvery(a.integer(sizes, 0), a.dim(0))
	}},

	"repeat": adapt("repeats", func(a arguments) T { return a.input().Repeat(a.integers("repeats")...) }),
	"roll":   adapt("shifts dims", func(a arguments) T { return a.input().Roll(a.integers("shifts"), a.integers("dims")...) }),
	"tril":   adapt("diagonal", func(a arguments) T { return a.input().Tril(a.integer("diagonal", 0)) }),
	"triu":   adapt("diagonal", func(a arguments) T { return a.input().Triu(a.integer("diagonal", 0)) }),
	"pad": adapt("pad mode value", func(a arguments) T {
		mode := tensor.PadMode(a.choice("mode", "constant", "reflect", "replicate", "circular"))
		return a.input().Pad(a.integers("pad"), tensor.PadOptions{Mode: mode, Value: a.float("value", 0)})
	}),
	"repeat_interleave": adapt("repeats dim output_size", func(a arguments) T {
		x := a.input()
		if !a.has("dim") {
			x = x.Flatten(0, -1)
		}
		if counts := a.tensor("repeats"); counts != nil {
			return x.RepeatBy(counts, a.dim(0))
		}
		return x.RepeatInterleave(a.integer("repeats", 0), a.dim(0))
	}),

	"gather":       adapt("dim index", func(a arguments) T { return a.input().Gather(a.dim(0), a.tensor("index")) }),
	"index_select": adapt("dim index", func(a arguments) T { return a.input().IndexSelect(a.dim(0), a.tensor("index")) }),
	"scatter_add":  adapt("dim index src", func(a arguments) T { return a.input().ScatterAdd(a.dim(0), a.tensor("index"), a.tensor("src")) }),
	"scatter": adapt("dim index src value reduce", func(a arguments) T {
		scatter := map[string]func(T, int, T, T) T{"": T.Scatter, "add": T.ScatterAdd}[a.values["reduce"].text]
		return scatter(a.input(), a.dim(0), a.tensor("index"), a.source())
	}),
	"index_add": adapt("dim index source alpha", func(a arguments) T {
		return a.input().IndexAdd(a.dim(0), a.tensor("index"), a.timesAlpha(a.tensor("source")).To(a.tensor("source").DType()))
	}),
	"masked_select": adapt("mask", func(a arguments) T { return a.input().MaskedSelect(a.tensor("mask")) }),
	"nonzero": {"as_tuple", func(a arguments) []T {
		x := a.input()
		if !a.flag("as_tuple") {
			return []T{x.Nonzero()}
		}
		if x.Rank() == 0 {
			x = x.Unsqueeze(0)
		}
		return x.Nonzero().Unbind(1)
	}},
	"bincount": adapt("weights minlength", func(a arguments) T {
		n := a.input().NumClasses(a.integer("minlength", 0))
		if a.has("weights") {
			return a.input().BincountWeighted(a.tensor("weights"), n)
		}
		return a.input().Bincount(n)
	}),
	"one_hot": adapt("num_classes", func(a arguments) T {
		if n := a.integer("num_classes", -1); n != -1 {
			return a.input().OneHot(n)
		}
		return a.input().OneHot(a.input().NumClasses(0))
	}),
	"embedding": adapt("indices padding_idx max_norm norm_type scale_grad_by_freq", func(a arguments) T {
		return tensor.Embedding(a.input(), a.tensor("indices"), tensor.EmbeddingOptions{
			Padding: optional(a, "padding_idx", a.integer), ScaleByFrequency: a.flag("scale_grad_by_freq"),
			MaxNorm: a.float("max_norm", 0), NormOrder: a.float("norm_type", 2),
		})
	}),

	"linear": adapt("weight bias", func(a arguments) T { return tensor.Linear(a.input(), a.tensor("weight"), a.tensor("bias")) }),
	"einsum": adapt("equation", func(a arguments) T { return tensor.Einsum(a.values["equation"].text, a.tensorList("input")...) }),
	"conv1d": convolution(tensor.Conv1d), "conv2d": convolution(tensor.Conv2d),

	"avg_pool2d": adapt("kernel_size stride padding ceil_mode count_include_pad divisor_override", func(a arguments) T {
		return tensor.AvgPool2d(a.input(), a.pooling())
	}),
	"max_pool2d": {"kernel_size stride padding dilation ceil_mode return_indices", func(a arguments) []T {
		if a.flag("return_indices") {
			return pair(tensor.MaxPool2d(a.input(), a.pooling()), tensor.ArgMaxPool2d(a.input(), a.pooling()))
		}
		return []T{tensor.MaxPool2d(a.input(), a.pooling())}
	}},
	"layer_norm": adapt("normalized_shape weight bias eps", func(a arguments) T {
		dims, weight := a.normalized()
		return tensor.LayerNorm(a.input(), dims, weight, a.tensor("bias"), a.float("eps", 1e-5))
	}),
	"rms_norm": adapt("normalized_shape weight eps", func(a arguments) T {
		dims, weight := a.normalized()
		epsilon := 0x1p-23
		if a.input().DType() == tensor.F64 {
			epsilon = 0x1p-52
		}
		return tensor.RMSNorm(a.input(), dims, weight, a.float("eps", epsilon))
	}),
	"scaled_dot_product_attention": adapt("key value attn_mask dropout_p is_causal scale enable_gqa", func(a arguments) T {
		return tensor.ScaledDotProductAttention(a.input(), a.tensor("key"), a.tensor("value"), tensor.SDPAOptions{
			Mask: a.tensor("attn_mask"), Causal: a.flag("is_causal"), Scale: optional(a, "scale", a.float),
			Grouped: a.flag("enable_gqa"), Dropout: a.float("dropout_p", 0),
		})
	}),

	"mse_loss": distance(nn.MSE), "l1_loss": distance(nn.L1),
	"binary_cross_entropy_with_logits": adapt("target weight reduction pos_weight", func(a arguments) T {
		return nn.BCEWithLogits(a.input(), a.tensor("target"), a.reduction(), nn.BCEOptions{Weight: a.tensor("weight"), PositiveWeight: a.tensor("pos_weight")})
	}),
	"cross_entropy": adapt("target weight ignore_index reduction label_smoothing", func(a arguments) T {
		logits, targets := a.input(), a.tensor("target")
		if logits.Rank() > 2 { // our classes come last
			if logits = logits.MoveDim(1, -1); targets.DType().IsFloat() {
				targets = targets.MoveDim(1, -1)
			}
		}
		return nn.CrossEntropy(logits, targets, a.reduction(), nn.CrossEntropyOptions{
			Weight: a.tensor("weight"), Ignore: optional(a, "ignore_index", a.integer), Smoothing: a.float("label_smoothing", 0),
		})
	}),
}
