package train

import (
	"fmt"

	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/nn/float8"
)

// scalings holds the values of --float8.
var scalings = map[string]float8.Scaling{"tensorwise": float8.Tensorwise, "rowwise": float8.Rowwise}

// useFloat8 converts the model's layers if o asks for that. Without it, the result has none.
func useFloat8(model *decoder.Model, o Options, warn func(string)) *float8.Layers {
	if o.Float8 == "" {
		return new(float8.Layers)
	}
	layers := model.UseFloat8(scalings[o.Float8])
	if skipped := layers.Skipped(); len(skipped) > 0 {
		warn(fmt.Sprintf("--float8 leaves %d of %d layers in %s, which explain lists: %s",
			len(skipped), len(skipped)+len(layers.Converted()), precisions[o.DType].products, skipped[0]))
	}
	return layers
}
