package tensor_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
)

// opCase is a call in PyTorch's terms, with what PyTorch made of it. Files of them have one to a line.
type opCase struct {
	Op       string
	Args     []value
	Kwargs   keywords
	Out      []*sample
	Error    json.RawMessage // if present, the call must be refused
	OutGrads []*sample       `json:"out_grads"` // nil for a result that takes none
	Grads    []*sample       // of the tensors in Args and then Kwargs, depth first; likewise

	place string
}

const ownCases = "testdata/opcases"

// TestOpCases runs the cases in the folder GOCOMPILE_OPCASES, or else our own.
func TestOpCases(t *testing.T) {
	for op, cases := range readCases(t, cmp.Or(os.Getenv("GOCOMPILE_OPCASES"), ownCases)) {
		t.Run(op, func(t *testing.T) {
			t.Parallel()
			if _, known := adaptors[op]; !known {
				t.Fatalf("the operation %q is unknown", op)
			}
			for _, c := range cases {
				t.Run(c.place, c.run)
			}
		})
	}
}

func TestEveryAdaptorHasACase(t *testing.T) {
	cases := readCases(t, ownCases)
	for op := range adaptors {
		if len(cases[op]) == 0 {
			t.Errorf("%s has no case in %s", op, ownCases)
		}
	}
}

func readCases(t *testing.T, folder string) map[string][]opCase {
	entries, err := os.ReadDir(folder)
	if err != nil {
		t.Fatal(err)
	}
	cases := map[string][]opCase{}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".jsonl" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		if err != nil {
			t.Fatal(err)
		}
		for i, line := range strings.Split(string(text), "\n") {
			if strings.TrimSpace(line) == "" {
				continue
			}
			c := opCase{place: fmt.Sprintf("%s:%d", entry.Name(), i+1)}
			if err := json.Unmarshal([]byte(line), &c); err != nil {
				t.Fatalf("%s: %v", c.place, err)
			}
			cases[c.Op] = append(cases[c.Op], c)
		}
	}
	if len(cases) == 0 {
		t.Fatalf("%s has no cases", folder)
	}
	return cases
}

func (c opCase) run(t *testing.T) {
	for _, p := range placements {
		var refusals []string
		for _, m := range modes {
			t.Run(p.name+"/"+m.name, func(t *testing.T) {
				switch refusal := c.attempt(t, p, m); {
				case refusal == nil && c.Error != nil:
					t.Errorf("the call was not refused, as PyTorch does with %s", c.Error)
				case refusal != nil && c.Error == nil:
					t.Errorf("the call was refused: %v", refusal)
				case refusal != nil:
					refusals = append(refusals, refusal.Message)
				}
			})
		}
		if len(slices.Compact(refusals)) > 1 {
			t.Errorf("the modes give different errors: %q", refusals)
		}
	}
}

// attempt makes the call and its backward pass, and checks the results unless it is refused.
func (c opCase) attempt(t *testing.T, p placement, m mode) (refusal *tensor.Error) {
	arguments, inputs := c.bind(t), c.samples()
	if c.Grads != nil && len(c.Grads) != len(inputs) {
		t.Fatalf("%d gradients for %d tensors", len(c.Grads), len(inputs))
	}
	storages := make([]T, len(inputs))
	for i, s := range inputs {
		if storages[i] = p.store(s); c.Grads != nil && c.Grads[i] != nil {
			storages[i].RequireGrad()
		}
		arguments.tensors[s] = p.view(storages[i])
	}

	defer func() {
		if fault := recover(); fault != nil {
			var ok bool
			if refusal, ok = fault.(*tensor.Error); !ok {
				t.Errorf("a panic that is no tensor.Error: %v", fault)
			}
		}
	}()
	var results []T
	m.run(func() T {
		results = adaptors[c.Op].call(arguments)
		for _, y := range results {
			y.Keep()
		}
		c.backward(results)
		return nil
	})
	if c.Error != nil {
		return nil
	}

	if len(results) != len(c.Out) {
		t.Fatalf("%d results, want %d", len(results), len(c.Out))
	}
	for i, want := range c.Out {
		want.check(t, fmt.Sprintf("result %d", i), results[i])
	}
	for i, want := range c.Grads {
		if want != nil {
			grad := cmp.Or(storages[i].Grad(), tensor.Zeros(storages[i].DType(), storages[i].Shape()...))
			want.check(t, fmt.Sprintf("the gradient of tensor %d", i), p.view(grad))
		}
	}
	return nil
}

