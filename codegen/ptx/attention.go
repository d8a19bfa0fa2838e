package ptx

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Attention never stores its scores. It is made of sweeps, in each of which a block owns a tile of one
// head's queries or keys, steps through the other kind, and alone writes its tile's results. So nothing
// is summed across blocks, and the backward pass pays for that by computing the scores twice.
//
//	forward   S = scale·Q Kᵀ     P = softmax(S)                   Out = P V
//	queries   P = exp(S - LSE)   dS = P·(dOut Vᵀ - delta)·slope   dQ = scale·dS K
//	keys      the same, transposed                                dK = scale·dSᵀ Q,  dV = Pᵀ dOut
//
// Each has three generators: attention_mma.go and attention_ampere.go on the tensor cores, and attention_plain.go in f32.

// sweep is one of the three walks over the scores.
type sweep struct {
	name           string
	own, other     int   // the dimension that is cut into tiles, and the one that is stepped through
	held, streamed []int // the operands that move along each
}

var (
	forwardSweep = &sweep{"attention", kernel.QueryDim, kernel.SourceDim, []int{kernel.Q}, []int{kernel.K, kernel.V}}
	querySweep   = &sweep{"attention_dq", kernel.QueryDim, kernel.SourceDim, []int{kernel.Q, kernel.DOut}, []int{kernel.K, kernel.V}}
	keySweep     = &sweep{"attention_dkv", kernel.SourceDim, kernel.QueryDim, []int{kernel.K, kernel.V}, []int{kernel.Q, kernel.DOut}}
)

// products returns how many s computes at each score: one for each held operand, and one for each result.
func (s *sweep) products() int {
	if s == keySweep {
		return len(s.held) + 2
	}
	return len(s.held) + 1
}

// rowDim returns the dimension along which an operand's rows lie.
func rowDim(operand int) int {
	if slices.Contains([]int{kernel.K, kernel.V, kernel.DK, kernel.DV}, operand) {
		return kernel.SourceDim
	}
	return kernel.QueryDim
}

// headDims returns the dimensions that pick a head of queries or of keys.
func headDims(rowDim int) []int {
	if rowDim == kernel.SourceDim {
		return []int{kernel.BatchDim, kernel.KeyHeadDim}
	}
	return []int{kernel.BatchDim, kernel.KeyHeadDim, kernel.GroupDim}
}

// The parts of the workspace that the grids of one call share. Every table opens with a pointer to each,
// and goes on with the call.
const (
	classesPart    = iota // a byte for each cell of the mask
	statisticsPart        // for each query, two f32: its baseline, and delta = dOut·Out
	loadsPart             // an i32 for each tile: how many of its cells are not empty
	orderPart             // the tiles, as i32, by falling load
	spoiltPart            // an i32 that is not zero if any flag is set
	flagsPart             // and the next, by operand: a bool for each row, which holds if it is not finite
	attentionParts = flagsPart + kernel.DOut + 1
)

// attentionBinder binds one call.
type attentionBinder struct {
	*binder
	kernel.Call
	rows  rowLayout
	parts [attentionParts]Location
}

func (b *binder) attention(c kernel.Call) { b.bindSweeps(c, forwardSweep) }

func (b *binder) attentionGrad(c kernel.Call) { b.bindSweeps(c, querySweep, keySweep) }

func (b *binder) bindSweeps(c kernel.Call, sweeps ...*sweep) {
	a := &attentionBinder{binder: b, Call: c, rows: rowLayoutOf(c)}
	for i := range a.parts {
		a.parts[i] = Location{Buffer: Workspace}
	}
	a.parts[spoiltPart] = b.reserve(4)
	a.classify()
	if c.Kernel.Kind == kernel.AttentionGrad {
		a.gatherStatistics()
	}
	fast := suitsTensorCores(c.Kernel)
	if fast {
		a.sweepOnTensorCores(sweeps)
	}
	for _, s := range sweeps {
		a.sweepPlainly(s, fast)
	}
}

// count returns the product of the sizes of some dimensions.
func (a *attentionBinder) count(dims []int) int {
	n := 1
	for _, d := range dims {
		n *= a.Dims[d]
	}
	return n
}

// tileCount returns how many tiles of the given rows cover all heads along a dimension.
func (a *attentionBinder) tileCount(dim, rows int) int {
	return a.count(headDims(dim)) * ceilDiv(a.Dims[dim], rows)
}

func (a *attentionBinder) table() Table {
	var table Table
	for _, at := range a.parts {
		table.putPointer(at)
	}
	table.putCall(a.Call)
	return table
}

// attender emits one of attention's kernels. Its indices are i32.
type attender struct {
	*thread
	k     *kernel.Kernel
	head  [kernel.QueryDim]codegen.Value
	extra *reader // at what follows the call in the table
}

// attending returns the body of an entry for k.
func attending(k *kernel.Kernel, body func(a attender)) func(*thread) {
	return func(t *thread) {
		a := attender{thread: t, k: k, extra: &reader{start: t.table, word: attentionParts}}
		a.head = [...]codegen.Value{t.i32(0), t.i32(0), t.i32(0)}
		a.extra.call(k)
		body(a)
	}
}

