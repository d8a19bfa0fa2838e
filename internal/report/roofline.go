package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/runtime/units"
)

// Roofline is a model of the time that a GPU would take for a document's kernels.
type Roofline struct {
	backend.Card
	backend.Cost
	// LoopBytes is the traffic of the loops and reductions before the last product, and UpdateBytes that of those after it.
	LoopBytes       int     `json:"loop_bytes"`
	UpdateBytes     int     `json:"update_bytes"`
	TokensPerSecond float64 `json:"tokens_per_second,omitempty"` // for the caller to set
}

// newRoofline returns nil if there is no card.
func newRoofline(card *backend.Card, kernels []Kernel) *Roofline {
	if card == nil {
		return nil
	}
	r := &Roofline{Card: *card}
	for _, k := range kernels {
		switch r.Add(k.Cost); k.Kind {
		case "pointwise", "reduction", "foreach":
			r.UpdateBytes += k.Bytes
		case "gemm", "grouped_gemm":
			r.LoopBytes, r.UpdateBytes = r.LoopBytes+r.UpdateBytes, 0
		}
	}
	return r
}

// rooflineText returns the totals, and a row for each kernel from the slowest down.
func (d *Document) rooflineText() string {
	r := d.Roofline
	if r == nil {
		return ""
	}
	var s strings.Builder
	fmt.Fprintf(&s, "roofline    %s", units.Duration(r.Time))
	if r.TokensPerSecond > 0 {
		fmt.Fprintf(&s, ", or %s tokens/s", units.Grouped(int(r.TokensPerSecond)))
	}
	fmt.Fprintf(&s, ": a model, not a measurement, of an %s at %.0f TFLOP/s in bf16 and %.1f TB/s\n", r.Name, r.HalfFLOPs/1e12, r.Bandwidth/1e12)
	if d.Ranks > 1 || d.HostBytes > 0 {
		s.WriteString("            it leaves out the time of collectives and of the bus to the host\n")
	}
	fmt.Fprintf(&s, "loops       move %.1f GB in the forward and backward passes, and %.1f GB after the last product\n", float64(r.LoopBytes)/1e9, float64(r.UpdateBytes)/1e9)

	type row struct {
		Kernel
		launches int
	}
	var rows []*row
	byName := map[string]*row{}
	for _, k := range d.Kernels {
		if byName[k.Name] == nil {
			byName[k.Name] = &row{Kernel: Kernel{Name: k.Name}}
			rows = append(rows, byName[k.Name])
		}
		byName[k.Name].launches++
		byName[k.Name].Add(k.Cost)
	}
	slices.SortStableFunc(rows, func(a, b *row) int { return cmp.Compare(b.Time, a.Time) })
	fmt.Fprintf(&s, "  %5s %10s %12s %9s  %s\n", "grids", "GB", "GFLOP", "ms", "kernel")
	for _, k := range rows {
		fmt.Fprintf(&s, "  %5d %10.3f %12.3f %9.3f  %s\n", k.launches, float64(k.Bytes)/1e9, float64(k.FLOPs)/1e9, 1e3*k.Time.Seconds(), k.Name)
	}
	return s.String()
}
