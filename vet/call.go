package vet

import (
	"slices"
	"strings"
)

const (
	// maxSteps is how many values one walk handles before it follows no more calls.
	maxSteps = 500_000
	// maxVisits is how often one walk enters one function, so that a recursion does not use up the steps.
	maxVisits = 128
	// maxNesting is how often a function may be on the stack. A helper that takes a closure may well be
	// used again inside that closure.
	maxNesting = 3
	// maxEmbedding ends the search for a method in a type that embeds itself.
	maxEmbedding = 8
)

// callsLater lists the functions without an outline that keep a function for another time or goroutine.
var callsLater = []string{
	"context.AfterFunc", "runtime.AddCleanup", "runtime.SetFinalizer", "sync.WaitGroup.Go",
	"testing.common.Cleanup", "testing.T.Run", "time.AfterFunc", "golang.org/x/sync/errgroup.Group.Go",
}

func (w *walker) declared(name string, receiver []values, at *site) values {
	return values{{kind: callable, named: at, closure: &closure{name: name, code: w.program.functions[name], receiver: receiver}}}
}

// methods returns the methods of that name, for each receiver whose type is known.
func (w *walker) methods(receivers values, name string, at *site, depth int) (out values) {
	for _, v := range receivers {
		method := v.typ.Name + "." + name
		if p, ok := w.program.promoted[method]; ok && depth < maxEmbedding {
			out = out.or(w.methods(values{v}.load(p.Field).as(p.Type), name, at, depth+1))
		} else if v.typ.Name != "" {
			out = out.or(w.declared(method, []values{{v}}, at))
		}
	}
	return out
}

// callAt evaluates a call expression.
func (w *walker) callAt(at *site, callees values, args []values) values {
	if callees = callees.only(callable); len(callees) == 0 {
		// An unknown function may keep its arguments as well as call them, so they are left alone.
		return w.unseen()
	}
	for i, arg := range args {
		args[i] = w.namedAt(at, arg)
	}
	return w.namedAt(at, w.invoke(callees, args, at))
}

// namedAt notes the first place at which the package being checked handles a function from elsewhere.
// If that function is compiled, its breaks are reported there rather than inside a shared wrapper.
func (w *walker) namedAt(at *site, vs values) values {
	if at.Package != w.own {
		return vs
	}
	vs = slices.Clone(vs)
	for i, v := range vs {
		if v.kind == callable && v.named.Package != w.own {
			vs[i].named = at
		}
	}
	return vs
}

func (w *walker) invoke(callees values, args []values, at *site) (results values) {
	w.stack = append(w.stack, at)
	defer func() { w.stack = w.stack[:len(w.stack)-1] }()
	for _, v := range callees {
		c := v.closure
		args := slices.Concat(c.receiver, args)
		if c.code != nil {
			results = results.or(w.enter(c, args))
		} else {
			results = results.or(w.external(c.name, args))
		}
	}
	return results
}

// enter runs a function that has an outline. Missing arguments are unseen values.
func (w *walker) enter(c *closure, args []values) values {
	if w.active[c.code] >= maxNesting || w.visits[c.code] >= maxVisits || w.steps > maxSteps && len(w.stack) > w.base {
		return nil
	}
	w.visits[c.code]++
	w.active[c.code]++
	defer func() { w.active[c.code]-- }()

	f := &frame{code: c.code, outer: c.outer, variables: map[variable]values{}}
	for i, param := range c.code.Params {
		if i < len(args) {
			f.variables[param] = args[i]
		} else {
			f.variables[param] = w.unseen()
		}
	}
	w.run(f, c.code.Body)
	for _, call := range slices.Backward(f.deferred) {
		w.eval(f, call)
	}
	return f.result
}

// external stands in for a function that has no outline.
func (w *walker) external(name string, args []values) values {
	if operation, ok := strings.CutPrefix(name, tensorPath+"."); ok {
		return w.tensorOperation(strings.TrimPrefix(operation, "Tensor."), args)
	}
	if function, ok := strings.CutPrefix(name, rootPath+"."); ok {
		return w.rootFunction(function, args)
	}
	switch {
	case isPrinter(name):
		w.print(name, args)
		return values{{}}
	case slices.Contains(callsLater, name):
		w.eagerly(func() { w.callBack(args) })
		return w.unseen()
	case len(args) > 0 && (strings.HasPrefix(name, "slices.") || strings.HasPrefix(name, "maps.")):
		element := args[0].load(elements)
		w.callBack(args, element, element)
		return args[0]
	}
	w.callBack(args)
	// It may return a wrapper of a function, as sync.OnceFunc does.
	return w.unseen().or(slices.Concat(args...).only(callable))
}

// callBack calls the functions among the arguments of the present call.
func (w *walker) callBack(args []values, with ...values) (results values) {
	for _, v := range slices.Concat(args...).only(callable) {
		results = results.or(w.invoke(values{v}, with, v.named))
	}
	return results
}

func (w *walker) rootFunction(name string, args []values) values {
	switch {
	case name == "IsCompiling":
		return boolean(true, w.recording())
	case name == "Compile" && len(args) > 0:
		for _, f := range args[0].only(callable) {
			w.compiled = append(w.compiled, compiledFunction{f, slices.Clone(w.stack)})
		}
		// Called from another compiled function, it is a part of that one.
		return args[0]
	}
	// Observe, Disable and custom operations all run their functions eagerly.
	w.eagerly(func() { w.callBack(args) })
	return w.unseen()
}
