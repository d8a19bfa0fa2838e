package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/train"
)

// A checkpoint records the command's flags, and a resumed run takes from it those that it is not given.
// A flag that is given another value, and is in none of these lists, takes effect with a warning.
var (
	// localFlags belong to one invocation, and are not recorded.
	localFlags = []string{"help", "json", "log", "profile", "threads", "max-memory", "device", "fsdp", "offload",
		"replicas", "expert-parallel", "gather", "timeout", "save", "resume"}
	// fixedFlags give the saved state its meaning.
	fixedFlags = []string{"batch", "seq", "columns", "chat-template", "shuffle", "pack", "seed", "dtype", "lora", "lora-alpha", "lora-targets", "lora-dropout",
		"quantize", "adapter"}
	// freeFlags do not change what is learned, or name files whose contents are checked instead.
	freeFlags = []string{"model", "data", "validation", "validate-every", "save-every", "keep-best", "save-dtype", "lora-save", "checkpoint-activations"}
)

// spell gives a flag's value as it would be typed in any folder.
func spell(flag *pflag.Flag) string {
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		var items []string
		for _, item := range list.GetSlice() {
			if item = strings.TrimSpace(item); strings.ContainsAny(item, `,"`) {
				item = `"` + strings.ReplaceAll(item, `"`, `""`) + `"`
			}
			if item != "" {
				items = append(items, item)
			}
		}
		return strings.Join(slices.Sorted(slices.Values(items)), ",")
	}
	value := flag.Value.String()
	_, isShare := train.Share(value)
	isPath := map[string]bool{"data": true, "adapter": true, "chat-template": true, "validation": !isShare, "model": !train.IsPreset(value)}[flag.Name]
	if value == "" || !isPath {
		return value
	}
	paths := strings.Split(value, train.PathSeparator)
	for i := range paths {
		if path, err := filepath.Abs(paths[i]); err == nil {
			paths[i] = path
		}
	}
	return strings.Join(paths, train.PathSeparator)
}

// holdsOutOthers reports whether a new --validation would change which documents are trained on.
func holdsOutOthers(was, now string) bool {
	before, _ := train.Share(was)
	after, _ := train.Share(now)
	return before != after
}

func recordFlags(f *pflag.FlagSet) map[string]string {
	values := map[string]string{}
	f.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(localFlags, flag.Name) {
			values[flag.Name] = spell(flag)
		}
	})
	return values
}

// resume reads the checkpoint in dir into o, whose fields f's flags point at.
func resume(dir string, f *pflag.FlagSet, o *train.Options, warn func(string)) error {
	state, err := train.ReadState(dir)
	// One command line then serves a job's first start and every restart.
	sameAsSave := filepath.Clean(dir) == filepath.Clean(o.Save) || train.SameFile(dir, o.Save)
	if errors.Is(err, train.ErrNoState) && sameAsSave && (!train.HasWeights(dir) || train.SameFile(dir, o.Model)) {
		warn(dir + " has no checkpoint yet: starting from step 1")
		return nil
	}
	if err != nil {
		return failed(err)
	}
	o.Resume = state
	dealAccum(state, f.Changed("accum"), warn)
	if !f.Changed("save") {
		o.Save = dir
	}
	if f.Changed("steps") { // which then takes the place of any --epochs
		state.Flags["steps"], state.Flags["epochs"] = strconv.Itoa(state.Steps), "0"
	}
	for _, name := range slices.Sorted(maps.Keys(state.Flags)) {
		if f.Lookup(name) == nil {
			return failed(fmt.Errorf("%s was saved with --%s, which this release lacks: upgrade gocompile", dir, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(recordFlags(f))) {
		flag := f.Lookup(name)
		was, recorded := state.Flags[name]
		if !recorded {
			was = strings.Trim(flag.DefValue, "[]")
		}
		switch now := spell(flag); {
		case now == was:
		case !flag.Changed && recorded:
			if err := flag.Value.Set(was); err != nil {
				return failed(fmt.Errorf("%s was saved with --%s %q: %w", dir, name, was, err))
			}
		case !flag.Changed:
		case slices.Contains(fixedFlags, name), name == "validation" && holdsOutOthers(was, now):
			return fmt.Errorf("--%s is %s, but %s was trained with %s: leave the flag out, or pass the folder as --model to start a new run",
				name, now, dir, cmp.Or(was, "its default"))
		case !slices.Contains(freeFlags, name):
			warn(fmt.Sprintf("--%s is now %s, and was %s up to step %d", name, now, cmp.Or(was, "unset"), state.Step))
		}
	}
	return keepModel(dir, f, o, warn)
}

// keepModel deals with a --model that is not the one that the run began with. Only an adapter needs it,
// and then its weights are checked.
func keepModel(dir string, f *pflag.FlagSet, o *train.Options, warn func(string)) error {
	flag, was := f.Lookup("model"), o.Resume.Flags["model"]
	switch {
	case spell(flag) == was, train.SameFile(dir, o.Model):
	case o.Resume.Adapter || o.LoRASave == train.SaveAdapter:
		return nil
	default:
		warn(fmt.Sprintf("--model %s is not read: the weights are those in %s, which began as %s", o.Model, dir, was))
	}
	return flag.Value.Set(was)
}
