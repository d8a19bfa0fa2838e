// Package families registers the model families that come with gocompile. Import it for its effect, and
// load any of them with package decoder:
//
//	import _ "github.com/gocompile/gocompile/nn/families"
//
// Each family is one file, which uses decoder's public API alone. Its defaults, and what each field means, are those
// of transformers 5.
package families

import (
	"slices"

	"github.com/gocompile/gocompile/nn/decoder"
)

// The values of layer_types that several families have.
const full, sliding = "full_attention", "sliding_attention"

// usualLayer names its parts as most families do.
func usualLayer(attention, feedForward decoder.Part) decoder.Layer {
	return decoder.PreNorm("self_attn", attention, "mlp", feedForward)
}

// uniform returns an architecture whose layers are all alike.
func uniform(f decoder.Fields, layer decoder.Layer) decoder.Architecture {
	return decoder.Architecture{Norm: decoder.ReadNorm(f), Layers: slices.Repeat([]decoder.Layer{layer}, f.Layers())}
}

// withRoPE reads attention that has the usual RoPE.
func withRoPE(f decoder.Fields) decoder.Attention {
	a := decoder.ReadAttention(f)
	a.RoPE = decoder.ReadRoPE(f, a.HeadDim, decoder.RoPEOptions{})
	return a
}

// biased gives all of attention's layers a bias if attention_bias says so.
func biased(f decoder.Fields, a decoder.Attention) decoder.Attention {
	a.Bias, a.OutputBias = f.Bool("attention_bias"), f.Bool("attention_bias")
	return a
}

// windows returns each layer's window, or 0: the given one where layer_types, or else slides, says so.
func windows(f decoder.Fields, window int, slides func(layer int) bool) []int {
	types := f.LayerTypes(func(i int) string {
		if slides(i) {
			return sliding
		}
		return full
	}, full, sliding)
	sizes := make([]int, len(types))
	for i, kind := range types {
		if kind == sliding {
			if sizes[i] = window; window == 0 {
				f.Refuse("layer_types", "there is no sliding_window in use")
			}
		}
	}
	return sizes
}

// windowed returns an architecture whose layers differ only in their windows.
func windowed(f decoder.Fields, attention decoder.Attention, feedForward decoder.Part, windows []int) decoder.Architecture {
	a := decoder.Architecture{Norm: decoder.ReadNorm(f)}
	for _, attention.Window = range windows {
		a.Layers = append(a.Layers, usualLayer(attention, feedForward))
	}
	return a
}
