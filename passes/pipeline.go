// Package passes turns a recorded graph into a program of fused kernels. It is the compiler's own,
// and not part of the users' API.
//
// The passes stand in one table, in three stages. [Prepare] leaves a graph that [Partition] can
// differentiate. [Compile] goes on to rewrite it in core
// operations, and then to schedule it: each value that needs memory becomes a group, groups fuse, and
// what is left becomes launches over an arena.
package passes

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// A pass rewrites either the graph or its schedule.
type pass struct {
	name     string
	optional bool       // it changes speed and memory alone
	forGPU   bool       // the CPU does without it
	forCPU   bool       // a GPU's kernels cannot do what it makes
	when     []graph.Op // if set, it has nothing to do in a graph with none of these
	rewrite  func(*graph.Graph) *graph.Graph
	schedule func(*schedule)
	remarks  func(*graph.Graph) []string // what a user should know of the graph that it is given
}

var (
	collectives = graph.Ops(graph.Op.IsCollective)
	joins       = []graph.Op{graph.Join, graph.Splice}

	linearLosses    = []graph.Op{graph.LinearLoss, graph.LinearLossGrad}
	groupedProducts = []graph.Op{graph.GroupedMatMul, graph.GroupedOuter}
)

// preparing runs before the backward pass of a graph that outlives its call is derived.
var preparing = []pass{
	{name: "inline", when: []graph.Op{graph.Call}, rewrite: inline},
	{name: "share-pieces", optional: true, when: joins, rewrite: shareSubexpressions},
	{name: "sort-selections", optional: true, when: []graph.Op{graph.Nonzero}, rewrite: sortSelections, remarks: looseBounds},
	{name: "merge-splices", optional: true, when: []graph.Op{graph.Splice}, rewrite: mergeSplices},
	{name: "merge-scatters", optional: true, when: joins, rewrite: mergeScatters},
	{name: "grouped-gemm", optional: true, when: joins, rewrite: groupPieces},
	{name: "fuse-loss", optional: true, when: []graph.Op{graph.CrossEntropy}, rewrite: fuseLoss},
	{name: "lower-pieces", when: []graph.Op{graph.Piece}, rewrite: lowerPieces, remarks: ungrouped},
	{name: "fuse-attention", optional: true, when: []graph.Op{graph.Softmax}, rewrite: fuseAttention},
	{name: "widen", rewrite: widen},
	{name: "decompose", rewrite: decompose},
	{name: "differentiate", when: []graph.Op{graph.Gradient}, rewrite: differentiate},
	{name: "vmap", when: []graph.Op{graph.SampleIndex}, rewrite: vmap},
	{name: "defer-checks", when: append([]graph.Op{graph.Vote}, collectives...), rewrite: deferChecks},
	{name: "prefetch", when: []graph.Op{graph.AllGather, graph.AllToAll}, rewrite: prefetch},
}

var compiling = []pass{
	{name: "sum-steps", optional: true, when: []graph.Op{graph.MatMul}, rewrite: sumSteps},
	{name: "batch-steps", optional: true, when: []graph.Op{graph.MatMul}, rewrite: batchSteps},
	{name: "skip-ignored", optional: true, forCPU: true, when: linearLosses, rewrite: skipIgnored},
	{name: "chunk-loss", when: linearLosses, rewrite: chunkLoss},
	{name: "unfuse-factors", forGPU: true, when: []graph.Op{graph.Attention, graph.AttentionGrad}, rewrite: unfuseFactors},
	{name: "expand", rewrite: expand},
	{name: "unfold", forGPU: true, when: convolutions, rewrite: unfoldConvolutions},
	{name: "widen-convolutions", when: convolutions, rewrite: widenConvolutions},
	{name: "widen-reductions", forGPU: true, when: collectives, rewrite: widenReductions},
	{name: "widen-gradients", rewrite: widen},
	{name: "doubles", when: []graph.Op{graph.MatMul}, rewrite: spellOutDoubles},
	{name: "degenerate", rewrite: removeDegenerate},
	{name: "sparse", optional: true, when: []graph.Op{graph.ScatterAdd}, rewrite: keepSparse},
	{name: "simplify", optional: true, rewrite: simplify},
	{name: "columns", optional: true, when: []graph.Op{graph.Gather, graph.ScatterAdd}, rewrite: indexColumns},
	{name: "cse", optional: true, rewrite: shareSubexpressions},
	{name: "dead-code", optional: true, rewrite: removeDead},
	{name: "accumulate", optional: true, when: []graph.Op{graph.ReduceScatter}, rewrite: accumulateEarly},
	{name: "lower", schedule: lower},
	{name: "fuse", optional: true, schedule: fuse},
	{name: "tidy", schedule: tidy},
	{name: "fuse-scatters", optional: true, forCPU: true, when: groupedProducts, schedule: fuseScatters},
	{name: "unstack", optional: true, forCPU: true, when: groupedProducts, schedule: unstack},
	{name: "foreach", optional: true, schedule: foreach},
	{name: "overlap", when: collectives, schedule: overlap},
	{name: "in-place", schedule: writeInPlace},
	{name: "offload", when: []graph.Op{graph.ReduceScatter, graph.AllReduce}, schedule: offload},
	{name: "memory", schedule: planMemory},
	{name: "repack", schedule: repack},
}

