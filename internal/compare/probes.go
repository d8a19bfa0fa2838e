package compare

import (
	"slices"

	"github.com/gocompile/gocompile/internal/approx"
)

// probes are further eager instances, which measure the rounding noise of each step by starting it
// from a nudged state. They are built only when a difference exceeds the tolerance, and kept from then.
type probes struct {
	nudged []*instance
	// repeat is not nudged. It must equal the eager instance, or anything at all would pass for noise.
	repeat  *instance
	erratic bool // it did not
	broken  bool // a nudged step failed, so there is nothing to measure
}

// have reports whether the given probe has taken the present step, and builds it if need be.
func (p *probes) have(c *comparison, probe int) bool {
	if p.repeat == nil {
		p.repeat = c.eagerly()
		p.erratic = c.catchUp(p.repeat) != nil || !p.repeats(c)
	}
	if p.erratic || p.broken || c.number == 0 || probe >= approx.Probes {
		return false
	}
	if probe == len(p.nudged) {
		p.nudged = append(p.nudged, c.eagerly())
		p.broken = c.catchUp(p.nudged[probe]) != nil || !p.stepNudged(c, probe)
	}
	return !p.broken
}

// step takes the present step in the probes that exist.
func (p *probes) step(c *comparison) {
	if p.repeat != nil && !p.erratic {
		p.erratic = !p.repeats(c)
	}
	for probe := range p.nudged {
		p.broken = p.broken || !p.stepNudged(c, probe)
	}
}

func (p *probes) stepNudged(c *comparison, probe int) bool {
	p.nudged[probe].nudge(probe, c.eager, c.coarsest)
	return c.advance(p.nudged[probe]) == nil
}

func (p *probes) repeats(c *comparison) bool {
	return c.advance(p.repeat) == nil && !slices.ContainsFunc(c.eager.entries(), func(e entry) bool {
		want, err := e.read()
		got, ok := p.repeat.value(e.path)
		return err == nil && (!ok || !approx.Identical(got, want))
	})
}

func (p *probes) follow(leader *instance) {
	for _, in := range p.nudged {
		in.follow(leader)
	}
}
