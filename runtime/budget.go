package runtime

import (
	"fmt"
	"math"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/runtime/units"
)

// The prices that are tried for a byte of memory: a ladder from below an elementwise operation's to above any product's.
const (
	lowestPrice   = 4
	rungs         = 1023
	rungsToDouble = 64
)

// OverBudget is the error of a graph whose scratch memory cannot be brought within a budget.
type OverBudget struct{ Budget, Least int }

func (e OverBudget) Error() string {
	return fmt.Sprintf("MemoryBudget: the graph's scratch memory does not fit in %d bytes; the least budget that can be met is %d bytes (%s)",
		e.Budget, e.Least, units.Bytes(e.Least))
}

// Fit returns the cheapest trade of work for memory with which a prepared graph's scratch is within a budget, or
// nil if it needs none. It bisects the ladder of prices, and judges each by a whole plan. A budget of the least that
// it met on the way takes the same way, and so is met.
func (d *Device) Fit(g *graph.Graph, budget int, options passes.Options) (*Trade, error) {
	options.After, options.Verify = nil, false
	scratch := func(r *passes.Recomputation) int {
		options.Recompute = r
		p, _ := d.described.Plan(g, backend.Options{Passes: options, TF32: d.tf32, Describe: true}) // only building kernels can fail
		return p.ScratchBytes
	}
	unbounded := scratch(nil)
	if unbounded <= budget {
		return nil, nil
	}
	var best *Trade
	least := unbounded
	for low, high := 0, rungs; low < high; {
		rung := (low + high) / 2
		r := passes.Recomputation{Price: lowestPrice * math.Exp2(float64(rung)/rungsToDouble)}
		if bytes := scratch(&r); bytes <= budget {
			high, best = rung, &Trade{Recomputation: r, Budget: budget, Unbounded: unbounded}
		} else {
			low, least = rung+1, min(least, bytes)
		}
	}
	if best == nil {
		return nil, OverBudget{budget, least}
	}
	return best, nil
}
