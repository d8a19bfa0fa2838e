package ptx

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

func (b *binder) gather(c kernel.Call) {
	// The mapping learns from a store which operand is written.
	k := *c.Kernel
	k.Stores = []kernel.Store{{Operand: kernel.IntoOperand}}
	m := newMapping(&k, kernel.TableDim)
	if m.wide.lanes(kernel.IndexDim) > 1 {
		m.wide = nil // a patch has one index
	}
	b.launchMapping("gather", m, []kernel.Call{c}, func(outer *site, patches []*site) func(int) {
		rows, elements := make([]codegen.Value, len(patches)), make([][]codegen.Value, len(patches))
		for i, s := range patches {
			rows[i] = s.load(kernel.IndexOperand)[0].Convert(codegen.I64)
		}
		last := outer.size(kernel.TableDim).Plus(-1)
		for i, s := range patches {
			elements[i] = s.at(kernel.TableDim, rows[i].Clamp(last.Const(0), last)).load(kernel.FromOperand)
		}
		return func(i int) { patches[i].store(kernel.IntoOperand, elements[i]) }
	})
}

// A ScatterAdd sorts its indices, stably, so that those of one row of the table form a run. One thread then
// adds up a run's rows in order, for a few columns. It works in a space with one more dimension, and these
// further operands. Its IndexDim counts sorted places, and its unsortedDim the places before sorting.
const (
	unsortedDim                              = 3
	orderOperand, beforeOperand, leftOperand = 3, 4, 5 // a place's source, the places before it, and from it on
)

func (b *binder) scatterAdd(c kernel.Call) {
	n, width, rows := c.Dims[kernel.IndexDim], c.Dims[kernel.WidthDim], c.Dims[kernel.TableDim]
	index, from, into := c.Args[kernel.IndexOperand], c.Args[kernel.FromOperand], c.Args[kernel.IntoOperand]
	order, keyType, dtype := b.array(graph.I64, n), c.Kernel.Operands[kernel.IndexOperand].DType, c.Kernel.Operands[kernel.IntoOperand].DType
	counter := func(first int, strides ...int) kernel.Access {
		return kernel.Access{Buffer: kernel.NoBuffer, Offset: first, Strides: strides}
	}

	sort := draft{k: kernel.Kernel{Kind: kernel.Sort}}
	sort.operand(keyType, strided(index, 0, index.Strides[kernel.IndexDim]))
	sort.operand(graph.I64, strided(order, 0, 1))

	add := draft{k: kernel.Kernel{Kind: kernel.ScatterAdd}}
	add.operand(keyType, strided(index, 0, 0, 0, index.Strides[kernel.IndexDim]))
	added := add.input(dtype, strided(from, 0, from.Strides[kernel.WidthDim], 0, from.Strides[kernel.IndexDim]))
	add.store(added, strided(into, 0, into.Strides[kernel.WidthDim], into.Strides[kernel.TableDim], 0))
	add.operand(graph.I64, strided(order, 1, 0, 0, 0))
	add.input(graph.I64, counter(0, 1, 0, 0, 0))
	add.input(graph.I64, counter(n, -1, 0, 0, 0))
	runs := add.call([]int{n, width, rows, n}, 0)

	b.inStages([]kernel.Call{c}, func() {
		b.sort(sort.call([]int{1, n}, 0), keyRange{0, rows - 1})
		if n >= longRun*rows && rows*width <= fewSums {
			b.addLongRuns(runs)
			return
		}
		m := newMapping(runs.Kernel, kernel.TableDim)
		m.single = true
		b.launchMapping("scatter_add", m, []kernel.Call{runs}, func(_ *site, patches []*site) func(int) {
			return func(int) { addRun(patches[0]) }
		})
	})
}

// source returns s at the row that is so many places on in sorted order.
func source(s *site, places codegen.Value) *site {
	return s.at(unsortedDim, s.at(kernel.IndexDim, places).load(orderOperand)[0])
}

