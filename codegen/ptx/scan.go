package ptx

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// scanSteps is the least that a thread does of a row that is cut into chunks.
const scanSteps = 64

// scan gives each row to a team of up to a warp, or to a thread if rows lie side by side in memory. Few and
// long rows are cut into chunks, which start from the running sums of the chunks' totals.
func (b *binder) scan(c kernel.Call) {
	k, rows, n, in := c.Kernel, c.Dims[acrossDim], c.Dims[alongDim], c.Args[inOperand]
	team := min(warpSize, ceilPowerOfTwo(n))
	if steps := k.Operands[inOperand].Steps; steps[acrossDim] == kernel.Unit && steps[alongDim] == kernel.Any && rows >= warpSize {
		team = 1
	}
	length := min(n, team*max(scanSteps, ceilPowerOfTwo(ceilDiv(rows*n, busyBlocks*loopThreads))))
	chunks, carries := ceilDiv(n, length), locationOf(c, inOperand) // any address, if there is one chunk
	if chunks > 1 {
		wide := scanType(k)
		totals, sums := b.array(wide, rows, chunks-1), b.array(wide, rows, chunks-1)
		var add draft
		x := add.input(k.Operands[inOperand].DType, strided(in, in.Strides[acrossDim], length*in.Strides[alongDim], in.Strides[alongDim]))
		add.store(add.apply(graph.Sum, add.cast(x, wide)), strided(totals, chunks-1, 1, 0))
		scan := draft{k: kernel.Kernel{Kind: kernel.Scan}}
		scan.operand(wide, totals)
		scan.operand(wide, sums)
		b.inStages([]kernel.Call{c}, func() {
			b.bind(add.call([]int{rows, chunks - 1, length}, 1))
			b.bind(scan.call([]int{rows, chunks - 1}, 0))
		})
		carries = Location{Workspace, sums.Offset * wide.Size()}
	}
	var table Table
	table.putInts(ceilLog2(team), length, chunks)
	table.putPointer(carries)
	table.putCall(c)
	code := Code{Symbol: symbol("scan", k, 0), Threads: loopThreads, body: func(t *thread) { t.scan(k) }}
	b.launch(code, ceilDiv(rows*chunks*team, loopThreads), table, c)
}

// scanType returns the type in which a Scan sums.
func scanType(k *kernel.Kernel) graph.DType {
	if dtype := k.Operands[inOperand].DType; !dtype.IsFloat() {
		return dtype
	}
	return graph.F64
}

func (t *thread) scan(k *kernel.Kernel) {
	args, wide := t.args(), codegen.ElemOf(scanType(k))
	team := t.team(args.int32(), false)
	length, chunks, carries, origin := args.int(), args.int(), args.pointer(wide), args.site(k)
	rows, n := origin.size(acrossDim), origin.size(alongDim)
	size, member := team.size().Convert(codegen.I64), team.member.Convert(codegen.I64)
	number := t.block().Convert(codegen.I64).Times(loopThreads).Add(t.index().Convert(codegen.I64)).Shr(team.sizeBits.Convert(codegen.I64))
	exists := number.Lt(rows.Mul(chunks))
	t.If(team.needed(exists), func() {
		chunk, row := exists.Select(number, t.Int(0)).DivMod(rows)
		s, start := origin.at(acrossDim, row), chunk.Mul(length).Add(member)
		carry := t.Var(carries.At(row.Mul(chunks.Plus(-1)).Add(chunk).Plus(-1)).LoadVector(1, chunk.Gt(t.Int(0))))
		// A warp's teams all take as many steps, for the shuffles' sake. What they read past a row's end
		// reaches no sum before it.
		t.ForBy(t.Int(0), length, size.Times(mostUnrolled), func(first codegen.Value) {
			t.unroll(first, size, length, mostUnrolled, func(steps []codegen.Value) func(int) {
				elements := make([]codegen.Value, len(steps))
				for i, step := range steps {
					elements[i] = s.at(alongDim, start.Add(step).Min(n.Plus(-1))).load(inOperand)[0]
				}
				return func(i int) {
					sum, at := carry.Get().Add(team.runningSum(elements[i].Convert(wide))), start.Add(steps[i])
					carry.Set(team.last(sum))
					t.If(exists.And(at.Lt(n)), func() { s.at(alongDim, at).store(outOperand, []codegen.Value{sum.Convert(elements[i].Elem)}) })
				}
			})
		})
	})
}

// runningSum returns the sum of x over the members up to this one, in a team of consecutive lanes.
func (m team) runningSum(x codegen.Value) codegen.Value {
	sum, distance := m.Var(x), m.Var(m.i32(1))
	m.While(func() codegen.Value { return distance.Get().Lt(m.size()) }, func() {
		earlier := shuffle(sum.Get(), "shfl.sync.up.b32 $0, $1, $2, 0, -1;", distance.Get())
		sum.Set(m.member.Ge(distance.Get()).Select(earlier.Add(sum.Get()), sum.Get()))
		distance.Set(distance.Get().Times(2))
	})
	return sum.Get()
}

// last returns the last member's x, in a team of consecutive lanes.
func (m team) last(x codegen.Value) codegen.Value {
	return shuffle(x, "shfl.sync.idx.b32 $0, $1, $2, 31, -1;", m.index().Or(m.size().Plus(-1)).And(m.i32(warpSize-1)))
}
