package decoder

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/gocompile/gocompile/internal/pyjson"
	"github.com/gocompile/gocompile/tensor"
)

// dtypeFields are where transformers 5 and 4 declare the weights' dtype.
var dtypeFields = []string{"dtype", "torch_dtype"}

var torchNames = map[tensor.DType]string{tensor.F32: "float32", tensor.BF16: "bfloat16", tensor.F16: "float16"}

// declaredDType returns the first dtype that the objects declare, or else F32. It only says
// what to expect: stored weights have their own.
func declaredDType(objects ...Fields) tensor.DType {
	for _, f := range objects {
		for _, name := range dtypeFields {
			for dtype, torchName := range torchNames {
				if string(f.values[name]) == strconv.Quote(torchName) {
					return dtype
				}
			}
		}
	}
	return tensor.F32
}

// declare rewrites what a config says of the weights that are saved with it.
func declare(config []byte, dtype tensor.DType, tied bool) ([]byte, error) {
	f, err := parseFields(config)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(dtypeFields, f.Has) { // transformers would go by whichever weight comes first
		f.values[dtypeFields[0]] = json.RawMessage(`""`)
	}
	for _, name := range dtypeFields {
		if f.Has(name) {
			f.values[name] = json.RawMessage(strconv.Quote(torchNames[dtype]))
		}
	}
	delete(f.values, quantizationField) // the weights are saved widened
	if f.Has("tie_word_embeddings") && !tied {
		f.values["tie_word_embeddings"] = json.RawMessage("false")
	}
	if text := f.object("text_config"); text.values != nil {
		if config, err = declare(f.values["text_config"], dtype, tied); err != nil {
			return nil, err
		}
		f.values["text_config"] = pyjson.Standard(config)
	}
	config, err = json.MarshalIndent(f.values, "", "  ")
	return append(pyjson.Restore(config), '\n'), err
}

// commonDType returns the narrowest dtype that holds every number of two, of which a may be unset.
func commonDType(a, b tensor.DType) tensor.DType {
	if a.IsFloat() && a != b {
		return tensor.F32
	}
	return b
}
