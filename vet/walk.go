package vet

import (
	"slices"
	"strconv"
)

// A walker runs outlines on sets of possible values. It takes both sides of a branch, and a loop once.
type walker struct {
	program *program
	own     string // the path of the package being checked
	report  func(finding)

	globals  map[string]values
	origins  origin
	stack    []*site
	active   map[*function]int
	visits   map[*function]int
	steps    int
	base     int        // the depth of the stack at which the present walk began
	literals []*closure // the own package's, as made outside compiled calls
	compiled []compiledFunction

	call  *compiledCall // nil outside one
	eager bool          // within a call, in code that the tracer does not record
}

// A compiledFunction is a function that reached Compile, and the calls that took it there.
type compiledFunction struct {
	value
	stack []*site
}

type compiledCall struct {
	origin  origin
	start   int // the place of the call of Compile in the stack
	written map[origin]bool
}

// maxCompiled ends the walk of a function that compiles itself.
const maxCompiled = 1024

// walk runs entry, and then each function that it gave to Compile. Those come last because they may use
// variables that are set after they are compiled.
func walk(p *program, own string, entry *function, report func(finding)) {
	w := &walker{
		program: p, own: own, report: report,
		globals: map[string]values{}, active: map[*function]int{}, visits: map[*function]int{},
	}
	w.enter(&closure{code: entry}, nil)
	// A handler or a command's action may be called by no code that has an outline.
	for i := 0; i < len(w.literals); i++ {
		if c := w.literals[i]; w.visits[c.code] == 0 {
			w.enter(c, nil)
		}
	}
	for i := 0; i < min(len(w.compiled), maxCompiled); i++ {
		w.runCompiled(w.compiled[i])
	}
}

func (w *walker) runCompiled(f compiledFunction) {
	clear(w.visits)
	w.call = &compiledCall{w.newOrigin(), len(f.stack) - 1, map[origin]bool{}}
	w.stack, w.steps, w.base = slices.Clone(f.stack), 0, len(f.stack)+1
	var args []values
	if code := f.closure.code; code != nil {
		for range code.Params[len(f.closure.receiver):] {
			args = append(args, heldIn(w.newOrigin()))
		}
	}
	w.invoke(values{f.value}, args, f.named)
}

func (w *walker) newOrigin() origin {
	w.origins++
	return w.origins
}

func (w *walker) recording() bool { return w.call != nil && !w.eager }

func (w *walker) eagerly(run func()) {
	defer func(was bool) { w.eager = was }(w.eager)
	w.eager = true
	run()
}

// unseen returns the result of a tensor operation, or of code that has no outline.
func (w *walker) unseen() values {
	switch {
	case w.recording():
		return values{{kind: computed, origin: w.call.origin}}
	case w.call != nil:
		return heldIn(w.newOrigin())
	}
	return heldIn(outsideState)
}

// run reports whether control can reach the end of body.
func (w *walker) run(f *frame, body []*stmt) bool {
	for _, s := range body {
		switch s.Op {
		case doEval:
			w.eval(f, s.X)
		case doDefine:
			f.variables[s.Target.Variable] = w.eval(f, s.X)
		case doReplace:
			f.owner(s.Target.Variable).variables[s.Target.Variable] = w.eval(f, s.X)
		case doAssign:
			w.assign(f, s.Target, w.eval(f, s.X))
		case doIf:
			cond, known := w.truth(f, s.X)
			pastBody := (!known || cond) && w.run(f, s.Body)
			pastElse := (!known || !cond) && w.run(f, s.Else)
			if !pastBody && !pastElse {
				return false
			}
		case doBlock:
			w.run(f, s.Body)
		case doRange:
			w.rangeOver(f, s)
		case doDefer:
			f.function().deferred = append(f.function().deferred, s.X)
		case doGo:
			// A recording belongs to one goroutine.
			w.eagerly(func() { w.eval(f, s.X) })
		case doReturn:
			result := w.eval(f, s.X)
			f.function().result = f.function().result.or(result)
			return false
		case doJump:
			return false
		}
	}
	return true
}

