package decoder

import (
	"strings"

	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Experts are gated feed-forward layers whose weights lie in two stacks, gate_up_proj and down_proj.
type Experts struct {
	Count, Width int
	// Gate maps the rows [n, 2·Width] of gate_up_proj to [n, Width], as [Activation.Gate] does.
	Gate   func(gateUp *tensor.Tensor) *tensor.Tensor
	Bias   bool // there are also gate_up_proj_bias and down_proj_bias
	Layout StackLayout
	// Apart names each expert's gate, up and down layers in a checkpoint that stores them one by one, as
	// experts.N.NAME.weight. They are stacked as they are loaded. It needs the layout OutputFirst.
	Apart [3]string
}

// A StackLayout is the order of the dimensions of a stack of weights.
type StackLayout int

const (
	// OutputFirst is [experts, out, in], like linear layers.
	OutputFirst StackLayout = iota
	// InputFirst is [experts, in, out].
	InputFirst
	// DeclaredInputFirst is InputFirst in a model whose class says so with is_transposed, which PEFT goes by.
	DeclaredInputFirst
)

// ReadExperts reads hidden_act, and the experts' number and width from the given fields.
func ReadExperts(f Fields, count, width string) Experts {
	return Experts{
		Count: f.Count(count), Width: f.Size(width), Gate: ReadActivation(f, "hidden_act").Gate,
		Apart: [3]string{"gate_proj", "up_proj", "down_proj"},
	}
}

// experts are the built [Experts].
type experts struct {
	gateUp, down *expertLinear
	gate         func(*tensor.Tensor) *tensor.Tensor
	name         string
	parallel     *fsdp.Experts // or nil, if every rank runs them all
}

func (e Experts) build(b Builder) *experts {
	stack := func(name string, in, out int, apart ...string) *expertLinear {
		if e.Layout != OutputFirst {
			in, out = out, in
		} else if apart[0] != "" {
			b.model.apart[b.prefix+name] = apart
		}
		l := &expertLinear{weight: b.trained(name, b.Normal, e.Count, out, in), layout: e.Layout}
		if b.add(name, l); e.Bias {
			_, out = l.sizes()
			l.bias = b.Parameter(name+"_bias", tensor.Zeros, e.Count, out)
		}
		return l
	}
	built := &experts{
		gateUp: stack("gate_up_proj", b.Hidden(), 2*e.Width, e.Apart[:2]...), down: stack("down_proj", e.Width, b.Hidden(), e.Apart[2]),
		gate: e.Gate, name: strings.TrimSuffix(b.prefix, "."),
	}
	b.model.experts = append(b.model.experts, built)
	return built
}

// forward gives expert e the next counts[e] rows, on whichever rank runs it.
func (e *experts) forward(rows, counts *tensor.Tensor) *tensor.Tensor {
	if e.parallel != nil {
		return e.parallel.Route(rows, counts, func(rows, counts *tensor.Tensor) *tensor.Tensor { return e.loop(rows, counts, nil) })
	}
	return e.loop(rows, counts, nil)
}

// weighted returns forward's rows times weights [n, 1], in F32. Where it can, it weights the rows before the last
// product, so that the backward pass does not need those after it.
func (e *experts) weighted(rows, counts, weights *tensor.Tensor) *tensor.Tensor {
	if e.parallel != nil || e.down.bias != nil {
		return e.forward(rows, counts).Mul(weights)
	}
	return e.loop(rows, counts, weights.SplitBy(counts)).To(tensor.F32)
}

// loop runs the experts of one rank, with weights for each or nil. Compiled, each product in it becomes one grouped
// GEMM for all experts.
func (e *experts) loop(rows, counts *tensor.Tensor, weights []*tensor.Tensor) *tensor.Tensor {
	gateUp, down := e.gateUp.perExpert(), e.down.perExpert()
	var results []*tensor.Tensor
	for i, piece := range rows.SplitBy(counts) {
		gated := e.gate(gateUp[i].Forward(piece))
		if weights != nil {
			gated = gated.Mul(weights[i]).To(gated.DType())
		}
		results = append(results, down[i].Forward(gated))
	}
	return tensor.Cat(0, results...)
}

// expertLinear is one linear layer of every expert.
type expertLinear struct {
	weight   *tensor.Tensor
	layout   StackLayout
	bias     *tensor.Tensor // [experts, out], or nil; a member of the model, under a name of its own
	adapter  *nn.LoRA       // stacked, or nil
	products []nn.Product   // by expert, or nil
}

// outputFirst turns a stack in the weight's layout into [experts, out, in], or back.
func (l *expertLinear) outputFirst(stack *tensor.Tensor) *tensor.Tensor {
	if l.layout == OutputFirst {
		return stack
	}
	return stack.Transpose(-2, -1)
}

func (l *expertLinear) sizes() (in, out int) {
	if l.layout == OutputFirst {
		return l.weight.Dim(2), l.weight.Dim(1)
	}
	return l.weight.Dim(1), l.weight.Dim(2)
}

// perExpert returns each expert's layer, made of views of the stacks.
func (l *expertLinear) perExpert() []nn.Linear {
	layers := make([]nn.Linear, l.weight.Dim(0))
	for e, weight := range l.weight.Unbind(0) {
		layers[e].Weight = l.outputFirst(weight)
	}
	if l.bias != nil {
		for e, bias := range l.bias.Unbind(0) {
			layers[e].Bias = bias
		}
	}
	for e, product := range l.products[:min(len(l.products), len(layers))] { // they are alike, and a rank may run only some
		layers[e].SetProduct(product)
	}
	if stack := l.adapter; stack != nil {
		a, b := stack.A.Unbind(0), stack.B.Unbind(0)
		for e := range layers {
			layers[e].Adapter = &nn.LoRA{A: a[e], B: b[e], Scale: stack.Scale, Dropout: stack.Dropout}
		}
	}
	return layers
}

func (l *expertLinear) Members() nn.Group {
	members := nn.Group{}
	if l.adapter != nil {
		members = l.adapter.Members()
	}
	members[""] = nn.Parameter(l.weight)
	return members
}

func (l *expertLinear) StackedWeight() *tensor.Tensor { return l.weight }

func (l *expertLinear) InputFirst() bool { return l.layout != OutputFirst }

func (l *expertLinear) SetProducts(products []nn.Product) { trace.Assign(&l.products, products) }

// delta returns the change that merging the adapter makes to the weight.
func (l *expertLinear) delta() *tensor.Tensor { return l.outputFirst(l.adapter.Delta()) }

// deltaOf is one expert's matrix of delta. Of a shard's experts, the first is 0.
func (l *expertLinear) deltaOf(expert int) *tensor.Tensor {
	one := nn.LoRA{A: l.adapter.A.Select(0, expert), B: l.adapter.B.Select(0, expert), Scale: l.adapter.Scale}
	return l.outputFirst(one.Delta())
}

func (l *expertLinear) AddLoRA(c nn.LoRAConfig) {
	// Only the shape counts, and a shard's would leave out the other ranks' experts.
	like := tensor.Zeros
	if l.weight.Freeze().IsShapeOnly() {
		like = tensor.ShapeOnly
	}
	trace.Assign(&l.adapter, nn.NewLoRA(l.outputFirst(like(l.weight.DType(), tensorfile.ShapeOf(l.weight)...)), c))
}

func (l *expertLinear) MergeLoRA() {
	if l.adapter != nil {
		(*trace.Tensor)(l.weight).Widen()
		tensor.NoGrad(func() { l.weight.AddInPlace(l.delta()) })
		trace.Assign(&l.adapter, nil)
	}
}
