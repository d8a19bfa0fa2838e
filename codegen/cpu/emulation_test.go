package cpu

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// emulated has the tiles and the pairs of AVX-512 with bf16, on any processor: LLVM splits its vectors, and
// emulateAVX512 defines the instructions that it calls for by name.
var emulated = Target{Name: "avx512-emulated", Lanes: 16, Registers: 32, MaskRegisters: true, L1: 32 << 10, L2: 1 << 20, extensions: avx512Extensions, bf16: dotProducts}

// onEachGEMMTarget is onEachTarget, with the model of AMX, and with emulated if the processor has no dot products of its own.
func onEachGEMMTarget(t *testing.T, test func(t *testing.T, target Target)) {
	onEachTarget(t, test)
	if !slices.ContainsFunc(Targets(library(t).HostFeatures), func(t Target) bool { return t.bf16 == dotProducts }) {
		runOn(t, emulated, test)
	}
	runOn(t, modelTarget(t), test)
}

func runOn(t *testing.T, target Target, test func(t *testing.T, target Target)) {
	t.Run(target.Name, func(t *testing.T) {
		t.Parallel()
		test(t, target)
	})
}

func modelTarget(t testing.TB) Target {
	if features := library(t).HostFeatures; Targets(features)[0].Lanes == amxSide {
		return Targets(features)[0].withTiles("amx-model", amxModel)
	}
	return emulated.withTiles("amx-emulated", amxModel)
}

// emulations holds the bodies of the instructions, whose parameters are %0, %1 and so on. F, I and H stand
// for vectors of 16 floats, i32 and i16, and #n for a vector of i32 with n in every lane.
var emulations = map[string]string{
	"avx512.permvar.sf.512": `
	%indices = and I %1, #15
	%picked0 = freeze F undef` + eachLane(`
	%index$ = extractelement I %indices, i32 $
	%x$ = extractelement F %0, i32 %index$
	%picked+ = insertelement F %picked$, float %x$, i32 $`) + `
	ret F %picked16`,
	"sse.sfence": "\nret void",
	"avx512bf16.dpbf16ps.512": `
		%ao = and I %1, #-65536
		%bo = and I %2, #-65536
		%ae = shl I %1, #16
		%be = shl I %2, #16
		%aof = bitcast I %ao to F
		%bof = bitcast I %bo to F
		%aef = bitcast I %ae to F
		%bef = bitcast I %be to F
		%odd = fmul F %aof, %bof
		%even = fmul F %aef, %bef
		%first = fadd F %0, %odd
		%sum = fadd F %first, %even
		ret F %sum`,
	"avx512bf16.cvtneps2bf16.512": `
		%rounded = call H @round(F %0)
		ret H %rounded`,
	"avx512bf16.cvtne2ps2bf16.512": `
		%high = call H @round(F %0)
		%low = call H @round(F %1)
		%both = shufflevector H %low, H %high, <32 x i32> <` + lanesOf(32, func(i int) string { return fmt.Sprint(i) }) + `>
		ret <32 x i16> %both`,
	"avx512.mask.reduce.ps.512": `
		%floor = call F @llvm.floor.v16f32(F %0)
		%whole = fcmp oeq F %floor, %0
		%above = fsub F %0, %floor
		%rest = select <16 x i1> %whole, F zeroinitializer, F %above
		ret F %rest`,
	"avx512.mask.scalef.ps.512": `
		%floor = call F @llvm.floor.v16f32(F %1)
		%any = fptosi F %floor to I
		%n = freeze I %any
		%half = ashr I %n, #1
		%rest = sub I %n, %half
		%a = call F @power(I %half)
		%b = call F @power(I %rest)
		%partly = fmul F %0, %a
		%scaled = fmul F %partly, %b
		ret F %scaled`,
}

const emulationHelpers = `
define internal H @round(F %x) {
	%bits = bitcast F %x to I
	%high = lshr I %bits, #16
	%odd = and I %high, #1
	%bias = add I %odd, #32767
	%sum = add I %bits, %bias
	%nearest = lshr I %sum, #16
	%quiet = or I %high, #64
	%nan = fcmp uno F %x, %x
	%wide = select <16 x i1> %nan, I %quiet, I %nearest
	%half = trunc I %wide to H
	ret H %half
}
define internal F @power(I %n) {
	%biased = add I %n, #127
	%bits = shl I %biased, #23
	%power = bitcast I %bits to F
	ret F %power
}`

// eachLane repeats some IR, with $ for the lane's number and + for the next one's.
func eachLane(text string) (all string) {
	for i := range 16 {
		all += strings.NewReplacer("$", strconv.Itoa(i), "+", strconv.Itoa(i+1)).Replace(text)
	}
	return all
}

func lanesOf(lanes int, lane func(i int) string) string {
	var all []string
	for i := range lanes {
		all = append(all, "i32 "+lane(i))
	}
	return strings.Join(all, ", ")
}

var (
	x86Declaration = regexp.MustCompile(`(?m)^declare (.*@llvm\.x86\.([\w.]+)\(.*\))$`)
	shorthand      = regexp.MustCompile(`\b[FIH]\b|#-?\d+`)
)

func emulateAVX512(ir string) string {
	spellOut := func(text string) string {
		return shorthand.ReplaceAllStringFunc(text, func(short string) string {
			if n, ok := strings.CutPrefix(short, "#"); ok {
				return "<" + lanesOf(16, func(int) string { return n }) + ">"
			}
			return map[string]string{"F": "<16 x float>", "I": "<16 x i32>", "H": "<16 x i16>"}[short]
		})
	}
	defined := x86Declaration.ReplaceAllStringFunc(ir, func(declaration string) string {
		parts := x86Declaration.FindStringSubmatch(declaration)
		return "define internal " + parts[1] + " {" + spellOut(emulations[parts[2]]) + "\n}"
	})
	if strings.Contains(ir, "@llvm.x86.") {
		defined += spellOut(emulationHelpers)
		if !strings.Contains(ir, "@llvm.floor.v16f32") {
			defined += spellOut("\ndeclare F @llvm.floor.v16f32(F)")
		}
	}
	return strings.ReplaceAll(defined, "@llvm.x86.", "@emulated.")
}
