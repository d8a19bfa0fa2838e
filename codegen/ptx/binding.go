package ptx

import (
	"fmt"
	"hash/fnv"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Alignment is what vector accesses and TMA ask of an address, in bytes.
const Alignment = 16

// Workspace is the buffer that one binding's grids share. It arrives holding anything.
const Workspace kernel.BufferID = -2

// Binding is the GPU's schedule for one launch of a program.
type Binding struct {
	Grids     []Grid // in order
	Workspace int    // bytes
	Masks     []Mask // one for each call of attention
}

// Grid is one launch of an entry, with its blocks along x.
type Grid struct {
	Code   Code
	Blocks int
	Table  Table
	Calls  []kernel.Call // what it does, or does a part of
}

// Code is one entry. Two with the same symbol are the same.
type Code struct {
	Symbol      string
	Generation  Generation
	Threads     int // in a block, along x
	SharedBytes int
	Resident    int // the blocks that must fit on a multiprocessor at once, if more than one
	Products    int // that a sweep of attention computes at each score

	body func(*thread)
}

// Generate returns a module of LLVM IR that holds the entry alone.
func (c Code) Generate() string {
	m := newModule(c.Generation)
	word := codegen.I64.Scalar()
	m.Entry(c.Symbol, c.Threads, max(c.Resident, 1), []codegen.Type{word, word}, func(f *codegen.Func) {
		t := &thread{Func: f, table: f.Params[0], status: f.Params[1].In(codegen.Global, codegen.I64)}
		f.If(t.status.Load().Eq(f.Int(0)), func() { c.body(t) })
	})
	return m.String()
}

// symbol names the entry that plays a role for k. The variant must hold all else that its code depends on.
func symbol[V comparable](role string, k *kernel.Kernel, variant V) string {
	hash := fnv.New64a()
	_, _ = fmt.Fprintf(hash, "%s%#v", k.Key(), variant)
	return fmt.Sprintf("%s_%016x", role, hash.Sum64())
}

// binder is a binding under construction.
type binder struct {
	Target
	Binding
}

// launch appends a grid, unless it is empty.
func (b *binder) launch(code Code, blocks int, table Table, calls ...kernel.Call) {
	if blocks > 0 {
		b.Grids = append(b.Grids, Grid{b.Generation.code(code), blocks, table, calls})
	}
}

// reserve returns the start of some bytes of the workspace, aligned to 256.
func (b *binder) reserve(bytes int) Location {
	at := Location{Workspace, b.Workspace}
	b.Workspace += ceilDiv(bytes, 256) * 256
	return at
}

func ceilDiv(n, by int) int { return (n + by - 1) / by }
