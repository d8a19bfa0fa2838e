package machine

import "math"

// instructions gives the decoder of each opcode. The longest that an instruction starts with is its own,
// and the rest of its name is modifiers. A new instruction is a row here, and a function that takes its
// modifiers and operands from the [decoder] and returns what a warp then does.
var instructions = map[string]func(*decoder) action{
	"add":    numeric(add, floatAdd),
	"sub":    numeric(subtract, floatSubtract),
	"add.cc": carrying,
	"addc":   carrying,
	"sub.cc": carrying,
	"subc":   carrying,
	"mul":    numeric(multiply, floatMultiply),
	"mad":    numeric(multiplyAdd, fusedMultiplyAdd),
	"fma":    numeric(nil, fusedMultiplyAdd),
	"div":    numeric(divide, floatDivide),
	"rem":    numeric(remainder, nil),
	"neg":    numeric(negate, floatNegate),
	"abs":    numeric(absolute, floatAbsolute),
	"min":    numeric(minimum, floatExtreme),
	"max":    numeric(maximum, floatExtreme),

	"copysign": numeric(nil, copySign),
	"rcp":      function(func(x float64) float64 { return 1 / x }, true),
	"sqrt":     function(math.Sqrt, true),
	"rsqrt":    function(func(x float64) float64 { return 1 / math.Sqrt(x) }, false),
	"ex2":      function(math.Exp2, false),
	"lg2":      function(math.Log2, false),
	"tanh":     function(math.Tanh, false),
	"sin":      function(math.Sin, false),
	"cos":      function(math.Cos, false),

	"and":   and,
	"or":    or,
	"xor":   xor,
	"not":   not,
	"shl":   shiftLeft,
	"shr":   shiftRight,
	"shf":   funnelShift,
	"bfe":   extractField,
	"bfi":   insertField,
	"bfind": findBit,
	"prmt":  permute,
	"lop3":  lookUp,
	"clz":   leadingZeros,
	"popc":  population,
	"brev":  reverseBits,

	"setp":  compare,
	"testp": classify,
	"selp":  selectValue,
	"mov":   move,
	"cvt":   convert,
	"cvta":  convertAddress,

	"bra":  branch,
	"ret":  ret,
	"exit": exit,
	"trap": trap,

	"ld":       load,
	"ldu":      load,
	"st":       store,
	"atom":     atomicOperation,
	"red":      atomicOperation,
	"ldmatrix": loadMatrices,
	"stmatrix": storeMatrices,
	"prefetch": prefetch,

	"shfl.sync":     shuffle,
	"vote.sync":     vote,
	"redux.sync":    reduce,
	"match":         match,
	"elect.sync":    elect,
	"activemask":    activeMask,
	"bar.warp.sync": syncWarp,
	"bar":           blockBarrier,
	"barrier":       blockBarrier,
	"setmaxnreg":    setRegisterLimit,
	"nanosleep":     sleep,

	"membar":                         fence,
	"fence":                          fence,
	"fence.proxy.async":              proxyFence,
	"fence.proxy.tensormap::generic": tensorMapFence,

	"mbarrier.init":        initMbarrier,
	"mbarrier.inval":       invalidateMbarrier,
	"mbarrier.arrive":      arrive,
	"mbarrier.arrive_drop": arrive,
	"mbarrier.expect_tx":   countBytes,
	"mbarrier.complete_tx": countBytes,
	"mbarrier.test_wait":   awaitPhase,
	"mbarrier.try_wait":    awaitPhase,

	"cp.async":                   copyAsync,
	"cp.async.commit_group":      commitCopies,
	"cp.async.wait_group":        awaitCopies,
	"cp.async.wait_all":          awaitAllCopies,
	"cp.async.mbarrier.arrive":   arriveAfterCopies,
	"cp.async.bulk":              copyBulk,
	"cp.async.bulk.tensor":       copyTensor,
	"cp.async.bulk.commit_group": commitBulk,
	"cp.async.bulk.wait_group":   awaitBulk,

	"mma":                warpProduct,
	"wgmma.fence":        fenceProducts,
	"wgmma.mma_async":    startProduct,
	"wgmma.commit_group": commitProducts,
	"wgmma.wait_group":   awaitProducts,
}

// numeric is the row of an opcode with one decoder for integers and another for floats. Either may be nil.
func numeric(integers, floats func(*decoder, dtype) action) func(*decoder) action {
	return func(d *decoder) action {
		if name := d.option("s16x2", "u16x2"); name != "" {
			return d.integerPairs(dtypes[name[:3]])
		}
		t := d.dtype(integer*class(flag(integers != nil)) | float*class(flag(floats != nil)))
		if t.is(float) {
			return floats(d, t)
		}
		return integers(d, t)
	}
}
