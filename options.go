package gocompile

import (
	"github.com/gocompile/gocompile/internal/report"
	"github.com/gocompile/gocompile/trace"
)

// Option changes how [Compile] treats a function.
type Option func(*options)

type options struct {
	report         *Report
	keepPasses     bool
	fullGraph      bool
	recompileLimit int // as trace.Config has it
	budget         *int
}

// Into makes the function add what it does to a report. Several functions may share one.
func Into(report *Report) Option { return func(o *options) { o.report = report } }

// KeepPasses gives the report of [Into] the graph after each pass, and the kernels, for
// [Report.WriteHTML] to show. That makes planning slower, and holds memory for the latest few graphs.
func KeepPasses() Option { return func(o *options) { o.keepPasses = true } }

// FullGraph makes a break an error, which says where it is and how to remove it. So is passing the
// recompile limit.
func FullGraph() Option { return func(o *options) { o.fullGraph = true } }

// RecompileLimit sets how many calls after the first may need new kernels. Once more have, the
// function runs eagerly, and warns once. The default is 32. New sizes seldom need new kernels.
func RecompileLimit(calls int) Option {
	return func(o *options) {
		if o.recompileLimit = calls; calls == 0 {
			o.recompileLimit = -1
		}
	}
}

// MemoryBudget bounds each graph's scratch memory, which [Report.ScratchBytes] gives. If a graph would take more, its
// backward pass computes some values of the forward pass again, chosen to add the least work. Results do not
// change. A budget that cannot be met is an error, which gives the least that can.
//
// Backward must be called inside the function, and the budget of a function that another one calls is ignored.
func MemoryBudget(bytes int) Option { return func(o *options) { o.budget = &bytes } }

func (o options) config() trace.Config {
	config := trace.Config{FullGraph: o.fullGraph, RecompileLimit: o.recompileLimit, Budget: o.budget}
	report.Attach(&config, o.report.journal(), o.keepPasses)
	return config
}
