package cpu

import (
	"time"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/cpu/threads"
)

// estimate returns how long a launch takes by the costs of its tasks, once it is cut up for some threads. Work that
// the cuts repeat counts, and so do threads left idle. Memory's bandwidth and the wait between phases do not.
func estimate(target cpu.Target, calls []kernel.Call, workers int) time.Duration {
	target.Threads = workers
	var phases []cpu.Phase
	for _, c := range calls {
		own := target.Bind(c).Phases
		if phases == nil {
			phases = make([]cpu.Phase, len(own))
		}
		for i, p := range own {
			phases[i] = phases[i].And(p)
		}
	}
	total := 0.0
	for _, p := range phases {
		total += threads.Estimate(workers, p.Tasks, p.Cost)
	}
	return time.Duration(total)
}
