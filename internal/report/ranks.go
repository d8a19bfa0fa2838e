package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/runtime/units"
)

// Traffic adds up one kind of collective, for one rank.
type Traffic struct {
	Kind  string `json:"kind"`
	Count int    `json:"count"`
	Bytes int    `json:"bytes"` // sent, and as many received, if the ranks form a ring
}

// countTraffic adds a run's collectives to the journal's, which stay in the order of their kinds' names.
func (j *Journal) countTraffic(p *runtime.Plan) {
	for _, e := range p.Exchanges {
		kind := e.Op.String()
		at, found := slices.BinarySearchFunc(j.traffic, kind, func(t Traffic, kind string) int { return strings.Compare(t.Kind, kind) })
		if !found {
			j.traffic = slices.Insert(j.traffic, at, Traffic{Kind: kind})
		}
		j.traffic[at].Count++
		j.traffic[at].Bytes += e.Sent(ranks.Current().Size)
	}
}

// ranksText returns the lines on what one rank holds and sends, if there is anything to say.
func (d *Document) ranksText() string {
	var s strings.Builder
	if d.HostBytes > 0 {
		fmt.Fprintf(&s, "offloaded   %s more, in host memory\n", units.Bytes(d.HostBytes))
	}
	if d.Ranks > 0 {
		fmt.Fprintf(&s, "ranks       %d; these figures are rank 0's, whose shards are the largest\n", d.Ranks)
		fmt.Fprintf(&s, "shards      %s of weights, gradients and optimizer state\n", units.Bytes(d.StateBytes))
	}
	if len(d.Traffic) > 0 {
		total := 0
		for _, t := range d.Traffic {
			total += t.Bytes
		}
		fmt.Fprintf(&s, "traffic     %s sent, and as much received\n", units.Bytes(total))
	}
	for _, t := range d.Traffic {
		fmt.Fprintf(&s, "  %5d %-14s %s\n", t.Count, t.Kind, units.Bytes(t.Bytes))
	}
	return s.String()
}
