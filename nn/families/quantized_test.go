package families_test

import (
	"io"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/internal/quantize"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/tensor"
)

// A quantizedFolder is a checkpoint, and the plain tensors that it stands for.
type quantizedFolder struct {
	config  string
	entries map[string]safetensors.Entry
	widened map[string]*tensor.Tensor
}

// newQuantizedFolder has encode replace some of a model's tensors.
func newQuantizedFolder(t *testing.T, r reference, settings string, encode func(f quantizedFolder, name string)) quantizedFolder {
	f := quantizedFolder{entries: map[string]safetensors.Entry{}, widened: storedIn(t, saved(t, r.model(t)))}
	f.config = strings.TrimSuffix(string(r.Config), "}") + `,"quantization_config":` + settings + "}"
	for name, weight := range f.widened {
		f.put(name, weight)
		encode(f, name)
	}
	return f
}

func (f quantizedFolder) put(name string, value *tensor.Tensor) {
	f.entries[name] = tensorfile.Entry(name, value)
}

func (f quantizedFolder) putBytes(name string, data []byte, shape ...int) {
	f.entries[name] = safetensors.NewEntry(name, "U8", shape, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func (f quantizedFolder) write(t *testing.T) string {
	dir := t.TempDir()
	files := map[string][]byte{"config.json": []byte(f.config)}
	check(t, safetensors.Checkpoint{Entries: slices.Collect(maps.Values(f.entries)), Files: files, ShardBytes: 1 << 30}.Save(dir))
	return dir
}

// inFloat8 has tiles of 12 by 32, which the sizes of the matrices are not all multiples of.
func inFloat8(t *testing.T) quantizedFolder {
	settings := `{"quant_method":"fp8","fmt":"e4m3","weight_block_size":[12,32],"modules_to_not_convert":["self_attn.o_proj"]}`
	return newQuantizedFolder(t, named(t, "deepseek_v3")[0], settings, func(f quantizedFolder, name string) {
		weight := f.widened[name]
		if weight.Rank() != 2 || !strings.Contains(name, "_proj") || strings.Contains(name, "o_proj") {
			return
		}
		codes, down, across := weight.Scale(64).To(tensor.E4M3), (weight.Dim(0)+11)/12, (weight.Dim(1)+31)/32
		scales := tensor.FromSlice(pattern(name, down*across), down, across).AddScalar(1).Scale(1.0 / 64).To(tensor.F32)
		values, each := tensor.ToSlice[float32](codes), tensor.ToSlice[float32](scales)
		for i := range values {
			values[i] *= each[i/weight.Dim(1)/12*across+i%weight.Dim(1)/32]
		}
		f.put(name, codes)
		f.put(name+"_scale_inv", scales)
		f.widened[name] = tensor.FromSlice(values, weight.Shape()...)
	})
}

func inMXFP4(t *testing.T) quantizedFolder {
	r := named(t, "gpt_oss")[0]
	r.Config = []byte(strings.Replace(string(r.Config), `"intermediate_size": 48`, `"intermediate_size": 64`, 1))
	return newQuantizedFolder(t, r, `{"quant_method":"mxfp4"}`, func(f quantizedFolder, name string) {
		weight := f.widened[name]
		if weight.Rank() != 3 {
			return
		}
		values, codes, exponents := make([]float32, weight.Len()), make([]byte, weight.Len()/2), make([]byte, weight.Len()/32)
		for i, x := range pattern(name, len(values)) {
			code := int(16 * (x + 0.5))
			size := float64(code&1) / 2 // a sign, two bits of exponent and one of fraction
			if exponent := code >> 1 & 3; exponent > 0 {
				size = math.Ldexp(1+size, exponent-1)
			}
			codes[i/2] |= byte(code << (i % 2 * 4))
			exponents[i/32] = byte(121 + i/32%3)
			values[i] = float32(math.Ldexp(size*float64(1-code>>3*2), int(exponents[i/32])-127))
		}
		experts, in, out := weight.Dim(0), weight.Dim(1), weight.Dim(2)
		delete(f.entries, name)
		f.putBytes(name+"_blocks", codes, experts, out, in/32, 16)
		f.putBytes(name+"_scales", exponents, experts, out, in/32)
		f.widened[name] = tensor.FromSlice(values, experts, out, in).Transpose(1, 2)
	})
}

func quantizedIn(m *decoder.Model) (names []string) {
	for name, weight := range nn.NamedParameters(m) {
		if quantize.Is(weight) && !weight.RequiresGrad() {
			names = append(names, name)
		}
	}
	return names
}

func TestQuantizedFolders(t *testing.T) {
	for name, folder := range map[string]func(*testing.T) quantizedFolder{"float8": inFloat8, "MXFP4": inMXFP4} {
		t.Run(name, func(t *testing.T) {
			f := folder(t)
			dir := f.write(t)
			m := load(t, dir)
			config, err := decoder.ReadConfig(dir)
			check(t, err)
			if got, planned := quantizedIn(m), quantizedIn(decoder.NewShapeOnly(config)); len(got) == 0 || !slices.Equal(got, planned) {
				t.Errorf("%v are quantized, and %v were planned to be", got, planned)
			}

			plain := saved(t, m)
			wantSame(t, storedIn(t, plain), f.widened)
			if config, err = decoder.ReadConfig(plain); err != nil || config.Quantized() {
				t.Errorf("the saved config is still quantized, or %v", err)
			}
			wantClose(t, "the logits", logitsOf(m)(tokens()), logitsOf(load(t, plain))(tokens()))

			sharded, err := decoder.LoadSharded(dir)
			check(t, err)
			wantSame(t, weightsOf(sharded), weightsOf(m))
			check(t, m.AddLoRA(nn.LoRAConfig{Rank: 1}, "all-linear"))
			m.MergeLoRA()
			wantSame(t, storedIn(t, saved(t, m)), f.widened)
		})
	}
}

func TestQuantizedFoldersThatAreWrong(t *testing.T) {
	const expert, stack = "model.layers.1.mlp.experts.2.up_proj.weight", "model.layers.1.mlp.experts.down_proj"
	float8, mxfp4 := inFloat8(t), inMXFP4(t)
	for _, c := range []struct {
		f      quantizedFolder
		change func(f *quantizedFolder)
		want   string
	}{
		{float8, func(f *quantizedFolder) { delete(f.entries, expert+"_scale_inv") }, expert + "_scale_inv"},
		{float8, func(f *quantizedFolder) { f.put(expert, f.widened[expert]) }, expert + " is F32"},
		{float8, func(f *quantizedFolder) { f.putBytes(expert+"_scale_inv", []byte{1, 2}, 2, 1) }, "_scale_inv is U8"},
		{float8, func(f *quantizedFolder) { f.config = strings.Replace(f.config, "[12,32]", "[128,128]", 1) }, "_scale_inv has shape"},
		{float8, func(f *quantizedFolder) { f.config = strings.Replace(f.config, "quantization_", "", 1) }, "is F8_E4M3"},
		{float8, func(f *quantizedFolder) { f.put("model.norm.weight_scale_inv", f.widened[expert]) }, "only matrices"},
		{mxfp4, func(f *quantizedFolder) { delete(f.entries, stack+"_blocks") }, stack + "_blocks"},
		{mxfp4, func(f *quantizedFolder) { f.putBytes(stack+"_scales", []byte{1}, 1) }, stack + "_scales has shape [1]"},
	} {
		c.f.entries = maps.Clone(c.f.entries)
		c.change(&c.f)
		dir := c.f.write(t)
		if _, err := decoder.Load(dir); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), filepath.Base(dir)) {
			t.Errorf("got error %v, want one with %s", err, c.want)
		}
	}
}

func TestLoadQuantizedLeavesRoutersAndEnds(t *testing.T) {
	dir := saved(t, named(t, "gpt_oss")[0].model(t))
	m, err := decoder.LoadQuantized(dir)
	check(t, err)
	for name, weight := range weightsOf(m) {
		if want := strings.HasSuffix(strings.TrimSuffix(name, ".weight"), "_proj"); quantize.Is(weight) != want {
			t.Errorf("%s: quantized is %v", name, !want)
		}
	}
	later := load(t, dir)
	later.Quantize()
	wantSame(t, weightsOf(m), weightsOf(later))
}
