package sim_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// reference is a kernel that Triton compiled, as kernels.json describes it.
type reference struct {
	File, Entry, Output string
	Threads             int
	SharedBytes         int `json:"shared_bytes"`
	Grid                [3]string
	Example             sizes
	Params              []struct {
		Name, Type, Elem, Value string
		Shape                   []string
		Dims                    []string `json:"global_dim"`
		Strides                 []string `json:"global_stride_bytes"`
		Box                     []int
		Swizzle                 int `json:"swizzle_bytes"`
	}
}

type sizes map[string]float64

// of evaluates a number, a name, a*b, a/b or ceil(a/b).
func (s sizes) of(text string) float64 {
	if inner, ok := strings.CutPrefix(text, "ceil("); ok {
		return math.Ceil(s.of(strings.TrimSuffix(inner, ")")))
	} else if a, b, ok := strings.Cut(text, "/"); ok {
		return s.of(a) / s.of(b)
	} else if a, b, ok := strings.Cut(text, "*"); ok {
		return s.of(a) * s.of(b)
	} else if n, err := strconv.ParseFloat(text, 64); err == nil {
		return n
	}
	return s[text]
}

func (s sizes) all(texts []string) (list []int) {
	for _, text := range texts {
		list = append(list, int(s.of(text)))
	}
	return list
}

// otherSizes are as ragged and as small as each kernel allows.
var otherSizes = map[string][]sizes{
	"add_f32":          {{"n": 1}, {"n": 513}},
	"cast_bf16":        {{"n": 16}, {"n": 4112}},
	"cast_e4m3":        {{"n": 16}, {"n": 4112}},
	"softmax_f32":      {{"rows": 1, "cols": 1}, {"rows": 5, "cols": 33}, {"rows": 2, "cols": 512}},
	"matmul_bf16_nn":   {{"M": 64, "N": 64, "K": 64}, {"M": 192, "K": 128}},
	"matmul_bf16_nt":   {{"M": 64, "N": 32, "K": 64}, {"K": 704}},
	"matmul_bf16_tn":   {{"M": 128, "N": 128, "K": 32}},
	"matmul_bf16_sw64": {{"M": 64, "N": 32, "K": 32}, {"K": 352}},
	"matmul_e4m3_nt":   {{"M": 64, "N": 32, "K": 128}},
	"matmul_tma_nn":    {{"M": 1, "N": 8, "K": 8}, {"M": 65, "N": 264, "K": 520}},
	"matmul_tma_nt":    {{"M": 1, "N": 8, "K": 8}, {"M": 65, "N": 40, "K": 520}},
	"attention_bf16":   {{"M": 64, "scale": 0.3}},
}

// TestTriton checks the simulator against another compiler's reading of the PTX manual. GOCOMPILE_PTX
// names the folder of its kernels.
func TestTriton(t *testing.T) {
	folder := os.Getenv("GOCOMPILE_PTX")
	if folder == "" {
		t.Skip("GOCOMPILE_PTX is not set")
	}
	text, err := os.ReadFile(filepath.Join(folder, "kernels.json"))
	check(t, err)
	var references []reference
	check(t, json.Unmarshal(text, &references))
	if len(references) < len(otherSizes) {
		t.Fatalf("only %d kernels", len(references))
	}
	for _, r := range references {
		ptx, err := os.ReadFile(filepath.Join(folder, r.File))
		check(t, err)
		name := strings.TrimSuffix(r.File, ".ptx")
		for i, changes := range append([]sizes{nil}, otherSizes[name]...) {
			s := maps.Clone(r.Example)
			maps.Copy(s, changes)
			t.Run(fmt.Sprint(name, "/", i), func(t *testing.T) { r.check(t, name, string(ptx), s) })
		}
	}
}

func (r reference) check(t *testing.T, name, ptx string, s sizes) {
	g, random := newGPU(t), rand.New(rand.NewPCG(1, 2))
	l := driver.Launch{Grid: [3]int(s.all(r.Grid[:])), Block: [3]int{r.Threads, 1, 1}, SharedBytes: r.SharedBytes}
	inputs := map[string][]float64{}
	var output func() ([]float64, element)
	for _, p := range r.Params {
		if p.Shape == nil {
			bits := binary.LittleEndian.AppendUint64(nil, uint64(s.of(p.Value)))
			switch p.Type {
			case "fp32":
				bits = elements["fp32"].encode([]float64{s.of(p.Value)})
			case "i32":
				bits = bits[:4]
			}
			l.Params = append(l.Params, bits)
			continue
		}
		e, n := elements[p.Elem], 1
		for _, size := range s.all(p.Shape) {
			n *= size
		}
		var address driver.Address
		if p.Name == r.Output {
			address = g.alloc(n * e.bytes)
			output = func() ([]float64, element) { return e.decode(g.download(address, n*e.bytes)), e }
		} else {
			values := make([]float64, n)
			for i := range values {
				switch r.Entry {
				case "cast": // with ties, subnormals and overflows
					values[i] = math.Ldexp(float64(random.IntN(2048)-1024), random.IntN(24)-22)
				case "matmul", "matmul_tma":
					values[i] = float64(random.IntN(9) - 4)
				default:
					values[i] = e.round(random.NormFloat64())
				}
			}
			inputs[p.Name], address = values, g.upload(e.encode(values))
		}
		if p.Type != "tensormap" {
			l.Params = append(l.Params, pointer(address))
			continue
		}
		m, err := g.Encode(tma.Map{Base: address, ElementBytes: e.bytes, Dims: s.all(p.Dims), Strides: s.all(p.Strides), Box: p.Box, Swizzle: p.Swizzle})
		check(t, err)
		l.Params = append(l.Params, m[:])
	}
	check(t, g.run(ptx, r.Entry, l))
	got, e := output()
	want, tolerance := meaning(name, inputs, s)
	for i := range got {
		if !(math.Abs(got[i]-e.round(want[i])) <= tolerance) {
			t.Fatalf("element %d is %v, want %v", i, got[i], e.round(want[i]))
		}
	}
}

func meaning(name string, in map[string][]float64, s sizes) (want []float64, tolerance float64) {
	switch kind, _, _ := strings.Cut(name, "_"); kind {
	case "add":
		for i, x := range in["x"] {
			want = append(want, x+in["y"][i])
		}
		return want, 0
	case "cast":
		return in["x"], 0
	case "softmax":
		for row := range slices.Chunk(in["x"], int(s["cols"])) {
			p, total := exponentials(row, 1)
			for _, x := range p {
				want = append(want, x/total)
			}
		}
		return want, 1e-6
	case "attention":
		for q := range slices.Chunk(in["q"], 64) {
			p, total := exponentials(multiply(q, in["k"], 1, 32, 64, false, true), s["scale"])
			for i := range p {
				p[i] = elements["bf16"].round(p[i]) / total
			}
			want = append(want, multiply(p, in["v"], 1, 64, 32, false, false)...)
		}
		return want, 2e-3 // a weight may round the other way
	}
	return multiply(in["a"], in["b"], int(s["M"]), int(s["N"]), int(s["K"]), strings.HasSuffix(name, "_tn"), strings.HasSuffix(name, "_nt")), 0
}

func exponentials(row []float64, scale float64) (p []float64, total float64) {
	for _, x := range row {
		p = append(p, math.Exp(scale*(x-slices.Max(row))))
		total += p[len(p)-1]
	}
	return p, total
}
