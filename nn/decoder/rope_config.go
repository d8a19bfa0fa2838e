package decoder

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
)

// RoPEOptions says how a family reads its RoPE. The zero value is the usual way.
type RoPEOptions struct {
	// Partial heeds partial_rotary_factor, which must otherwise be 1.
	Partial bool
	// Aliases maps values of rope_type to what they mean in this family.
	Aliases map[string]string

	// LayerType is the key in rope_parameters, if each type of layer has a RoPE of its own.
	LayerType string
	// Theta is the older field for its rope_theta, if that is another. Then rope_scaling is not for this type.
	Theta string
}

// ReadRoPE reads rope_parameters, or the older rope_theta and rope_scaling, for heads of the given width. The
// rope_type may be default, linear, llama3, yarn or longrope.
func ReadRoPE(f Fields, width int, o RoPEOptions) *RoPE {
	s := ropeSettings{model: f, Fields: ropeObject(f, o), perLayer: o.LayerType != ""}
	const partial = "partial_rotary_factor"
	if from := s.firstWith(partial); !o.Partial {
		f.Only(partial, 1)
		s.Only(partial, 1)
	} else if from.Has(partial) {
		turned := math.Trunc(float64(width) * from.Positive(partial))
		if turned < 2 || turned > float64(width) || math.Mod(turned, 2) != 0 {
			from.Refuse(partial, fmt.Sprintf("must leave an even number of a head's %d elements", width))
		} else {
			width = int(turned)
		}
	}
	if s.Has("rope_theta") {
		s.theta = s.Positive("rope_theta")
	} else {
		s.theta = f.Positive(cmp.Or(o.Theta, "rope_theta"))
	}
	for i := range width / 2 {
		s.plain = append(s.plain, math.Pow(s.theta, -2*float64(i)/float64(width)))
	}

	typeField, kind := "rope_type", "default"
	if !s.Has(typeField) {
		typeField = "type"
	}
	if s.Has(typeField) {
		kind = cmp.Or(o.Aliases[optional(s.Fields, typeField, "")], optional(s.Fields, typeField, ""))
	}
	scaling, known := ropeTypes[kind]
	if !known {
		s.OneOf(typeField, slices.Sorted(maps.Keys(ropeTypes))...)
		scaling = plainRoPE
	}
	r := scaling(s)
	if r.ScoreScale = 1; kind != "default" && s.isSet("mscale_all_dim") {
		r.ScoreScale = math.Pow(yarnScale(s.stretch(), s.Float("mscale_all_dim")), 2)
	}
	return r
}

