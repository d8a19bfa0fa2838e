package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// With many channels, a convolution goes through the GEMM, whose slices keep large filters in the caches and whose unit may be
// AMX. All threads stage one large tile in the workspace. What a channel and a tap see of it is one run, so the unfolded
// factor is a gather of runs, which the GEMM packs as it goes:
//
//	y or x [row, position]   = Σ weights[row, term] · staged[sees[term] + position]
//	w      [row, term]      += Σ y[row, position]   · staged[sees[term] + position]

// The operands of that product, over the dimensions [group, M, N, K].
const (
	productOfA = iota
	productOfB
	productSums
	productSees
	productExtra // for x, the offset of each term's weight; for w, the sums of earlier tiles
	productOperands
)

// product returns the kernel of the GEMM.
func (c *convolution) product() *kernel.Kernel {
	k := &kernel.Kernel{Kind: kernel.GEMM, Rank: 4, Operands: make([]kernel.Operand, productOperands)}
	add := func(in kernel.Instr) kernel.Value {
		k.Body = append(k.Body, in)
		return kernel.Value(len(k.Body) - 1)
	}
	load := func(operand int, dtype graph.DType, steps []kernel.Step, further ...kernel.Value) kernel.Value {
		k.Operands[operand] = kernel.Operand{DType: dtype, Steps: steps}
		return add(kernel.Instr{Op: graph.Input, DType: dtype, Operand: operand, Args: further})
	}
	const none, unit, some = kernel.Zero, kernel.Unit, kernel.Any
	rowsAlongK, rowsAlongN := []kernel.Step{some, some, none, unit}, []kernel.Step{some, some, unit, none}
	terms, runs := []kernel.Step{none, none, none, unit}, []kernel.Step{some, none, unit, none}
	k.Operands[productSums], k.Operands[productExtra] = kernel.Operand{DType: graph.F32, Steps: rowsAlongN}, kernel.Operand{DType: graph.I64, Steps: terms}

	var a kernel.Value
	if c.made == graph.ConvX {
		a = load(productOfA, graph.F32, []kernel.Step{some, some, none, none}, load(productExtra, graph.I64, terms))
	} else {
		a = load(productOfA, graph.F32, rowsAlongK)
	}
	if c.made == graph.ConvW {
		terms, runs = []kernel.Step{none, none, unit, none}, []kernel.Step{some, none, none, unit}
	}
	b := load(productOfB, graph.F32, runs, load(productSees, graph.I64, terms))
	sum := add(kernel.Instr{Op: graph.MatMul, DType: graph.F32, Args: []kernel.Value{a, b}})
	if c.made == graph.ConvW {
		sum = add(kernel.Instr{Op: graph.Add, DType: graph.F32, Args: []kernel.Value{sum, load(productExtra, graph.F32, rowsAlongN)}})
	}
	k.Stores = []kernel.Store{{Operand: productSums, Value: sum}}
	return k
}

// convProductPlan is a convolution that goes through the GEMM. The workspace has the staged tile, the staged y of filters,
// the sums, and the GEMM's own.
type convProductPlan struct {
	convPlan
	Binding
	steps []convStep // by phase

	stagedRows, stagedChannels blocks // of the tasks that stage and finish
	sumsOffset, productOffset  int
	zeros                      []float32 // the sums before the first tile
}

// convStep is what one phase does for a tile, and for a phase of the result.
type convStep struct {
	perform            func(r *convRun, p *convProductPlan, s *convStep, task int)
	first, extent      convIndex
	tile, resultsPhase int

	// If perform is nil, it is a phase of this product.
	product       *gemmPlan
	productPhase  int
	sees, weights []int
}

func (s convStep) isInTriples() bool { return s.product != nil && s.product.packing == triples }

// productAxes leaves a halo only on the outermost axis that is laid out, so that a run has no position but the tile's own.
func (p *convPlan) productAxes() [convAxes]convAxis {
	if axes := p.axesUnfolding(1); axes[1].positions == 1 {
		return axes
	}
	return p.axesUnfolding(2)
}