// precedence says which pass must come before which, and why.
var precedence = []struct{ first, then, why string }{
	{"inline", "widen", "a call's body has arithmetic on halves"},
	{"share-pieces", "sort-selections", "masks and pieces are recognised as alike by their operands"},
	{"sort-selections", "merge-scatters", "only the pieces of one split can be joined"},
	{"merge-splices", "merge-scatters", "until then, each piece is of another version of its tensor"},
	{"merge-scatters", "grouped-gemm", "a loop is grouped where all its pieces meet in one join"},
	{"grouped-gemm", "lower-pieces", "lowering pads the pieces, and hides the loop"},
	{"lower-pieces", "differentiate", "ragged values have no gradient rule"},
	{"fuse-loss", "widen", "casts would come between the projection and its loss"},
	{"fuse-attention", "widen", "it adds arithmetic on halves"},
	{"unfuse-factors", "expand", "it adds a softmax, which is a composite"},
	{"widen", "decompose", "a composite rounds once, and so does its gradient"},
	{"decompose", "differentiate", "a composite with no rule is differentiated through its parts"},
	{"differentiate", "vmap", "a gradient within a map is taken for one sample"},
	{"vmap", "defer-checks", "the checks wait for the backward pass's collectives too"},
	{"defer-checks", "prefetch", "no gather may pass the vote"},
	{"sum-steps", "batch-steps", "batching moves a step's gradients away from their sum"},
	{"batch-steps", "skip-ignored", "the chunks would be joined again"},
	{"skip-ignored", "chunk-loss", "it leaves the losses over few classes as they are"},
	{"chunk-loss", "expand", "each chunk has a cross_entropy, which is a composite"},
	{"expand", "widen-gradients", "expansions and gradient rules add arithmetic on halves"},
	{"unfold", "widen-convolutions", "tensor cores take halves as they are"},
	{"widen-convolutions", "doubles", "a convolution of f64 becomes a product"},
	{"doubles", "degenerate", "a product may become a sum of one term, or of none"},
	{"expand", "cse", "a gradient rule reuses the statistics that its operation's expansion computes"},
	{"sparse", "simplify", "a gradient that has been added onto another value is no longer seen to be sparse"},
	{"simplify", "columns", "the rules for gathers and scatters are for those of rows"},
	{"degenerate", "lower", "no kernel takes a size of 0"},
	{"fuse", "tidy", "fusion leaves stores that nothing reads"},
	{"tidy", "foreach", "loops over different shapes have one kernel only once they are coalesced"},
	{"tidy", "fuse-scatters", "a store that nothing reads would keep a product from moving"},
	{"fuse-scatters", "unstack", "no operand may follow those of the groups"},
	{"tidy", "unstack", "a copy is recognised by its one dimension, and tidying would drop the groups' operands"},
	{"unstack", "foreach", "it takes launches of one group each"},
	{"foreach", "overlap", "a wait stands before the first launch that needs it, so launches may no longer move"},
	{"overlap", "in-place", "only the final order says whether a buffer's old contents are still needed"},
	{"in-place", "offload", "buffers that share memory move to the host together"},
	{"offload", "memory", "each arena is laid out on its own"},
	{"memory", "repack", "it keeps the smaller layout"},
}