// part, size and body read the table anew, so that what they return takes no register before.

func (a attender) part(part int, e codegen.Elem) codegen.Value {
	return (&reader{start: a.table, word: part}).pointer(e)
}

func (a attender) size(dim int) codegen.Value {
	return (&reader{start: a.table, word: attentionParts + dim}).int().Convert(codegen.I32)
}

// body returns the kernel's body at a's head.
func (a attender) body() *codegen.Body {
	_, b := (&reader{start: a.table, word: attentionParts}).call(a.k)
	for d, index := range a.head {
		b = b.At(d, index.Convert(codegen.I64))
	}
	return b
}

// at fixes one of b's indices. One past the end repeats the last.
func (a attender) at(b *codegen.Body, dim int, index codegen.Value) *codegen.Body {
	return b.At(dim, index.Min(a.size(dim).Plus(-1)).Convert(codegen.I64))
}

// enter takes a's indices along some dimensions from the low digits of a number, and returns the rest.
func (a *attender) enter(number codegen.Value, dims []int) codegen.Value {
	for _, d := range slices.Backward(dims) {
		number, a.head[d] = number.DivMod(a.size(d))
	}
	return number
}

// number is the inverse of enter.
func (a attender) number(dims []int) codegen.Value {
	n := a.i32(0)
	for _, d := range dims {
		n = n.Mul(a.size(d)).Add(a.head[d])
	}
	return n
}

// place returns the index, an i64, of a column in a matrix of the given pitch.
func (attender) place(row, pitch, column codegen.Value) codegen.Value {
	return row.Convert(codegen.I64).Mul(pitch.Convert(codegen.I64)).Add(column.Convert(codegen.I64))
}

func (a attender) lane() codegen.Value { return a.index().And(a.i32(warpSize - 1)) }

func (a attender) warp() codegen.Value { return uniform(a.index().Shr(a.i32(5))) }

// ballot returns the lanes of the warp in which x holds, as bits.
func (t *thread) ballot(x codegen.Value) codegen.Value {
	return t.Asm(codegen.Asm{Text: "vote.sync.ballot.b32 $0, $1, -1;", Results: []codegen.Elem{codegen.I32}, Args: []codegen.Value{x}})[0]
}

func (a attender) anyLane(x codegen.Value) codegen.Value { return a.ballot(x).Ne(a.i32(0)) }

// across combines x over each aligned run of a power of two of lanes.
func (*thread) across(lanes int, x codegen.Value, combine func(x, y codegen.Value) codegen.Value) codegen.Value {
	for bit := 1; bit < lanes; bit *= 2 {
		x = combine(x, butterfly(x, bit))
	}
	return x
}

func (a attender) float(x float64) codegen.Value { return a.Const(codegen.F32.Scalar(), x) }

func (a attender) scale() codegen.Value { return a.body().Operands[kernel.Scale].Start.Load() }

// changesScores reports whether k does more to its scores than to scale them.
func changesScores(k *kernel.Kernel) bool { return k.Body[k.Score].Op != graph.Score }

// score returns the score at b's position, given scale·(q·k).
func (a attender) score(b *codegen.Body, scaled codegen.Value) codegen.Value {
	for v, in := range a.k.Body {
		if in.Op == graph.Score {
			b.Supply(kernel.Value(v), scaled)
		}
	}
	return b.Value(a.k.Score)
}

func (a attender) isExcluded(score codegen.Value) codegen.Value {
	return score.Eq(a.float(math.Inf(-1)))
}

// baseline returns what to subtract from a query's scores, given the highest or their LSE. It is
// finite even if every score is excluded.
func (a attender) baseline(highest codegen.Value) codegen.Value {
	return a.isExcluded(highest).Select(a.float(0), highest)
}

// weight returns e^(score - baseline). Subtracting first keeps it exact at the highest score, however large.
func (a attender) weight(score, baseline codegen.Value) codegen.Value {
	return exp2(score.Sub(baseline).Mul(a.float(math.Log2E)))
}

func exp2(x codegen.Value) codegen.Value {
	return compute(codegen.F32, "ex2.approx.ftz.f32 $0, $1;", x)
}

// scoreGradient returns dS at b's position, whose score has been computed. dWeight is dOut·v.
func (a attender) scoreGradient(b *codegen.Body, weight, dWeight, delta codegen.Value) codegen.Value {
	dScore := weight.Mul(dWeight.Sub(delta))
	if changesScores(a.k) {
		slope := b.Value(a.k.Slope)
		return slope.Eq(slope.Const(0)).Select(slope, dScore.Mul(slope))
	}
	return dScore
}

// normalise returns the factor that turns a query's weighted sum into its output, and its LSE.
func (a attender) normalise(highest, total codegen.Value) (factor, lse codegen.Value) {
	return total.Eq(a.float(0)).Select(total, a.float(1).Div(total)), highest.Add(codegen.Log(total))
}