// repaysProduct reports whether each staged word meets many rows, and the filters are too large for a task to read anew for
// its tile. AMX repays smaller ones, and so do images that are a single vector. Without AMX, panels are faster if there
// are positions enough to repay packing them, and one stays in L2.
func (p *convPlan) repaysProduct() bool {
	const manyRows, manyPositions = 128, 512
	taps, strides := p.window.product(), p.call.Args[p.weights].Strides
	if p.made == graph.ConvY && (strides[kernel.ChannelDim] != taps || taps > 1 && strides[kernel.TapDim] != 1) {
		return false
	}
	steps, least := graph.Len(p.call.Dims[kernel.StepDim:kernel.PlaceDim]), 2*p.L2/f32Size
	if !p.hasTiles() && p.repaysPanels() && p.call.Dims[kernel.ImageDim]*steps >= manyPositions && p.channels.total*taps*p.panelWidth() <= p.L2/f32Size {
		return false
	}
	if p.hasTiles() || steps <= p.Lanes {
		least /= 8
	}
	return p.rows.total >= manyRows && p.rows.total*p.channels.total*taps >= least
}

func (p *convPlan) bindProduct() Binding {
	const (
		tileCaches = 8 // the size of a tile's staged words and sums, in sizes of L2
		taskWords  = 4 << 10
	)
	q, axes := &convProductPlan{convPlan: *p}, p.productAxes()
	words := q.groups.total * (copiesOf(axes)*q.channels.total + q.rows.total)
	q.convTiling = newConvTiling(axes, fitTile(axes, max(leastPositions, tileCaches*q.L2/f32Size/words)))
	q.Binding = Binding{Driver: q, Block: newBlock(q.call)}

	q.sumsStride = oddLines(q.run(q.tile))
	used := q.groups.total * q.channels.total * q.channel
	if q.stagedWords = used; q.made == graph.ConvW {
		q.yStride, q.sumsStride = q.sumsStride, oddLines(q.channels.total*q.window.product())
		q.zeros = make([]float32, q.sumsStride)
		reserve(&used, q.groups.total*q.rows.total*q.yStride)
	}
	q.sumsOffset = reserve(&used, q.groups.total*q.rows.total*q.sumsStride)
	q.productOffset, q.Workspace = used, used*f32Size
	q.stagedChannels = blocks{q.channels.total, evenPiece(q.channels.total, taskWords/q.channel, 1)}
	q.stagedRows = blocks{q.rows.total, evenPiece(q.rows.total, taskWords/q.sumsStride, 1)}

	k := q.product()
	for tile := range q.tiles.product() {
		s := convStep{tile: tile}
		s.first, s.extent = q.place(tile)
		if q.addStep(s, (*convRun).stageChannels, q.stagedChannels, q.channel); q.made == graph.ConvW {
			q.addStep(s, (*convRun).stageRows, q.stagedRows, q.yStride)
		}
		for s.resultsPhase = range q.phases.product() {
			if q.addProduct(s, k); q.made != graph.ConvW || tile == q.tiles.product()-1 {
				q.addStep(s, (*convRun).finishRows, q.stagedRows, q.sumsStride)
			}
		}
	}
	return q.Binding
}

// addStep adds a phase whose tasks each move some words for a block of one group.
func (p *convProductPlan) addStep(s convStep, perform func(*convRun, *convProductPlan, *convStep, int), of blocks, words int) {
	const wordCost = 0.4 // nanoseconds
	s.perform = perform
	p.steps, p.Phases = append(p.steps, s), append(p.Phases, Phase{p.groups.total * of.count(), wordCost * float64(of.size*words)})
}

