package decoder

import (
	"bytes"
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
	nn.LoRAConfig  // of plain LoRA
	path           string
	parameters     []string // target_parameters
	stacksAsStored bool     // see stacksAsStoredSince
	// selectors has, by field, whether that lets PEFT adapt a module.
	selectors map[string]func(module string) bool

	// notPlain names a setting with which the adapter can only be merged, or is nil. The rest are those settings.
	notPlain      error
	ranks, alphas []pattern
	rankStable    bool
	dora, biased  bool
	saved         []string         // modules_to_save
	tokens        map[string][]int // trainable_token_indices, by the end of a layer's name
	keepsTied     bool             // ensure_weight_tying
}

// A pattern gives some modules a rank or an alpha of their own.
type pattern struct {
	*regexp.Regexp
	value float64
}

// of returns the rank and the scale for a module, which goes by any of the names.
func (c *adapterConfig) of(names ...string) (rank int, scale float64) {
	value := func(patterns []pattern) float64 { // the last matches all
		return patterns[slices.IndexFunc(patterns, func(p pattern) bool { return slices.ContainsFunc(names, p.MatchString) })].value
	}
	r, alpha := value(c.ranks), value(c.alphas)
	if c.rankStable {
		return int(r), alpha / math.Sqrt(r)
	}
	return int(r), alpha / r
}

// readPatterns keeps the file's order, since the first match counts.
func readPatterns(f Fields, name string, fallback float64) (patterns []pattern) {
	if len(optional[map[string]json.RawMessage](f, name, nil)) > 0 {
		entries := json.NewDecoder(bytes.NewReader(f.raw(name)))
		for _, _ = entries.Token(); entries.More(); { // it is an object
			key, _ := entries.Token()
			var p pattern
			var err error
			if p.Regexp, err = regexp.Compile(fmt.Sprintf(`^(.*\.)?(%s)$`, key)); entries.Decode(&p.value) != nil || err != nil {
				f.Refuse(name, "it must map regular expressions with no look-around to numbers")
				break
			}
			patterns = append(patterns, p)
		}
	}
	return append(patterns, pattern{regexp.MustCompile(""), fallback})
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
	c.ranks, c.alphas = readPatterns(f, "rank_pattern", float64(c.Rank)), readPatterns(f, "alpha_pattern", c.Alpha)
	if slices.ContainsFunc(c.ranks, func(p pattern) bool { return p.value < 1 || p.value > maxWidth }) {
		f.Refuse("rank_pattern", fmt.Sprintf("each rank must be from 1 to %d", maxWidth))
	}
	if c.rankStable = optional(f, "use_rslora", false); c.rankStable {
		c.Alpha *= math.Sqrt(float64(c.Rank))
	}
	refuseVariants(f)
	c.readMergeable(f)
	c.parameters = optional[[]string](f, "target_parameters", nil)
	c.selectors = readSelectors(f)

	// PEFT has recorded its version since 0.18.0.
	written := parseVersion(optional(f, "peft_version", "0.0.0"))
	if written == nil && len(c.parameters) > 0 {
		f.Refuse("peft_version", "the layout of target_parameters depends on a version such as "+stacksAsStoredSince)
	}
	c.stacksAsStored = slices.Compare(written, parseVersion(stacksAsStoredSince)) >= 0
}

// mergeable lists the settings that change weights in other ways than plain LoRA does.
var mergeable = []string{"alpha_pattern", "lora_bias", "modules_to_save", "rank_pattern", "trainable_token_indices", "use_dora"}

func (c *adapterConfig) readMergeable(f Fields) {
	c.dora, c.biased, c.keepsTied = f.Bool("use_dora"), f.Bool("lora_bias"), f.Bool("ensure_weight_tying")
	c.saved = optional[[]string](f, "modules_to_save", nil)
	const tokens = "trainable_token_indices"
	if c.tokens = map[string][]int{}; isA[[]int](f, tokens) {
		c.tokens[embeddingName] = f.Ints(tokens)
	} else {
		byLayer := f.object(tokens)
		for layer := range byLayer.values {
			c.tokens[layer] = byLayer.Ints(layer)
		}
	}
	f.fault = &c.notPlain
	for _, name := range mergeable {
		f.Forbid(name, "such an adapter can only be merged into its model")
	}
}

// trainingOnly lists the settings that would be taken for variants, but change nothing once an adapter is trained.
var trainingOnly = []string{"use_rslora", "corda_config", "eva_config", "loftq_config", "lora_ga_config", "megatron_config", "runtime_config"}

// refuseVariants fails on all that makes PEFT compute something that is not known here to be a change of weights. PEFT names the
// switches of its variants use_* or *_config, so those that it has yet to add are refused too.
func refuseVariants(f Fields) {
	for _, name := range slices.Sorted(maps.Keys(f.values)) {
		isSwitch := strings.HasPrefix(name, "use_") || strings.HasSuffix(name, "_config") || name == "alora_invocation_tokens" || name == "layer_replication"
		if isSwitch && !slices.Contains(trainingOnly, name) && !slices.Contains(mergeable, name) {
			f.Forbid(name, "only LoRA and DoRA are supported")
		}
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

// listed reports whether target_parameters has a weight.
func (c *adapterConfig) listed(weight string) bool {
	return slices.ContainsFunc(c.parameters, func(p string) bool { return strings.HasSuffix("."+weight, "."+ownName(p)) })
}

// spellings returns the names that one of the model's own may have had in PEFT.
func spellings(own string) []string { return []string{own, wholeInside.of(own), bodyInside.of(own)} }

// checkSelected fails if PEFT would pass over the stored adapter of a module.
func (c *adapterConfig) checkSelected(own string) error {
	if c.listed(own) || c.listed(own+".weight") {
		return nil
	}
	for _, field := range slices.Sorted(maps.Keys(c.selectors)) {
		if !slices.ContainsFunc(spellings(own), c.selectors[field]) {
			return fmt.Errorf("%s: %s leaves out %s, which has a stored adapter", c.path, field, own)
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
