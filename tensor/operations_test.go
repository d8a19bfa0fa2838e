package tensor_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/tensor"
)

// row is one use of an operation. Its name is the operation's, and then after a space what is special.
// The gradients of its float inputs are checked against finite differences.
type row struct {
	name string
	in   []array
	op   func(x []T) T
	want array
}

func in(arrays ...array) []array { return arrays }

func rows() []row {
	return slices.Concat(elementwiseRows(), edgeRows, viewRows, reductionRows, productRows, indexRows, joinRows, writeRows, sourceRows, spatialRows)
}

func (r row) apply(l layout, sources []T) func() T {
	xs := make([]T, len(sources))
	for i, x := range sources {
		xs[i] = l.copy(x)
	}
	return func() T { return r.op(xs) }
}

func TestValues(t *testing.T) {
	for _, r := range rows() {
		for _, l := range layouts {
			t.Run(r.name+"/"+l.name, func(t *testing.T) {
				inEveryMode(t, func(t *testing.T, m mode) {
					var xs []T
					for _, a := range r.in {
						xs = append(xs, a.tensor())
					}
					expect(t, "the result", m.run(r.apply(l, xs)), r.want, rounding)
				})
			})
		}
	}
}

// gradientless lists the operations that give floats from floats, and pass no gradient on.
var gradientless = []string{"Detach", "Freeze", "Grad", "Fill"}

// isSmooth reports whether finite differences can check a row.
func (r row) isSmooth() bool {
	infinite := func(a array) bool {
		return slices.ContainsFunc(a.data, func(v float64) bool { return math.IsNaN(v) || math.Abs(v) > 1000 })
	}
	return r.want.dtype.IsFloat() && slices.ContainsFunc(r.in, func(a array) bool { return a.dtype.IsFloat() }) &&
		!infinite(r.want) && !slices.ContainsFunc(r.in, infinite) && !slices.Contains(gradientless, strings.Fields(r.name)[0])
}

// slopes returns the gradient of the weighted sum of a row's result by one input, by central differences.
func (r row) slopes(input int) array {
	const step = 1.0 / 128
	weights := noise(99, r.want.shape...)
	loss := func(at int, by float64) (sum float64) {
		var xs []T
		for i, a := range r.in {
			if i == input {
				a.data = slices.Clone(a.data)
				a.data[at] += by
			}
			xs = append(xs, a.tensor())
		}
		for i, v := range tensor.ToSlice[float64](r.op(xs)) {
			sum += v * weights.data[i]
		}
		return sum
	}
	slopes := array{tensor.F32, r.in[input].shape, nil}
	for at := range r.in[input].data {
		slopes.data = append(slopes.data, (loss(at, step)-loss(at, -step))/(2*step))
	}
	return slopes
}

func TestGradients(t *testing.T) {
	for _, r := range rows() {
		if !r.isSmooth() {
			continue
		}
		t.Run(r.name, func(t *testing.T) {
			want := map[int]array{}
			for i, a := range r.in {
				if a.dtype.IsFloat() {
					want[i] = r.slopes(i)
				}
			}
			inEveryMode(t, func(t *testing.T, m mode) {
				for _, l := range layouts {
					for _, inside := range []bool{true, false} {
						xs := leaves(r.in)
						m.differentiated(inside, r.apply(l, xs))
						for i, slopes := range want {
							grad := xs[i].Grad()
							if grad == nil {
								grad = tensor.Zeros(tensor.F32, slopes.shape...)
							}
							expect(t, fmt.Sprintf("the gradient of %s input %d (inside the call: %v)", l.name, i, inside), grad, slopes, 2e-3)
						}
					}
				}
			})
		})
	}
}

// Where finite differences cannot tell, gradients are PyTorch's.
func TestGradientsAtKinks(t *testing.T) {
	for name, c := range map[string]struct {
		x    array
		op   func(T) T
		want array
	}{
		"Abs":         {f32(-1, 0, 1), T.Abs, f32(-1, 0, 1)},
		"ReLU":        {f32(-1, 0, 1), T.ReLU, f32(0, 0, 1)},
		"Clamp":       {f32(-2, -1, 1, 2), func(x T) T { return x.Clamp(-1, 1) }, f32(0, 1, 1, 0)},
		"Maximum":     {f32(0, 1, 2), func(x T) T { return x.Maximum(tensor.Scalar(1.0)) }, f32(0, 0.5, 1)},
		"Minimum":     {f32(0, 1, 2), func(x T) T { return x.Minimum(tensor.Scalar(1.0)) }, f32(1, 0.5, 0)},
		"Max":         {f32(2, 1, 2), func(x T) T { return x.Max() }, f32(0.5, 0, 0.5)},
		"Pow of zero": {f32(0, 2), func(x T) T { return x.PowScalar(0) }, f32(0, 0)},
		"Pow by zero": {f32(0, 2), func(x T) T { return tensor.Scalar(0.0).Pow(x) }, f32(0, 0)},
		"Sqrt":        {f32(0, 4), T.Sqrt, f32(inf, 0.25)},
		"Softmax":     {f32(-inf, 0, 0), func(x T) T { return x.Softmax(0).Select(0, 1) }, f32(0, 0.25, -0.25)},
		"Detach":      {f32(2, 3), func(x T) T { return x.Mul(x.Detach()) }, f32(2, 3)},
		"Fill":        {f32(2, 3), func(x T) T { y := x.Clone(); y.Select(0, 0).Fill(1); return y }, f32(0, 1)},
	} {
		t.Run(name, func(t *testing.T) {
			inEveryMode(t, func(t *testing.T, m mode) {
				x := c.x.tensor().RequireGrad()
				m.run(func() T { c.op(x).Sum().Backward(); return nil })
				expect(t, "the gradient", x.Grad(), c.want, rounding)
			})
		})
	}
}

func TestEveryOperationHasARow(t *testing.T) {
	covered := adaptedNames(t)
	for _, r := range rows() {
		covered[strings.Fields(r.name)[0]] = true
	}
	paths, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			if fn, ok := decl.(*ast.FuncDecl); ok && fn.Name.IsExported() && returnsTensor(fn) && !covered[fn.Name.Name] {
				t.Errorf("%s in %s has neither a row nor a place in the adaptor of TestOpCases", fn.Name, path)
			}
		}
	}
}

// adaptedNames returns the names that the adaptor of TestOpCases selects, such as the methods it calls.
func adaptedNames(t *testing.T) map[string]bool {
	file, err := parser.ParseFile(token.NewFileSet(), "opcases_adaptor_test.go", nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	names := map[string]bool{}
	for n := range ast.Preorder(file) {
		if selector, ok := n.(*ast.SelectorExpr); ok {
			names[selector.Sel.Name] = true
		}
	}
	return names
}

func returnsTensor(fn *ast.FuncDecl) bool {
	return fn.Type.Results != nil && slices.ContainsFunc(fn.Type.Results.List, func(result *ast.Field) bool {
		return strings.TrimPrefix(types.ExprString(result.Type), "[]") == "*Tensor"
	})
}
