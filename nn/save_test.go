package nn_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func saved(t *testing.T, m nn.Module) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "weights.safetensors")
	check(t, nn.Save(path, m))
	return path
}

// contents spells every weight in enough digits to identify it.
func contents(m nn.Module) string { return fmt.Sprint(maps.Collect(nn.NamedParameters(m))) }

func TestSaveAndLoad(t *testing.T) {
	build := func(seed uint64) nn.Group {
		tensor.Seed(seed)
		embedding, half := nn.NewEmbedding(3, 2), nn.NewConv2d(1, 2, 2, 2, tensor.ConvOptions{})
		nn.SetDType(half, tensor.BF16)
		return nn.Group{
			"embed": embedding, "head": &nn.Linear{Weight: embedding.Weight}, "body": nn.Group{"conv": half, "drop": nn.NewDropout(0.1)},
			"count": nn.Parameter(tensor.RandInt(0, 1<<62)), "mask": nn.Parameter(tensor.Rand(9).Lt(tensor.Scalar(0.5))),
			"e4m3": nn.Parameter(tensor.Rand(5).To(tensor.E4M3)), "e5m2": nn.Parameter(tensor.Rand(5).To(tensor.E5M2)),
			"strided": nn.Parameter(tensor.Rand(2, 3).To(tensor.F64).T()), "empty": nn.Parameter(tensor.Rand(0, 2)),
		}
	}
	from, into := build(1), build(2)
	check(t, nn.Load(saved(t, from), into))
	if contents(into) != contents(from) {
		t.Errorf("loaded %s, want %s", contents(into), contents(from))
	}
	if weight := into["embed"].(*nn.Embedding).Weight; !weight.RequiresGrad() || weight != into["head"].(*nn.Linear).Weight {
		t.Error("the embedding is no longer trained, or no longer tied")
	}
}

func TestLoadConvertsUnalignedFloats(t *testing.T) {
	const header = `{"__metadata__":{"note":"odd"},"a":{"dtype":"F32","shape":[],"data_offsets":[1,5]},
		"b":{"dtype":"BF16","shape":[1],"data_offsets":[5,7]},"c":{"dtype":"F16","shape":[2,2],"data_offsets":[7,15]}}`
	const data = "\xff\x00\x00\xc0\x3f\x20\xc0\x00\x3c\x01\x80\xff\x7b\x00\xfc"
	path := filepath.Join(t.TempDir(), "odd.safetensors")
	check(t, os.WriteFile(path, append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+data...), 0o666))
	group := func(a, b, c *tensor.Tensor) nn.Group {
		return nn.Group{"a": nn.Parameter(a), "b": nn.Parameter(b), "c": nn.Parameter(c)}
	}
	got := group(tensor.Rand(), tensor.Rand(1), tensor.Rand(2, 2))
	check(t, nn.Load(path, got))
	want := group(tensor.Scalar(1.5), tensor.FromSlice([]float64{-2.5}), tensor.FromSlice([]float64{1, -0x1p-24, 65504, math.Inf(-1)}, 2, 2))
	if contents(got) != contents(want) {
		t.Errorf("loaded %s, want %s", contents(got), contents(want))
	}
}

func TestLoadOfABadFileChangesNothing(t *testing.T) {
	ones := func(shape ...int) nn.Module { return nn.Parameter(tensor.Ones(tensor.F32, shape...)) }
	tied := nn.Parameter(tensor.Zeros(tensor.F32, 2))
	model := nn.Group{"a": nn.Parameter(tensor.Zeros(tensor.F32, 1)), "y": tied, "z": tied}
	before := contents(model)
	for want, file := range map[string]nn.Group{
		"has no tensor y":           {"a": ones(1)},
		"has tensor extra, for":     {"a": ones(1), "y": ones(2), "extra": ones(1)},
		"tensor y has shape [2 1]":  {"a": ones(1), "y": ones(2, 1)},
		"tensor y is i64":           {"a": ones(1), "y": nn.Parameter(tensor.Arange(2))},
		"tensor z differs from y, ": {"a": ones(1), "y": ones(2), "z": nn.Parameter(floats([]float32{1, 2}))},
	} {
		path := saved(t, file)
		wantError(t, nn.Load(path, model), path, want)
		if contents(model) != before {
			t.Fatalf("%s: the module is now %s", want, contents(model))
		}
	}
	wantError(t, nn.Load("nowhere.safetensors", model), "nowhere.safetensors")
	check(t, nn.Load(saved(t, nn.Group{"a": ones(1), "z": ones(2)}), model))
	check(t, nn.Load(saved(t, nn.Group{"a": ones(1), "y": ones(2), "z": ones(2)}), model))
}

func TestFailedSaveKeepsTheOldFile(t *testing.T) {
	layer := nn.NewLinear(2, 2)
	path := saved(t, layer)
	wantError(t, nn.Save(path, &nn.Linear{Weight: tensor.ShapeOnly(tensor.F32, 2, 2), Bias: layer.Bias}), path, "weight is shape-only")
	wantError(t, nn.Save(path, nn.Group{"a": layer, "a.bias": nn.Parameter(tensor.Rand(1))}), path, `"a.bias" is taken twice`)
	wantError(t, nn.Save(filepath.Join(path, "below"), layer), path)
	check(t, nn.Load(path, layer))
	if files, err := os.ReadDir(filepath.Dir(path)); err != nil || len(files) != 1 {
		t.Errorf("the folder has %v (%v)", files, err)
	}
}
