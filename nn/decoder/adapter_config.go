package decoder

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/nn"
)

// adapterConfig is an adapter_config.json that has been checked.
type adapterConfig struct {
	nn.LoRAConfig
	path           string
	parameters     []string // target_parameters
	stacksAsStored bool     // see stacksAsStoredSince
	// selectors has, by field, whether that lets PEFT adapt a module.
	selectors map[string]func(module string) bool
}

func readAdapterConfig(dir string) (c adapterConfig, err error) {
	c.path = filepath.Join(dir, safetensors.AdapterConfigName)
	data, err := os.ReadFile(c.path)
	if err != nil {
		return c, err
	}
	f, err := parseFields(data)
	if err == nil {
		c.read(f)
		err = f.err()
	}
	if err != nil {
		return c, fmt.Errorf("%s: %w", c.path, err)
	}
	return c, nil
}

func (c *adapterConfig) read(f Fields) {
	f.OneOf("peft_type", "LORA")
	f.defaults = map[string]json.RawMessage{"r": json.RawMessage("8")}
	c.Rank, c.Alpha = f.Size("r"), optional(f, "lora_alpha", 8.0)
	if optional(f, "use_rslora", false) {
		c.Alpha *= math.Sqrt(float64(c.Rank))
	}
	refuseVariants(f)
	c.parameters = optional[[]string](f, "target_parameters", nil)
	c.selectors = readSelectors(f)

	// PEFT has recorded its version since 0.18.0.
	written := parseVersion(optional(f, "peft_version", "0.0.0"))
	if written == nil && len(c.parameters) > 0 {
		f.Refuse("peft_version", "the layout of target_parameters depends on a version such as "+stacksAsStoredSince)
	}
	c.stacksAsStored = slices.Compare(written, parseVersion(stacksAsStoredSince)) >= 0
}

// trainingOnly lists the settings that would be taken for variants, but change nothing once an adapter is trained.
var trainingOnly = []string{"use_rslora", "corda_config", "eva_config", "loftq_config", "lora_ga_config", "megatron_config", "runtime_config"}

// refuseVariants fails on all that makes PEFT compute something other than the base model plus B·A. PEFT names the
// switches of its variants use_* or *_config, so those that it has yet to add are refused too.
func refuseVariants(f Fields) {
	for _, name := range slices.Sorted(maps.Keys(f.values)) {
		if (strings.HasPrefix(name, "use_") || strings.HasSuffix(name, "_config")) && !slices.Contains(trainingOnly, name) {
			f.Forbid(name, "only plain LoRA is supported")
		}
	}
	for _, name := range []string{"alora_invocation_tokens", "layer_replication", "lora_bias", "modules_to_save", "trainable_token_indices"} {
		f.Forbid(name, "only plain LoRA is supported")
	}
	for _, name := range []string{"rank_pattern", "alpha_pattern"} {
		f.Forbid(name, "all layers must have one rank and one alpha")
	}
	const initial = "init_lora_weights"
	if isA[string](f, initial) && !slices.Contains([]string{"gaussian", "eva", "orthogonal", "mica"}, strings.ToLower(optional(f, initial, ""))) {
		f.Refuse(initial, "that changes the base model's weights, which is not supported; "+
			"convert the adapter to plain LoRA with path_initial_model_for_weight_conversion in PEFT's save_pretrained")
	}
}

// readSelectors reads the fields that choose modules. A pattern that only Python understands chooses all.
func readSelectors(f Fields) map[string]func(module string) bool {
	selectors := map[string]func(string) bool{}
	if f.isSet("target_modules") {
		selectors["target_modules"] = moduleMatcher(f, "target_modules", true)
	}
	excluded := moduleMatcher(f, "exclude_modules", false)
	selectors["exclude_modules"] = func(module string) bool { return !excluded(module) }

	var layers []int
	if isA[int](f, "layers_to_transform") {
		layers = []int{optional(f, "layers_to_transform", 0)}
	} else {
		layers = optional(f, "layers_to_transform", layers)
	}
	if len(layers) > 0 && isA[[]string](f, "target_modules") {
		inFull := optional[[]string](f, "target_modules", nil)
		selectors["layers_to_transform"] = func(module string) bool {
			return slices.Contains(inFull, module) ||
				slices.ContainsFunc(layers, func(i int) bool { return strings.Contains(module, fmt.Sprintf(".layers.%d.", i)) })
		}
	}
	return selectors
}

// moduleMatcher reads a list of dotted suffixes, or a regular expression for the whole name.
func moduleMatcher(f Fields, name string, inDoubt bool) func(module string) bool {
	if !isA[string](f, name) {
		suffixes := optional[[]string](f, name, nil)
		return func(module string) bool {
			return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix("."+module, "."+suffix) })
		}
	}
	source := optional(f, name, "")
	if pattern, err := regexp.Compile("^(?:" + source + ")$"); err == nil && source != allLinear {
		return pattern.MatchString
	}
	return func(string) bool { return inDoubt }
}

// checkSelected fails if PEFT would pass over the stored adapter of a module, which goes by any of the names.
func (c *adapterConfig) checkSelected(names ...string) error {
	for _, field := range slices.Sorted(maps.Keys(c.selectors)) {
		if !slices.ContainsFunc(names, c.selectors[field]) {
			return fmt.Errorf("%s: %s leaves out %s, which has a stored adapter", c.path, field, names[0])
		}
	}
	return nil
}

var releaseNumbers = regexp.MustCompile(`^(\d+)\.(\d+)\.?(\d*)`)

// parseVersion returns the three numbers that a version begins with, or nil.
func parseVersion(version string) (numbers []int) {
	if found := releaseNumbers.FindStringSubmatch(version); found != nil {
		for _, digits := range found[1:] {
			n, _ := strconv.Atoi(digits)
			numbers = append(numbers, n)
		}
	}
	return numbers
}
