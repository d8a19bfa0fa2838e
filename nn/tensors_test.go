package nn_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

func wantTensor(t *testing.T, what string, got *tensor.Tensor, err error, want *tensor.Tensor) {
	t.Helper()
	if err != nil || got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) ||
		!slices.Equal(tensor.ToSlice[float64](got), tensor.ToSlice[float64](want)) {
		t.Errorf("%s is %v (%v), want %v", what, got, err, want)
	}
}

func TestFilesOfNumPyAndPyTorchLoad(t *testing.T) {
	signed, unsigned := tensor.FromSlice([]int32{0, 1, 2, 100, -3, -128}, 2, 3), tensor.FromSlice([]int32{0, 1, 2, 100, 253, 128}, 2, 3)
	wantTensor(t, "FromBytes", tensor.FromBytes([]byte{0, 1, 2, 100, 253, 128}, 2, 3), nil, unsigned)
	for name, want := range map[string]*tensor.Tensor{"u8": unsigned, "big-endian-i16": signed, "columns-f64": signed.To(tensor.F64)} {
		got, err := nn.LoadNPY(filepath.Join("testdata", name+".npy"))
		wantTensor(t, name, got, err, want)
	}
	all, err := nn.LoadTensors(filepath.Join("testdata", "narrow.safetensors"))
	for name, want := range map[string]*tensor.Tensor{"u8": unsigned, "i8": signed, "u32": signed.To(tensor.I64).Remainder(tensor.Scalar(1 << 32))} {
		wantTensor(t, name, all[name], err, want)
	}
}

func TestPlainTensorsComeBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tensors")
	all := map[string]*tensor.Tensor{
		"scalar": tensor.Scalar(true), "empty": tensor.Zeros(tensor.I64, 0, 2), "vector": tensor.Arange(3).To(tensor.F16), "strided": floats([]float32{1, 2, 3, 4}, 2, 2).T(),
	}
	for name, want := range all {
		if err := nn.SaveNPY(path, want); err != nil {
			t.Fatal(err)
		}
		got, err := nn.LoadNPY(path)
		wantTensor(t, name, got, err, want)
	}
	if err := nn.SaveTensors(path, all); err != nil {
		t.Fatal(err)
	}
	got, err := nn.LoadTensors(path)
	for name, want := range all {
		wantTensor(t, name, got[name], err, want)
	}
	if err := nn.SaveNPY(path, tensor.Zeros(tensor.BF16, 1)); err == nil || !strings.Contains(err.Error(), "has no bf16") {
		t.Errorf("saving bf16 gave %v", err)
	}
}

func TestABadNPYIsNamed(t *testing.T) {
	good, err := os.ReadFile(filepath.Join("testdata", "u8.npy"))
	if err != nil {
		t.Fatal(err)
	}
	changed := func(from, to string) []byte { return bytes.Replace(good, []byte(from), []byte(to), 1) }
	for want, data := range map[string][]byte{
		"not a .npy file": good[:4], "ends within its header": good[:40], "takes 6 bytes, and 5 follow": good[:len(good)-1],
		"dtype is c8": changed("|u1", "<c8"), "a plain dtype": changed("'|u1'", "[('a'"), "version 9": changed("\x01\x00", "\x09\x00"),
		"too many dimensions or elements": changed("(2, 3), }"+strings.Repeat(" ", 20), "(0, 999999999999999999999), }"),
	} {
		path := filepath.Join(t.TempDir(), "bad.npy")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := nn.LoadNPY(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
}

func TestLoadPartSaysWhatItLeft(t *testing.T) {
	path, saved, body := filepath.Join(t.TempDir(), "model"), nn.NewLinear(2, 2), nn.NewLinear(2, 2)
	if err := nn.Save(path, nn.Group{"body": saved, "old": nn.NewRMSNorm(2, 0)}); err != nil {
		t.Fatal(err)
	}
	missing, unused, err := nn.LoadPart(path, nn.Group{"body": body, "new": nn.NewRMSNorm(2, 0)})
	if !slices.Equal(missing, []string{"new.weight"}) || !slices.Equal(unused, []string{"old.weight"}) {
		t.Errorf("%v is missing, and %v unused", missing, unused)
	}
	wantTensor(t, "the weight", body.Weight, err, saved.Weight)
	for want, m := range map[string]nn.Module{"none of the module's weights": body, "has shape [2]": nn.Group{"old": nn.NewRMSNorm(3, 0)}} {
		if _, _, err := nn.LoadPart(path, m); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
}
