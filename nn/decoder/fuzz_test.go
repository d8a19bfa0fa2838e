package decoder

import "testing"

func FuzzConfig(f *testing.F) {
	f.Add(configJSON("llama", `,"pad_token_id":-1,"rope_scaling":{"rope_type":"linear","factor":2}`))
	f.Add(configJSON("llama4_text", `,"moe_layers":[1],"no_rope_layers":[1,0],"layer_types":["chunked_attention","full_attention"]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := ParseConfig(data)
		if err != nil || len(c.architecture.Layers) > 8 {
			return
		}
		if len(NewShapeOnly(c).Parameters()) == 0 {
			t.Error("the model has no weights")
		}
		if _, err := declare(c.source, c.dtype, c.tied); err != nil {
			t.Errorf("the config could be trained but not saved: %v", err)
		}
	})
}
