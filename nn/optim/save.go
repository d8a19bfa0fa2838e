package optim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// formatVersion is that of the files that Save writes. Raise it with any change that an
// older release would misread, and keep reading every earlier one: testdata has a file of each.
const formatVersion = 1

// The names that every optimizer's file has: two in its metadata, and one tensor.
const kindKey, versionKey, startedName = "optimizer", "version", "has_state"

// A state is all that an optimizer's next step depends on, under the names that its file gives.
type state struct {
	kind     string
	params   []*tensor.Tensor
	settings map[string]*float64
	counts   map[string]*tensor.Tensor // I64
	// A parameter has all its averages or none. Each is stored as "index.name".
	averages map[string]averages
	// typeOf gives the type of a parameter's average, if that is not the parameter's shape in its [stateType].
	typeOf func(p *tensor.Tensor) graph.Type
	// lagging, if set, follows the count "skipped".
	lagging []bool
}

func (o *AdamW) state() state {
	return state{
		kind: "adamw", params: o.params,
		settings: map[string]*float64{"lr": &o.LR, "beta1": &o.Beta1, "beta2": &o.Beta2, "eps": &o.Eps, "weight_decay": &o.WeightDecay},
		counts:   map[string]*tensor.Tensor{"step": o.steps.taken, "skipped": o.steps.skipped},
		averages: map[string]averages{"exp_avg": o.mean, "exp_avg_sq": o.meanSquare},
		lagging:  o.steps.lagging,
	}
}

func (o *Adam) state() state {
	s := (*AdamW)(o).state()
	s.kind = "adam"
	return s
}

func (o *Muon) state() state {
	return state{
		kind: "muon", params: o.params,
		settings: map[string]*float64{"lr": &o.LR, "momentum": &o.Momentum, "weight_decay": &o.WeightDecay, "rms": &o.RMS},
		counts:   map[string]*tensor.Tensor{"step": o.taken},
		averages: map[string]averages{"momentum_buffer": o.velocity},
	}
}

func (o *Adafactor) state() state {
	return state{
		kind: "adafactor", params: o.params,
		settings: map[string]*float64{
			"lr": &o.LR, "beta2_decay": &o.Beta2Decay, "eps1": &o.Eps1, "eps2": &o.Eps2, "d": &o.Clip, "weight_decay": &o.WeightDecay,
		},
		counts:   map[string]*tensor.Tensor{"step": o.steps.taken, "skipped": o.steps.skipped},
		averages: map[string]averages{"variance": o.variance},
		typeOf:   factorsType,
		lagging:  o.steps.lagging,
	}
}

func (o *SGD) state() state {
	return state{
		kind: "sgd", params: o.params,
		settings: map[string]*float64{"lr": &o.LR, "momentum": &o.Momentum, "weight_decay": &o.WeightDecay},
		counts:   map[string]*tensor.Tensor{"step": o.taken},
		averages: map[string]averages{"momentum_buffer": o.velocity},
	}
}

// Save writes the optimizer's fields and state, but not its parameters, to a safetensors
// file. The file appears whole or not at all, and replaces any that is there. With sharded
// parameters all ranks must call it, and rank 0 writes a file that any number of ranks can load.
func (o *AdamW) Save(path string) error { return o.state().save(path) }

// Load sets the optimizer's fields and state from a file that [AdamW.Save] wrote, in this
// release or an earlier one. The parameters must be like the saved optimizer's, in the
// same order. The steps that follow are then the same, bit for bit. After an error
// nothing has changed. Call it outside compiled functions.
func (o *AdamW) Load(path string) error { return o.state().load(path) }

// Save is like [AdamW.Save].
func (o *Adam) Save(path string) error { return o.state().save(path) }

// Load is like [AdamW.Load].
func (o *Adam) Load(path string) error { return o.state().load(path) }

// Save is like [AdamW.Save].
func (o *Muon) Save(path string) error { return o.state().save(path) }

// Load is like [AdamW.Load].
func (o *Muon) Load(path string) error { return o.state().load(path) }

// Save is like [AdamW.Save].
func (o *Adafactor) Save(path string) error { return o.state().save(path) }

// Load is like [AdamW.Load].
func (o *Adafactor) Load(path string) error { return o.state().load(path) }

// Save is like [AdamW.Save].
func (o *SGD) Save(path string) error { return o.state().save(path) }

// Load is like [AdamW.Load].
func (o *SGD) Load(path string) error { return o.state().load(path) }

