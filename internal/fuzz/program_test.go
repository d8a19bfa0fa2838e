package fuzz

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/passes"
	"pgregory.net/rapid"
)

// program is plain data, so that it shrinks. A statement takes its choices modulo whatever there is to
// choose from when it runs, so any list of statements suits any inputs.
type program struct {
	numbers regime
	precision
	inputs []input
	// Stages run in order: eager code, a compiled function, another, and eager code again.
	stages [4][]statement
	keep   uint8 // which of a function's values are results, beside its last
	calls  []call
	off    string // the optional pass that one mode goes without
}

// regime keeps rounding from deciding a branch. Exact programs compute on small dyadic numbers, where
// ties are ties in every mode. Smooth ones round, and never compare floats.
type regime uint8

const (
	either regime = iota
	exact
	smooth
)

type input struct {
	dtype  int   // an index into the program's dtypes
	dims   []int // indices into a call's sizes
	layout int
	leaf   bool
}

// call holds what changes from one call to the next.
type call struct {
	sizes  [4]int
	offset int
	factor float64
	seed   uint64
	path   uint8 // which conditions hold
}

type statement struct {
	op      string
	choices [8]uint8
	body    []statement
}

// sizes straddle the vector widths, and include the degenerate ones.
var sizes = []int{2, 3, 4, 1, 5, 2, 3, 6, 4, 8, 0, 17, 33, 2, 3, 1, 4, 16, 130}

// spread draws evenly, where rapid's own generators favour small values. Zero stays the simplest.
func spread(n int) *rapid.Generator[int] {
	return rapid.Map(rapid.Uint32(), func(v uint32) int { return int(uint64(v*0x9e3779b1) * uint64(n) >> 32) })
}

func oneOf[T any](t *rapid.T, label string, from []T) T {
	return from[spread(len(from)).Draw(t, label)]
}

var inputs = rapid.Custom(func(t *rapid.T) input {
	rank := oneOf(t, "rank", []int{2, 2, 2, 1, 3, 3, 0})
	return input{
		dtype: spread(dtypeDraws).Draw(t, "dtype"), dims: rapid.SliceOfN(spread(4), rank, rank).Draw(t, "dims"),
		layout: spread(layouts).Draw(t, "layout"), leaf: rapid.Bool().Draw(t, "leaf"),
	}
})

var favoured = flag.String("favour", "", "operations that every program draws often, separated by commas")

// repertoire picks the operations of one program. The fewer they are, the more often they meet.
func repertoire(t *rapid.T, numbers regime) []operation {
	share := oneOf(t, "share", []int{1, 2, 4, 8})
	random := rand.New(rand.NewPCG(uint64(spread(1<<20).Draw(t, "repertoire")), 0))
	var ops []operation
	total := 0
	for _, op := range operations {
		left := random.IntN(share) > 0 && op.name != "Add" && op.name != "Backward"
		if !left && (op.numbers == either || op.numbers == numbers) {
			ops, total = append(ops, op), total+op.weight
		}
	}
	for name := range strings.FieldsFuncSeq(*favoured, func(r rune) bool { return r == ',' }) {
		if op := operationNamed(name); op.numbers == either || op.numbers == numbers {
			op.weight = 1 + total/6
			ops = append(ops, op)
		}
	}
	return ops
}

func statements(ops []operation, depth, most int) *rapid.Generator[[]statement] {
	var names []string
	for _, op := range ops {
		if depth == 0 || !op.outermost {
			names = append(names, slices.Repeat([]string{op.name}, op.weight)...)
		}
	}
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) statement {
		s := statement{op: oneOf(t, "op", names)}
		for i := range s.choices {
			s.choices[i] = uint8(spread(256).Draw(t, "choice"))
		}
		if operationNamed(s.op).nests && depth < 2 {
			s.body = statements(ops, depth+1, 5).Draw(t, "body")
		}
		return s
	}), 0, most)
}

func drawProgram(t *rapid.T, precisions []precision, regimes ...regime) program {
	p := program{numbers: oneOf(t, "numbers", regimes), inputs: rapid.SliceOfN(inputs, 1, 4).Draw(t, "inputs")}
	p.precision = oneOf(t, "precision", precisions)
	ops := repertoire(t, p.numbers)
	p.stages[0] = statements(ops, 0, 3).Draw(t, "before")
	for range 3 { // one list would mostly be short
		p.stages[1] = append(p.stages[1], statements(ops, 0, 10).Draw(t, "first")...)
	}
	p.stages[2] = statements(ops, 0, 4).Draw(t, "second")
	p.stages[3] = statements(ops, 0, 2).Draw(t, "after")
	p.keep = rapid.Uint8().Draw(t, "keep")
	p.off = oneOf(t, "off", passes.Options{}.Optional())

	var c call
	for i := range rapid.IntRange(1, 3).Draw(t, "calls") {
		if i == 0 || rapid.Bool().Draw(t, "resize") {
			for d := range c.sizes {
				c.sizes[d] = oneOf(t, "size", sizes)
			}
		}
		c.offset, c.seed = spread(3).Draw(t, "offset"), uint64(spread(1000).Draw(t, "seed"))
		c.factor = oneOf(t, "number", []float64{2, 0.5, -1, 1, 0, -1.5})
		c.path = uint8(spread(8).Draw(t, "path"))
		p.calls = append(p.calls, c)
	}
	return p
}

// GoString keeps a program's draws out of a failure's report, which has its listing.
func (program) GoString() string { return "program" }