// ropeObject returns the object that has a RoPE's settings.
func ropeObject(f Fields, o RoPEOptions) Fields {
	parameters := f.object("rope_parameters")
	if o.LayerType != "" {
		for _, name := range slices.Sorted(maps.Keys(parameters.values)) {
			if parameters.Has(name) && parameters.values[name][0] != '{' {
				parameters.Refuse(name, "this model has a RoPE for each type of layer")
			}
		}
		own := parameters.object(o.LayerType)
		if !f.isSet("rope_scaling") || o.Theta != "" {
			return own
		}
		scaling := f.object("rope_scaling")
		if scaling.defaults = own.values; scaling.Has("type") && scaling.values["rope_type"] == nil {
			scaling.Refuse("type", "transformers heeds only rope_type in this model")
		}
		return scaling
	}
	if f.isSet("rope_scaling") {
		hidden := parameters
		if parameters = f.object("rope_scaling"); hidden.Has("rope_theta") && !parameters.Has("rope_theta") && f.values["rope_theta"] == nil {
			slog.Warn("decoder: as in transformers, rope_scaling replaces all of rope_parameters, so rope_theta has its default", "rope_theta", f.Float("rope_theta"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(parameters.values)) {
		if parameters.values[name][0] == '{' {
			parameters.Refuse(name, "this model has one RoPE for all its layers")
		}
	}
	return parameters
}

// ropeSettings are the fields of one RoPE, and its frequencies before any scaling.
type ropeSettings struct {
	Fields
	model    Fields
	perLayer bool
	theta    float64
	plain    []float64
}

var ropeTypes = map[string]func(ropeSettings) *RoPE{
	"default": plainRoPE, "linear": linearRoPE, "llama3": llama3RoPE, "yarn": yarnRoPE, "longrope": longRoPE,
}

// firstWith returns the RoPE's own fields if they have the name, and else the model's.
func (s ropeSettings) firstWith(name string) Fields {
	if s.Has(name) {
		return s.Fields
	}
	return s.model
}

// context is the length that the model was first trained on.
func (s ropeSettings) context() float64 {
	const original = "original_max_position_embeddings"
	switch {
	case s.model.Has(original) && !s.perLayer:
		return s.model.Positive(original)
	case s.Has(original):
		return s.Positive(original)
	}
	return s.model.Positive("max_position_embeddings")
}

// stretch is how many times longer the context has become.
func (s ropeSettings) stretch() float64 {
	if s.Has("factor") {
		return s.Positive("factor")
	}
	return s.model.Positive("max_position_embeddings") / s.context()
}

// times multiplies each pair's frequency by a factor.
func (s ropeSettings) times(factor func(pair int) float64) []float32 {
	frequencies := make([]float32, len(s.plain))
	for i, plain := range s.plain {
		frequencies[i] = float32(plain * factor(i))
	}
	return frequencies
}

// blend keeps a share of each frequency, which is limited to between 0 and 1, and slows the rest down by stretch.
func (s ropeSettings) blend(stretch float64, share func(pair int) float64) *RoPE {
	return &RoPE{Frequencies: s.times(func(i int) float64 {
		kept := min(max(share(i), 0), 1)
		return kept + (1-kept)/stretch
	})}
}

func plainRoPE(s ropeSettings) *RoPE { return s.blend(1, func(int) float64 { return 1 }) }

func linearRoPE(s ropeSettings) *RoPE {
	return s.blend(s.Positive("factor"), func(int) float64 { return 0 })
}

// llama3RoPE slows the pairs that make few turns within the context, keeps those that make many, and blends by turns between.
func llama3RoPE(s ropeSettings) *RoPE {
	stretch, few, many, context := s.Positive("factor"), s.Positive("low_freq_factor"), s.Positive("high_freq_factor"), s.context()
	if many < few {
		s.fail("high_freq_factor", fmt.Sprintf("is %v, which is below low_freq_factor, %v", many, few))
	}
	return s.blend(stretch, func(i int) float64 {
		if turns := context * s.plain[i] / (2 * math.Pi); turns < many {
			return (turns - few) / (many - few)
		}
		return 1
	})
}

// yarnRoPE is [llama3RoPE] with a blend that goes by the pair's index, and with longer queries and keys.
func yarnRoPE(s ropeSettings) *RoPE {
	stretch, width := s.stretch(), float64(2*len(s.plain))
	pairThatMakes := func(field string, turns float64) float64 {
		if s.isSet(field) {
			turns = s.Positive(field)
		}
		return width * math.Log(s.context()/(2*math.Pi*turns)) / (2 * math.Log(s.theta))
	}
	first, last := pairThatMakes("beta_fast", 32), pairThatMakes("beta_slow", 1)
	if s.raw("truncate") == nil && !s.isNull("truncate") || s.Bool("truncate") {
		first, last = math.Floor(first), math.Ceil(last)
	} else if s.perLayer {
		s.Refuse("truncate", "transformers ignores that in a RoPE for one type of layer")
	}
	if first, last = max(first, 0), min(last, width-1); first == last {
		last += 0.001
	}
	r := s.blend(stretch, func(i int) float64 { return 1 - (float64(i)-first)/(last-first) })
	switch {
	case s.Has("attention_factor"):
		r.Scale = s.Positive("attention_factor")
	case s.isSet("mscale") && s.isSet("mscale_all_dim"):
		r.Scale = yarnScale(stretch, s.Float("mscale")) / yarnScale(stretch, s.Float("mscale_all_dim"))
	default:
		r.Scale = yarnScale(stretch, 1)
	}
	return r
}

func yarnScale(stretch, slope float64) float64 { return 1 + 0.1*slope*math.Log(max(stretch, 1)) }

// longRoPE slows each pair by a factor of its own, from one list within the context and from another beyond it.
func longRoPE(s ropeSettings) *RoPE {
	slowedBy := func(field string) []float32 {
		factors := optional[[]float64](s.Fields, field, nil)
		if len(factors) != len(s.plain) || slices.ContainsFunc(factors, func(x float64) bool { return x <= 0 }) {
			s.Refuse(field, fmt.Sprintf("must be a list of %d positive numbers", len(s.plain)))
			factors = s.plain
		}
		return s.times(func(i int) float64 { return 1 / factors[i] })
	}
	r := &RoPE{Frequencies: slowedBy("short_factor"), Long: slowedBy("long_factor"), LongPast: int(min(s.context(), maxPosition))}
	if s.Has("attention_factor") {
		r.Scale = s.Positive("attention_factor")
	} else if stretch := s.stretch(); stretch > 1 {
		r.Scale = math.Sqrt(1 + math.Log(stretch)/math.Log(s.context()))
	}
	return r
}
