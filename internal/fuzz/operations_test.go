package fuzz

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/tensor"
)

// operation is one kind of statement. It returns a new value, or nil.
type operation struct {
	name    string
	weight  int // how often it is drawn
	numbers regime
	run     func(*machine) value

	acts      bool // it writes, draws, reads on the host or changes a leaf, and so cannot be mapped
	nests     bool // it has a body
	outermost bool // it cannot be in one
}

var operations []operation

func operationNamed(name string) operation {
	return operations[slices.IndexFunc(operations, func(op operation) bool { return op.name == name })]
}

func row(name string, weight int, numbers regime, run func(*machine) value) operation {
	return operation{name: name, weight: weight, numbers: numbers, run: run}
}

// acting is a row for an operation that does more than give a value.
func acting(name string, weight int, run func(*machine) value) operation {
	return operation{name: name, weight: weight, run: run, acts: true}
}

func init() {
	operations = slices.Concat(elementwiseOperations(), structuralOperations(), layerOperations(), actingOperations(), transformations())
}

func TestEveryPublicOperationIsDrawn(t *testing.T) {
	used := map[string]bool{}
	for file := range parsed(t, "*_test.go") {
		for n := range ast.Preorder(file) {
			if selector, ok := n.(*ast.SelectorExpr); ok {
				used[selector.Sel.Name] = true
			}
		}
	}
	used["ShapeOnly"] = true // it has no values to compare
	for file := range parsed(t, "../../tensor/*.go") {
		for _, decl := range file.Decls {
			if fn, ok := decl.(*ast.FuncDecl); ok && file.Name.Name == "tensor" && fn.Name.IsExported() && returnsTensor(fn) && !used[fn.Name.Name] {
				t.Errorf("no row of the table uses %s", fn.Name)
			}
		}
	}
}

func parsed(t *testing.T, pattern string) iter.Seq[*ast.File] {
	return func(yield func(*ast.File) bool) {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			if !yield(file) {
				return
			}
		}
	}
}

func returnsTensor(fn *ast.FuncDecl) bool {
	return fn.Type.Results != nil && slices.ContainsFunc(fn.Type.Results.List, func(result *ast.Field) bool {
		return strings.HasSuffix(types.ExprString(result.Type), "*Tensor")
	})
}

func positive(x value) value { return floats(x).Square().AddScalar(1) }

func floats(x value) value {
	if isFloat(x) {
		return x
	}
	return x.To(tensor.F32)
}

func dropout(x value) value { return x.Dropout(0.5) }

// times is a product of floats whose dtypes may differ.
func times(x, y value) value { return x.MatMul(y.To(x.DType())) }

func unary(op func(value) value) func(*machine) value {
	return func(m *machine) value { return op(m.operand()) }
}

func binary(op func(x, y value) value) func(*machine) value {
	return func(m *machine) value {
		x := m.operand()
		y := m.partner(x)
		if m.flip("swap") {
			x, y = y, x
		}
		return op(x, y)
	}
}

func along(op func(x value, dim int) value) func(*machine) value {
	return func(m *machine) value {
		x := m.operand(hasRank(1))
		return op(x, m.number("dim", x.Rank()))
	}
}

// overDims is a reduction over one dimension, two or all, which it may keep.
func overDims(op func(x value, dims ...int) value) func(*machine) value {
	return func(m *machine) value {
		x := m.operand(hasRank(1))
		dims := []int{m.number("dim", x.Rank())}
		switch kind := m.number("one,kept,two,all", 5); {
		case kind == 1:
			dims = append(dims, tensor.KeepDims)
		case kind == 2 && dims[0] > 0:
			dims = append(dims, 0)
		case kind == 3:
			dims = nil
		}
		return op(x, dims...)
	}
}

// pick returns one of some choices.
func pick[T any](m *machine, name string, from ...T) T { return from[m.number(name, len(from))] }
