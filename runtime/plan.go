package runtime

import (
	"fmt"
	"log/slog"
	"sync"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/runtime/interp"
)

// Mode says what a plan is made for.
type Mode uint8

// The modes.
const (
	Native    Mode = iota // generated kernels, or failing that on the CPU the reference interpreter
	Reference             // the reference interpreter
	Describe              // nothing runs, and no kernel is built
)

// NewPlan plans a prepared graph. It fails only on a GPU, where a graph of the usual size would seem to hang in the
// interpreter.
func (d *Device) NewPlan(g *graph.Graph, mode Mode, options passes.Options) (*Plan, error) {
	o := backend.Options{Passes: options, TF32: d.tf32, Describe: mode == Describe}
	chosen := backend.Backend(interp.Backend{})
	switch mode {
	case Describe:
		chosen = d.described
	case Native:
		p, err := compile(d.Backend, g, o)
		if err == nil {
			return p, nil
		} else if _, isGPU := d.GPU(); isGPU {
			return nil, fmt.Errorf("%s cannot run this graph: %w", d.name, err)
		}
		if _, again := warned.LoadOrStore(err.Error(), true); !again {
			slog.Warn("gocompile: using the slow reference interpreter", "cause", err)
		}
	}
	p, _ := chosen.Plan(g, o) // only building kernels can fail
	p.FellBack = mode == Native
	return p, nil
}

var warned sync.Map // by cause

func compile(b backend.Backend, g *graph.Graph, options backend.Options) (_ *Plan, err error) {
	if _, err := b.Name(); err != nil {
		return nil, err
	}
	defer func() {
		if !Checking.Load() {
			if fault := recover(); fault != nil {
				err = fmt.Errorf("%v", fault)
			}
		} else if err != nil {
			panic(err)
		}
	}()
	return b.Plan(g, options)
}