func init() {
	at := func(name string) int {
		return slices.IndexFunc(slices.Concat(preparing, compiling), func(p pass) bool { return p.name == name })
	}
	for _, c := range precedence {
		if at(c.first) < 0 || at(c.first) >= at(c.then) {
			panic(fmt.Sprintf("gocompile: internal error: the pass %s must precede %s: %s", c.first, c.then, c.why))
		}
	}
}

// Options controls a run of the passes. The zero value runs all that the CPU needs.
type Options struct {
	Off    []string // optional passes to leave out
	GPU    bool     // the program is for one
	Verify bool     // check the graph or the schedule after each pass, and panic if it is ill-formed
	// After, if set, is told of each pass that ran, how long it took, and the graph or program it left.
	After func(pass string, took time.Duration, g *graph.Graph, p *kernel.Program)
	// Remark, if set, is given sentences for the user, such as why a loop over experts was not grouped.
	Remark func(text string)
	// Recompute, if set, adds the pass of that name.
	Recompute *Recomputation
	// Extra holds further optional passes over core operations, by name, which run before lower. It
	// is for trying a pass out, and for testing the tools that find a faulty one.
	Extra map[string]func(*graph.Graph) *graph.Graph
}

// Optional returns the names of the passes that can be switched off, extra ones included, in order.
func (o Options) Optional() []string {
	var names []string
	for _, p := range slices.Concat(preparing, o.compiling()) {
		if p.optional {
			names = append(names, p.name)
		}
	}
	return names
}

// Prepare expands calls, ragged values, gradients, maps and the composites that have no gradient rule.
func Prepare(g *graph.Graph, o Options) *graph.Graph {
	s := schedule{graph: g}
	o.run(preparing, &s)
	return s.graph
}

// Interpretable lowers what a prepared graph may have that the reference interpreter does not know.
func Interpretable(g *graph.Graph) *graph.Graph { return chunkLoss(g) }

// Compile turns a prepared graph into a program.
func Compile(g *graph.Graph, o Options) *kernel.Program {
	s := schedule{graph: g, gpu: o.GPU, budgeted: o.Recompute != nil}
	o.run(o.compiling(), &s)
	return s.program()
}

func (o Options) compiling() []pass {
	var further []pass
	for _, name := range slices.Sorted(maps.Keys(o.Extra)) {
		further = append(further, pass{name: name, optional: true, rewrite: o.Extra[name]})
	}
	if o.Recompute != nil { // it goes by what lower will give memory, so no pass may come between them
		further = append(further, pass{name: "recompute", rewrite: func(g *graph.Graph) *graph.Graph { return o.Recompute.recompute(g, o.GPU) }})
	}
	at := slices.IndexFunc(compiling, func(p pass) bool { return p.schedule != nil })
	return slices.Concat(compiling[:at], further, compiling[at:])
}

func (o Options) run(table []pass, s *schedule) {
	for _, p := range table {
		applies := p.when == nil || slices.ContainsFunc(s.graph.Nodes, func(n *graph.Node) bool { return slices.Contains(p.when, n.Op) })
		if !applies || p.forGPU && !o.GPU || p.forCPU && o.GPU || p.optional && slices.Contains(o.Off, p.name) {
			continue
		}
		if p.remarks != nil && o.Remark != nil {
			for _, text := range p.remarks(s.graph) {
				o.Remark(text)
			}
		}
		began := time.Now()
		if p.rewrite != nil {
			s.graph = p.rewrite(s.graph)
		} else {
			p.schedule(s)
		}
		switch took := time.Since(began); {
		case o.After == nil:
		case p.rewrite != nil:
			o.After(p.name, took, s.graph, nil)
		default:
			o.After(p.name, took, nil, s.program())
		}
		if o.Verify {
			if err := s.verify(); err != nil {
				panic(fmt.Sprintf("gocompile: internal error: after the pass %s: %v", p.name, err))
			}
		}
	}
}
