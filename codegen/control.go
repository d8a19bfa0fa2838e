package codegen

import (
	"github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/value"
)

// Var is a variable that loops carry and conditionals merge. It lives in registers, and goes out of
// scope with the loop body or the branch that declared it.
type Var struct{ current Value }

// Var declares a variable with the type and the value of initial.
func (f *Func) Var(initial Value) *Var {
	v := &Var{initial}
	f.vars = append(f.vars, v)
	return v
}

// Vars declares n variables that start out alike.
func (f *Func) Vars(n int, initial Value) []*Var {
	vars := make([]*Var, n)
	for i := range vars {
		vars[i] = f.Var(initial)
	}
	return vars
}

// Get returns the variable's value.
func (v *Var) Get() Value { return v.current }

// Set assigns x to the variable.
func (v *Var) Set(x Value) {
	x = x.Splat(v.current.Lanes)
	mustMatch(v.current.Type, x.Type)
	v.current = x
}

// snapshot returns the values of the variables in scope.
func (f *Func) snapshot() []Value {
	values := make([]Value, len(f.vars))
	for i, v := range f.vars {
		values[i] = v.current
	}
	return values
}

// enter appends block to the function and continues there.
func (f *Func) enter(block *ir.Block) {
	block.Parent = f.ir
	f.ir.Blocks = append(f.ir.Blocks, block)
	f.block = block
}

// If runs then when the scalar cond holds.
func (f *Func) If(cond Value, then func()) { f.IfElse(cond, then, func() {}) }

// IfElse runs then or otherwise. If cond is a constant, only one of them is emitted.
func (f *Func) IfElse(cond Value, then, otherwise func()) {
	mustMatch(Bool.Scalar(), cond.Type)
	before := f.snapshot()
	if holds, ok := cond.Known(); ok {
		if holds != 0 {
			then()
		} else {
			otherwise()
		}
		f.vars = f.vars[:len(before)]
		return
	}
	yes, no, join := ir.NewBlock(""), ir.NewBlock(""), ir.NewBlock("")
	f.block.NewCondBr(cond.ir, yes, no)
	branch := func(start *ir.Block, body func()) (*ir.Block, []Value) {
		for i, v := range f.vars {
			v.current = before[i]
		}
		f.enter(start)
		body()
		f.vars = f.vars[:len(before)]
		f.block.NewBr(join)
		return f.block, f.snapshot()
	}
	yesEnd, yesValues := branch(yes, then)
	noEnd, noValues := branch(no, otherwise)
	f.enter(join)
	for i, v := range f.vars {
		if yesValues[i] != noValues[i] {
			v.current.ir = join.NewPhi(ir.NewIncoming(yesValues[i].ir, yesEnd), ir.NewIncoming(noValues[i].ir, noEnd))
		}
	}
}

// carried is a variable's value at the top of a loop. It becomes a phi if the body turns out to
// assign the variable, and stays the value from before the loop otherwise.
type carried struct{ value.Value }

// Do runs body, and runs it again for as long as it returns true.
func (f *Func) Do(body func() (again Value)) {
	before, entry := f.snapshot(), f.block
	top, exit := ir.NewBlock(""), ir.NewBlock("")
	entry.NewBr(top)
	f.enter(top)
	atTop := make([]*carried, len(before))
	for i, v := range f.vars {
		atTop[i] = &carried{before[i].ir}
		v.current.ir = atTop[i]
	}
	again := body()
	f.block.NewCondBr(again.ir, top, exit)
	f.vars = f.vars[:len(before)]

	var phis []ir.Instruction
	for i, v := range f.vars {
		if v.current.ir == atTop[i] {
			v.current = before[i]
			continue
		}
		phi := ir.NewPhi(ir.NewIncoming(before[i].ir, entry), ir.NewIncoming(v.current.ir, f.block))
		atTop[i].Value = phi
		phis = append(phis, phi)
	}
	top.Insts = append(phis, top.Insts...)
	f.enter(exit)
}

// While runs body for as long as cond holds. cond is emitted twice.
func (f *Func) While(cond func() Value, body func()) {
	f.If(cond(), func() {
		f.Do(func() Value {
			body()
			return cond()
		})
	})
}

// For runs body for i = begin, begin+step, ... while i < end.
func (f *Func) For(begin, end Value, step int, body func(i Value)) {
	f.ForBy(begin, end, f.Int(step), body)
}

// ForBy is For with a step that is known only at run time.
func (f *Func) ForBy(begin, end, step Value, body func(i Value)) {
	f.If(begin.Lt(end), func() { f.count(begin, end, step, body) })
}

// Loop is For over a range that is known not to be empty.
func (f *Func) Loop(begin, end Value, step int, body func(i Value)) {
	f.count(begin, end, f.Int(step), body)
}

func (f *Func) count(begin, end, step Value, body func(i Value)) {
	defer func(scope int) { f.vars = f.vars[:scope] }(len(f.vars))
	if first, limit, ok := bothKnown(begin, end); ok && step.is(limit-first) {
		body(begin)
		return
	}
	i := f.Var(begin)
	f.Do(func() Value {
		body(i.Get())
		i.Set(i.Get().Add(step))
		return i.Get().Lt(end)
	})
}

// ForVectors covers [begin, end) with vectors. body is emitted twice: without a mask for the whole
// vectors, and with one for the tail.
func (f *Func) ForVectors(begin, end Value, lanes int, body func(i, mask Value)) {
	rest := end.Sub(begin).And(f.Int(lanes - 1))
	tail := end.Sub(rest)
	f.For(begin, tail, lanes, func(i Value) { body(i, Value{}) })
	f.If(rest.Ne(f.Int(0)), func() { body(tail, rest.FirstLanes(lanes)) })
}
