// Package profile turns the runtime's samples into what people read: a [Trace] of a run, and a
// [Table] of one step's kernels against the machine's peaks.
package profile

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/units"
)

// sizes spells a launch's iteration space, or the extent of a foreach.
func sizes(s runtime.Sample) string {
	if s.Calls > 1 {
		return fmt.Sprintf("%s in %d", units.Grouped(s.Points), s.Calls)
	}
	if len(s.Dims) == 0 {
		return "1"
	}
	if s.Kind == kernel.Convolution.String() { // as a product: images and groups, outputs, steps, and each one's terms
		d := s.Dims
		s.Dims = []int{d[kernel.ImageDim], d[kernel.ConvGroupDim], d[kernel.OutputDim], graph.Len(d[kernel.StepDim:kernel.PlaceDim]), d[kernel.ChannelDim] * d[kernel.TapDim]}
	}
	dims := make([]string, len(s.Dims))
	for d, size := range s.Dims {
		dims[d] = strconv.Itoa(size)
	}
	return strings.Join(dims, "x")
}

// sources returns a launch's lines as file:line, beginning with the one that it was made for.
func sources(s runtime.Sample) []string {
	lines := make([]string, 0, len(s.Sources)+1)
	if s.Pos != nil {
		lines = append(lines, s.Pos.File+":"+strconv.Itoa(s.Pos.Line))
	}
	for _, pos := range s.Sources {
		if s.Pos == nil || *pos != *s.Pos {
			lines = append(lines, pos.File+":"+strconv.Itoa(pos.Line))
		}
	}
	return lines
}
