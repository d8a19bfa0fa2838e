package tensor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// Einsum returns the sum of products that an equation such as "bij,bjk->bik" describes. Each letter
// names a dimension, and those that the result lacks are summed. A letter that is repeated within an
// operand takes a diagonal, "..." stands for the dimensions without a letter, and sizes of 1 broadcast.
// With no "->", the result has the "..." and then the letters that occur once, in alphabetical order.
//
// Operands are multiplied from left to right, each pair by one [Tensor.MatMul].
func Einsum(equation string, operands ...*Tensor) *Tensor {
	e := einsum{equation: equation, sizes: map[subscript]int{}}
	inputs, output, explicit := strings.Cut(strings.ReplaceAll(equation, " ", ""), "->")
	texts := strings.Split(inputs, ",")
	if len(texts) != len(operands) {
		e.failf("names %d operands, and %d are given", len(texts), len(operands))
	}
	operands = slices.Clone(operands)
	e.findRows(operands, texts, output)
	terms := make([]term, len(operands))
	for i, t := range operands {
		terms[i] = e.operand(t, texts[i])
	}
	result := e.result(output, explicit)

	neededBy := func(others ...term) (needed []subscript) {
		for _, other := range others {
			needed = append(needed, other.names...)
		}
		return append(needed, result...)
	}
	x := terms[0].keep(neededBy(terms[1:]...))
	for i := 1; i < len(terms); i++ {
		later := neededBy(terms[i+1:]...)
		x = e.multiply(x, terms[i].keep(slices.Concat(later, x.names)), later)
	}
	return x.arranged(result)
}

// subscript names a dimension. It is a letter, or for those of an ellipsis, -1 for the last and so on.
type subscript rune

// term is a tensor with a different name for each dimension.
type term struct {
	*Tensor
	names []subscript
}

type einsum struct {
	equation string
	sizes    map[subscript]int // after broadcasting
	seen     []subscript       // in the operands, as often as they occur
	rows     subscript         // of the operands that are pieces, if those stay so; or 0
	unnamed  int               // the most dimensions that an ellipsis stands for
}

func (e *einsum) failf(format string, args ...any) {
	trace.Failf("Einsum: %q %s", e.equation, fmt.Sprintf(format, args...))
}

// parse returns the subscripts in text, where an ellipsis stands for the given number of dimensions.
func (e *einsum) parse(text string, unnamed int) (names []subscript) {
	letters := func(text string) {
		for _, c := range text {
			if (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') {
				e.failf("has a %q that is neither a letter nor part of a term's one ellipsis", c)
			}
			names = append(names, subscript(c))
		}
	}
	before, after, hasEllipsis := strings.Cut(text, "...")
	letters(before)
	for i := -unnamed; hasEllipsis && i < 0; i++ {
		names = append(names, subscript(i))
	}
	letters(after)
	return names
}

func (e *einsum) operand(t *Tensor, text string) term {
	x := t.in("Einsum")
	unnamed := x.Rank() - len(e.parse(text, 0))
	names := e.parse(text, unnamed)
	if len(names) != x.Rank() {
		e.failf("has %d subscripts for an operand of shape %v", len(names), x.Shape())
	}
	e.seen, e.unnamed = append(e.seen, names...), max(e.unnamed, unnamed)

	changed, distinct := graph.Axis(0), []subscript(nil)
	if slices.Contains(names, e.rows) {
		changed = 0
	}
	view := relayout(x, changed, func(l graph.Layout) graph.Layout {
		diagonal := graph.Layout{Strides: []int{}, Offset: l.Offset}
		for d, name := range names {
			switch size, first := l.Shape[d], slices.Index(distinct, name); {
			case first >= 0 && size != diagonal.Shape[first]:
				e.failf("takes a diagonal of %v: sizes %d and %d differ", x.Shape(), diagonal.Shape[first], size)
			case first >= 0:
				diagonal.Strides[first] += l.Strides[d]
				continue
			case name != e.rows:
				e.measure(name, size, t)
			}
			distinct = append(distinct, name)
			diagonal.Shape, diagonal.Strides = append(diagonal.Shape, l.Shape[d]), append(diagonal.Strides, l.Strides[d])
		}
		return diagonal
	})
	return term{view, distinct}
}

// measure notes the size that a subscript has in t.
func (e *einsum) measure(name subscript, size int, t *Tensor) {
	if known, ok := e.sizes[name]; !ok || known == 1 {
		e.sizes[name] = size
	} else if size != known && size != 1 {
		e.failf("does not fit %v: sizes %d and %d differ", t.Shape(), known, size)
	}
}

func (e *einsum) result(text string, explicit bool) []subscript {
	if !explicit {
		text = "..."
		for _, name := range slices.Sorted(slices.Values(e.seen)) {
			if name > 0 && !slices.Contains(e.seen[slices.Index(e.seen, name)+1:], name) {
				text += string(rune(name))
			}
		}
	}
	names := e.parse(text, e.unnamed)
	for i, name := range names {
		if !slices.Contains(e.seen, name) || slices.Contains(names[:i], name) {
			e.failf("has a %q in its result that is repeated there, or is in no operand", rune(name))
		}
	}
	return names
}

// multiply returns the product of two terms, summed over what they share and nothing later needs.
func (e *einsum) multiply(x, y term, later []subscript) term {
	if slices.Contains(x.names, e.rows) || slices.Contains(y.names, e.rows) {
		if product, ok := e.multiplyRows(x, y, later); ok {
			return product
		}
	}
	shared, rows := partition(x.names, y.names)
	_, columns := partition(y.names, x.names)
	batch, inner := partition(shared, later)
	matrices := func(t term, rows, columns []subscript) *Tensor {
		all := slices.Concat(batch, rows, columns)
		return t.arranged(all).Expand(e.shape(all)...).Reshape(e.count(batch), e.count(rows), e.count(columns))
	}
	a, b := matrices(x, rows, inner), matrices(y, inner, columns)
	names := slices.Concat(batch, rows, columns)
	if len(inner) == 0 {
		return term{a.Mul(b).Reshape(e.shape(names)...), names}
	}
	productType("Einsum", numbers("Einsum", a), numbers("Einsum", b))
	return term{a.MatMul(b).Reshape(e.shape(names)...), names}
}

func (e *einsum) shape(names []subscript) []int {
	shape := make([]int, len(names))
	for d, name := range names {
		shape[d] = e.sizes[name]
	}
	return shape
}

func (e *einsum) count(names []subscript) int { return graph.Len(e.shape(names)) }

// keep sums the dimensions that are not needed.
func (t term) keep(needed []subscript) term {
	kept, summed := partition(t.names, needed)
	if len(summed) == 0 {
		return t
	}
	return term{t.Sum(t.dims(summed)...), kept}
}

// arranged returns a view with the dimensions in the order of names.
func (t term) arranged(names []subscript) *Tensor { return t.Permute(t.dims(names)...) }

func (t term) dims(names []subscript) []int {
	dims := make([]int, len(names))
	for i, name := range names {
		dims[i] = slices.Index(t.names, name)
	}
	return dims
}

// partition separates the names that are in a set from the others.
func partition(names, set []subscript) (in, out []subscript) {
	for _, name := range names {
		if slices.Contains(set, name) {
			in = append(in, name)
		} else {
			out = append(out, name)
		}
	}
	return in, out
}
