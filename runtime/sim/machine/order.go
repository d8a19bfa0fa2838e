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

func (w *warp) tick() { w.know(agent(w.index), w.clock[w.index]+1) }

// knowledge is a warp's. What only some of its threads have waited for is theirs alone, until the warp
// synchronises.
type knowledge struct {
	clock   clock  // all that any thread knows
	unaware uint32 // the lanes that know only what is common
	common  clock
	copied  uint32 // the cp.async that each thread knows of, beyond its own
}

// know tells all the threads how far an agent has got.
func (k *knowledge) know(a agent, time uint32) {
	k.clock[a], k.common[a] = max(k.clock[a], time), max(k.common[a], time)
}

// observe adds a barrier's clock to what some lanes know.
func (w *warp) observe(c *clock, mask uint32) {
	if w.unaware&w.live == 0 && mask != w.live {
		w.unaware, w.common = w.live, w.clock
	}
	w.unaware &^= mask
	w.block.learn(&w.clock, c)
	w.copied = max(w.copied, c[w.copier])
}

// pool shares what each thread knows with the others.
func (w *warp) pool() { w.unaware, w.copied = 0, w.clock[w.copier] }

// known returns what all of some lanes know.
func (k *knowledge) known(mask uint32) *clock {
	if k.unaware&mask != 0 {
		return &k.common
	}
	return &k.clock
}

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
		n, fenced := len(w.block.warps), w.block.agent(fencedAgent, 0)
		copy(w.clock[fenced:][:n], w.clock[:n])
		copy(w.common[fenced:][:n], w.common[:n])
		w.tick()
	}
}
