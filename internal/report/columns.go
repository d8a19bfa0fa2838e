package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/units"
)

// column is a listing that one pass left, and that the passes after it, if any, did not change.
type column struct {
	Passes  []string `json:"passes"`
	Summary string   `json:"summary"`
	Open    bool     `json:"open"` // at first
	Rows    []string `json:"rows"`
	Tags    []int    `json:"tags"` // by row

	took time.Duration
}

func newColumn(name, summary string) column {
	return column{Passes: []string{name}, Summary: summary, Rows: []string{}, Tags: []int{}}
}

func (c *column) add(row string, tag int) { c.Rows, c.Tags = append(c.Rows, row), append(c.Tags, tag) }

func (v *view) addColumns(p *plan) {
	for i, stage := range p.stages {
		var c column
		if stage.Program == nil {
			c = newColumn(stage.Pass, units.Count(len(stage.Graph.Nodes), "node"))
			v.listGraph(&c, stage.Graph, "")
		} else {
			c = newColumn(stage.Pass, summarise(stage.Program))
			v.listProgram(&c, stage.Program, i == len(p.stages)-1)
		}
		if n := len(v.Columns); n > 0 && slices.Equal(v.Columns[n-1].Rows, c.Rows) {
			v.Columns[n-1].Passes = append(v.Columns[n-1].Passes, stage.Pass)
		} else {
			c.took = stage.Took
			v.Columns = append(v.Columns, c)
		}
	}
	for i := range v.Columns {
		c := &v.Columns[i]
		if c.Open = i == 0 || i == len(v.Columns)-1; c.took > 0 {
			c.Summary += ", " + units.Duration(c.took)
		}
	}
	if uses := p.kernels(); len(uses) > 0 {
		v.Columns = append(v.Columns, v.kernelColumn(uses))
	}
}

func summarise(p *kernel.Program) string {
	kernels, checks, collectives := 0, 0, 0
	for _, launch := range p.Launches {
		switch {
		case launch.Check != nil:
			checks++
		case launch.Start != nil:
			collectives++
		case launch.Wait == nil:
			kernels++
		}
	}
	summary := units.Count(kernels, "launch")
	if checks > 0 {
		summary += ", " + units.Count(checks, "check")
	}
	if collectives > 0 {
		summary += ", " + units.Count(collectives, "collective")
	}
	return summary
}

// listGraph lists a graph in its text form, less the positions, for which the page has links.
func (v *view) listGraph(c *column, g *graph.Graph, indent string) {
	for _, n := range g.Nodes {
		bare := *n
		bare.Pos = nil
		c.add(indent+bare.String(), v.tag(n.Pos))
		if n.Sub != nil {
			v.listGraph(c, n.Sub, indent+"    ")
		}
	}
	for _, n := range g.Outputs {
		c.add(fmt.Sprintf("%soutput %%%d", indent, n.ID), v.tag(n.Pos))
	}
	for _, w := range g.Writes {
		c.add(fmt.Sprintf("%swrite %d %%%d", indent, w.Input, w.Value.ID), v.tag(w.Value.Pos))
	}
}

// listProgram gives each launch a row for what it computes, and one for each call's sizes and operands.
// Only a final program has its symbols, and its buffers' places in the arena.
func (v *view) listProgram(c *column, p *kernel.Program, final bool) {
	for i, launch := range p.Launches {
		tag := v.tag(launch.Sources...)
		if launch.Check != nil {
			c.add(fmt.Sprintf("#%d check %q", i, launch.Check.Text), tag)
			continue
		}
		if launch.Start != nil {
			c.add(fmt.Sprintf("#%d start %s", i, launch.Start), tag)
			continue
		}
		if launch.Wait != nil {
			c.add(fmt.Sprintf("#%d wait %s", i, launch.Wait), tag)
			continue
		}
		k := launch.Calls[0].Kernel
		kind, _ := launch.Describe()
		row := fmt.Sprintf("#%d %s%s", i, kind, arithmetic(k))
		if final {
			row += " ; " + k.Name()
		}
		c.add(row, tag)
		for _, call := range launch.Calls {
			words := []string{"   ", strings.ReplaceAll(fmt.Sprint(call.Dims), " ", ",")}
			for _, arg := range call.Args {
				for _, place := range arg.Places() {
					words = append(words, operandName(p, place, final))
				}
			}
			c.add(strings.Join(words, " "), tag)
		}
	}
}

// arithmetic lists what has been fused into a kernel.
func arithmetic(k *kernel.Kernel) string {
	var s strings.Builder
	for _, in := range k.Body {
		if len(in.Args) > 0 {
			s.WriteString(" " + in.Op.String())
		}
	}
	if s.Len() == 0 {
		return ""
	}
	return ":" + s.String()
}

func operandName(p *kernel.Program, a kernel.Access, placed bool) string {
	if a.Buffer == kernel.NoBuffer {
		return "iota"
	}
	var name string
	switch b := p.Buffers[a.Buffer]; {
	case b.Place == kernel.Input:
		name = "in" + strconv.Itoa(b.At)
	case b.Place == kernel.Output:
		name = "out" + strconv.Itoa(b.At)
	case b.Place == kernel.Scalars:
		name = "scalars"
	case placed && b.Place == kernel.HostArena:
		name = "host@" + strconv.Itoa(b.At)
	case placed:
		name = "arena@" + strconv.Itoa(b.At)
	default:
		name = "t" + strconv.Itoa(int(a.Buffer))
	}
	if a.Offset != 0 {
		name += "+" + strconv.Itoa(a.Offset)
	}
	return name
}

func (v *view) kernelColumn(uses []*kernelUse) column {
	c := newColumn("kernels", units.Count(len(uses), "kernel"))
	c.Open = true
	for _, use := range uses {
		tag := v.tag(use.sources...)
		c.add(use.name+" ; "+units.Count(use.launches, "launch"), tag)
		for line := range strings.SplitSeq(use.String(), "\n") {
			c.add("  "+strings.TrimSpace(line), tag)
		}
		c.add("", 0)
	}
	return c
}
