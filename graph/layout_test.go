package graph_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
)

// enumerate lists the element that l has at each of its indices, in row-major order.
func enumerate(l graph.Layout) []int {
	elements := []int{l.Offset}
	for d, size := range l.Shape {
		var deeper []int
		for _, at := range elements {
			for i := range size {
				deeper = append(deeper, at+i*l.Strides[d])
			}
		}
		elements = deeper
	}
	return elements
}

func count(n int) []int { return enumerate(graph.Layout{Shape: []int{n}, Strides: []int{1}}) }

// randomShape returns a shape of n elements.
func randomShape(r *rand.Rand, n int) []int {
	shape := []int{n}
	for range r.IntN(4) {
		if size := 1 + r.IntN(4); shape[0]%size == 0 {
			shape[0] /= size
			shape = append(shape, size)
		}
	}
	r.Shuffle(len(shape), func(i, j int) { shape[i], shape[j] = shape[j], shape[i] })
	return shape
}

// randomView returns a layout over n elements that a chain of the usual view operations makes.
func randomView(r *rand.Rand, n int) graph.Layout {
	l := graph.RowMajor(randomShape(r, n))
	for range r.IntN(4) {
		switch d := r.IntN(len(l.Shape)); r.IntN(5) {
		case 0:
			l = l.Permute(r.Perm(len(l.Shape)))
		case 1:
			l = l.Flip(graph.Axis(d))
		case 2:
			l = l.Expand(append([]int{1 + r.IntN(3)}, l.Shape...)).Transpose(0, d)
		default:
			length := min(l.Shape[d], 1+r.IntN(l.Shape[d]+1))
			l = l.Narrow(d, r.IntN(l.Shape[d]-length+1), length)
		}
	}
	return l
}

// randomLayout returns a layout over n elements. Half have any strides at all, and some are empty.
func randomLayout(r *rand.Rand, n int) graph.Layout {
	if r.IntN(2) == 0 {
		return randomView(r, n)
	}
	for {
		l := graph.Layout{Offset: r.IntN(n + 1)}
		for range r.IntN(4) {
			size, stride := 1+r.IntN(4), r.IntN(13)-6
			if size == 1 {
				stride = 0
			} else if r.IntN(50) == 0 {
				size = 0
			}
			l.Shape, l.Strides = append(l.Shape, size), append(l.Strides, stride)
		}
		if !slices.ContainsFunc(enumerate(l), func(at int) bool { return at < 0 || at >= n }) {
			return l
		}
	}
}

func forRandomLayouts(test func(r *rand.Rand, l graph.Layout, elements []int)) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 10000 {
		l := randomLayout(r, 12*(1+r.IntN(4)))
		test(r, l, enumerate(l))
	}
}

// walks reports whether l is a well-formed layout of a shape that has the given elements.
func walks(l graph.Layout, shape, elements []int) bool {
	for d, size := range l.Shape {
		if size == 1 && l.Strides[d] != 0 {
			return false
		}
	}
	return slices.Equal(l.Shape, shape) && slices.Equal(enumerate(l), elements)
}

// isAffine reports whether any layout of a shape has the given elements.
func isAffine(shape, elements []int) bool {
	if len(elements) == 0 {
		return true
	}
	l := graph.RowMajor(shape)
	for d, step := range l.Strides {
		l.Strides[d] = elements[step] - elements[0]
	}
	l.Offset = elements[0]
	return walks(l, shape, elements)
}

func TestThroughComposes(t *testing.T) {
	composed, refused := 0, 0
	forRandomLayouts(func(r *rand.Rand, inner graph.Layout, elements []int) {
		outer := randomLayout(r, inner.Len())
		want := enumerate(outer)
		for i, at := range want {
			want[i] = elements[at]
		}
		got, ok := outer.Through(inner)
		switch {
		case ok && !walks(got, outer.Shape, want), !ok && inner.IsContiguous():
			t.Fatalf("%v through %v is %v, %v; want the elements %v", outer, inner, got, ok, want)
		case ok:
			composed++
		default:
			refused++
		}
	})
	if refused == 0 || composed < 2*refused {
		t.Errorf("composed %d pairs, and refused %d", composed, refused)
	}
}

func TestReshapeSucceedsWheneverItCan(t *testing.T) {
	forRandomLayouts(func(r *rand.Rand, l graph.Layout, elements []int) {
		shape := randomShape(r, l.Len())
		if got, ok := l.Reshape(shape); ok != isAffine(shape, elements) || ok && !walks(got, shape, elements) {
			t.Fatalf("%v reshaped to %v is %v, %v", l, shape, got, ok)
		}
	})
}

func TestCoalesceLeavesNothingToMerge(t *testing.T) {
	forRandomLayouts(func(_ *rand.Rand, l graph.Layout, elements []int) {
		got := l.Coalesce()
		if !walks(got, got.Shape, elements) || slices.Contains(got.Shape, 1) {
			t.Fatalf("%v coalesces to %v", l, got)
		}
		for d := 1; d < len(got.Shape) && len(elements) > 0; d++ {
			merged := slices.Delete(graph.Resized(got.Shape, d-1, got.Shape[d-1]*got.Shape[d]), d, d+1)
			if isAffine(merged, elements) {
				t.Fatalf("%v coalesces to %v, and could to %v", l, got, merged)
			}
		}
	})
}

func TestLayoutKnowsItsElements(t *testing.T) {
	forRandomLayouts(func(_ *rand.Rand, l graph.Layout, elements []int) {
		n := len(elements)
		if want := slices.Equal(elements, count(n)); l.Covers(n) != want || l.Covers(n+1) {
			t.Fatalf("%v: Covers(%d) is %v, and Covers(%d) is %v", l, n, l.Covers(n), n+1, l.Covers(n+1))
		}
		run := graph.Layout{Shape: []int{n}, Strides: []int{1}, Offset: l.Offset}
		if want := slices.Equal(elements, enumerate(run)); l.IsContiguous() != want {
			t.Fatalf("%v: IsContiguous is %v", l, !want)
		}
		if low, high := l.Span(); n > 0 && (low != slices.Min(elements) || high != slices.Max(elements)) {
			t.Fatalf("%v: spans %d to %d", l, low, high)
		}
	})
}

func TestMayOverlapMissesNothing(t *testing.T) {
	forRandomLayouts(func(r *rand.Rand, l graph.Layout, elements []int) {
		distinct := l.Len()
		for d, size := range l.Shape {
			if l.Broadcasts().Has(d) {
				distinct /= size
			}
		}
		if slices.Sort(elements); len(slices.Compact(elements)) < distinct && !l.MayOverlap() {
			t.Fatalf("%v overlaps", l)
		}
		if view := randomView(r, 48); view.MayOverlap() {
			t.Fatalf("%v does not overlap", view)
		}
	})
}
