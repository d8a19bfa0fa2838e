package trace

import "time"

// call is the part of a recorder that lasts across breaks.
type call struct {
	function *Function
	observer Observer
	mode     *mode
	single   bool // it ends with its one operation

	compiled, fullGraph bool // the goroutine is inside a function that is
	region, regions     int  // the present recompute tag, and the last
	observations        []func()

	// failure is why a break could not be made. It fails the call even if its panic is recovered, as
	// package fmt does around String: the code that follows would build on work that was undone.
	failure any

	breaks      int
	interrupted bool          // it is in the middle of a break
	discounted  time.Duration // the time of that break which it did not cause
	watched     []watched     // of the breaks that have put off learning for the first time
	learnedLate bool
	newKernels  int
	fellBack    bool
}

// whole records the outermost call. If a break in it failed, that is its error, rather than whatever
// followed from it.
func (c *call) whole(f *Function, body func()) {
	defer func() {
		if c.failure != nil && recover() != nil {
			panic(c.failure)
		}
	}()
	enclose(func() { c.include(f, body) })
	if c.failure != nil {
		panic(c.failure)
	}
}

// include records a call of f as part of the present one.
func (c *call) include(f *Function, body func()) {
	defer func(compiled, fullGraph bool) { c.compiled, c.fullGraph = compiled, fullGraph }(c.compiled, c.fullGraph)
	c.compiled, c.fullGraph = c.compiled || !f.implicit, c.fullGraph || f.config.FullGraph
	if c.observer == nil || f.config.Observer != nil && isBystander(c.observer) {
		c.observer = f.config.Observer
	}
	body()
}

// isBystander reports whether an observer is there only because the environment asked for it. It then
// yields to an inner function's, which tells the environment too.
func isBystander(o Observer) bool {
	b, ok := o.(interface{ Bystander() bool })
	return ok && b.Bystander()
}

// discount leaves the time since began out of the present break's cost.
func (c *call) discount(began time.Time) { c.discounted += time.Since(began) }

// finish counts the call, and reports it.
func (c *call) finish() {
	c.collectWatched()
	f := c.function
	recompiled := !f.implicit && f.called.Swap(true) && c.newKernels > 0 && !c.learnedLate
	if recompiled {
		f.recompiles.Add(1)
	}
	if c.observer != nil {
		c.observer.Called(recompiled, c.fellBack)
	}
}

func (c *call) explains() bool { return c.observer != nil && !c.single && !c.function.implicit }
