package tensor

import (
	"slices"
	"strings"
)

// This file is the part of Einsum that keeps pieces as they are, if their rows are never summed or paired
// with anything but each other's.

// findRows sets e.rows if that is so. It first turns transposed pieces back.
func (e *einsum) findRows(operands []*Tensor, texts []string, output string) {
	var letter string
	for i, t := range operands {
		if t.in("Einsum").IsTransposedPiece() && len(texts[i]) == 2 {
			operands[i], texts[i] = t.T(), texts[i][1:]+texts[i][:1]
		}
		if operands[i].in("Einsum").IsPiece() && texts[i] != "" {
			letter = texts[i][:1]
		}
	}
	if letter == "" || letter == "." || !strings.Contains(output, letter) && strings.Count(strings.Join(texts, ""), letter) > 1 {
		return
	}
	for i, t := range operands {
		if isPiece := t.in("Einsum").IsPiece(); strings.Contains(texts[i], letter) != isPiece || isPiece && strings.LastIndex(texts[i], letter) > 0 {
			return
		}
	}
	e.rows = subscript(letter[0])
}

// multiplyRows is multiply for terms of which one or both have the rows. Their number is not in e.sizes.
func (e *einsum) multiplyRows(x, y term, later []subscript) (term, bool) {
	if !slices.Contains(x.names, e.rows) {
		x, y = y, x
	}
	shared, own := partition(x.names, y.names)
	_, columns := partition(y.names, x.names)
	batch, inner := partition(shared, later)
	switch {
	case len(inner) == 0:
		names := slices.Concat(x.names, columns)
		return term{x.aligned(names).Mul(y.aligned(names)), names}, true
	case len(batch) == 0 && slices.Equal(own, []subscript{e.rows}) && e.count(inner)*e.count(columns) > 0:
		a := x.arranged(slices.Concat(own, inner)).Expand(append([]int{-1}, e.shape(inner)...)...).reshapeRows([]int{e.count(inner)})
		all := slices.Concat(inner, columns)
		b := y.arranged(all).Expand(e.shape(all)...).Reshape(e.count(inner), e.count(columns))
		productType("Einsum", numbers("Einsum", a), numbers("Einsum", b))
		return term{a.MatMul(b).reshapeRows(e.shape(columns)), slices.Concat(own, columns)}, true
	}
	for _, t := range []term{x, y} {
		if d := slices.Index(t.names, e.rows); d >= 0 {
			e.measure(e.rows, t.Dim(d), t.Tensor)
		}
	}
	return term{}, false
}

// aligned returns a view with a dimension for each of the names, of size 1 where t has none.
func (t term) aligned(names []subscript) *Tensor {
	present, _ := partition(names, t.names)
	view := t.arranged(present)
	for d, name := range names {
		if !slices.Contains(present, name) {
			view = view.Unsqueeze(d)
		}
	}
	return view
}