func (p *convProductPlan) addProduct(s convStep, k *kernel.Kernel) {
	s.sees, s.weights = p.termOffsets(s.resultsPhase)
	if len(s.sees) == 0 { // no tap leads to this phase of the result
		p.addStep(s, (*convRun).clearRows, p.stagedRows, p.sumsStride)
		return
	}
	c := kernel.Call{Kernel: k, Dims: []int{p.groups.total, p.rows.total, p.run(s.extent), len(s.sees)}}
	var strides [productOperands][2]int // by group and by row
	strides[productOfB], strides[productSums] = [2]int{p.channels.total * p.channel}, [2]int{p.rows.total * p.sumsStride, p.sumsStride}
	if p.made == graph.ConvW {
		slices.Reverse(c.Dims[2:])
		if strides[productOfA] = [2]int{p.rows.total * p.yStride, p.yStride}; s.tile > 0 {
			strides[productExtra] = strides[productSums]
		}
	} else {
		weights := p.call.Args[p.weights].Strides
		strides[productOfA] = [2]int{weights[kernel.ConvGroupDim], weights[p.rowsDim]}
	}
	for i, o := range k.Operands {
		c.Args = append(c.Args, kernel.Access{Strides: []int{strides[i][0], strides[i][1], int(o.Steps[2]), int(o.Steps[3])}})
	}
	b := p.bindGEMM(c)
	p.Workspace, p.Scratch = max(p.Workspace, p.productOffset*f32Size+b.Workspace), max(p.Scratch, b.Scratch)
	s.product = b.Driver.(*gemmPlan)
	for s.productPhase = range b.Phases {
		p.steps = append(p.steps, s)
	}
	p.Phases = append(p.Phases, b.Phases...)
}

func (p *convProductPlan) perform(w *Worker, t Tasks) {
	r, s := w.convolving(&p.convPlan, t), &p.steps[t.Phase]
	if s.perform != nil {
		for task := t.Begin; task < t.End; task++ {
			s.perform(r, p, s, task)
		}
		return
	}
	addresses := [productOperands]int{productOfB: r.inWorkspace(0), productSums: r.inWorkspace(p.sumsOffset), productSees: addressOf(&s.sees[0])}
	switch {
	case p.made != graph.ConvW:
		addresses[productOfA], addresses[productExtra] = r.address(p.weights, 0), addressOf(&s.weights[0])
	case s.tile == 0:
		addresses[productOfA], addresses[productExtra] = r.inWorkspace(p.stagedWords), addressOf(&p.zeros[0])
	default:
		addresses[productOfA], addresses[productExtra] = r.inWorkspace(p.stagedWords), addresses[productSums]
	}
	for i, address := range addresses {
		r.productBlock[i] = int64(address)
	}
	t.Code, t.Block, t.Phase, t.Workspace = t.Code[p.routineCount():], r.productBlock[:], s.productPhase, uintptr(r.inWorkspace(p.productOffset))
	s.product.perform(w, t)
}

func (r *convRun) inWorkspace(words int) int { return int(r.Workspace) + words*f32Size }

// lines returns the group and the block that a task has, and where that begins in an array of lines in the workspace.
func (r *convRun) lines(of blocks, task, offset, stride int) (group, block interval, address int) {
	block, g := of.take(task)
	return interval{g, g + 1}, block, r.inWorkspace(offset + (g*of.total+block.begin)*stride)
}

func (r *convRun) stageChannels(p *convProductPlan, s *convStep, task int) {
	group, channels, to := r.lines(p.stagedChannels, task, 0, p.channel)
	zero(to, channels.size()*p.channel)
	r.stageAt(to, s.first, s.extent, group, channels)
}

func (r *convRun) stageRows(p *convProductPlan, s *convStep, task int) {
	group, rows, to := r.lines(p.stagedRows, task, p.stagedWords, p.yStride)
	if s.extent != p.tile {
		zero(to, rows.size()*p.yStride)
	}
	r.stageY(to, s.first, s.extent, group, rows)
}

func (r *convRun) clearRows(p *convProductPlan, _ *convStep, task int) {
	_, rows, sums := r.lines(p.stagedRows, task, p.sumsOffset, p.sumsStride)
	zero(sums, rows.size()*p.sumsStride)
}

func (r *convRun) finishRows(p *convProductPlan, s *convStep, task int) {
	group, rows, sums := r.lines(p.stagedRows, task, p.sumsOffset, p.sumsStride)
	if p.made == graph.ConvW {
		r.finishFilterSums(sums, group, rows, interval{0, p.channels.total})
	} else {
		r.finishImages(sums, s.first, s.extent, s.resultsPhase, group, rows)
	}
}
