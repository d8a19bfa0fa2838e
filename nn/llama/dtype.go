package llama

import (
	"encoding/json"
	"strconv"

	"github.com/gocompile/gocompile/tensor"
)

// dtypeFields are where transformers 5 and 4 declare the weights' dtype.
var dtypeFields = []string{"dtype", "torch_dtype"}

var torchNames = map[tensor.DType]string{tensor.F32: "float32", tensor.BF16: "bfloat16", tensor.F16: "float16"}

// declaredDType returns the first dtype that the objects declare, or else F32. It only says
// what to expect: stored weights have their own.
func declaredDType(objects ...fields) tensor.DType {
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

// declare rewrites the dtype that a config declares. transformers loads weights in that
// dtype, and one narrower than they are would round away much of a fine-tune.
func declare(config []byte, dtype tensor.DType) ([]byte, error) {
	f, err := parseFields(config)
	if err != nil {
		return nil, err
	}
	for _, name := range dtypeFields {
		if f.has(name) {
			f.values[name] = json.RawMessage(strconv.Quote(torchNames[dtype]))
		}
	}
	if f.has("text_config") {
		if f.values["text_config"], err = declare(f.values["text_config"], dtype); err != nil {
			return nil, err
		}
	}
	config, err = json.MarshalIndent(f.values, "", "  ")
	return append(config, '\n'), err
}

// commonDType returns the narrowest dtype that holds every number of two, of which a may be unset.
func commonDType(a, b tensor.DType) tensor.DType {
	if a.IsFloat() && a != b {
		return tensor.F32
	}
	return b
}