// target returns the row of the table for the row that is so many places on.
func target(s *site, places codegen.Value) codegen.Value {
	row := source(s, places).load(kernel.IndexOperand)[0].Convert(codegen.I64)
	return row.Clamp(row.Const(0), s.size(kernel.TableDim).Plus(-1))
}

// addRun adds up the run that starts at s, if one does.
func addRun(s *site) {
	before, left := s.address(beforeOperand, 0), s.address(leftOperand, 0)
	f, first := before.Func(), before.Eq(before.Const(0))
	row := target(s, f.Int(0))
	f.If(first.Or(target(s, first.Select(f.Int(0), f.Int(-1))).Ne(row)), func() {
		into, done := s.at(kernel.TableDim, row), f.Var(f.Int(0))
		var sums []*codegen.Var
		for _, x := range into.load(kernel.IntoOperand) {
			sums = append(sums, f.Var(x))
		}
		for _, batch := range []int{max(4, mostPoints/len(sums)), 1} {
			f.While(func() codegen.Value {
				last := done.Get().Plus(batch - 1)
				return last.Lt(left).And(target(s, last.Min(left.Plus(-1))).Eq(row))
			}, func() {
				sources, rows := make([]*site, batch), make([][]codegen.Value, batch)
				for i := range sources {
					sources[i] = source(s, done.Get().Plus(i))
				}
				for i := range rows {
					rows[i] = sources[i].load(kernel.FromOperand)
				}
				for _, elements := range rows {
					for i, x := range elements {
						sums[i].Set(sums[i].Get().Add(x))
					}
				}
				done.Set(done.Get().Plus(batch))
			})
		}
		results := make([]codegen.Value, len(sums))
		for i, sum := range sums {
			results[i] = sum.Get()
		}
		into.store(kernel.IntoOperand, results)
	})
}

// Where runs are long and the table is small, as in a histogram, a thread for each sum would mostly wait.
const (
	longRun = 64
	fewSums = 4096
)

// addLongRuns gives a warp to each element of the table. Its lanes load side by side, and then each adds
// them all up in order.
func (b *binder) addLongRuns(c kernel.Call) {
	var table Table
	table.putCall(c)
	k := c.Kernel
	code := Code{Symbol: symbol("scatter_add_long", k, 0), Threads: warpSize, body: func(t *thread) {
		s, lane := t.args().site(k), t.index().Convert(codegen.I64)
		row, column := t.block().DivMod(s.size(kernel.WidthDim).Convert(codegen.I32))
		s = s.at(kernel.WidthDim, column).at(kernel.TableDim, row)
		start := func(row codegen.Value) codegen.Value {
			return t.search(s.size(kernel.IndexDim), func(i codegen.Value) codegen.Value { return target(s, i).Lt(row.Convert(codegen.I64)) })
		}
		sum, end := t.Var(s.load(kernel.IntoOperand)[0]), start(row.Plus(1))
		t.For(start(row), end, mostUnrolled*warpSize, func(first codegen.Value) {
			t.unroll(first, t.Int(warpSize), end, mostUnrolled, func(places []codegen.Value) func(int) {
				elements := make([]codegen.Value, len(places))
				for i, place := range places {
					x := source(s, place.Add(lane).Min(end.Plus(-1))).load(kernel.FromOperand)[0]
					elements[i] = place.Add(lane).Lt(end).Select(x, x.Const(0).Neg()) // adding -0 changes nothing
				}
				return func(i int) {
					for from := range warpSize {
						sum.Set(sum.Get().Add(shuffle(elements[i], "shfl.sync.idx.b32 $0, $1, $2, 31, -1;", t.i32(from))))
					}
				}
			})
		})
		t.If(lane.Eq(t.Int(0)), func() { s.store(kernel.IntoOperand, []codegen.Value{sum.Get()}) })
	}}
	b.launch(code, c.Dims[kernel.TableDim]*c.Dims[kernel.WidthDim], table, c)
}
