package machine

import "fmt"

// What happens before what in a block is kept in vector clocks. An agent is anything that touches shared
// memory in its own time. Each access bears its agent's stamp, each warp has a clock that says how far
// it knows every agent to have got, and barriers pass that knowledge on.

type agent uint8

const maxAgents = 256

// role is a kind of agent. A block has one for each warp of the first four, then one for each warpgroup,
// and then one for each mbarrier.
type role int

const (
	warpAgent     role = iota // time goes up whenever the warp signals others
	fencedAgent               // the same times, as far as a fence.proxy.async has covered them
	copyAgent                 // time counts the warp's cp.async
	bulkAgent                 // time counts its bulk stores
	productAgent              // time counts groups of wgmma
	mbarrierAgent             // time counts phases, which stamp the copies that they wait for
)

func (b *block) agent(r role, i int) agent {
	n := len(b.warps)
	if r == mbarrierAgent {
		return agent(int(productAgent)*n + (n+3)/4 + i)
	}
	return agent(int(r)*n + i)
}

type clock [maxAgents]uint32

// learn adds what another clock knows.
func (b *block) learn(c, other *clock) {
	for i, t := range other[:b.agents] {
		c[i] = max(c[i], t)
	}
}

// signal adds what the warp knows to a barrier's clock. What it does from now on is not covered.
func (w *warp) signal(c *clock) {
	w.block.learn(c, &w.clock)
	w.tick()
}

func (w *warp) tick() { w.clock[w.index]++ }

// stamp says who made an access, and when. The zero stamp is of no access, and comes before everything.
type stamp struct {
	time  uint32
	agent agent
	lane  uint8  // of a warp, or noLane
	line  uint16 // zero if it does not fit
}

const (
	noLane       = 32 // the access is the whole warp's, or another agent's
	severalLanes = 33
	atomicLane   = 34
)

func (w *warp) stampOf(a agent, time uint32) stamp {
	s := stamp{time: time, agent: a, lane: noLane}
	if w.at.line < 1<<16 {
		s.line = uint16(w.at.line)
	}
	return s
}

// now returns the stamp of an ordinary access by the warp.
func (w *warp) now() stamp { return w.stampOf(agent(w.index), w.clock[w.index]) }

// describe says what an access was, and what would have ordered it before another.
func (b *block) describe(s stamp, verb string) string {
	n, a := len(b.warps), int(s.agent)
	switch {
	case s.agent >= b.agent(mbarrierAgent, 0):
		return fmt.Sprintf("the bulk copy of line %d may still be writing, with no wait for that phase of its mbarrier", s.line)
	case s.agent >= b.agent(productAgent, 0):
		return fmt.Sprintf("the wgmma of line %d in warpgroup %d may still be reading, with no wait for its group and barrier after", s.line, a-int(productAgent)*n)
	case s.agent >= b.agent(bulkAgent, 0):
		return fmt.Sprintf("the bulk store of line %d in warp %d may still be reading, with no wait for its group and barrier after", s.line, a%n)
	case s.agent >= b.agent(copyAgent, 0):
		return fmt.Sprintf("the cp.async of line %d in warp %d may still be writing, with no wait for its group and barrier after", s.line, a%n)
	case s.lane < warpSize:
		return fmt.Sprintf("thread %d %s at line %d, with no barrier between", a*warpSize+int(s.lane), verb, s.line)
	}
	return fmt.Sprintf("warp %d %s at line %d, with no barrier between", a, verb, s.line)
}

func fence(d *decoder) action {
	d.option("sc", "acq_rel", "acquire", "release")
	d.has("mbarrier_init")
	d.need("cta", "cluster", "gpu", "gl", "sys")
	return nothing
}

func nothing(*warp, uint32) {}

// proxyFence makes all the ordinary writes that the warp knows of visible to TMA and wgmma.
func proxyFence(d *decoder) action {
	if d.option("global", "shared::cta", "shared::cluster") == "global" {
		return nothing
	}
	return func(w *warp, _ uint32) {
		n := len(w.block.warps)
		copy(w.clock[w.block.agent(fencedAgent, 0):][:n], w.clock[:n])
		w.tick()
	}
}
