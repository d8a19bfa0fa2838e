package llama

import (
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// mixture is Llama 4's expert layer: every token goes through a shared expert, and
// through the perToken routed experts that the router scores highest.
type mixture struct {
	router       *nn.Linear
	shared       *swiGLU
	gateUp, down *expertLinear
	perToken     int
}

func (b builder) mixture(name string) *mixture {
	return &mixture{
		router:   b.linear(name+".router", b.hidden, b.experts, false),
		shared:   b.swiGLU(name+".shared_expert", b.expertWidth),
		gateUp:   b.expertLinear(name+".experts.gate_up_proj", b.hidden, 2*b.expertWidth),
		down:     b.expertLinear(name+".experts.down_proj", b.expertWidth, b.hidden),
		perToken: b.expertsPerToken,
	}
}

func (m *mixture) forward(x *tensor.Tensor) *tensor.Tensor {
	tokens := x.Flatten(0, 1)
	// In a half, close scores would tie, and all go to the first of their experts.
	var logits *tensor.Tensor
	tensor.Autocast(tensor.F32, func() { logits = m.router.Forward(tokens) })
	scores, chosen := logits.TopK(m.perToken, -1)
	scores, chosen = scores.Reshape(-1), chosen.Reshape(-1)

	// Sorting the choices by expert makes each expert's rows one piece.
	order := chosen.ArgSort(0)
	token := order
	if m.perToken > 1 {
		token = order.FloorDiv(tensor.Scalar(m.perToken))
	}
	// Llama 4 weights an expert's input, not its output.
	gains := scores.IndexSelect(0, order).Sigmoid().Unsqueeze(1)
	routed := m.runExperts(tokens.IndexSelect(0, token).Mul(gains).To(x.DType()), chosen.Bincount(logits.Dim(1)))
	return m.shared.forward(tokens).IndexAdd(0, token, routed).Reshape(x.Shape()...)
}

// runExperts gives expert e the next counts[e] rows. Compiled, each product in the
// loop becomes one grouped GEMM for all experts.
func (m *mixture) runExperts(rows, counts *tensor.Tensor) *tensor.Tensor {
	gateUp, down := m.gateUp.perExpert(), m.down.perExpert()
	var results []*tensor.Tensor
	for e, piece := range rows.SplitBy(counts) {
		halves := gateUp[e].Forward(piece).Chunk(2, -1)
		results = append(results, down[e].Forward(halves[0].SiLU().Mul(halves[1])))
	}
	return tensor.Cat(0, results...)
}

// expertLinear is one linear layer of every expert, stacked as checkpoints have it.
type expertLinear struct {
	weight   *tensor.Tensor // [experts, in, out]: each matrix is the transpose of an nn.Linear's
	adapter  *nn.LoRA       // stacked likewise, or nil
	products []nn.Product   // by expert, or nil
}

func (b builder) expertLinear(name string, in, out int) *expertLinear {
	l := &expertLinear{weight: b.weight(name, b.experts, in, out)}
	b.layers[name] = l
	return l
}

// perExpert returns each expert's layer, made of views of the stacks.
func (l *expertLinear) perExpert() []nn.Linear {
	layers := make([]nn.Linear, l.weight.Dim(0))
	for e, weight := range l.weight.Unbind(0) {
		layers[e].Weight = weight.T()
	}
	for e, product := range l.products {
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

func (l *expertLinear) SetProducts(products []nn.Product) { trace.Assign(&l.products, products) }

// delta returns the change that merging the adapter makes to the weight.
func (l *expertLinear) delta() *tensor.Tensor { return l.adapter.Delta().Transpose(1, 2) }

func (l *expertLinear) AddLoRA(c nn.LoRAConfig) {
	// Only the shape counts, and a shard's would leave out the other ranks' experts.
	like := tensor.Zeros
	if l.weight.Freeze().IsShapeOnly() {
		like = tensor.ShapeOnly
	}
	trace.Assign(&l.adapter, nn.NewLoRA(like(l.weight.DType(), tensorfile.ShapeOf(l.weight)...).Transpose(1, 2), c))
}

func (l *expertLinear) MergeLoRA() {
	if l.adapter != nil {
		tensor.NoGrad(func() { l.weight.AddInPlace(l.delta()) })
		trace.Assign(&l.adapter, nil)
	}
}
