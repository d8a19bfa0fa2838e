package report

import (
	"hash/maphash"
	"slices"
	"sync"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime"
)

// signature is equal for plans that launch the same kernels for the same lines, whatever their sizes.
// A report shows them as one graph, so that neither a model's layers nor its many lengths crowd it.
type signature uint64

var signatureSeed = maphash.MakeSeed()

// plan is what a report keeps of a runtime.Plan. Journals share it, and never change it.
type plan struct {
	outline
	stages []runtime.Stage // nil if they were not kept
	codes  []ptx.Code      // what a GPU runs, if the stages were kept

	// A page is rewritten many times, and its graphs are the costly part.
	packOnce sync.Once
	packed   packedView
}

// outline is the part of a plan that is cheap to keep.
type outline struct {
	signature               signature
	launches                []runtime.Launch
	peakBytes, scratchBytes int
	start                   graph.Pos // of its first operation, if known
}

func newPlan(p *runtime.Plan, tensorBytes int) *plan {
	o := outline{launches: p.Launches, peakBytes: tensorBytes + p.ScratchBytes, scratchBytes: p.ScratchBytes}
	var hash maphash.Hash
	hash.SetSeed(signatureSeed)
	for _, launch := range p.Launches {
		maphash.WriteComparable(&hash, launch.Name)
		maphash.WriteComparable(&hash, launch.Ops)
	}
	if len(p.Stages) > 0 {
		for _, n := range p.Stages[0].Graph.Nodes {
			if n.Pos != nil {
				maphash.WriteComparable(&hash, *n.Pos)
				if o.start.File == "" {
					o.start = *n.Pos
				}
			}
		}
	}
	o.signature = signature(hash.Sum64())
	if p.Stages == nil {
		return &plan{outline: o}
	}
	return &plan{outline: o, stages: p.Stages, codes: p.Codes}
}

// program returns what the last pass left, or an empty program if that was not kept.
func (p *plan) program() *kernel.Program {
	if n := len(p.stages); n > 0 && p.stages[n-1].Program != nil {
		return p.stages[n-1].Program
	}
	return &kernel.Program{}
}

// kernelUse is a kernel, and what one program uses it for.
type kernelUse struct {
	*kernel.Kernel
	name     string
	launches int
	sources  []*graph.Pos
}

// kernels returns each kernel once, in order of first launch.
func (p *plan) kernels() []*kernelUse {
	var uses []*kernelUse
	byName := map[string]*kernelUse{}
	for _, launch := range p.program().Launches {
		if len(launch.Calls) == 0 {
			continue
		}
		k := launch.Calls[0].Kernel
		name := k.Name()
		if byName[name] == nil {
			byName[name] = &kernelUse{Kernel: k, name: name}
			uses = append(uses, byName[name])
		}
		use := byName[name]
		use.launches++
		for _, pos := range launch.Sources {
			if !slices.ContainsFunc(use.sources, func(known *graph.Pos) bool { return *known == *pos }) {
				use.sources = append(use.sources, pos)
			}
		}
	}
	return uses
}
