// Package cpu generates LLVM IR for kernels that run on the host, and divides each call of one into
// tasks. It is the compiler's own, and not part of the users' API.
//
// Each kind of kernel has a generator, which sees only the kernel, and a binder, which sees the sizes
// and chooses the tiling. They meet in the argument block: see [Binding].
package cpu

import (
	"os"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/graph/kernel"
)

// Target is what generated code assumes of the processor.
type Target struct {
	Name          string // of its instructions: "amx", "avx512", "avx2" or "128"
	Features      string // the features that LLVM must compile the code with
	Lanes         int    // f32 lanes in a vector register
	Registers     int    // vector registers
	MaskRegisters bool   // whether a masked operation costs no more than a plain one
	F16C          bool   // whether it has x86's conversions between f16 and f32
	L1, L2        int    // bytes of data cache that a core can count on
	Threads       int    // that calls are cut up for, which changes neither their code nor their results

	*extensions
	bf16 *matrixUnit // or nil, if products widen bf16
	// leastTriples is the fewest uses of each element, and terms of each sum, that repay multiplying f32 on tiles.
	leastTriples int
}

// MultipliesBF16 reports whether the target has instructions for products of bf16.
func (t Target) MultipliesBF16() bool { return t.bf16 != nil }

func (t Target) hasTiles() bool { return t.bf16 != nil && t.bf16.tiles != nil }

func (t Target) threads() int { return max(1, t.Threads) }

// wantedTasks is how many tasks even out the threads' work, where cutting costs next to nothing.
func (t Target) wantedTasks() int { return max(64, 16*t.threads()) }

// neededTasks is how many keep the threads busy enough to repay cuts that do cost.
func (t Target) neededTasks() int { return max(1, 8*(t.threads()-1)) }

// NewTarget returns the target for a processor with the given LLVM features, such as "+avx2,+fma".
// It is the fastest, unless GOCOMPILE_VECTORS names another: one of [Targets], or "amx-model".
func NewTarget(features string) Target {
	targets := Targets(features)
	if t := targets[0]; t.Lanes == amxSide {
		targets = append(targets, t.withTiles("amx-model", amxModel))
	}
	forced := os.Getenv("GOCOMPILE_VECTORS")
	return targets[max(0, slices.IndexFunc(targets, func(t Target) bool { return t.Name == forced }))]
}

// withTiles returns t with AMX's products, and the cache that every processor with those has.
func (t Target) withTiles(name string, unit *matrixUnit) Target {
	t.Name, t.bf16, t.L2, t.leastTriples = name, unit, 2<<20, 112
	return t
}

func hasFeature(features, feature string) bool {
	return slices.Contains(strings.Split(features, ","), "+"+feature)
}

// Targets returns every target that a processor with the given features can run, fastest first.
func Targets(features string) []Target {
	has := func(feature string) bool { return hasFeature(features, feature) }

	var targets []Target
	if has("avx512f") && has("avx512vl") && has("avx512bw") && has("avx512dq") {
		targets = append(targets, Target{
			Name: "avx512", Features: features, Lanes: 16, Registers: 32, MaskRegisters: true,
			F16C: true, L1: 32 << 10, L2: 1 << 20, extensions: avx512Extensions,
		})
		// Only AMD has SSE4a. Its dot products have twice the rate of f32, and Intel's half.
		if has("avx512bf16") && has("sse4a") {
			targets[0].bf16 = dotProducts
		}
		if has("avx512bf16") && has("amx-tile") && has("amx-bf16") {
			targets = slices.Insert(targets, 0, targets[0].withTiles("amx", amx))
		}
	}
	if has("avx512f") {
		features += ",-avx512f" // and with it every feature that implies it
	}
	if has("avx2") && has("fma") {
		targets = append(targets, Target{
			Name: "avx2", Features: features, Lanes: 8, Registers: 16, F16C: has("f16c"), L1: 32 << 10, L2: 512 << 10, extensions: avx2Extensions,
		})
	}
	narrow := Target{Name: "128", Features: features, Lanes: 4, Registers: 32, L1: 32 << 10, L2: 512 << 10, extensions: &extensions{}}
	if has("sse2") {
		narrow.Registers = 16
	}
	return append(targets, narrow)
}

// schedules says how each kind of kernel runs on the CPU, but for products: see gemm.go.
var schedules = map[kernel.Kind]struct {
	generate func(Target, *kernel.Kernel) Routine
	bind     func(Target, kernel.Call) Binding
}{
	kernel.Loop:          {Target.generateLoop, Target.bindLoop},
	kernel.Attention:     {Target.generateAttention, Target.bindAttention},
	kernel.AttentionGrad: {Target.generateAttentionGrad, Target.bindAttentionGrad},
	kernel.Gather:        {Target.generateGather, Target.bindGather},
	kernel.ScatterAdd:    {Target.generateScatterAdd, Target.bindScatterAdd},
	kernel.Sort:          {Target.generateSort, Target.bindSort},
	kernel.Convolution:   {bind: Target.bindConvolution},
	kernel.Scan:          {Target.generateScan, Target.bindScan},
}

// Bind returns the schedule of c for the routines of c.Kernel.
func (t Target) Bind(c kernel.Call) Binding {
	if c.Kernel.IsProduct() {
		return t.bindGEMM(c)
	}
	return schedules[c.Kernel.Kind].bind(t, c)
}
