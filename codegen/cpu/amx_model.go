package cpu

import (
	"math"

	"github.com/gocompile/gocompile/codegen"
)

// The model keeps the tiles on the stack, and has a helper for each instruction. Its order of summation gave a
// Xeon's bits in all of 102,400 random results. Denormals follow Intel's manual, and were not among those.

// newModelTiles returns tiles full of NaN, which shows if one is read before it is written.
func newModelTiles(f *codegen.Func) value {
	const words = amxTiles * amxSide * amxSide
	state := f.Stack(codegen.F32, words)
	f.Loop(f.Int(0), f.Int(words), amxSide, func(i value) { state.At(i).Store(f.Const(codegen.F32.Vector(amxSide), math.NaN())) })
	return state
}

func issueToModel(state value, instruction string, args ...value) {
	state.Func().Outline("model_"+instruction, append([]value{state}, args...), func(f *codegen.Func) {
		args := f.Params[1:]
		f.Loop(f.Int(0), f.Int(amxSide), 1, func(i value) {
			tile := func(arg int) gemmMatrix {
				return gemmMatrix{f.Params[0].At(args[arg].Convert(codegen.I64).Times(amxSide * amxSide)), f.Int(amxSide)}
			}
			inMemory := func() value { return args[1].At(i.Mul(args[2])).PointerTo(codegen.F32) }
			switch row := tile(0).row(i); instruction {
			case "tilezero":
				row.Store(f.Const(codegen.F32.Vector(amxSide), 0))
			case loadTile, streamTile:
				row.Store(inMemory().LoadVector(amxSide, value{}))
			case "tilestored64":
				inMemory().Store(row.LoadVector(amxSide, value{}))
			case "tdpbf16ps":
				row.Store(modelProduct(row.LoadVector(amxSide, value{}), tile(1).row(i), tile(2)))
			default:
				panic("codegen: AMX's model lacks " + instruction)
			}
		})
	})
}

// modelProduct adds to a row of sums the product of a row of A with B. The even indices of K are summed from zero,
// and so are the odd ones. Then those two are added to each other, and last to the sums.
func modelProduct(sums, a value, b gemmMatrix) value {
	f := sums.Func()
	chains := f.Vars(2, sums.Const(0))
	f.Loop(f.Int(0), f.Int(amxSide), 1, func(step value) {
		x, y := halvesOf(a.At(step).Load().Splat(amxSide)), halvesOf(b.row(step).LoadVector(amxSide, value{}))
		for i, chain := range chains {
			chain.Set(flushed(x[i]).MulAdd(flushed(y[i]), chain.Get()))
		}
	})
	return flushed(flushed(sums).Add(flushed(chains[0].Get().Add(chains[1].Get()))))
}

// modelDotProduct and modelRounding stand for the vector instructions that AMX's kernels also use.
func modelDotProduct(a, b, sum value) value {
	x, y := halvesOf(a), halvesOf(b)
	for _, i := range []int{1, 0} {
		sum = flushed(x[i]).MulAdd(flushed(y[i]), flushed(sum))
	}
	return flushed(sum)
}

func modelRounding(x value) value { return flushed(x).Convert(codegen.BF16) }

// halvesOf returns the even and the odd members of pairs, as f32.
func halvesOf(pairs value) [2]value {
	bits := pairs.Bitcast(codegen.I32)
	return [2]value{bits.Shl(bits.Const(16)).Bitcast(codegen.F32), bits.And(bits.Const(-1 << 16)).Bitcast(codegen.F32)}
}

// flushed returns x, with each denormal replaced by the zero of its sign.
func flushed(x value) value { return x.Abs().Lt(x.Const(0x1p-126)).Select(x.Mul(x.Const(0)), x) }