func (w *walker) assign(f *frame, target *expr, x values) {
	switch target.Op {
	case opLocal:
		variables := f.owner(target.Variable).variables
		variables[target.Variable] = variables[target.Variable].or(x)
	case opGlobal:
		w.globals[target.Name] = w.global(target.Name).or(x)
	case opField:
		w.evalAll(f, target.Args)[0].store(target.Name, x)
	}
}

func (w *walker) rangeOver(f *frame, s *stmt) {
	subject, body := w.eval(f, s.X), w.eval(f, s.Target)
	before := w.visits[s.Target.Literal]
	w.invoke(subject.only(callable), []values{body}, s.Target.Site)
	if w.visits[s.Target.Literal] == before {
		args := []values{{{}}, {{}}}
		args[max(s.Element, 0)] = subject.load(elements)
		w.enter(body[0].closure, args)
	}
}

func (w *walker) global(name string) values {
	if _, seen := w.globals[name]; !seen {
		w.globals[name] = heldIn(outsideState)
		if initializer := w.program.functions[name]; initializer != nil {
			defer func(call *compiledCall) { w.call = call }(w.call)
			w.call = nil
			// Code that the walk does not pass may assign it too.
			w.globals[name] = w.globals[name].or(w.enter(&closure{code: initializer}, nil))
		}
	}
	return w.globals[name]
}

// truth evaluates a condition. Only a constant, or what follows from IsCompiling, is known: a variable
// that holds a constant may change in a later round of a loop.
func (w *walker) truth(f *frame, cond *expr) (truth, known bool) {
	if cond.Op == opConstant {
		return cond.Name == "true", true
	}
	text, known := w.eval(f, cond).text(mode)
	return text == "true", known
}

func boolean(truth, known bool) values {
	if !known {
		return values{{}}
	}
	return values{{kind: mode, text: strconv.FormatBool(truth)}}
}

func (w *walker) evalAll(f *frame, list []*expr) []values {
	all := make([]values, len(list))
	for i, e := range list {
		all[i] = w.eval(f, e)
	}
	return all
}

func (w *walker) eval(f *frame, e *expr) values {
	vs := w.evalUntyped(f, e).as(e.Type)
	w.steps += 1 + len(vs)
	return vs
}

func (w *walker) evalUntyped(f *frame, e *expr) (out values) {
	switch e.Op {
	case opNot:
		truth, known := w.truth(f, e.Args[0])
		return boolean(!truth, known)
	case opAnd, opOr:
		decisive := e.Op == opOr
		left, leftKnown := w.truth(f, e.Args[0])
		if leftKnown && left == decisive {
			return boolean(left, true)
		}
		right, rightKnown := w.truth(f, e.Args[1])
		return boolean(right, rightKnown && (leftKnown || right == decisive))
	}
	args := w.evalAll(f, e.Args)
	switch e.Op {
	case opConstant:
		return values{{kind: literal, text: e.Name}}
	case opLocal:
		return f.owner(e.Variable).variables[e.Variable]
	case opGlobal:
		return w.global(e.Name)
	case opField:
		return args[0].load(e.Name)
	case opFunc:
		return w.declared(e.Name, args, e.Site)
	case opMethod:
		return w.methods(args[0], e.Name, e.Site, 0)
	case opLiteral:
		c := &closure{code: e.Literal, outer: f}
		if w.call == nil && e.Site.Package == w.own {
			w.literals = append(w.literals, c)
		}
		return values{{kind: callable, closure: c, named: e.Site}}
	case opObject:
		o := newObject()
		for i, name := range e.Fields {
			o.fields[name] = o.fields[name].or(args[i])
		}
		o.items = args
		return values{{kind: composite, object: o}}
	case opCall:
		return w.callAt(e.Site, args[0], args[1:])
	case opAnyOf:
		for _, arg := range args {
			out = out.or(arg)
		}
		return out
	}
	return values{{}}
}
