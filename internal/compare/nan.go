package compare

import (
	"fmt"

	"github.com/gocompile/gocompile/internal/blame"
	"github.com/gocompile/gocompile/trace"
)

// NaN is the first step that left a NaN in its results or its state.
type NaN struct {
	Step      int              `json:"step"` // from 1, or 0 for the constructor
	Path      string           `json:"path"` // of the first value that holds one
	Operation *blame.Operation `json:"operation,omitempty"`
}

func (n *NaN) Error() string {
	text := fmt.Sprintf("%s has a NaN after %s", n.Path, stepName(n.Step))
	switch {
	case n.Operation != nil:
		return text + "\nfirst operation that makes a NaN: " + n.Operation.String()
	case n.Step > 0:
		return text + "\nno recorded operation makes it: it comes in with the data, or from Go code, Disable or a custom operation"
	}
	return text
}

func (c *comparison) findNaN() *NaN {
	for _, e := range c.eager.entries() {
		if a, err := e.read(); err == nil && a.HasNaN() {
			return &NaN{c.number, e.path, c.makerOfNaN()}
		}
	}
	return nil
}

// makerOfNaN takes the present step again as one compiled function, so that the parts which the user
// left eager are recorded too.
func (c *comparison) makerOfNaN() *blame.Operation {
	in := c.capturing()
	if c.number == 0 || c.catchUp(in) != nil {
		return nil
	}
	// The graphs that ran are worth searching even if the step then failed.
	_ = in.advance(c.number, func() (result any, _ error) {
		trace.NewFunction(trace.Config{}).Call(func() { result = in.Step(c.number - 1) })
		return result, nil
	})
	for _, run := range in.runs {
		if operation, _ := blame.FindNaN(run); operation != nil {
			return operation
		}
	}
	return nil
}