// backward feeds the results their gradients, all in one pass.
func (c opCase) backward(results []T) {
	if !slices.ContainsFunc(c.Grads, func(s *sample) bool { return s != nil }) {
		return
	}
	var ys, seeds []T
	for i, seed := range c.OutGrads {
		if seed != nil && i < len(results) {
			ys, seeds = append(ys, results[i]), append(seeds, inOrder(seed))
		}
	}
	joined := func(parts []T) T {
		for i, part := range parts {
			parts[i] = part.Flatten(0, -1)
		}
		return tensor.Cat(0, parts...)
	}
	if len(ys) == 1 {
		ys[0].BackwardWith(seeds[0])
	} else if len(ys) > 1 {
		joined(ys).BackwardWith(joined(seeds))
	}
}

// samples returns the call's tensors, depth first.
func (c opCase) samples() (all []*sample) {
	var visit func(v value)
	visit = func(v value) {
		if v.sample != nil {
			all = append(all, v.sample)
		}
		for _, element := range v.list {
			visit(element)
		}
	}
	visit(value{list: c.Args})
	for _, keyword := range c.Kwargs {
		visit(keyword.value)
	}
	return all
}

// placement is a way to lay a sample out in a storage, and to see it there.
type placement struct {
	name  string
	store func(*sample) T
	view  func(storage T) T
}

var placements = []placement{
	{"contiguous", inOrder, func(storage T) T { return storage }},
	{"strided", spreadOut, func(storage T) T { return storage.Select(-1, 1).Permute(backwards(storage.Rank() - 1)...) }},
}

func inOrder(s *sample) T { return s.tensor(s.Data, s.Shape) }

// spreadOut reverses the order of the dimensions, and puts NaN before each element.
func spreadOut(s *sample) T {
	data := slices.Repeat([]number{{float: nan, integer: 1 << 30}}, 2*len(s.Data))
	for i, v := range s.Data {
		at := 0
		for _, size := range slices.Backward(s.Shape) {
			at, i = at*size+i%size, i/size
		}
		data[2*at+1] = v
	}
	shape := slices.Clone(s.Shape)
	slices.Reverse(shape)
	return s.tensor(data, append(shape, 2))
}

func backwards(n int) []int {
	order := make([]int, n)
	for d := range order {
		order[d] = n - 1 - d
	}
	return order
}

func (s *sample) tensor(data []number, shape []int) T {
	reals, integers := make([]float64, len(data)), make([]int, len(data))
	for i, v := range data {
		reals[i], integers[i] = v.float, v.integer
	}
	if shape = append([]int{}, shape...); s.DType.IsFloat() {
		return tensor.FromSliceAs(s.DType.DType, reals, shape...)
	}
	return tensor.FromSliceAs(s.DType.DType, integers, shape...)
}

// check compares x with the sample. Only finite floats may differ at all.
func (s *sample) check(t *testing.T, what string, x T) {
	if x.DType() != s.DType.DType || !slices.Equal(x.Shape(), s.Shape) || x.Len() != len(s.Data) {
		t.Fatalf("%s is %s%v, want %s%v", what, x.DType(), x.Shape(), s.DType, s.Shape)
	}
	if !x.DType().IsFloat() {
		for i, got := range tensor.ToSlice[int](x) {
			if want := s.Data[i].integer; got != want {
				t.Fatalf("element %d of %s is %d, want %d", i, what, got, want)
			}
		}
		return
	}
	relative, absolute, largest := 1e-4, 1e-5, 1.0
	if graph.IsHalf(x.DType()) {
		relative, absolute = halfTolerances[x.DType()], halfTolerances[x.DType()]
	}
	if graph.IsFloat8(x.DType()) {
		relative, absolute = 0x1p-23, 0 // exact, but for the digits of an f32
	}
	isFinite := func(v float64) bool { return math.Abs(v) < inf }
	for _, v := range s.Data {
		if isFinite(v.float) {
			largest = max(largest, math.Abs(v.float))
		}
	}
	for i, got := range tensor.ToSlice[float64](x) {
		want := s.Data[i].float
		same := got == want || math.IsNaN(got) && math.IsNaN(want)
		near := isFinite(want) && math.Abs(got-want) <= relative*math.Abs(want)+absolute*largest
		if !same && !near {
			t.Fatalf("element %d of %s is %v, want %v", i, what, got, want)
		}
	}
}

// F16 has three more bits than BF16.
var halfTolerances = map[tensor.DType]float64{tensor.BF16: 2e-2, tensor.F16: 2e-2 / 8}
