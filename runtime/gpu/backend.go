package gpu

import (
	"errors"
	"runtime"
	"time"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// Backend is a GPU's [backend.Backend]. With no device, it can only describe plans.
type Backend struct {
	*Device
	Target ptx.Target
	loader backend.Loader[driver.Function]
}

// Name implements [backend.Backend].
func (*Backend) Name() (string, error) {
	library, err := llvm.Load()
	if err == nil {
		err = library.CheckPTX()
	}
	return "ptx", err
}

// Plan implements [backend.Backend].
func (b *Backend) Plan(g *graph.Graph, options backend.Options) (*backend.Plan, error) {
	target := b.Target
	target.TF32, options.Passes.GPU = options.TF32, true
	s := Bind(target, passes.Compile(g, options.Passes))
	p := &backend.Plan{ScratchBytes: s.ArenaBytes, HostBytes: s.HostArenaBytes, Codes: s.Codes(), Exchanges: s.Exchanges()}
	costs := make([]backend.Cost, len(s.Grids))
	if b.Device == nil {
		p.Card, costs = &cards[target.Generation], estimate(target, s.Grids)
	}
	for i, grid := range s.Grids {
		if grid.Launch.Check == nil {
			kind, ops := grid.Launch.Describe()
			p.Launches = append(p.Launches, backend.Launch{Name: grid.Code.Symbol, Kind: kind, Ops: ops, Cost: costs[i]})
		}
	}
	if options.Describe {
		return p, nil
	}
	loaded, fresh, err := load(&b.loader, p.Codes, b.link)
	functions := map[string]driver.Function{}
	for i, f := range loaded {
		functions[p.Codes[i].Symbol] = f
	}
	p.Executable, p.NewKernels = &runner{executable: b.NewExecutable(s, functions), launches: len(p.Launches)}, fresh
	return p, err
}

// load makes something of each code's PTX.
func load[F any](loader *backend.Loader[F], codes []ptx.Code, link func(code ptx.Code, ir, text string) (F, error)) ([]F, int, error) {
	library, err := llvm.Load()
	if err != nil {
		return nil, 0, err
	}
	var sources []backend.Source[F]
	for _, code := range codes {
		architecture := code.Generation.Architecture()
		sources = append(sources, backend.Source[F]{
			Symbol: code.Symbol, IR: code.Generate, Identity: library.PTXIdentity(architecture),
			Compile: func(ir string) ([]byte, error) {
				text, err := library.PTX(ir, architecture)
				return []byte(text), err
			},
			Link: func(ir string, text []byte) (F, error) { return link(code, ir, string(text)) },
		})
	}
	return loader.Load(sources)
}

func (d *Device) link(code ptx.Code, _, text string) (f driver.Function, err error) {
	load := func() (err error) {
		f, err = d.Load(code, text)
		return err
	}
	if err = load(); errors.Is(err, driver.ErrOutOfMemory) { // until then, kernels load side by side
		backend.Transfers.Lock()
		defer backend.Transfers.Unlock()
		err = d.heaps[OnDevice].withRoom(load)
	}
	return f, err
}

// Source is the text of one of a GPU's kernels.
type Source struct{ Symbol, IR, PTX string }

// Sources generates the text of some codes, on all cores. It needs no GPU.
func Sources(codes []ptx.Code) ([]Source, error) {
	sources, _, err := load(new(backend.Loader[Source]), codes, func(code ptx.Code, ir, text string) (Source, error) {
		return Source{code.Symbol, ir, text}, nil
	})
	return sources, err
}

// runner is an executable as a [backend.Executable], whose operands are buffers.
type runner struct {
	executable *Executable
	launches   int
	args       Arguments
}

func (*runner) NewOutput(size int) (*backend.Buffer, error) {
	return backend.NewRemote(size, unplaced(nil)), nil
}

func (x *runner) Run(o *backend.Operands, scalars []graph.Bits) (err error) {
	backend.Transfers.Lock()
	defer backend.Transfers.Unlock()
	defer runtime.KeepAlive(o)
	args := Arguments{Inputs: x.args.Inputs[:0], Outputs: x.args.Outputs[:0], Scalars: scalars, Poison: backend.Checking.Load()}
	for _, w := range o.Inputs {
		if args.Inputs, err = x.appendRange(args.Inputs, w); err != nil {
			return err
		}
	}
	for _, b := range o.Outputs {
		if args.Outputs, err = x.appendRange(args.Outputs, backend.Window{Buffer: b}); err != nil {
			return err
		}
	}
	x.args = args
	backend.Counters.Launches.Add(int64(x.launches))
	if observer := backend.CurrentProfiler(); observer != nil {
		return x.profile(observer)
	}
	return x.executable.Run(args)
}

func (x *runner) appendRange(ranges []Range, w backend.Window) ([]Range, error) {
	if w.Buffer == nil {
		return append(ranges, Range{}), nil
	}
	start, err := x.executable.device.place(w.Buffer)
	return append(ranges, Range{Address: start + driver.Address(w.Offset), Bytes: w.Buffer.Size() - w.Offset}), err
}

// profile is a run on a GPU in which each launch of the program is a sample, however many grids it takes.
func (x *runner) profile(observer backend.Profiler) error {
	timings, err := x.executable.Time(x.args)
	if len(timings) == 0 {
		return err
	}
	last := timings[len(timings)-1]
	began := time.Now().Add(-last.Start - last.Took)
	for _, t := range timings {
		s := backend.Sample{
			Name: t.Symbol, Calls: len(t.Calls), Dims: t.Calls[0].Dims, Start: began.Add(t.Start), Took: t.Took, Queued: true,
			Multiplier: cpu.NewTarget("").Multiplier(t.Calls[0].Kernel), Pos: t.Pos, Sources: t.Sources,
		}
		s.Kind, _ = t.Describe()
		for i, c := range t.Calls {
			var work cpu.Work
			if t.Scores != nil {
				work = cpu.AttentionWork(c, t.Scores[i])
			} else {
				work = cpu.NewTarget("").Work(c, cpu.Aftermath{GroupSize: func(offset int) int { return t.GroupSizes[i][offset] }})
			}
			s.FLOPs, s.Bytes, s.Points = s.FLOPs+work.FLOPs, s.Bytes+work.Bytes, s.Points+graph.Len(c.Dims)
		}
		observer.Launched(s)
	}
	return nil
}
