// Package gocompile is a tracing JIT compiler for training steps.
//
// Wrap an ordinary Go function in [Compile]. The function still runs on every call, so its branches,
// loops and logging work as they always did. Its tensor operations, the backward pass and the optimizer
// included, are recorded rather than run, and then run together as fused, generated kernels.
package gocompile

import (
	"reflect"
	"runtime"

	"github.com/gocompile/gocompile/internal/profile"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Compile returns a function that does what fn does, compiled. Fn may be any function, closure or
// method value, and may find its tensors anywhere: in arguments, in captured variables, in fields.
// The result may be called from several goroutines, and from inside another compiled function, of
// which it then becomes a part. Its results can be differentiated like any others.
//
// Writes in place take effect when fn returns. If it panics, or a check of its values fails, then
// tensors, gradients and the random generator are as they were at its start or its last break. Go
// variables are not restored.
//
// A break is the host needing a value that is not computed yet, as [tensor.Tensor.Item] does. What has
// been recorded runs at once, and recording resumes. A [Report] says where that happened, and why.
//
// If fn's last result is an error, a [*tensor.Error] is returned there rather than raised as a panic,
// unless the call is part of another. An error that fn itself returns undoes nothing.
// Compile itself panics if fn is nil or not a function.
func Compile[F any](fn F, opts ...Option) F {
	value := reflect.ValueOf(fn)
	if value.Kind() != reflect.Func || value.IsNil() {
		trace.Failf("Compile: needs a function, not %T(%v)", fn, fn)
	}
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	c := compiled{value, trace.NewFunction(o.config())}
	return reflect.MakeFunc(value.Type(), c.call).Interface().(F)
}

type compiled struct {
	fn       reflect.Value
	function *trace.Function
}

func (c compiled) call(args []reflect.Value) (results []reflect.Value) {
	signature, outermost := c.fn.Type(), !trace.IsRecording()
	// Only the outermost call can undo a failure, so an inner one lets it through.
	if n := signature.NumOut(); n > 0 && signature.Out(n-1) == reflect.TypeFor[error]() && outermost {
		defer func() {
			if fault := recover(); fault != nil {
				failure, ok := fault.(*tensor.Error)
				if !ok {
					panic(fault)
				}
				results = failed(signature, failure)
			}
		}()
	}
	if p := profile.OfProgram(); p != nil && outermost {
		defer p.Call(runtime.FuncForPC(c.fn.Pointer()).Name())()
	}
	c.function.Call(func() {
		if signature.IsVariadic() {
			results = c.fn.CallSlice(args)
		} else {
			results = c.fn.Call(args)
		}
		if outermost {
			keepResults(results)
		}
	})
	return results
}

// failed returns a function's results for an error: zeros, and that.
func failed(signature reflect.Type, err error) []reflect.Value {
	results := make([]reflect.Value, signature.NumOut())
	for i := range results {
		results[i] = reflect.Zero(signature.Out(i))
	}
	results[len(results)-1] = reflect.ValueOf(&err).Elem()
	return results
}
