package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// A GEMM's binder (gemm_bind.go) picks a tiling from the sizes. Its outer loops are Go (gemm_drive.go),
// and call small routines: these stage the factors (gemm_stage.go, gemm_pack.go), multiply register tiles
// (gemm_tile.go) while what comes next is fetched (gemm_prefetch.go), and apply the epilogue to complete
// sums (gemm_epilogue.go). A product with few rows may go another way (gemm_rows.go), and a grouped
// one cuts its tasks when it runs (gemm_groups.go) and may scatter its rows (gemm_scatter.go). What
// differs between instruction sets is a matrixUnit. On AMX, a large product of f32 is made of bf16 (gemm_triples.go).
//
// Only the epilogue's routine is the kernel's own. So LLVM builds the microkernels once for all products,
// and never sees the outer loops, on which it would spend most of a model's compile time.

// A GEMM, plain or grouped, has three phases. Only the second always has tasks.
const (
	gemmPackShared = iota // pack into the workspace the factors that all tasks share
	gemmMultiply          // compute blocks of the product
	gemmAddSplits         // finish the sums that wait in the workspace: those of K's splits, or those to be scattered
	gemmPhases
)

// The routines of a GEMM on one unit. The last two exist only if its layout may need them.
const (
	finishRoutine = iota
	tilesRoutine
	packARoutine
	packBRoutine
	addRoutine
	transposeRoutine
	dotsRoutine

	triplesOfARoutine, triplesOfBRoutine = dotsRoutine, dotsRoutine + 1 // in its place
	routinesOfTriples                    = triplesOfBRoutine + 1
)

// gemmRoutines returns the code of a product. Its sizes decide whether it is in triples, so it has the routines of both units.
func (t Target) gemmRoutines(k *kernel.Kernel) []Routine {
	g := t.newGEMM(k)
	if !g.mayUseTriples() {
		return g.routines(k)
	}
	other := t.newGEMMOn(k, t.bf16.inTriples())
	return append(other.routines(k), g.routines(k)...)
}

func (g *gemm) mayUseTriples() bool {
	return g.packing == singles && g.hasTiles()
}

func (g *gemm) routines(k *kernel.Kernel) []Routine {
	all := []Routine{g.defineFinish(k), g.defineTiles(), g.definePack(k, g.a), g.definePack(k, g.b), g.defineAdd()}
	if g.packing == triples {
		return append(all, g.defineTranspose(), g.defineTriples(true), g.defineTriples(false))
	}
	if g.b.alongDepth {
		all = append(all, g.defineTranspose())
	}
	if g.mayUseDots() {
		all = append(all, g.defineDots())
	}
	return all
}

// gemm is a GEMM or GroupedGEMM as the CPU sees it: C = A·B, with vectors along the rows of B and C.
// If the output is column-major, the kernel's two factors change places.
type gemm struct {
	Target
	*matrixUnit
	tileRows, tileColumns int

	a, b     gemmFactor
	epilogue gemmPart
	simple   *simpleEpilogue // or nil
	depthDim int             // the dimension that is summed over; the batch dimensions are the first depthDim-2
	ragged   int             // the dimension that is cut into groups, or notRagged
}

const notRagged = -1

// gemmFactor is A or B. Its indices are A's rows or B's columns.
type gemmFactor struct {
	gemmPart
	dim        int  // of its indices
	plain      bool // whether its words are just those of operands[0], with no prologue
	alongDepth bool // whether its loads are contiguous along K, rather than along dim
	panel      int  // the indices that lie side by side when it is packed: see gemmView
}

// gemmOn returns what all products on a unit have in common.
func (t Target) gemmOn(unit *matrixUnit) *gemm {
	return &gemm{Target: t, matrixUnit: unit, tileRows: unit.tile.rows, tileColumns: unit.tile.vectors * t.Lanes, ragged: notRagged}
}

func (t Target) newGEMM(k *kernel.Kernel) *gemm {
	return t.newGEMMOn(k, t.unitFor(k.Body[k.Product().Factors[0].Value].DType))
}

func (t Target) newGEMMOn(k *kernel.Kernel, unit *matrixUnit) *gemm {
	p, g := k.Product(), t.gemmOn(unit)
	g.depthDim = p.K
	if k.Kind == kernel.GroupedGEMM {
		g.ragged = k.Ragged
	}
	g.a, g.b = g.newFactor(k, p.Factors[0]), g.newFactor(k, p.Factors[1])
	if out := k.Operands[k.Stores[0].Operand].Steps; out[p.M] == kernel.Unit && out[p.N] != kernel.Unit && g.ragged != p.M {
		g.a, g.b = g.b, g.a
	}

	// Vectors broadcast A's elements one by one, so it is packed in whichever order needs no transpose.
	g.a.panel = max(g.tileRows, t.Lanes-t.Lanes%g.tileRows)
	if g.a.alongDepth || g.tiles != nil {
		g.a.panel = 1
	}
	if g.packing == triples {
		g.a.panel = g.tileRows
	}
	g.b.panel = g.tileColumns
	g.epilogue = newPart(k, g.a.dim, g.b.dim, codegen.Stored(k.Stores), k.Stores)
	g.simple = g.findSimpleEpilogue(k)
	return g
}

func (g *gemm) newFactor(k *kernel.Kernel, factor kernel.Factor) gemmFactor {
	v, dim := factor.Value, factor.Dim
	x := gemmFactor{gemmPart: newPart(k, dim, g.depthDim, []kernel.Value{v}, nil), dim: dim}
	varies, needed := k.Varies(), k.Behind(v)
	gathers := func(along int) (n int) {
		for i, in := range k.Body {
			if needed[i] && in.Op == graph.Input && len(in.Args) > 0 && varies[in.Args[0]].Has(along) {
				n++
			}
		}
		for _, operand := range x.operands {
			if k.Operands[operand].Steps[along] == kernel.Any {
				n++
			}
		}
		return n
	}
	contiguous := func(along int) bool {
		return slices.ContainsFunc(x.operands, func(operand int) bool { return k.Operands[operand].Steps[along] == kernel.Unit })
	}
	depth := g.depthDim
	x.alongDepth = gathers(depth) < gathers(dim) || gathers(depth) == gathers(dim) && !contiguous(dim) && contiguous(depth)
	if in := k.Body[v]; isPlainLoad(in) {
		x.plain = in.DType == g.dtype && (g.stepDepth == 1 || x.alongDepth && contiguous(depth))
	}
	return x
}

// inRuns returns x's part with its contiguous dimension along the columns.
func (x *gemmFactor) inRuns() gemmPart {
	part := x.gemmPart
	if !x.alongDepth {
		slices.Reverse(part.dims[:])
	}
	return part
}

func isPlainLoad(in kernel.Instr) bool { return in.Op == graph.Input && len(in.Args) == 0 }

func (g *gemm) raggedRows() bool  { return g.ragged == g.a.dim }
func (g *gemm) raggedDepth() bool { return g.ragged == g.depthDim }
