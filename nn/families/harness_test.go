package families_test

import (
	"encoding/json"
	"hash/crc32"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/decoder"
	_ "github.com/gocompile/gocompile/nn/families"
	"github.com/gocompile/gocompile/tensor"
)

// A reference is what transformers 5.17 computed for a config. testdata/make.py defines the numbers.
type reference struct {
	Name                            string
	Config                          json.RawMessage
	Loss, Balance, Gradients, Saved float64
}

const rows, width, padding = 2, 70, 10

func references(t *testing.T) (all []reference) {
	data, err := os.ReadFile("testdata/cases.jsonl")
	check(t, err)
	for line := range strings.Lines(string(data)) {
		all = append(all, reference{})
		check(t, json.Unmarshal([]byte(line), &all[len(all)-1]))
	}
	return all
}

// named returns the references that have the given names.
func named(t *testing.T, names ...string) []reference {
	found := slices.DeleteFunc(references(t), func(r reference) bool { return !slices.Contains(names, r.Name) })
	if len(found) != len(names) {
		t.Fatalf("only %d of %v are cases", len(found), names)
	}
	return found
}

// typical returns references that have every part between them.
func typical(t *testing.T) []reference {
	return slices.DeleteFunc(references(t), func(r reference) bool { return strings.Contains(r.Name, ",") })
}

func each(t *testing.T, cases []reference, test func(t *testing.T, r reference)) {
	for _, r := range cases {
		t.Run(r.Name, func(t *testing.T) { test(t, r) })
	}
}

func pattern(name string, n int) []float64 {
	values, seed := make([]float64, n), int(crc32.ChecksumIEEE([]byte(name)))
	for i := range values {
		values[i] = float64((31*i*i+7919*i+seed)%2003)/2003 - 0.5
	}
	return values
}

func (r reference) model(t *testing.T) *decoder.Model {
	config, err := decoder.ParseConfig(r.Config)
	check(t, err)
	m := decoder.New(config)
	for name, weight := range nn.NamedParameters(m) {
		values, scale, offset := pattern(name, weight.Len()), 0.5, 0.0
		if strings.HasSuffix(name, "experts.gate_up_proj") {
			scale = 3
		} else if strings.HasSuffix(name, "norm.weight") {
			offset = 1
		}
		for i := range values {
			values[i] = values[i]*scale + offset
		}
		tensor.NoGrad(func() { weight.CopyFrom(tensor.FromSlice(values, weight.Shape()...)) })
	}
	return m
}

func tokens() *tensor.Tensor {
	ids := make([]int, rows*width)
	for i := range ids {
		ids[i] = i * i % 61
	}
	return tensor.FromSlice(ids, rows, width)
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantNear(t *testing.T, what string, got, want, limit float64) {
	t.Helper()
	if !(math.Abs(got-want) <= limit) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// wantClose allows an error in proportion to the largest value.
func wantClose(t *testing.T, what string, got, want *tensor.Tensor) {
	t.Helper()
	g, w := tensor.ToSlice[float64](got), tensor.ToSlice[float64](want)
	limit := 1e-4 * max(slices.Max(w), -slices.Min(w))
	if !slices.EqualFunc(g, w, func(a, b float64) bool { return math.Abs(a-b) <= limit }) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
