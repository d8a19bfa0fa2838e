// Package machine executes PTX kernels, a warp at a time. It is the compiler's own.
//
// [Load] turns each instruction into a closure, by way of its row in the table in instructions.go.
// A block's warps take turns on one goroutine, each until it must wait. Asynchronous operations take
// effect as they are issued: the clocks of order.go prove that no thread could have told.
package machine

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/gocompile/gocompile/runtime/sim/memory"
	"github.com/gocompile/gocompile/runtime/sim/syntax"
)

// Kernel is a decoded entry.
type Kernel struct {
	Name       string
	Target     string // of its module, such as sm_80
	directives map[string][]int
	code       []instruction

	slots      int // in a warp's file of registers
	specials   []special
	params     []extent
	paramBytes int
	localBytes int
	sharedEnd  int // of the static variables
	dynamic    int // the address of dynamic shared memory

	runs   atomic.Int64
	serial bool // its blocks use atomics, so they run in order, for the same results every time
}

type extent struct{ start, bytes int }

// instruction is a decoded one. Its action is given the lanes that execute it, of which there are some.
type instruction struct {
	action  action // nil for a branch
	guard   *predicate
	target  int      // of a branch
	rank    int      // see flow.go
	members *operand // the lanes that must execute it together, or nil
	aligned bool     // all of the warp must

	registers []named // that it names
	lenient   bool    // it may name registers that are in flight, and checks them itself
	line      int
	name      string
}

type named struct {
	slot int32
	name string
}

func (in *instruction) nameOf(slot int32) string {
	return in.registers[slices.IndexFunc(in.registers, func(r named) bool { return r.slot == slot })].name
}

type action func(w *warp, mask uint32)

// fault is the panic with which decoding or a block stops.
type fault struct{ error }

// catch turns a fault into an error.
func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case fault:
		*err = r.error
	default:
		panic(r)
	}
}

// Load decodes an entry of a module, and puts the module's variables in global memory.
func Load(ptx, symbol string, global *memory.Space) (k *Kernel, err error) {
	module, err := syntax.Parse(ptx)
	if err != nil {
		return nil, err
	}
	entry := module.Functions[symbol]
	if entry == nil || !entry.Entry || entry.Body == nil {
		return nil, fmt.Errorf("the module has no entry named %s", symbol)
	}
	defer catch(&err)
	return link(module, entry, global), nil
}