func averageName(param int, name string) string { return strconv.Itoa(param) + "." + name }

func (s state) save(path string) error {
	metadata := map[string]string{kindKey: s.kind, versionKey: strconv.Itoa(formatVersion)}
	for name, value := range s.settings {
		metadata[name] = strconv.FormatFloat(*value, 'g', -1, 64)
	}
	var entries []safetensors.Entry
	for _, name := range slices.Sorted(maps.Keys(s.counts)) {
		entries = append(entries, tensorfile.Entry(name, s.counts[name]))
	}
	started := make([]bool, len(s.params))
	for _, name := range slices.Sorted(maps.Keys(s.averages)) {
		for i, average := range s.averages[name] {
			if average != nil {
				started[i], entries = true, append(entries, tensorfile.Entry(averageName(i, name), average))
			}
		}
	}
	entries = append(entries, tensorfile.Entry(startedName, tensor.FromSlice(started)))
	write := func(entries []safetensors.Entry) error { return safetensors.WriteFile(path, entries, metadata) }
	if err := tensorfile.Save(s.params, entries, write); err != nil {
		return fmt.Errorf("saving %s: %w", path, err)
	}
	return nil
}

func (s state) load(path string) error {
	file, err := tensorfile.Open(path, fmt.Sprintf("an optimizer of these %d parameters", len(s.params)))
	if err != nil {
		return err
	}
	settings, err := s.readSettings(file.Metadata)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	started, err := file.Take(tensorfile.Wanted{Names: []string{startedName}, Shape: []int{len(s.params)}, DType: tensor.Bool})
	if err != nil {
		return err
	}
	wanted, places := s.plan(tensor.ToSlice[bool](started[0]))
	values, err := file.TakeRest(wanted...)
	if err != nil {
		return err
	}

	for name, value := range settings {
		trace.Assign(s.settings[name], value)
	}
	for _, all := range s.averages {
		for i := range all {
			trace.Assign(&all[i], nil)
		}
	}
	for i, place := range places {
		place(values[i])
	}
	if s.lagging != nil {
		for i, skipped := range s.counts["skipped"].Ints() {
			trace.Assign(&s.lagging[i], skipped > 0)
		}
	}
	return nil
}

// plan lists the tensors that the file must have, and for each a function that puts it in its place.
func (s state) plan(started []bool) (wanted []tensorfile.Wanted, places []func(*tensor.Tensor)) {
	for _, name := range slices.Sorted(maps.Keys(s.counts)) {
		count := s.counts[name]
		wanted = append(wanted, tensorfile.Wanted{Names: []string{name}, Shape: count.Shape(), DType: count.DType()})
		places = append(places, func(t *tensor.Tensor) { count.CopyFrom(t) })
	}
	for _, name := range slices.Sorted(maps.Keys(s.averages)) {
		for i, p := range s.params {
			if started[i] {
				t := graph.Type{DType: stateType(p), Shape: tensorfile.ShapeOf(p)}
				if s.typeOf != nil {
					t = s.typeOf(p)
				}
				wanted = append(wanted, tensorfile.Wanted{
					Names: []string{averageName(i, name)}, Shape: t.Shape, DType: t.DType, Sharding: tensorfile.ShardingOf(p),
				})
				places = append(places, func(t *tensor.Tensor) { s.averages[name][i] = tensorfile.ShardedLike(p, t) })
			}
		}
	}
	return wanted, places
}

// readSettings first checks that the metadata is that of a file which s can read.
func (s state) readSettings(metadata map[string]string) (map[string]float64, error) {
	switch version, err := strconv.Atoi(metadata[versionKey]); {
	case metadata[kindKey] == "" || err != nil || version < 1:
		return nil, fmt.Errorf("this is not an optimizer's file: its metadata needs %q and %q", kindKey, versionKey)
	case version > formatVersion:
		return nil, fmt.Errorf("the file has format version %d, and this release reads up to %d: upgrade gocompile", version, formatVersion)
	case metadata[kindKey] != s.kind:
		return nil, fmt.Errorf("the file is for the optimizer %s, not %s", metadata[kindKey], s.kind)
	}
	settings := map[string]float64{}
	for _, name := range slices.Sorted(maps.Keys(s.settings)) {
		value, err := strconv.ParseFloat(metadata[name], 64)
		if err != nil {
			return nil, fmt.Errorf("the metadata's %s is %q, which is not a number", name, metadata[name])
		}
		settings[name] = value
	}
	return settings, nil
}
